"""Reading tensors and arrays under the names that PyG gives them."""

from collections.abc import Mapping
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_pl.data.matrices import as_tensor, compact, from_scipy
from d2gcn_pl.data.pyg.labels import read_y
from d2gcn_pl.data.splits import SplitOptions, stratified_split
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Adjacency, Graph, Split

Fields = Mapping[str, Any]
SPLIT_PREFIXES: dict[Split, tuple[str, ...]] = {
    "train": ("train",),
    "val": ("val", "valid"),
    "test": ("test",),
}


def from_fields(fields: Fields, split: SplitOptions) -> Graph:
    """Build an undirected graph of classes from its features, edges, labels and masks."""
    x, edge_index = read_x(fields), tensor(fields, "edge_index")
    num_nodes = fields.get("num_nodes", len(x))
    adjacency = Adjacency.from_edges(edge_index, num_nodes, optional(fields, "edge_weight"))
    y, _, names = read_y(optional(fields, "y"), num_nodes, "classes")
    names = list(map(str, fields.get("class_names", names)))
    splits = own_splits(fields, num_nodes, split) or stratified_split(y, split)
    notes = []
    if edge_index.shape[1] not in (len(adjacency.indices), len(adjacency.indices) // 2):
        notes.append(
            f"Made {edge_index.shape[1]:,} listed edges into {len(adjacency.indices) // 2:,} "
            "undirected ones, with no repeats or self-loops."
        )
    return Graph(adjacency, compact(x), y, splits, names, notes=notes).validated()


def read_x(fields: Fields) -> Tensor:
    x = tensor(fields, "x")
    if x.dim() != 2 or 0 in x.shape:
        raise InputError(f"x has shape {list(x.shape)}; give a matrix with a row for each node.")
    return x


def optional(fields: Fields, name: str) -> Tensor | None:
    return tensor(fields, name) if name in fields else None


def tensor(fields: Fields, name: str) -> Tensor:
    if name not in fields:
        raise InputError(f"The graph has no {name}; set data.{name}.")
    value = fields[name]
    try:
        if hasattr(value, "to_torch_sparse_coo_tensor"):  # torch-sparse's SparseTensor
            value = value.to_torch_sparse_coo_tensor()
        values = from_scipy(value) if sp.issparse(value) else as_tensor(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not numeric ({error}); give a tensor.") from error
    if values.is_complex():
        raise InputError(f"{name} is {values.dtype}; give real numbers.")
    if name != "x" and values.layout != torch.strided:
        raise InputError(f"{name} is sparse; give a dense tensor.")
    return values


def own_splits(fields: Fields, num_nodes: int, options: SplitOptions) -> dict[Split, Tensor] | None:
    """The split that masks or lists of nodes give, if there are any."""
    found: dict[Split, Tensor] = {}
    available = 1
    for split, prefixes in SPLIT_PREFIXES.items():
        names = [f"{prefix}_{kind}" for prefix in prefixes for kind in ("mask", "idx", "index")]
        if (name := next((name for name in names if name in fields), None)) is None:
            continue
        given = tensor(fields, name)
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
