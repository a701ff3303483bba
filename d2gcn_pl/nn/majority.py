"""The baseline that ignores both the features and the edges."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from d2gcn_pl.nn.direct import DirectNetwork, count_rows
from d2gcn_pl.nn.network import Runner


class Majority(DirectNetwork):
    """The same answer for every node: the classes' frequencies, or the mean label."""

    default_layers = 1
    uses_edges = False

    def __init__(self, out_channels: int) -> None:
        super().__init__(self.default_layers)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def states(self, run: Runner) -> Iterator[Tensor]:
        yield run.map(lambda x: self.bias.new_ones(count_rows(x), 1), run.features)

    def classify(self, h: Tensor) -> Tensor:
        return h * self.bias
