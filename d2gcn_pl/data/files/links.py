"""Turning a table of edges into neighbour lists, and into features of the nodes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from d2gcn_pl.data.direction import has_mirror, is_directed, is_lopsided
from d2gcn_pl.data.files.edge_columns import (
    Secrets,
    by_type,
    fit_edge_columns,
    measures_of,
    restore_edge_columns,
)
from d2gcn_pl.data.files.labels import Labels
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.files.types import node_type_column, read_types, type_column
from d2gcn_pl.data.files.weights import read_weights, weighted_adjacency
from d2gcn_pl.data.originals import Originals
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.relations import RELATIONS, Kinds, fit_relations, relation_masks
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import Block, State
from d2gcn_pl.features.edge_summaries import SUMMARIES, Events, Measure, SummaryEncoder
from d2gcn_pl.features.notes import listing
from d2gcn_pl.graph import DIRECTED, Adjacency

_FEW_REPEATS = 10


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
class Nodes:
    """What reading the edges needs to know of the nodes.

    Attributes:
        type_column: the name of their column of types, if there is one.
        id_orders: for each way to sort the user's ids, a sort key for each node.
    """

    cells: Cells
    type_column: str | None
    id_orders: Iterable[np.ndarray]
    secrets: Secrets | None = None


@dataclass(frozen=True)
class Links:
    """All that is made from the edges.

    Attributes:
        adjacency: the neighbour lists.
        state: the keys that the graph's schema gains.
        relations: the names of the adjacency's relations.
        blocks: features that summarise each node's edges.
        originals: what the graph keeps, so that nodes can be added to it.
    """

    adjacency: Adjacency
    state: State
    relations: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    originals: Originals | None = None


def read_links(
    edges: EdgeList | None,
    nodes: Cells,
    id_name: str,
    label: str | None,
    labels: Labels,
    reading: Reading,
    notes: list[str],
) -> Links:
    """Read the edges of the nodes in a table, as the reading's schema says if there is one."""
    schema, num_nodes = reading.schema, len(nodes.table)
    if edges is None:
        weight, empty = None, Table("The empty edge list", {}, [])
        edges = EdgeList(np.empty((2, 0), np.int32), empty, None, None)
    else:
        weight = read_weights(Cells(edges.table, nodes.options), edges.weight, schema, notes)
    state: State = {"weight_unit": None}
    if weight is None:
        adjacency = Adjacency.from_edges(torch.from_numpy(edges.ends), num_nodes)
        edges = replace(edges, weight=None)
    else:
        adjacency, state = weighted_adjacency(edges.ends, num_nodes, weight, schema, notes)
    node_type = None if schema else node_type_column(nodes, labels)
    secrets = Secrets(label, labels, len(edges.table.columns))
    known = Nodes(nodes, node_type, _id_orders(nodes.table.columns[id_name]), secrets)
    links = describe_links(adjacency, edges, weight, known, reading, notes)
    edges.table.columns.clear()
    return replace(links, state=state | links.state)


def describe_links(
    adjacency: Adjacency,
    edges: EdgeList,
    weight: np.ndarray | None,
    nodes: Nodes,
    reading: Reading,
    notes: list[str],
) -> Links:
    """Add what plain neighbour lists lose of their ``edges``: direction, types and columns.

    The state has no keys for a plain undirected graph, and a schema without them reads as one.
    """
    schema, cells = reading.schema, Cells(edges.table, nodes.cells.options)
    rows = _counted_rows(edges.ends, weight, notes)
    ends, pairs = edges.ends[:, rows], len(adjacency.indices) // 2
    state, measures = _read_columns(edges, cells, rows, nodes.secrets, schema, notes)
    values = [measure.values for measure in measures]
    directed, reason = is_directed(ends, pairs, values, nodes.id_orders, edges.directed, reading)
    state[DIRECTED] = directed
    if edges.ends.size:
        notes += _direction_notes(directed, reason, edges.ends.shape[1], pairs)
    if repeats := ends.shape[1] - pairs:
        notes.append(f"Merged {repeats:,} edges that repeat or reverse another.")
        if weight is not None:
            notes[-1] += " Repeated weights are summed, and the heavier direction is kept."

    state["node_type"] = nodes.type_column if schema is None else schema.get("node_type")
    node_types = read_types(nodes.cells, state["node_type"]) if state["node_type"] else None
    if state.get("edge_type"):
        types = read_types(cells, state["edge_type"])
        kinds = Kinds.of(ends, replace(types, codes=types.codes[rows]), "edge")
    else:
        kinds = Kinds.of(ends, node_types, "node")
    if schema is None and pairs and (directed or len(kinds.names) > 1):
        state[RELATIONS] = fit_relations(kinds, ends, node_types, directed)
    if relations := state.get(RELATIONS):
        masks = relation_masks(kinds, ends, adjacency.num_nodes, relations, notes)
        adjacency = replace(adjacency, relations=masks)

    if schema is None:
        summarises = measures or (directed and (repeats >= _FEW_REPEATS or is_lopsided(ends)))
    else:
        summarises = SUMMARIES in schema
    blocks, events = [], None
    if summarises:
        events = Events(ends, adjacency, directed, measures)
        events = _completed(events, None if weight is None else weight[rows], state)
        blocks = _summarise(events, state, notes)
    state = {key: value for key, value in state.items() if value}
    originals = Originals.of(node_types, events)
    return Links(adjacency, state, relations["names"] if relations else [], blocks, originals)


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


def _read_columns(
    edges: EdgeList,
    cells: Cells,
    rows: np.ndarray | slice,
    secrets: Secrets | None,
    schema: State | None,
    notes: list[str],
) -> tuple[State, list[Measure]]:
    """Return the schema's keys so far, and the measures of the ``rows``."""
    if schema is None:
        edge_type = type_column(cells, "edge")
        rest = {name: each for name, each in cells.table.columns.items() if name != edges.weight}
        cells = replace(cells, table=replace(cells.table, columns=rest))
        columns = fit_edge_columns(cells, edges.ends, edge_type, secrets, notes)
    else:
        edge_type = schema.get("edge_type")
        columns = restore_edge_columns(cells, schema.get("edge_columns", []))
    states, made = {}, {}
    for column, state in columns:
        states[column.name] = state
        made[column.name] = list(measures_of(column, state, rows, notes))
    measures = [measure for each in made.values() for measure in each]
    measures += by_type(measures, made.get(edge_type or "", []))
    if schema is not None:
        return dict(schema), measures
    edge_type = edge_type if edge_type in states else None
    return {"edge_columns": list(states.values()), "edge_type": edge_type}, measures


def _direction_notes(directed: bool, reason: str, rows: int, pairs: int) -> list[str]:
    notes = [f"Direction is not used: {rows:,} listed edges make {pairs:,} undirected ones."]
    if directed:
        notes = [f"Direction is kept: {rows:,} listed edges join {pairs:,} pairs of nodes."]
    if reason:
        notes.append(
            f"{reason}; to overrule that, set --data.directed {str(not directed).lower()}."
        )
    return notes


def _completed(events: Events, weight: np.ndarray | None, state: State) -> Events:
    """The events, each once and with its weight as a measure. It may add to ``state``."""
    if weight is None and "weight_mean" in state:
        raise InputError("The model was trained with edge weights, and this graph has none.")
    if not events.directed:  # an edge that is listed both ways is one event
        ends = events.ends
        once = (ends[0] < ends[1]) | ~has_mirror(ends, [each.values for each in events.measures])
        measures = [measure.take(once) for measure in events.measures]
        events = replace(events, ends=ends[:, once], measures=measures)
        weight = None if weight is None else weight[once]
    if weight is not None and SUMMARIES not in state:
        state["weight_mean"] = float(weight.mean())
    if weight is not None and "weight_mean" in state:
        amounts = weight.astype(np.float64) / state["weight_mean"]
        measures = [*events.measures, Measure("weight", np.log(amounts), True, amounts)]
        events = replace(events, measures=measures)
    return events


def _summarise(events: Events, state: State, notes: list[str]) -> list[Block]:
    """Make features of the events, and fit their encoder if ``state`` lacks it."""
    if SUMMARIES not in state:
        state[SUMMARIES] = SummaryEncoder.fit(events, notes).state
    if count := len(state[SUMMARIES]):
        described = ["counts", *(column["name"] for column in state.get("edge_columns", ()))]
        notes.append(f"{count} features summarise each node's edges: {listing(described)}.")
    return SummaryEncoder(state[SUMMARIES]).transform(events, notes)


def _id_orders(ids: pa.ChunkedArray) -> Iterator[np.ndarray]:
    """Sort keys of the ids: by length and then text, as the nodes are; as text; and as numbers."""
    yield np.arange(len(ids), dtype=np.int32)
    yield pc.rank(ids).to_numpy()
    with suppress(pa.ArrowInvalid):
        yield ids.cast(pa.float64()).to_numpy()
