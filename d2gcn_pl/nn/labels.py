"""Known labels as inputs of a network, as in UniMP (Shi et al. 2021)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from d2gcn_pl.graph import has_label


@dataclass(frozen=True)
class LabelRows:
    """Labels that become a row of inputs for each node, a slice of nodes at a time.

    A row is the encoded label and then a 1, or all zeros for a node whose label is not shown.

    Attributes:
        y: each node's label in its task's form, or no label.
        encode: gives a row of numbers for each label, and zeros for no label.
    """

    y: Tensor
    encode: Callable[[Tensor], Tensor]

    def __getitem__(self, nodes: slice) -> Tensor:
        y = self.y[nodes]
        return torch.cat([self.encode(y), has_label(y)[:, None]], 1)


class LabelEncoder(nn.Linear):
    """Maps :class:`LabelRows` to a hidden state, which is zero where no label is shown."""

    def __init__(self, out_channels: int, hidden_channels: int) -> None:
        super().__init__(out_channels + 1, hidden_channels, bias=False)
