"""Learning from unlabelled nodes: a noisy pass should agree with a quiet, sharpened one.

Dropout and each epoch's fresh negatives are the noise. The targets are the evaluation pass of the
current weights, so they use no label and leave nothing for a checkpoint to store.
"""

import math

from torch import Tensor

from d2gcn_pl.graph import Graph

SHARPNESS = 3  # the power that probabilities are raised to
RAMP_EPOCHS = 50
SCARCE_LABELS = 0.1  # as a share of the nodes


def default_weight(graph: Graph) -> float:
    """Consistency pays where labels are scarce."""
    return 2.0 if len(graph.splits["train"]) < SCARCE_LABELS * graph.num_nodes else 0.0


def consistency_loss(logits: Tensor, targets: Tensor, confidence: float, epoch: int) -> Tensor:
    """The mean squared distance between two sets of predictions, given as ``[N, C]`` logits.

    A node counts as zero unless its target's best class is ``confidence`` times as likely as the
    next. Sharpening unsure targets can merge whole classes.
    """
    # With the classes first, the CPU's vectors run along the nodes, of which there are many.
    logits, targets = logits.T.contiguous(), targets.T.contiguous()
    distances = (logits.softmax(0) - (SHARPNESS * targets).softmax(0)).square().sum(0)
    is_sure = (targets > targets.amax(0) - math.log(confidence)).sum(0) <= 1
    return (distances * is_sure).mean() * min(epoch / RAMP_EPOCHS, 1)
