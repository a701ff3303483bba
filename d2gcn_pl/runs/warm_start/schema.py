"""Reading a changed graph so that each feature which a model knows keeps its meaning.

The graph itself decides which columns, categories, words, classes and relations there are. The
earlier model decides how the numbers that it has seen are scaled.
"""

from collections.abc import Callable
from typing import Any

from d2gcn_pl.data.edge_weights import WEIGHT_SCALING
from d2gcn_pl.data.feature_names import feature_names
from d2gcn_pl.data.files.edges import END_NAMES
from d2gcn_pl.features.base import State
from d2gcn_pl.features.edge_summaries import SUMMARIES
from d2gcn_pl.features.embedding import Embedding
from d2gcn_pl.features.numbers import NUMBER_ENCODERS, Flag
from d2gcn_pl.features.text import Text
from d2gcn_pl.features.vector import Vector

_NUMBERS = {encoder.kind for encoder in NUMBER_ENCODERS}
_SCALER = "kind", "fitted", "knots", "scores"  # the keys of their states that scale a value


def with_earlier_scales(new: State, old: State) -> tuple[State, set[str]]:
    """The schema ``new`` with the scales of ``old``, and the features that cannot keep theirs."""
    schema, stale = dict(new), set()
    for key, merge in (("columns", _column), ("edge_columns", _edge_column)):
        if key in new:
            schema[key], refitted = _by_name(new[key], old.get(key, []), merge)
            stale |= set(feature_names({"columns": refitted}, 0))
    if new.get("matrix") and old.get("matrix"):
        schema["matrix"] = _matrix(new["matrix"], old["matrix"]) or new["matrix"]
        if schema["matrix"] is new["matrix"]:
            stale |= set(feature_names({"matrix": new["matrix"]}, 0))
    if new.get("structure") and old.get("structure"):
        schema["structure"] = new["structure"] | {"degree": old["structure"]["degree"]}
    if SUMMARIES in new:
        scalers = old.get(SUMMARIES, {})
        schema[SUMMARIES] = {name: scalers.get(name, own) for name, own in new[SUMMARIES].items()}
    if bool(new.get("weight_unit")) == bool(old.get("weight_unit")):
        if new.get("weight_unit"):  # version 0.2 scaled weights by that unit alone
            schema.pop(WEIGHT_SCALING, None)
            schema["weight_unit"] = old["weight_unit"]
        schema |= _only(old, WEIGHT_SCALING)
    if new.get(END_NAMES, [])[::-1] == old.get(END_NAMES):
        schema[END_NAMES] = old[END_NAMES]
    if "weight_mean" in new:
        schema |= _only(old, "weight_mean")
    return schema, stale


def _by_name(
    new: list[State], old: list[State], merge: Callable[[State, State], State | None]
) -> tuple[list[State], list[State]]:
    """Each column's state, and those of the columns that now hold another kind of value."""
    earlier, states, refitted = {state["name"]: state for state in old}, [], []
    for state in new:
        before = earlier.get(state["name"], state)
        merged = merge(state, before) if before["reads"] == state["reads"] else None
        states.append(merged or state)
        refitted += [] if merged else [state]
    return states, refitted


def _column(new: State, old: State) -> State | None:
    if new["kind"] in _NUMBERS:
        return _number(new, old)
    if new["kind"] != old["kind"]:
        return None
    if Text.owns(new):
        idf = dict(zip(old["terms"], old["weights"], strict=True))
        weights = list(map(idf.get, new["terms"], new["weights"]))
        return new | {"weights": weights, "norm": old["norm"]}
    if Embedding.owns(new):
        return new | _only(old, "mean", "factor") if new["model"] == old["model"] else None
    if Vector.owns(new):
        matrix = _matrix(new["matrix"], old["matrix"])
        return matrix and new | {"matrix": matrix}
    return new


def _number(new: State, old: State) -> State | None:
    """The earlier scaler. What else was made of the column, such as its codes, is made again."""
    if old["kind"] not in _NUMBERS or old["kind"] == Flag.kind != new["kind"]:
        return None
    state = _only(old, "codes", "units_a_day") | _rescaled(new, old)
    if old["missing"] and not old.get("shares_gaps"):  # so it had its own mark of missing values
        state.pop("shares_gaps", None)
    return state


def _edge_column(new: State, old: State) -> State:
    """The new state's features are kept, as the summaries are named after them."""
    if new["kind"] in _NUMBERS and _number(new, old):
        return _rescaled(new, old) | _only(old, *new.keys() & {"cuts"})
    if new["kind"] in (*_NUMBERS, Vector.kind):
        return new
    return _column(new, old) or new


def _matrix(new: State, old: State) -> State | None:
    """A matrix's columns have no names, so they are matched by position."""
    if "block" in new and "block" in old:
        scales = old["block"]["fitted"]["scale_"][: new["width"]]
        scales = scales + new["block"]["fitted"]["scale_"][len(scales) :]
        return new | {"block": new["block"] | {"fitted": {"scale_": scales}}}
    if "block" in new or "block" in old:
        return old if new["width"] == old["width"] else None
    columns = list(map(_number, new["columns"], old["columns"]))
    kept = [merged or own for merged, own in zip(columns, new["columns"], strict=False)]
    return new | {"columns": kept + new["columns"][len(kept) :]}


def _rescaled(new: State, old: State) -> State:
    return {key: new[key] for key in new if key not in _SCALER} | _only(old, *_SCALER)


def _only(state: State, *keys: str) -> dict[str, Any]:
    return {key: state[key] for key in keys if key in state}
