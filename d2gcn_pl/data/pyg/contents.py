"""What a ``Data`` or a ``HeteroData`` holds, in one form with all nodes numbered together."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch_geometric.utils import to_edge_index

from d2gcn_pl.data.pyg.fields import Fields, optional, read_x, tensor
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.graph import check_edge_shape

WEIGHT = "edge_weight"


@dataclass(frozen=True)
class Contents:
    """A PyG graph before anything is fitted.

    Attributes:
        columns: the edges' attributes, by name.
        labelled: the numbers of the nodes to which ``y`` and the masks in ``labels`` refer.
        directed: whether the format says that the edges are directed, or None if it does not say.
        state: the keys that the graph's schema gains.
    """

    num_nodes: int
    x: Tensor | None
    edge_index: Tensor
    columns: dict[str, Any]
    labels: Fields
    labelled: range
    node_types: Any = None
    ids: pa.Array | None = None
    directed: bool | None = None
    state: State = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def homogeneous_contents(data: Any) -> Contents:
    """Read a ``Data``. Its ``time`` is the edges' only if it cannot be the nodes'."""
    fields = data.to_dict()
    x = read_x(fields) if "x" in fields else None
    if x is not None:
        num_nodes = fields.get("num_nodes", len(x))
    elif not (num_nodes := fields.get("num_nodes") or len(np.atleast_1d(fields.get("y", ())))):
        raise InputError("The graph has no x; set data.x, or data.num_nodes if it has no features.")
    if "time" in fields and np.shape(fields["time"])[:1] == (num_nodes,):
        del fields["time"]
    edge_index, columns = read_edges(fields)
    types = _vector(fields, "node_type", num_nodes, "node") if "node_type" in fields else None
    return Contents(num_nodes, x, edge_index, columns, fields, range(num_nodes), types)


def read_edges(fields: Fields) -> tuple[Tensor, dict[str, np.ndarray]]:
    """Read a store's edges, which are none if it has no ``edge_index``, and their attributes."""
    if "edge_index" not in fields and "adj_t" in fields:
        transposed, values = to_edge_index(fields["adj_t"])
        fields = {**fields, "edge_index": transposed.flip(0), WEIGHT: values}
    if (edge_index := optional(fields, "edge_index")) is None:
        return torch.empty(2, 0, dtype=torch.long), {}
    check_edge_shape(edge_index)
    count = edge_index.shape[1]
    names = [name for name in (WEIGHT, "edge_type", "edge_time", "time") if name in fields]
    columns = {name: _vector(fields, name, count, "edge") for name in names}
    if "edge_attr" in fields:
        attributes = _rows(fields, "edge_attr", count, "edge")
        columns |= {f"edge_attr_{number}": values for number, values in enumerate(attributes.T)}
    return edge_index, columns


def _rows(fields: Fields, name: str, count: int, role: str) -> np.ndarray:
    values = tensor(fields, name)
    if values.shape[:1] != (count,):
        raise InputError(
            f"{name} has shape {list(values.shape)}; give one for each of the {count:,} {role}s."
        )
    values = values.float() if values.dtype in (torch.float16, torch.bfloat16) else values
    return values.reshape(count, values.shape[1:].numel()).numpy()


def _vector(fields: Fields, name: str, count: int, role: str) -> np.ndarray:
    values = _rows(fields, name, count, role)
    if values.shape[1] != 1:
        raise InputError(f"{name} has {values.shape[1]} columns; give one number for each {role}.")
    return values[:, 0]
