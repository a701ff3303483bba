"""A check that a feature which most nodes had in training has not gone blank in a later graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State

_USUALLY_FILLED = 0.5  # a feature that fewer nodes had in training may well be blank later
_MIN_KEPT = 0.2  # the fraction of the expected number of values that must be present
_MIN_EXPECTED = 5  # if fewer values are expected, all of them can be missing by chance
_is_whole_graph = ContextVar("is_whole_graph", default=True)


def coverage(filled: int, total: int) -> State:
    """The part of a state that records the fraction of nodes with a value, if it is below 1."""
    return {} if filled == total else {"filled": float(filled / total)}


def training_coverage(state: State) -> float:
    """The fraction of nodes that had a value in training, or 0 if that was not recorded."""
    return state.get("filled", 0.0 if state["missing"] else 1.0)


@contextmanager
def coverage_unchecked() -> Iterator[None]:
    """For a few nodes that are no sample of a graph, and so may all lack the same value."""
    token = _is_whole_graph.set(False)
    try:
        yield
    finally:
        _is_whole_graph.reset(token)


def check_coverage(where: str, in_training: float, filled: int, total: int) -> None:
    """Refuse a feature if the fraction of nodes with a value is far below that ``in_training``."""
    expected = in_training * total
    is_checked = in_training >= _USUALLY_FILLED and expected >= _MIN_EXPECTED
    if is_checked and _is_whole_graph.get() and filled < _MIN_KEPT * expected:
        raise InputError(
            f"{where}: {total - filled:,} of {total:,} nodes have no value that the model knows, "
            "though most had one in training; fill in the values as they were written then, or "
            "train again without them."
        )
