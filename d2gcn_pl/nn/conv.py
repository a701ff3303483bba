"""The D2GCN layer."""

from typing import cast

import torch
from torch import Tensor, nn

from d2gcn_pl.errors import require_range
from d2gcn_pl.nn.block import Block, Edges
from d2gcn_pl.nn.propagation import Messages, Propagation
from d2gcn_pl.nn.sparse import Rows, as_rows, linear


class D2GCNConv(Propagation):
    """The layer of Duan et al., "Learning from the Dark" (AAAI 2022), eq. 9::

        out_i = Σ_{j ∈ N(i) ∪ {i}} Θ x_j / √(d_i d_j)  −  ω Σ_{j ∈ Neg(i)} Θ' x_j / √(d_i d_j)

    d counts a node's neighbours and its self-loop. Without negatives this is PyG's ``GCNConv``,
    whose parameters have the same names.

    Args:
        in_channels: the width of the input.
        out_channels: the width of the output.
        omega: ω, or its starting value.
        learn_omega: whether ω is a parameter.
        shared_weights: Θ' = Θ, as printed. With nearby negatives, learn Θ' apart instead.
        bias: add a learned bias after aggregating.
        identity_share: use ``s·I + (1 − s)·Θ`` for Θ and Θ', as GCNII does. Needs equal widths.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        omega: float = 0.1,
        learn_omega: bool = False,
        shared_weights: bool = True,
        bias: bool = True,
        identity_share: float = 0.0,
    ) -> None:
        super().__init__(omega, learn_omega, out_channels if bias else 0)
        require_range("in_channels", in_channels, 1)
        require_range("identity_share", identity_share, 0, int(in_channels == out_channels))
        self.in_channels, self.out_channels = in_channels, out_channels
        self.shared_weights = shared_weights
        self.identity_share = identity_share
        self.lin = nn.Linear(in_channels, out_channels, bias=False)
        self.neg_lin = None if shared_weights else nn.Linear(in_channels, out_channels, bias=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.lin.weight)
        if self.neg_lin is not None:
            nn.init.xavier_uniform_(self.neg_lin.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)
        nn.init.constant_(self.omega, self.initial_omega)

    def forward(
        self,
        x: Tensor,
        edge_index: Edges,
        neg_edge_index: Edges | None = None,
        edge_weight: Tensor | None = None,
        degree: Tensor | None = None,
    ) -> Tensor:
        """Map ``[N, in_channels]`` to ``[N, out_channels]``.

        Args:
            x: dense or sparse.
            edge_index: ``[2, E]``, or ``adj_t`` as a sparse torch tensor or a ``SparseTensor``.
            neg_edge_index: messages from negatives to the nodes that drew them, in the same forms.
            edge_weight: ``[E]``.
            degree: ``[N]``, for a sampled sub-graph: each node's degree in the whole graph, without
                its self-loop. It normalises, and scales the sampled neighbours' sum up to all.
        """
        mask = self.edge_mask(edge_index)
        block = Block.from_edges(x, edge_index, neg_edge_index, edge_weight, degree, mask)
        return self.add_bias(self.propagate(as_rows(x), block))

    def propagate(self, x: Rows, block: Block) -> Tensor:
        """Eq. 9 for the block's rows. If they are fewer than the input's, Θ is applied last."""
        narrows = isinstance(x, Tensor) and 2 * block.height <= len(x)
        if narrows and self.is_linear and self.neg_lin is None and self.lin.bias is None:
            x = cast(Tensor, x).to(self.lin.weight.dtype)
            return self._transform(self.aggregate((x, x), block), self.lin)
        return super().propagate(x, block)

    def messages(self, x: Rows, negatives: bool) -> Messages:
        sent = self._transform(x, self.lin)
        if self.neg_lin is None or not negatives:
            return sent, sent
        return sent, self._transform(x, self.neg_lin)

    def _transform(self, x: Rows, lin: nn.Linear) -> Tensor:
        weight: Tensor = lin.weight
        if self.identity_share:
            identity = torch.eye(len(weight), dtype=weight.dtype, device=weight.device)
            weight = weight.lerp(identity, self.identity_share)
        return linear(x, weight, lin.bias)
