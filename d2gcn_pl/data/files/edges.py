"""Turning a table of edges into neighbour lists."""

from dataclasses import replace

import numpy as np
import torch

from d2gcn_pl.data.edge_weights import WEIGHT_SCALING, scale_weights
from d2gcn_pl.data.files.names import is_unnamed, keys, usual_names
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions, flag
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.features.notes import listing
from d2gcn_pl.graph import Adjacency

_FLOAT32_RANGE = 1e-30, 1e30
_MAX_UNIT = 1e15  # a multiple of the median, so that an outlier cannot make the rest underflow


def is_edge_list(table: Table, options: FileOptions) -> bool:
    """Whether a table that could hold nodes or edges starts with the two ends of an edge."""
    if options.source_column or options.target_column:
        return True
    if not table.has_header:
        return len(table.columns) == 2
    first = {*[name for name in table.columns if not is_unnamed(name)][:2]}
    return all(first & usual_names(option) for option in ("source_column", "target_column"))


def edge_columns(
    edges: Table, options: FileOptions, has_node_table: bool, notes: list[str]
) -> tuple[list[str], str | None]:
    """Find the source and target columns, and the weight column if there is one."""
    ignored = keys(options.ignore_columns)
    usable = replace(edges, columns={k: v for k, v in edges.columns.items() if k not in ignored})
    found = [usable.find(f"{role}_column", options) for role in ("source", "target", "weight")]
    rest = [name for name in usable.columns if name not in found and not is_unnamed(name)]
    *named, weight = found
    ends = [name for name in dict.fromkeys(named) if name is not None]
    wanted = 2 - len(ends)
    if wanted and (len(rest) < wanted or (len(rest) > wanted and edges.has_header)):
        raise InputError(
            f"{edges.name} has the columns {listing(edges.columns)}; name the two ends of an edge "
            f"with {flag('source_column')} and {flag('target_column')}."
            + ("" if has_node_table else f" {NO_EDGES_HINT}")
        )
    ends, rest = ends + rest[:wanted], rest[wanted:]
    if weight is None and len(rest) == 1 and not edges.has_header:
        weight = rest.pop()
    notes.append(
        f"{edges.name}: an edge joins {ends[0]} and {ends[1]}"
        + (f", with the weight in {weight}" if weight else "")
        + (f"; left out {listing(rest)}." if rest else ".")
    )
    return ends, weight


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
