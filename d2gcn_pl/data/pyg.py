"""Reading graphs in PyG's layout: ``x``, ``edge_index``, ``y`` and masks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_pl.data.edge_weights import WEIGHT_SCALING, scale_weights
from d2gcn_pl.data.files.options import NO_EDGES_HINT
from d2gcn_pl.data.matrices import as_tensor, compact, from_scipy
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.splits import SplitOptions, stratified_split
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import MAX_CLASSES, UNLABELLED, Adjacency, Graph, Split

SPLIT_PREFIXES: dict[Split, tuple[str, ...]] = {
    "train": ("train",),
    "val": ("val", "valid"),
    "test": ("test",),
}


def from_data(data: Any, reading: Reading) -> Graph:
    """Read a PyG ``Data``, or a data set that holds one, without changing it."""
    from torch_geometric.data import Data, Dataset
    from torch_geometric.utils import to_edge_index

    if isinstance(data, Dataset) and len(data) == 1:
        data = data[0]
    if not isinstance(data, Data):
        raise InputError(
            f"The graph is a {type(data).__name__}; give one homogeneous Data object "
            "(dataset[0], Batch.from_data_list(...) or data.to_homogeneous())."
        )
    fields = data.to_dict()
    if "edge_index" not in fields and "adj_t" in fields:
        fields["edge_index"], fields["edge_weight"] = to_edge_index(fields["adj_t"])
    if "edge_index" not in fields:
        if reading.needs_edges:
            raise InputError(f"The graph has no edge_index; set data.edge_index. {NO_EDGES_HINT}")
        fields["edge_index"] = torch.empty(2, 0, dtype=torch.long)
    return _with_scaled_weights(from_fields(fields, reading.split), reading.schema)


def _with_scaled_weights(graph: Graph, schema: dict[str, Any] | None) -> Graph:
    """Scale the edge weights only if those in training had a heavy tail or outliers."""
    scaling = None if schema is None else schema.get(WEIGHT_SCALING)
    if graph.adjacency.weight is None or (schema is not None and scaling is None):
        return graph
    changes: list[str] = []
    adjacency, scaling = scale_weights(graph.adjacency, scaling, changes)
    if schema is None and not changes:
        return graph
    notes = [*graph.notes, *changes]
    return replace(graph, adjacency=adjacency, schema={WEIGHT_SCALING: scaling}, notes=notes)


def from_fields(fields: Mapping[str, Any], split: SplitOptions) -> Graph:
    """Build a validated graph from tensors or arrays under the names that PyG gives them."""
    x = _tensor(fields, "x")
    if x.dim() != 2 or 0 in x.shape:
        raise InputError(f"x has shape {list(x.shape)}; give a matrix with a row for each node.")
    num_nodes = fields.get("num_nodes", len(x))
    edge_index = _tensor(fields, "edge_index")
    weight = _tensor(fields, "edge_weight") if "edge_weight" in fields else None
    adjacency = Adjacency.from_edges(edge_index, num_nodes, weight)
    y = _labels(fields, num_nodes)
    names = fields.get("class_names", range(int(y.max()) + 1))
    splits = _own_splits(fields, num_nodes, split) or stratified_split(y, split)

    notes = []
    if edge_index.shape[1] not in (len(adjacency.indices), len(adjacency.indices) // 2):
        notes.append(
            f"Made {edge_index.shape[1]:,} listed edges into {len(adjacency.indices) // 2:,} "
            "undirected ones, with no repeats or self-loops."
        )
    if "edge_attr" in fields:
        notes.append("edge_attr is not used; give the edges' weights as edge_weight.")
    return Graph(adjacency, compact(x), y, splits, list(map(str, names)), notes=notes).validated()


def _tensor(fields: Mapping[str, Any], name: str) -> Tensor:
    if name not in fields:
        raise InputError(f"The graph has no {name}; set data.{name}.")
    value = fields[name]
    try:
        if hasattr(value, "to_torch_sparse_coo_tensor"):  # torch-sparse's SparseTensor
            value = value.to_torch_sparse_coo_tensor()
        tensor = from_scipy(value) if sp.issparse(value) else as_tensor(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not numeric ({error}); give a tensor.") from error
    if tensor.is_complex():
        raise InputError(f"{name} is {tensor.dtype}; give real numbers.")
    if name != "x" and tensor.layout != torch.strided:
        raise InputError(f"{name} is sparse; give a dense tensor.")
    return tensor


def _labels(fields: Mapping[str, Any], num_nodes: int) -> Tensor:
    if "y" not in fields:
        return torch.full((num_nodes,), UNLABELLED)
    y = _tensor(fields, "y").double()
    if y.shape not in ((num_nodes,), (num_nodes, 1)):
        raise InputError(
            f"y has shape {list(y.shape)}; give one class number for each of the {num_nodes} "
            "nodes (y.argmax(1), if it is one-hot)."
        )
    y = y.where(y >= 0, UNLABELLED).flatten()  # which also catches NaN
    if len(wrong := ((y != y.floor()) | (y >= MAX_CLASSES)).nonzero()):
        node = int(wrong[0])
        raise InputError(
            f"Node {node} has label {float(y[node]):g}; use whole numbers below "
            f"{MAX_CLASSES:,}, and -1 or NaN for no label."
        )
    return y.long()


def _own_splits(
    fields: Mapping[str, Any], num_nodes: int, options: SplitOptions
) -> dict[Split, Tensor] | None:
    found: dict[Split, Tensor] = {}
    available = 1
    for split, prefixes in SPLIT_PREFIXES.items():
        names = [f"{prefix}_{kind}" for prefix in prefixes for kind in ("mask", "idx", "index")]
        if (name := next((name for name in names if name in fields), None)) is None:
            continue
        given = _tensor(fields, name)
        if name.endswith("mask") or given.dtype == torch.bool:
            if given.dim() == 2 and len(given) == num_nodes:
                available = given.shape[1]
                given = given[:, options.pick(available)]
            found[split] = _masked_nodes(given, name, num_nodes)
        else:
            found[split] = _listed_nodes(given, name, num_nodes)
    if not found:
        return None
    options.for_own_split().pick(available)
    return {split: found.get(split, torch.empty(0, dtype=torch.long)) for split in SPLIT_PREFIXES}


def _masked_nodes(mask: Tensor, name: str, num_nodes: int) -> Tensor:
    if mask.shape != (num_nodes,) or (mask != mask.bool()).any():
        raise InputError(
            f"{name} is {mask.dtype} of shape {list(mask.shape)}; give True or False for each of "
            f"the {num_nodes} nodes."
        )
    return mask.nonzero().flatten()


def _listed_nodes(nodes: Tensor, name: str, num_nodes: int) -> Tensor:
    if nodes.dim() != 1 or (nodes.is_floating_point() and len(nodes)):
        raise InputError(
            f"{name} is {nodes.dtype} of shape {list(nodes.shape)}; give a vector of node numbers."
        )
    nodes = nodes.long()
    if len(wrong := nodes[(nodes < 0) | (nodes >= num_nodes)]):
        raise InputError(
            f"{name} holds node {int(wrong[0])}, but the nodes are numbered 0 to {num_nodes - 1}; "
            "take it out of the split."
        )
    return nodes.unique()
