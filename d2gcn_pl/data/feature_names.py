"""The names of a graph's features, in the words of the user's columns."""

from d2gcn_pl.features.base import State
from d2gcn_pl.features.columns import restore_column
from d2gcn_pl.features.edge_summaries import SUMMARIES
from d2gcn_pl.features.matrix import MatrixEncoder
from d2gcn_pl.features.structural import StructuralEncoder


def feature_names(schema: State, width: int) -> list[str]:
    """Name each of the ``width`` columns of ``x``. Those that the schema omits are numbered."""
    names = _of_columns(schema) + _structural(schema)
    for kind, count in sorted(schema.get("hetero", {}).get("widths", {}).items()):
        names += [f"{kind} feature {number}" for number in range(count)]
    last = [f"node_type = {name}" for name in schema.get("node_types", ())]
    last += sorted(schema.get(SUMMARIES, ()))
    return names + [f"feature {number}" for number in range(len(names), width - len(last))] + last


def made_from_edges(schema: State, width: int) -> list[int]:
    """The columns of ``x`` that are structural features or summaries of the edges."""
    start, summaries = len(_of_columns(schema)), len(schema.get(SUMMARIES, ()))
    return [*range(start, start + len(_structural(schema))), *range(width - summaries, width)]


def _of_columns(schema: State) -> list[str]:
    names = []
    for state in schema.get("columns", ()):
        names += restore_column(state).feature_names(state["name"])
    if schema.get("matrix"):
        names += MatrixEncoder(schema["matrix"]).feature_names("feature")
    return names


def _structural(schema: State) -> list[str]:
    return StructuralEncoder(schema["structure"]).feature_names() if schema.get("structure") else []
