"""Reading an edge list's weights, and making weighted neighbour lists of them."""

import numpy as np
import torch

from d2gcn_pl.data.edge_weights import WEIGHT_SCALING, scale_weights
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.graph import Adjacency

_FLOAT32_RANGE = 1e-30, 1e30
_MAX_UNIT = 1e15  # a multiple of the median, so that an outlier cannot make the rest underflow


def read_weights(
    cells: Cells, name: str | None, schema: State | None, notes: list[str]
) -> np.ndarray | None:
    """Read the weights. A column with negative or missing values is left to be a feature."""
    edges, was_weighted = cells.table, bool(schema and schema["weight_unit"])
    if was_weighted and not name:
        raise InputError(
            f"The model was trained with edge weights, and {edges.name} has none; add them, "
            f"or name their column with {flag('weight_column')}."
        )
    if not name:
        return None
    if schema and not was_weighted:
        if all(column["name"] != name for column in schema.get("edge_columns", ())):
            notes.append("Left out the edge weights, as the model was trained without.")
        return None
    weight = cells.numbers(name, f"correct it, or list the column in {flag('ignore_columns')}")
    if (valid := weight >= 0).all():
        return weight
    if was_weighted:
        edges.refuse(name, ~valid, "is not a weight of 0 or more, as in training; correct it")
    notes.append(f"Column {name} has negative or missing values, so it is a feature, not a weight.")
    return None


def weighted_adjacency(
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
