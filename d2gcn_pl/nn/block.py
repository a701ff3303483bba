"""The two normalised matrices that a layer aggregates with."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.nn.sparse import SparseMatrix

Edges = Any
"""``[2, E]`` sources and targets, or the transposed adjacency matrix (``adj_t``, as in PyG) as a
sparse torch tensor or a ``torch_sparse.SparseTensor``."""


class Distant(NamedTuple):
    """Negatives from the whole graph, which evaluation replaces by their mean message.

    Attributes:
        counts: for each row i, how many it has, over ``√d_i``.
        weights: for each node, its weight in the mean, if that is to be measured on this graph.
    """

    counts: Tensor
    weights: Tensor | None

    def to(self, device: torch.device) -> "Distant":
        weights = None if self.weights is None else self.weights.to(device)
        return Distant(self.counts.to(device), weights)


class Block:
    """Entries ``1 / √(d_i d_j)``, with a row for each node i that the layer computes.

    ``neighbors`` includes the self-loops. In a mini-batch the rows' nodes are the first columns.
    """

    def __init__(
        self,
        neighbors: SparseMatrix,
        negatives: SparseMatrix | None,
        distant: Distant | None = None,
    ) -> None:
        self.neighbors = neighbors
        self.negatives = negatives
        self.distant = distant

    @classmethod
    def from_edges(
        cls,
        x: Tensor,
        edges: Edges,
        negatives: Edges | None,
        weight: Tensor | None,
        degree: Tensor | None,
    ) -> Self:
        """Normalise a graph on the rows of ``x`` as ``GCNConv`` does. See :class:`D2GCNConv`."""
        size, dtype = x.shape[0], torch.promote_types(x.dtype, torch.float32)
        source, target, stored = _unpack(edges, size, "edge_index")
        weight = stored if weight is None else weight
        if weight is not None and weight.shape != source.shape:
            raise InputError(f"edge_weight has shape {list(weight.shape)}; give one an edge.")
        weight = (torch.ones_like(source) if weight is None else weight).to(dtype)

        is_loop = source == target
        # No shape depends on the values: other edges write to a spare place, and loops weigh 0.
        loops = weight.new_ones(size + 1).index_put((source.where(is_loop, size),), weight)[:size]
        weight = weight.masked_fill(is_loop, 0)
        present = weight.new_zeros(size).index_add(0, target, weight)
        if degree is not None:
            weight = weight * (degree / present.where(present > 0, 1))[target]
        total = loops + (present if degree is None else degree)
        scale = total.where(total > 0, torch.inf).rsqrt()

        def normalised(rows: Tensor, columns: Tensor, values: Tensor) -> SparseMatrix:
            values = values * scale.index_select(0, rows) * scale.index_select(0, columns)
            return SparseMatrix.from_entries(rows, columns, values, size)

        nodes = torch.arange(size, device=source.device)
        neighbors = normalised(
            torch.cat([target, nodes]), torch.cat([source, nodes]), torch.cat([weight, loops])
        )
        if negatives is None:
            return cls(neighbors, None)
        source, target, _ = _unpack(negatives, size, "neg_edge_index")
        return cls(neighbors, normalised(target, source, scale.new_ones(())))

    def to(self, device: torch.device) -> "Block":
        negatives = None if self.negatives is None else self.negatives.to(device)
        return Block(self.neighbors.to(device), negatives, self.distant and self.distant.to(device))


def _unpack(edges: Edges, size: int, name: str) -> tuple[Tensor, Tensor, Tensor | None]:
    """Sources, targets and any stored weights."""
    if not isinstance(edges, Tensor):
        target, source, weight = edges.coo()
    elif edges.layout != torch.strided:
        coo = edges.to_sparse_coo().coalesce()
        (target, source), weight = coo.indices(), coo.values()
    elif edges.dim() == 2 and len(edges) == 2 and not edges.is_floating_point():
        source, target, weight = edges[0].long(), edges[1].long(), None
    else:
        raise InputError(f"{name} has shape {list(edges.shape)}; give integers of shape [2, E].")
    if len(source) and not torch.compiler.is_compiling():  # reading values would break its graph
        for node in torch.stack([*source.aminmax(), *target.aminmax()]).tolist():
            if not 0 <= node < size:
                raise InputError(f"{name} names node {node}, but x has only {size} rows.")
    return source, target, weight
