"""Reading graphs from Python objects: data frames, arrays, SciPy matrices and networkx graphs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import scipy.sparse as sp

from d2gcn_pl.data.files.arrays import array_parts
from d2gcn_pl.data.files.edges import is_edge_list
from d2gcn_pl.data.files.names import key, role_of, usual_names
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.files.parts import Parts
from d2gcn_pl.data.files.shapes import as_edge_list
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.errors import InputError


def object_parts(obj: Any, options: FileOptions, reading: Reading) -> Parts:
    """Read an object with the reader for its type."""
    match obj:
        case (pd.DataFrame() | Mapping() as nodes, pd.DataFrame() | Mapping() as edges):
            return _with_tables([*_frames(nodes, "nodes"), *_frames(edges, "edges")], options)
        case pd.DataFrame():
            [edges] = _frames(obj, "edges")
            if reading.needs_edges or is_edge_list(edges, options):
                return _with_tables([edges], options)
            return Parts(None, _frame("The node frame", obj, obj.index.is_unique))
        case Mapping() if obj and all(isinstance(each, pd.DataFrame) for each in obj.values()):
            return _with_tables(_frames(obj, None), options)
        case Mapping():
            arrays = {name: array for name, array in obj.items() if array is not None}
            return array_parts("The dict", arrays, options, reading)
    if sp.issparse(obj):
        return array_parts("The matrix", {"adjacency": obj}, options, reading)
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
        _attributes(f"{name} (edges)", ends, edge_rows, network.graph.get("edge_default")),
        _attributes(f"{name} (nodes)", ids, node_rows, network.graph.get("node_default")),
        directed=network.is_directed(),
    )


def _attributes(name: str, own: dict[str, Any], rows: list[Any], defaults: Any) -> Table:
    rows = [defaults | row for row in rows] if defaults else rows
    return Table.of(name, [*own.items(), *Table.of_records(name, rows, own).columns.items()])


def _with_tables(tables: list[Table], options: FileOptions) -> Parts:
    tables = [as_edge_list(t, options, None) if t.role == "edges" else t for t in tables]
    return Parts(None, tables=tables)


def _frames(frames: Any, role: str | None) -> list[Table]:
    """Make tables of a data frame, or of a dict of them, whose keys are then their names."""
    if isinstance(frames, pd.DataFrame):
        frames = {f"The {str(role)[:-1]} frame": frames}
    tables = []
    for title, frame in frames.items():
        name = "_".join(title) if isinstance(title, tuple) else str(title)
        if not isinstance(frame, pd.DataFrame):
            raise InputError(
                f"{name} is a {type(frame).__name__}; give a data frame for each type."
            )
        own = role or ("edges" if isinstance(title, tuple) else role_of(name))
        is_square = frame.index.equals(frame.columns) and not isinstance(frame.index, pd.RangeIndex)
        needs_ids = (
            is_square or own == "nodes" or (own != "edges" and frame.index.dtype.kind != "i")
        )
        tables.append(
            replace(_frame(name, frame, needs_ids), role=own.replace("adjacency", "edges"))
        )
    return tables


def _frame(name: str, frame: pd.DataFrame, needs_ids: bool) -> Table:
    """Make a table of a data frame, with its index if that has a name or may serve as the ids."""
    needs_ids = needs_ids and usual_names("id_column").isdisjoint(map(key, frame))
    index = [
        (title or "", frame.index.get_level_values(level))
        for level, title in enumerate(frame.index.names)
        if (title or needs_ids) and title not in frame
    ]
    return Table.of(name, [*index, *frame.items()])
