"""Turning a table of edges into neighbour lists, and into features of the nodes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from d2gcn_pl.data.direction import has_mirror, is_directed, is_lopsided
from d2gcn_pl.data.files.edge_columns import fit_edge_columns, read_measures
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.files.types import find_target_nodes as find_target_nodes
from d2gcn_pl.data.files.types import node_type_column, read_types, type_column
from d2gcn_pl.data.files.weights import read_weights, weighted_adjacency
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.relations import RELATIONS, Kinds, fit_relations, relation_masks
from d2gcn_pl.features.base import Block, State
from d2gcn_pl.features.edge_summaries import Events, Measure, SummaryEncoder
from d2gcn_pl.features.notes import listing
from d2gcn_pl.graph import DIRECTED, Adjacency

SUMMARIES = "edge_summaries"  # the key in Graph.schema under which Links.blocks' features are named


@dataclass(frozen=True)
class EdgeList:
    """Edges whose ends have been matched to the nodes.

    Attributes:
        ends: ``[2, E]``: the numbers of the source and the target.
        table: the other columns, with a row for each edge. Its columns are dropped once read.
        weight: the name of the column of weights, if there is one.
        directed: whether the format says that the edges are directed, or None if it does not say.
    """

    ends: np.ndarray
    table: Table
    weight: str | None
    directed: bool | None


@dataclass(frozen=True)
class Links:
    """All that is made from the edges.

    Attributes:
        adjacency: the neighbour lists.
        state: the keys that the graph's schema gains.
        relations: the names of the adjacency's relations.
        blocks: features that summarise each node's edges.
    """

    adjacency: Adjacency
    state: State
    relations: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


def read_links(
    edges: EdgeList | None, nodes: Cells, id_name: str, reading: Reading, notes: list[str]
) -> Links:
    """Read the edges of the nodes in a table, as the reading's schema says if there is one."""
    schema, num_nodes = reading.schema, len(nodes.table)
    weight = edges and read_weights(Cells(edges.table, nodes.options), edges.weight, schema, notes)
    edges = edges or EdgeList(np.empty((2, 0), np.int32), Table("No edges", {}, []), None, None)
    state: State = {"weight_unit": None}
    if weight is None:
        adjacency = Adjacency.from_edges(torch.from_numpy(edges.ends), num_nodes)
        edges = replace(edges, weight=None)
    else:
        adjacency, state = weighted_adjacency(edges.ends, num_nodes, weight, schema, notes)
    node_type = schema.get("node_type") if schema else node_type_column(nodes, id_name)
    id_orders = _id_orders(nodes.table.columns[id_name])
    links = describe_links(adjacency, edges, weight, nodes, node_type, id_orders, reading, notes)
    edges.table.columns.clear()
    return replace(links, state=state | links.state)


def describe_links(
    adjacency: Adjacency,
    edges: EdgeList,
    weight: np.ndarray | None,
    nodes: Cells,
    node_type: str | None,
    id_orders: Iterable[np.ndarray],
    reading: Reading,
    notes: list[str],
) -> Links:
    """Add what plain neighbour lists lose of their ``edges``: direction, types and columns.

    The state has no keys for a plain undirected graph, and a schema without them reads as one.
    """
    schema, cells = reading.schema, Cells(edges.table, nodes.options)
    rows = _counted_rows(edges.ends, weight, notes)
    ends, num_pairs = edges.ends[:, rows], len(adjacency.indices) // 2
    state = _fit_columns(edges, cells, notes) if schema is None else dict(schema)
    state["node_type"] = node_type
    measures = read_measures(cells, state.get("edge_columns", []), rows, notes)
    values = [measure.values for measure in measures]
    directed, reason = is_directed(ends, num_pairs, values, id_orders, edges.directed, reading)
    state[DIRECTED] = directed
    if edges.ends.size:
        notes += _direction_notes(directed, reason, edges.ends.shape[1], num_pairs)
    if repeats := ends.shape[1] - num_pairs:
        notes.append(f"Merged {repeats:,} edges that repeat or reverse another.")
        if weight is not None:
            notes[-1] += " Repeated weights are summed, and the heavier direction is kept."

    node_types = read_types(nodes, node_type) if node_type else None
    kinds = Kinds.of(ends, node_types, "node")
    if edge_type := state.get("edge_type"):
        types = read_types(cells, edge_type)
        kinds = Kinds.of(ends, replace(types, codes=types.codes[rows]), "edge")
    if schema is None and num_pairs and (directed or len(kinds.names) > 1):
        state[RELATIONS] = fit_relations(kinds, ends, node_types, directed)
    if relations := state.get(RELATIONS):
        masks = relation_masks(kinds, ends, adjacency.num_nodes, relations, notes)
        adjacency = replace(adjacency, relations=masks)

    blocks = []
    if state.get(SUMMARIES) if schema is not None else measures or (directed and is_lopsided(ends)):
        if weight is not None:
            amounts = weight[rows] / state.setdefault("weight_mean", float(weight[rows].mean()))
            measures.append(Measure("weight", np.log(amounts), True, amounts))
        events = _events(ends, adjacency, directed, measures)
        if schema is None:
            state[SUMMARIES] = SummaryEncoder.fit(events, notes).state
        blocks = SummaryEncoder(state[SUMMARIES]).transform(events, notes)
        described = ["counts", *(column["name"] for column in state.get("edge_columns", ()))]
        notes.append(
            f"{len(state[SUMMARIES])} features summarise each node's edges: {listing(described)}."
        )
    state = {key: value for key, value in state.items() if value}
    return Links(adjacency, state, relations["names"] if relations else [], blocks)


def _counted_rows(
    ends: np.ndarray, weight: np.ndarray | None, notes: list[str]
) -> np.ndarray | slice:
    """The rows that are neither self-loops nor of weight 0."""
    loops = ends[0] == ends[1]
    kept = ~loops if weight is None else ~loops & (weight > 0)
    if count := np.count_nonzero(loops):
        notes.append(f"Left out {count:,} self-loops, as the model adds its own to every node.")
    if count := np.count_nonzero(~kept & ~loops):
        notes.append(f"Left out {count:,} edges of weight 0.")
    return slice(None) if kept.all() else kept


def _fit_columns(edges: EdgeList, cells: Cells, notes: list[str]) -> State:
    edge_type = type_column(cells, "edge")
    columns = {name: values for name, values in cells.table.columns.items() if name != edges.weight}
    cells = replace(cells, table=replace(cells.table, columns=columns))
    states = fit_edge_columns(cells, edges.ends, {edge_type} if edge_type else set(), notes)
    is_used = any(state["name"] == edge_type for state in states)
    return {"edge_columns": states, "edge_type": edge_type if is_used else None}


def _direction_notes(directed: bool, reason: str, rows: int, pairs: int) -> list[str]:
    notes = [f"Direction is not used: {rows:,} listed edges make {pairs:,} undirected ones."]
    if directed:
        notes = [f"Direction is kept: {rows:,} listed edges join {pairs:,} pairs of nodes."]
    if reason:
        notes.append(
            f"{reason}; to overrule that, set --data.directed {str(not directed).lower()}."
        )
    return notes


def _events(
    ends: np.ndarray, adjacency: Adjacency, directed: bool, measures: list[Measure]
) -> Events:
    """An undirected edge that is listed in both directions is one event."""
    if not directed:
        mirrored = has_mirror(ends, [measure.values for measure in measures])
        once = ~mirrored | (ends[0] < ends[1])
        ends, measures = ends[:, once], [measure.take(once) for measure in measures]
    return Events(ends, adjacency, directed, measures)


def _id_orders(ids: pa.ChunkedArray) -> Iterator[np.ndarray]:
    """Sort keys of the ids: by length and then text, as the nodes are; as text; and as numbers."""
    yield np.arange(len(ids), dtype=np.int32)
    yield pc.rank(ids).to_numpy()
    with suppress(pa.ArrowInvalid):
        yield ids.cast(pa.float64()).to_numpy()
