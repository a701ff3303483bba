"""What training minimises: a loss on the labels, and consistency on every node."""

import math
from typing import Literal

import torch.nn.functional as F
from torch import Tensor

from d2gcn_pl.graph import Graph

Loss = Literal["cross_entropy", "focal"]
SHARPNESS = 3  # the power that the targets' probabilities are raised to
RAMP_EPOCHS = 50
SCARCE_LABELS = 0.1  # as a share of the nodes


def label_losses(
    logits: Tensor, y: Tensor, kind: Loss, smoothing: float, class_weights: Tensor | None
) -> Tensor:
    """Each labelled node's loss."""
    losses = F.cross_entropy(logits, y, reduction="none", label_smoothing=smoothing)
    if kind == "focal":
        losses = losses * (1 - logits.softmax(1).gather(1, y[:, None])[:, 0]) ** 2
    return losses if class_weights is None else losses * class_weights[y]


def default_consistency(graph: Graph) -> float:
    """Its weight. It pays where labels are scarce."""
    return 2.0 if len(graph.splits["train"]) < SCARCE_LABELS * graph.num_nodes else 0.0


def consistency_loss(logits: Tensor, targets: Tensor, confidence: float, epoch: int) -> Tensor:
    """The mean squared distance of a noisy pass's predictions from sharpened ``targets``.

    Both are ``[N, C]`` logits. Dropout and fresh negatives are the noise. A node counts as zero
    unless its target's best class is ``confidence`` times as likely as the next, because sharpening
    unsure targets can merge whole classes.
    """
    # With the classes first, the CPU's vectors run along the nodes, of which there are many.
    logits, targets = logits.T.contiguous(), targets.T.contiguous()
    distances = (logits.softmax(0) - (SHARPNESS * targets).softmax(0)).square().sum(0)
    is_sure = (targets > targets.amax(0) - math.log(confidence)).sum(0) <= 1
    return (distances * is_sure).mean() * min(epoch / RAMP_EPOCHS, 1)
