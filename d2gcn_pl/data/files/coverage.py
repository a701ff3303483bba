"""Refusing features that had values in training and have almost none in a later graph."""

from d2gcn_pl.data.files.scaling import Spec
from d2gcn_pl.errors import InputError

_USUALLY_FILLED = 0.5  # of the nodes in training; a sparser column may well be blank
_MIN_KEPT = 0.2  # of the values that the training graph leads us to expect
_MIN_EXPECTED = 5  # fewer values can all be missing by chance


def with_coverage(spec: Spec, filled: int, total: int) -> Spec:
    """``spec``, with the share of nodes that have a usable value if that is not all of them."""
    return spec if filled == total else spec | {"filled": float(filled / total)}


def check_coverage(where: str, share: float, filled: int, total: int) -> None:
    """Refuse if far fewer nodes have a usable value than the ``share`` that had in training."""
    expected = share * total
    if share >= _USUALLY_FILLED and expected >= _MIN_EXPECTED and filled < _MIN_KEPT * expected:
        raise InputError(
            f"{where}: {total - filled:,} of {total:,} nodes have no value that the model knows, "
            "though most had one in training; fill in the values as they were written then, or "
            "train again without them."
        )


def training_share(spec: Spec) -> float:
    """The share of nodes that had a usable value in a column, or 0 if that is not recorded."""
    return spec.get("filled", 0.0 if spec["missing"] else 1.0)
