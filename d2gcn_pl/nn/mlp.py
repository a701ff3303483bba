"""The baseline that ignores the edges."""

from typing import Any

from torch import Tensor

from d2gcn_pl.nn.baseline import Baseline
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.conv import D2GCNConv


class MLPLayer(D2GCNConv):
    """A linear layer: each node takes only its own message."""

    def from_neighbors(self, sent: Tensor, block: Block) -> Tensor:
        return block.own_rows(sent).clone()  # negatives are subtracted in place


class MLP(Baseline):
    """A multi-layer perceptron on each node's own features."""

    uses_edges = False

    def make_layer(self, layer: int, *args: Any) -> MLPLayer:
        return MLPLayer(*args)
