"""What the baselines share: a plain stack of one kind of layer."""

from abc import abstractmethod
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.conv import D2GCNConv
from d2gcn_pl.nn.network import LayeredNetwork
from d2gcn_pl.nn.runner import BlockRunner, last
from d2gcn_pl.nn.sparse import as_rows


class Baseline(LayeredNetwork):
    """Layers with ReLU and dropout between them. Each subtracts negatives as D2GCN's layer does.

    The arguments are the settings of the same names in :class:`~d2gcn_pl.ModelSettings`.

    Attributes:
        output_heads: how many sets of logits the last layer gives, to be averaged.
    """

    output_heads = 1

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_layers: int,
        dropout: float,
        omega: float,
        learn_omega: bool,
        shared_weights: bool,
    ) -> None:
        super().__init__()
        self.num_layers, self.dropout, self.input_dropout = num_layers, dropout, 0.0
        self.mean_widths = [hidden_channels] * (num_layers - 1) + [out_channels * self.output_heads]
        self.convs = nn.ModuleList(
            self.make_layer(layer, inputs, outputs, omega, learn_omega, shared_weights)
            for layer, (inputs, outputs) in enumerate(pairwise([in_channels, *self.mean_widths]))
        )

    def forward(
        self, x: Tensor, edge_index: Tensor, neg_edge_index: Tensor | None = None
    ) -> Tensor:
        """Logits for every node. Self-loops are left out, as they are of a graph in training."""
        mask = self.conv(0).edge_mask(edge_index)
        block = Block.without_loops(x, edge_index, neg_edge_index, mask)
        return self.classify(last(self.states(BlockRunner(as_rows(x), [block]))))

    def classify(self, h: Tensor) -> Tensor:
        return h if self.output_heads == 1 else h.unflatten(1, (self.output_heads, -1)).mean(1)

    @abstractmethod
    def make_layer(self, layer: int, *args: Any) -> D2GCNConv:
        """The layer of that number, from the first five arguments of ``D2GCNConv``."""
