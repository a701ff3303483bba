"""Reading new nodes and their edges from data frames, as the graph that they join was read."""

from bisect import bisect
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from d2gcn_pl.data.additions.addition import Addition, Entries, joined_positions
from d2gcn_pl.data.additions.nodes import NAME, read_nodes
from d2gcn_pl.data.edge_weights import WEIGHT_SCALING
from d2gcn_pl.data.files.ids import positions
from d2gcn_pl.data.files.labels import Labels
from d2gcn_pl.data.files.links import EdgeList, Links, read_links
from d2gcn_pl.data.files.merge import merge_edges
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.lookup import find_nodes
from d2gcn_pl.data.originals import renumbered
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.transforms import NORMALIZED
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.features.coverage import coverage_unchecked
from d2gcn_pl.features.edge_summaries import SUMMARIES
from d2gcn_pl.graph import Graph

_UNSCALED = {"ceiling": np.inf, "power": 1.0, "factor": 1.0}
_NO_ENTRIES = Entries(*(np.empty(0, kind) for kind in ("i8", "i8", "f4", "i2")))


def read_addition(graph: Graph, nodes: Any, edges: Any, options: FileOptions) -> Addition:
    """Read a frame of nodes that are not in ``graph``, and one of their edges or None."""
    _check(graph, nodes, edges)
    with coverage_unchecked():
        new, cells = read_nodes(graph, nodes, options, [])
        places, order = _places(graph, new.ids), cells.table.rows.argsort()
        if edges is None or not len(edges):
            return Addition(graph, new, places, order, _NO_ENTRIES, None)
        listed = _edge_list(graph, new.ids, edges, options)
        # The edges are read as a small graph, whose nodes keep the joined graph's order.
        keys = joined_positions(ends := listed.ends.ravel(), graph.num_nodes, places)
        _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
        members = ends[first]
        links = _links(graph, new, cells, members, replace(listed, ends=numbers.reshape(2, -1)))
    lists, records = links.adjacency, links.originals.edges if links.originals else None
    columns, rows = members[lists.edge_index().numpy()]
    weight = np.ones(len(rows), "f4") if lists.weight is None else lists.weight.numpy()
    relations = np.zeros(len(rows), "i2") if lists.relations is None else lists.relations.numpy()
    records = None if records is None else renumbered(records, members)
    return Addition(graph, new, places, order, Entries(rows, columns, weight, relations), records)


def _check(graph: Graph, nodes: Any, edges: Any) -> None:
    for name, frame in (("nodes", nodes), ("edges", pd.DataFrame() if edges is None else edges)):
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"{name} is a {type(frame).__name__}; give a pandas data frame.")
    schema, problem = graph.schema, None
    if "hetero" in schema:
        problem = "was a HeteroData"
    elif schema.get(NORMALIZED) and (schema.get(SUMMARIES) or schema.get("structure")):
        problem = "has features that were made from its edges and then normalised"
    elif graph.originals is None and (schema.get(SUMMARIES) or schema.get("node_type")):
        problem = "lacks the edges or the types that its features were made from"
    if problem:
        raise InputError(
            f"Nodes cannot be added to the model's graph, which {problem}; give the joined graph "
            "to predict instead."
        )


def _places(graph: Graph, ids: pa.Array) -> np.ndarray:
    """Tables are read in the order of their ids. Any other graph would get new nodes at its end."""
    if "version" not in graph.schema or graph.ids is None:
        return np.full(len(ids), graph.num_nodes)

    def rank(name: Any) -> tuple[int, bytes]:
        return len(text := str(name).encode()), text

    return np.array([bisect(graph.ids, rank(name), key=rank) for name in ids])


def _schema(graph: Graph) -> State:
    """The graph's schema, with what one that was read from tables says of the weights."""
    unit = None if graph.adjacency.weight is None else 1.0
    plain = {"weight_unit": unit, WEIGHT_SCALING: _UNSCALED}
    return graph.schema if "version" in graph.schema else plain | graph.schema


def _edge_list(graph: Graph, new: pa.Array, frame: pd.DataFrame, options: FileOptions) -> EdgeList:
    """The edges, with the numbers that their ends have in an :class:`Addition`."""
    table, schema = Table.of("The frame of new edges", frame.items(), role="edges"), _schema(graph)
    no_ends = [column["name"] for column in schema.get("edge_columns", ())]
    options = replace(options, ignore_columns=[*(options.ignore_columns or ()), *no_ends])
    has_text_ids = isinstance(graph.ids, pa.Array) and graph.ids.type == new.type
    ids = pa.chunked_array([new, graph.ids]) if has_text_ids else None
    table, names, weight = merge_edges([table], None, ids, options, schema, [])
    ends = np.empty((2, len(table)), np.int64)
    for row, name in zip(ends, names, strict=True):
        text = table.text(name).combine_chunks()
        own = positions(text, new).astype(np.int64)
        row[:] = np.where(own < 0, find_nodes(graph, text), own + graph.num_nodes)
        if (row < 0).any():
            problem = "is the id of neither an old nor a new node (ids are text, so 007 is not 7)"
            table.refuse(name, row < 0, f"{problem}; correct it, or add the node")
    if (is_old := (ends < graph.num_nodes).all(0)).any():
        problem = "is an old node, and so is the other end; remove the edge, or give the joined"
        table.refuse(names[0], is_old, f"{problem} graph to predict instead")
    columns = {name: column for name, column in table.columns.items() if name not in names}
    if weight and "version" not in schema and pa.types.is_floating(columns[weight].type):
        columns[weight] = columns[weight].cast(pa.float32())  # as PyG's are read
    return EdgeList(ends, replace(table, columns=columns), weight, None)


def _links(graph: Graph, new: Graph, cells: Cells, members: np.ndarray, edges: EdgeList) -> Links:
    """Read the ``edges`` of a graph of the ``members``, which are old and new nodes."""
    schema, columns = _schema(graph), {"id": members}
    if SUMMARIES in schema:  # the edges' records are needed, but no summary of so few of them
        schema = schema | {SUMMARIES: {}}
    if name := schema.get("node_type"):
        old, own = graph.originals.node_types, cells.text(name).fill_null("").to_pylist()
        count = graph.num_nodes
        types = [old.names[old.codes[at]] if at < count else own[at - count] for at in members]
        columns[name] = np.array(types, object)
    nodes = Cells(Table.of(NAME, columns.items()), cells.options)
    labels = Labels(new.y, new.class_names, new.task, new.splits, {})
    return read_links(edges, nodes, "id", None, labels, Reading(schema=schema), [])
