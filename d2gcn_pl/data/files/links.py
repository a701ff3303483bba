"""Turning a table of edges into neighbour lists, and into features of the nodes."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.data.edge_weights import WEIGHT_SCALING, scale_weights
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import FileOptions, flag
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import Block, State
from d2gcn_pl.graph import Adjacency

_FLOAT32_RANGE = 1e-30, 1e30
_MAX_UNIT = 1e15  # a multiple of the median, so that an outlier cannot make the rest underflow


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
    if edges is None:
        empty = Adjacency.from_edges(torch.empty(2, 0, dtype=torch.long), num_nodes)
        return Links(empty, {"weight_unit": None})
    unit, name = schema["weight_unit"] if schema else None, edges.weight
    if unit and not name:
        raise InputError(
            f"The model was trained with edge weights, and {edges.table.name} has none; add them, "
            f"or name their column with {flag('weight_column')}."
        )
    if schema and name and not unit:
        notes.append("Left out the edge weights, as the model was trained without.")
        name = None
    weight = read_weights(edges.table, name, nodes.options) if name else None
    edges.table.columns.clear()
    return Links(*build_adjacency(edges.ends, num_nodes, weight, schema, notes))


def find_target_nodes(
    nodes: Cells, labelled: Tensor, state: State, reading: Reading, notes: list[str]
) -> Tensor | None:
    """The nodes of the types that have labels, or None for all. It may add to ``state``."""
    return None


def read_weights(edges: Table, name: str, options: FileOptions) -> np.ndarray:
    """Read the weights, refusing any that are missing or negative."""
    remedy = f"correct it, or list the column in {flag('ignore_columns')}"
    weight = Cells(edges, options).numbers(name, remedy)
    if not (valid := weight >= 0).all():
        edges.refuse(name, ~valid, f"is not a weight of 0 or more; {remedy}")
    return weight


def build_adjacency(
    ends: np.ndarray,
    num_nodes: int,
    weight: np.ndarray | None,
    schema: State | None,
    notes: list[str],
) -> tuple[Adjacency, State]:
    """Build undirected neighbour lists, and the schema's record of how weights were scaled."""
    loops = ends[0] == ends[1]
    zeros = 0 if weight is None else int(np.count_nonzero((weight == 0) & ~loops))
    made: State = {"weight_unit": None}
    weight_notes: list[str] = []
    if weight is None:
        adjacency = Adjacency.from_edges(torch.from_numpy(ends), num_nodes)
    else:
        adjacency, made = _weighted(ends, num_nodes, weight, schema, weight_notes)
    rows, pairs, num_loops = ends.shape[1], len(adjacency.indices) // 2, int(loops.sum())
    notes.append(f"Direction is not used: {rows:,} listed edges make {pairs:,} undirected ones.")
    if repeats := rows - num_loops - zeros - pairs:
        notes.append(f"Merged {repeats:,} edges that repeat or reverse another.")
        if weight is not None:
            notes[-1] += " Repeated weights are summed, and the heavier direction is kept."
    if num_loops:
        notes.append(f"Left out {num_loops:,} self-loops, as the model adds its own to every node.")
    if zeros:
        notes.append(f"Left out {zeros:,} edges of weight 0.")
    notes += weight_notes
    return adjacency, made


def _weighted(
    ends: np.ndarray, num_nodes: int, weight: np.ndarray, schema: State | None, notes: list[str]
) -> tuple[Adjacency, State]:
    """Divide the weights by a unit that fits them into float32, merge repeats, and scale them."""
    scaling = schema.get(WEIGHT_SCALING) if schema else None
    unit = schema["weight_unit"] if schema and scaling else _unit(weight)
    if schema and not scaling:  # a model of version 0.2, whose unit is the mean weight
        scaling = {"ceiling": np.inf, "power": 1.0, "factor": unit / schema["weight_unit"]}
    in_units = np.where(weight > 0, np.clip(weight / unit, *_FLOAT32_RANGE), 0)
    adjacency = Adjacency.from_edges(torch.from_numpy(ends), num_nodes, torch.from_numpy(in_units))
    adjacency, scaling = scale_weights(adjacency, scaling, notes)
    notes.append("Edge weights are scaled so that their mean in training is 1.")
    return adjacency, {"weight_unit": unit, WEIGHT_SCALING: scaling}


def _unit(weight: np.ndarray) -> float:
    largest = float(weight.max(initial=0)) or 1.0
    if largest <= _MAX_UNIT * weight.min(initial=largest, where=weight > 0):
        return largest
    return min(largest, _MAX_UNIT * float(np.median(weight[weight > 0])))
