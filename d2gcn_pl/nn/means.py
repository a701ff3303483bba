"""The expected message of a negative from anywhere in the graph."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


class NegativeMeans(nn.Module):
    """For each layer, the mean message of the negatives on the training graph.

    Negatives from the whole graph have nearly the same distribution for every node. Evaluation
    uses their mean in place of a draw, so that a prediction never depends on unrelated nodes. The
    model keeps the means, as batch normalisation keeps its statistics.

    Args:
        widths: the width of each layer's messages.

    Attributes:
        measured: whether the means have been measured at all.
    """

    values: Tensor
    measured: Tensor

    def __init__(self, widths: Iterable[int]) -> None:
        super().__init__()
        self.widths = list(widths)
        self.register_buffer("values", torch.zeros(sum(self.widths)))
        self.register_buffer("measured", torch.tensor(False))
        self.register_load_state_dict_pre_hook(_forget_if_absent)

    def __getitem__(self, layer: int) -> Tensor:
        return self.values.narrow(0, sum(self.widths[:layer]), self.widths[layer])

    def __setitem__(self, layer: int, mean: Tensor) -> None:
        self[layer].copy_(mean)
        self.measured.fill_(True)


def _forget_if_absent(means: NegativeMeans, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Weights that come without their means must not be used with those of other weights."""
    for name, buffer in means.named_buffers():
        state.setdefault(prefix + name, torch.zeros_like(buffer))
