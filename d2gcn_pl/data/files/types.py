"""Finding the types of a graph's nodes and edges, and which types of node are predicted."""

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor

from d2gcn_pl.data.files.columns import TableColumn
from d2gcn_pl.data.files.labels import Labels
from d2gcn_pl.data.files.leaks import LeakFinder
from d2gcn_pl.data.files.names import key, keys
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.relations import Types
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.features.notes import listing

MAX_NODE_TYPES = 64
UNSCORED = "unscored_types"  # the key in Graph.schema, which a graph with none lacks
_USUAL = {
    "node": "node_type nodetype ntype vertex_type entity_type type",
    "edge": "edge_type edgetype etype relation_type relationship_type rel_type relation "
    "relationship rel predicate interaction type",
}
_CHANCE = 1e-3


def type_column(cells: Cells, role: str) -> str | None:
    """The name of the column of types of the ``node`` or ``edge`` table, if it has one."""
    table, options, option = cells.table, cells.options, f"{role}_type_column"
    if (given := getattr(options, option)) is not None:
        return table.require(key(given), option)
    usable = table.columns.keys() - keys(options.ignore_columns)
    return next((name for name in _USUAL[role].split() if name in usable), None)


def read_types(cells: Cells, name: str) -> Types:
    """Read a column of types. An empty cell has the type whose name is empty."""
    if name not in cells.table.columns:
        raise InputError(
            f"{cells.table.name} lacks the column {name}, whose types the model was trained with; "
            "add it, or train again without it."
        )
    text = cells.text(name).fill_null("")
    names = text.unique().sort()
    return Types(names.to_pylist(), pc.index_in(text, names).to_numpy())


def node_type_column(nodes: Cells, labels: Labels) -> str | None:
    """The column of the nodes' types, unless it may hold the labels or give them away."""
    options, name = nodes.options, type_column(nodes, "node")
    label = nodes.table.find("label_column", options)
    if name and name == label and options.node_type_column:
        raise InputError(
            f"{nodes.table.name}: {name} cannot be the label as well as the nodes' type; correct "
            f"{flag('node_type_column')}."
        )
    if name is None or options.node_type_column:
        return name
    is_feature = options.feature_columns is None or name in keys(options.feature_columns)
    if label in (None, name) or not is_feature or name in keys(options.categorical_columns):
        return None
    types, leaks = read_types(nodes, name), LeakFinder(labels, 1)
    if not 1 < len(types.names) <= min(MAX_NODE_TYPES, len(nodes.table) // 2):
        return None
    column = TableColumn(nodes, name)
    return None if leaks.nearly_decides(types.codes) or leaks.gives_label_away(column, []) else name


def find_target_nodes(
    nodes: Cells, labelled: Tensor, state: State, reading: Reading, notes: list[str]
) -> Tensor | None:
    """The nodes of the types that have labels, or None for all. It may add to ``state``."""
    if not (name := state.get("node_type")):
        return None
    types, has_label = read_types(nodes, name), labelled.numpy()
    if reading.schema is not None:
        unscored = reading.schema.get(UNSCORED, [])
    else:
        sizes = np.bincount(types.codes)
        with_labels = np.bincount(types.codes, has_label) > 0
        rate = has_label.sum() / max(sizes[with_labels].sum(), 1)
        is_unscored = ~with_labels & ((1 - rate) ** sizes < _CHANCE)
        unscored = [types.names[code] for code in np.flatnonzero(is_unscored) if types.names[code]]
    if not unscored:
        return None
    state[UNSCORED] = unscored
    notes.append(
        f"Nodes of the type {listing(unscored)} have no labels, so they get no predictions; if "
        f"{name} is an ordinary category, list it in {flag('categorical_columns')}."
    )
    return torch.from_numpy(~np.isin(types.names, unscored)[types.codes] | has_label)
