"""GraphSAGE."""

from typing import Any, cast

from torch import Tensor, nn

from d2gcn_pl.nn.baseline import Baseline
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.conv import D2GCNConv
from d2gcn_pl.nn.sparse import Rows, linear


class SAGELayer(D2GCNConv):
    """The layer of Hamilton et al., "Inductive Representation Learning on Large Graphs" (2017)::

        out_i = Θ_root x_i + mean_{j ∈ N(i)} Θ x_j

    Without negatives this is PyG's ``SAGEConv``. That averages before Θ, in dense memory for every
    edge, which is slow on wide or sparse features.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.root = nn.Linear(self.in_channels, self.out_channels, bias=False)

    def from_neighbors(self, sent: Tensor, block: Block) -> Tensor:
        return block.mean().times(sent)


class SAGE(Baseline):
    """A stack of :class:`SAGELayer`."""

    def make_layer(self, layer: int, *args: Any) -> SAGELayer:
        return SAGELayer(*args)

    def skip_inputs(self, inputs: Rows, first: Rows) -> tuple[Rows, ...]:
        return (inputs,)

    def update(self, layer: int, sums: Tensor, *skipped: Rows) -> Tensor:
        own = linear(skipped[0], cast(SAGELayer, self.convs[layer]).root.weight)
        return super().update(layer, sums + own[: len(sums)])
