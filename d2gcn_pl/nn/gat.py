"""The graph attention network."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from d2gcn_pl.nn.activation import dropout
from d2gcn_pl.nn.baseline import Baseline
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.conv import D2GCNConv
from d2gcn_pl.nn.sparse import Pattern, SparseMatrix

HEADS = 8


class GATLayer(D2GCNConv):
    """The layer of Veličković et al., "Graph Attention Networks" (2018). For each head::

        out_i = Σ_{j ∈ N(i) ∪ {i}} softmax_j(LeakyReLU(a_dst · Θ x_i + a_src · Θ x_j)) Θ x_j

    Without negatives this is PyG's ``GATConv``, with its heads concatenated. It aggregates by a
    sparse product, and so never holds a message for each edge.
    """

    is_linear = False

    def __init__(self, *args: Any, heads: int, attention_dropout: float) -> None:
        super().__init__(*args)
        self.heads, self.attention_dropout = heads, attention_dropout
        bound = math.sqrt(6 / (heads + self.out_channels // heads))  # Glorot's
        self.att_src, self.att_dst = (
            nn.Parameter(torch.empty(heads, self.out_channels // heads).uniform_(-bound, bound))
            for _ in range(2)
        )

    def from_neighbors(self, sent: Tensor, block: Block) -> Tensor:
        pattern, (rows, columns) = block.neighbors.pattern, block.entries()
        targets = self._scores(block.own_rows(sent), self.att_dst)
        if len(columns) < len(sent):  # as in one chunk of a large graph, whose rest is not read
            sent = sent.index_select(0, columns)
            own = torch.arange(len(columns), device=columns.device)
            pattern = Pattern(pattern.indptr, own, len(columns))
            sources = self._scores(sent, self.att_src)
        else:
            sources = self._scores(sent, self.att_src).index_select(0, columns)
        scores = F.leaky_relu(sources + targets.index_select(0, rows), 0.2)  # [E, heads]

        places = rows[:, None].expand_as(scores)
        highest = targets.detach().scatter_reduce(
            0, places, scores.detach(), "amax", include_self=False
        )
        weights = (scores - highest.index_select(0, rows)).exp()
        totals = torch.zeros_like(targets).scatter_add(0, places, weights)
        if self.training:
            weights = dropout(weights, self.attention_dropout)  # type: ignore[assignment]
        by_head = zip(weights.T.contiguous(), sent.chunk(self.heads, 1), strict=True)
        sums = [block.masked(SparseMatrix(pattern, values)).times(part) for values, part in by_head]
        return (torch.stack(sums, 1) / totals[:, :, None]).flatten(1).to(sent.dtype)

    def _scores(self, rows: Tensor, attention: Tensor) -> Tensor:
        scores = (rows.unflatten(1, attention.shape) * attention).sum(2)
        return scores.to(torch.promote_types(scores.dtype, torch.float32))


class GAT(Baseline):
    """A stack of :class:`GATLayer`. Dropout also applies to the attention weights.

    Hidden layers have 8 heads, or the largest of 4, 2 and 1 that divides their width. The last
    layer's 8 heads are averaged, as in PyG's ``GAT``.
    """

    output_heads = HEADS

    def make_layer(self, layer: int, *args: Any) -> GATLayer:
        heads = math.gcd(self.mean_widths[layer], HEADS)
        return GATLayer(*args, heads=heads, attention_dropout=self.dropout)

    def kept_values(self, nodes: int, edges: int) -> int:
        return super().kept_values(nodes, edges) + 5 * HEADS * edges * self.num_layers
