"""Reading graphs from Python objects: data frames, arrays, SciPy matrices and networkx graphs."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import scipy.sparse as sp

from d2gcn_pl.data.files.arrays import array_parts
from d2gcn_pl.data.files.edges import is_edge_list
from d2gcn_pl.data.files.names import key, usual_names
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.files.parts import Parts
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.errors import InputError


def object_parts(obj: Any, options: FileOptions, split: SplitOptions, needs_edges: bool) -> Parts:
    """Read an object with the reader for its type."""
    match obj:
        case (pd.DataFrame() as nodes, pd.DataFrame() as edges):
            return Parts(_frame("The edge frame", edges), _frame("The node frame", nodes, True))
        case pd.DataFrame():
            edges = _frame("The edge frame", obj)
            if needs_edges or is_edge_list(edges, options):
                return Parts(edges)
            return Parts(None, _frame("The node frame", obj, obj.index.is_unique))
        case Mapping():
            arrays = {name: array for name, array in obj.items() if array is not None}
            return array_parts("The dict", arrays, split, needs_edges)
    if sp.issparse(obj):
        return array_parts("The matrix", {"adjacency": obj}, split, needs_edges)
    import networkx as nx

    if isinstance(obj, nx.Graph):
        return network_parts("The networkx graph", obj)
    raise InputError(
        f"Cannot read a graph from a {type(obj).__name__}; give a networkx graph, a (nodes, edges) "
        "pair of data frames, a SciPy adjacency matrix or a dict of arrays."
    )


def network_parts(name: str, network: Any) -> Parts:
    """Read a networkx graph. Its attributes become columns, and its node keys become the ids."""
    edges = list(network.edges(data=True))
    ends = {"source": [str(u) for u, _, _ in edges], "target": [str(v) for _, v, _ in edges]}
    ids = {"id": [str(node) for node in network]}
    edge_rows, node_rows = [data for _, _, data in edges], list(network.nodes.values())
    return Parts(
        _attributes(f"{name} (edges)", ends, edge_rows, network.graph.get("edge_default", {})),
        _attributes(f"{name} (nodes)", ids, node_rows, network.graph.get("node_default", {})),
        directed=network.is_directed(),
    )


def _attributes(name: str, own: dict[str, Any], rows: list[Any], defaults: Any) -> Table:
    columns = list(own.items())
    for title in dict.fromkeys([*defaults, *(title for row in rows for title in row)]):
        values = [row.get(title, defaults.get(title)) for row in rows]
        if not any(isinstance(value, dict) for value in values):  # such as GML's drawing styles
            columns.append((f"{title}_attribute" if key(title) in own else title, values))
    return Table.of(name, columns)


def _frame(name: str, frame: pd.DataFrame, needs_ids: bool = False) -> Table:
    """Make a table of a data frame, with its index if that has a name or must serve as the ids."""
    needs_ids = needs_ids and usual_names("id_column").isdisjoint(map(key, frame))
    index = [
        (title or "", frame.index.get_level_values(level))
        for level, title in enumerate(frame.index.names)
        if (title or needs_ids) and title not in frame
    ]
    return Table.of(name, [*index, *frame.items()])
