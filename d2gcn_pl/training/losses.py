"""The loss on the labels."""

from typing import Literal

import torch.nn.functional as F
from torch import Tensor

Loss = Literal["cross_entropy", "focal"]


def label_losses(
    logits: Tensor, y: Tensor, kind: Loss, smoothing: float, class_weights: Tensor | None
) -> Tensor:
    """Each labelled node's loss."""
    losses = F.cross_entropy(logits, y, reduction="none", label_smoothing=smoothing)
    if kind == "focal":
        losses = losses * (1 - logits.softmax(1).gather(1, y[:, None])[:, 0]) ** 2
    return losses if class_weights is None else losses * class_weights[y]
