"""The sums of a D2GCN layer, without its weights."""

import sys
from typing import Self

import torch
from torch import Tensor, nn

from d2gcn_pl.nn.block import Block, Edges
from d2gcn_pl.nn.sparse import Rows, product

Messages = tuple[Tensor, Tensor]
"""What each node sends as a neighbour, and as a negative: one tensor if the weights are shared."""


class Propagation(nn.Module):
    """Eq. 9 with Θ = Θ' = I. :class:`~d2gcn_pl.D2GCNConv` adds the weights.

    Args:
        omega: ω, or its starting value.
        learn_omega: whether ω is a parameter.
        bias_channels: the width of a learned bias; 0 for none.

    Attributes:
        is_linear: whether :meth:`aggregate` is a weighted sum that treats each channel alike, so
            that it can run on a few channels at a time, or before Θ.
    """

    omega: Tensor
    shared_weights = True
    is_linear = True

    def __init__(self, omega: float, learn_omega: bool, bias_channels: int = 0) -> None:
        super().__init__()
        # The bias comes before ω, as a stored optimiser knows its parameters by their order.
        self.bias = nn.Parameter(torch.zeros(bias_channels)) if bias_channels else None
        self.initial_omega = omega
        if learn_omega:
            self.omega = nn.Parameter(torch.tensor(float(omega)))
        else:
            self.register_buffer("omega", torch.tensor(float(omega)), persistent=False)
        self._hold_masks()

    def train(self, mode: bool = True) -> Self:
        self._hold_masks()  # PyG may have been imported since, and its Explainer calls eval()
        return super().train(mode)

    def edge_mask(self, edge_index: Edges) -> Tensor | None:
        """The factor that one of PyG's explainers has put on each edge's message, if any."""
        holder = self._modules.get("masks")
        return None if holder is None else holder(edge_index)

    def propagate(self, x: Rows, block: Block) -> Tensor:
        """Eq. 9 for the block's rows."""
        return self.aggregate(self.messages(x, block.negatives is not None), block)

    def messages(self, x: Rows, negatives: bool) -> Messages:
        """Θx, and Θ'x if there are ``negatives``."""
        assert isinstance(x, Tensor)
        return x, x

    def aggregate(self, messages: Messages, block: Block) -> Tensor:
        """The neighbours' messages, less ω times the negatives'."""
        sent, negatives = messages[0], block.negatives
        if negatives is None:
            return self.from_neighbors(sent, block)
        is_gcn = type(self).from_neighbors is Propagation.from_neighbors
        if is_gcn and messages[1] is sent and not self.omega.requires_grad:  # one product will do
            return product([block.masked(block.neighbors), negatives.scaled(-self.omega)], sent)
        out = self.from_neighbors(sent, block)
        return out.addcmul_(negatives.times(messages[1]), self.omega, value=-1)

    def from_neighbors(self, sent: Tensor, block: Block) -> Tensor:
        return block.masked(block.neighbors).times(sent)

    def subtract_mean(self, sums: Tensor, counts: Tensor, mean: Tensor) -> Tensor:
        """Complete the second sum in place, with ``counts`` times the ``mean`` message a row."""
        return sums.addcmul_(counts[:, None], self.omega * mean, value=-1)

    def add_bias(self, out: Tensor) -> Tensor:
        return out if self.bias is None else out + self.bias

    def _hold_masks(self) -> None:
        """Let PyG's explainers find this layer, in a program that has imported PyG."""
        if "torch_geometric" in sys.modules and "masks" not in self._modules:
            from d2gcn_pl.nn.mask_holder import MaskHolder

            self.masks = MaskHolder()
