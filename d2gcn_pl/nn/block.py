"""The matrices that a layer aggregates with."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from d2gcn_kernels.transfer import send
from d2gcn_pl.errors import InputError
from d2gcn_pl.nn.sparse import Pattern, SparseMatrix

Edges = Any
"""``[2, E]`` sources and targets, or the transposed adjacency matrix (``adj_t``, as in PyG) as a
sparse torch tensor or a ``torch_sparse.SparseTensor``."""


def _derived[Derived](method: Callable[..., Derived]) -> Callable[..., Derived]:
    """Keep a method's result. Training may reuse one that was first made in evaluation."""

    @wraps(method)
    def kept(block: "Block", *args: int) -> Derived:
        if (key := (method.__name__, *args)) not in block._derived:
            with torch.inference_mode(False):
                block._derived[key] = method(block, *args)
        return block._derived[key]

    return kept


class Distant(NamedTuple):
    """Negatives from the whole graph, which evaluation replaces by their mean message.

    Attributes:
        counts: how many of them each node has.
        scale: ``1 / √d`` of each node.
        weights: each node's weight in the mean, if that is to be measured on this graph.
    """

    counts: Tensor
    scale: Tensor
    weights: Tensor | None

    def to(self, device: torch.device) -> "Distant":
        weights = None if self.weights is None else self.weights.to(device)
        return Distant(self.counts.to(device), self.scale.to(device), weights)


class Block:
    """One layer's edges and negatives, with a row for each node that the layer computes.

    Args:
        neighbors: GCN's entries ``1 / √(d_i d_j)``, with a self-loop for each row.
        negatives: the same for the negatives, without self-loops.
        distant: in evaluation, the negatives that are not listed.
        first: the column of the first row's node. The other rows' nodes follow it.
        relations: for each entry of ``neighbors``, the bits of the graph's relations that hold.
        mask: for each entry of ``neighbors``, an explainer's factor on its normalised message.
    """

    def __init__(
        self,
        neighbors: SparseMatrix,
        negatives: SparseMatrix | None = None,
        distant: Distant | None = None,
        first: int = 0,
        relations: Tensor | None = None,
        mask: Tensor | None = None,
    ) -> None:
        self.neighbors = neighbors
        self.negatives = negatives
        self.distant = distant
        self.first = first
        self.relations = relations
        self.mask = mask
        self._derived: dict[Any, Any] = {}  # from the neighbours alone, on first use

    def with_negatives(self, negatives: SparseMatrix | None, distant: Distant | None) -> "Block":
        """The same neighbours, and all that was derived from them, with other negatives."""
        block = copy.copy(self)
        block.negatives, block.distant = negatives, distant
        return block

    @property
    def height(self) -> int:
        return self.neighbors.pattern.height

    def own_rows(self, x: Tensor) -> Tensor:
        """The rows of ``x``, which has one for each column, that belong to this block's nodes."""
        if len(x) == self.height:  # a slice would copy its gradient
            return x
        return x[self.first : self.first + self.height]

    def masked(self, matrix: SparseMatrix) -> SparseMatrix:
        """A matrix that has the entries of ``neighbors``, times the ``mask``."""
        return matrix if self.mask is None else matrix.scaled(self.mask)

    @_derived
    def entries(self) -> tuple[Tensor, Tensor]:
        """The row and the column of each entry of ``neighbors``."""
        return self.neighbors.pattern.rows().long(), self.neighbors.pattern.columns.long()

    @_derived
    def mean(self) -> SparseMatrix:
        """The matrix that averages each node's neighbours, without the node itself."""
        pattern, (rows, columns) = self.neighbors.pattern, self.entries()
        counts = (pattern.indptr.diff() - 1).clamp(min=1)
        values = (columns != rows + self.first) / counts.index_select(0, rows)
        return self.masked(SparseMatrix(pattern, values))

    @_derived
    def relation_means(self, count: int) -> list[SparseMatrix]:
        """For each relation, the matrix that averages each node's neighbours in it.

        The average is weighted as GCN's sum is, so heavy edges count more and hubs count less.
        """
        pattern, values = self.neighbors.pattern, self.neighbors.values
        if count == 1 or self.relations is None:  # the only kind of block that has a mask
            others = pattern.columns != pattern.rows() + self.first
            return [self.masked(_averaging(pattern, values * others))]
        means = []
        for bit in range(count):
            at = (self.relations >> bit & 1).nonzero()[:, 0]
            indptr = torch.searchsorted(at, pattern.indptr.long())
            means.append(
                _averaging(Pattern(indptr, pattern.columns[at], pattern.width), values[at])
            )
        return means

    @_derived
    def log_degree(self) -> Tensor:
        """``log d`` of each row's node in the whole graph. Its self-loop's entry is ``1 / d``."""
        pattern, values = self.neighbors.pattern, self.neighbors.values
        rows = pattern.rows()
        loops = values * (pattern.columns == rows + self.first)
        return -values.new_zeros(self.height).index_add(0, rows, loops).log()

    @_derived
    def edge_index(self) -> Tensor:
        """``[2, E]`` columns and rows, without the self-loops."""
        rows, columns = self.entries()
        return torch.stack([columns, rows])[:, columns != rows + self.first]

    @classmethod
    def from_edges(
        cls,
        x: Tensor,
        edges: Edges,
        negatives: Edges | None,
        weight: Tensor | None,
        degree: Tensor | None,
        mask: Tensor | None = None,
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
        entries = torch.cat([target, nodes]), torch.cat([source, nodes])
        neighbors = normalised(*entries, torch.cat([weight, loops]))
        if mask is not None:  # as in PyG, a node's message to itself is never masked
            mask = torch.cat([mask.to(dtype), torch.ones_like(loops)])
            mask = SparseMatrix.from_entries(*entries, mask, size).values
        if negatives is None:
            return cls(neighbors, mask=mask)
        source, target, _ = _unpack(negatives, size, "neg_edge_index")
        return cls(neighbors, normalised(target, source, scale.new_ones(())), mask=mask)

    @classmethod
    def without_loops(
        cls, x: Tensor, edges: Tensor, negatives: Tensor | None, mask: Tensor | None
    ) -> Self:
        """The same for unweighted edges, leaving self-loops out as a graph in training does."""
        kept = edges[0] != edges[1]
        mask = None if mask is None else mask[kept]
        return cls.from_edges(x, edges[:, kept], negatives, None, None, mask)

    def to(self, device: torch.device) -> "Block":
        negatives = None if self.negatives is None else self.negatives.to(device)
        distant = None if self.distant is None else self.distant.to(device)
        relations = None if self.relations is None else send(self.relations, device)
        mask = None if self.mask is None else self.mask.to(device)
        return Block(self.neighbors.to(device), negatives, distant, self.first, relations, mask)


def _averaging(pattern: Pattern, weights: Tensor) -> SparseMatrix:
    """The matrix of ``weights``, with each row that has any scaled to a sum of 1."""
    rows = pattern.rows().long()
    totals = weights.new_zeros(pattern.height).index_add(0, rows, weights)
    return SparseMatrix(pattern, weights / totals.where(totals > 0, 1).index_select(0, rows))


def edge_lists(blocks: list[Block]) -> tuple[Tensor, Tensor]:
    """The ``edge_index`` and ``neg_edge_index`` of a batch, as one graph that all layers share.

    As in PyG's ``NeighborLoader``, a node keeps the edges of the hop at which it was first reached.
    """
    edges, negatives, done = [], [], 0
    for block in reversed(blocks):
        own = block.edge_index()
        drawn = own[:, :0]
        if block.negatives is not None:
            pattern = block.negatives.pattern
            drawn = torch.stack([pattern.columns, pattern.rows()]).long()
        edges.append(own[:, own[1] >= done] if done else own)
        negatives.append(drawn[:, drawn[1] >= done] if done else drawn)
        done = block.height
    return torch.cat(edges, 1), torch.cat(negatives, 1)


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
