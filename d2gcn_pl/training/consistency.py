"""Learning from unlabelled nodes.

Predictions with dropout are pulled towards the sharpened predictions without it. Giving every node
one class would satisfy that too, so the targets are adjusted to keep each class's share of nodes.
"""

import math

import torch
from torch import Tensor

from d2gcn_pl.graph import Graph

SHARPNESS = 3  # the power that the targets' probabilities are raised to
RAMP_EPOCHS = 50
SETTLING_EPOCHS = 30  # after which the classes' expected shares are fixed
SCARCE_LABELS = 0.1  # as a share of the nodes
_CAUTIOUS_CONFIDENCE = 4.0
_SCALING_STEPS = 10


def default_weight(graph: Graph) -> float:
    """The loss pays only where most nodes have no training label."""
    return 2.0 if len(graph.splits["train"]) < SCARCE_LABELS * graph.num_nodes else 0.0


class Consistency:
    """The loss for one fit.

    Args:
        label_counts: the number of training nodes in each class.
        weight: the loss's weight, once it has ramped up.
        confidence: see :func:`consistency_loss`. ``None`` chooses it by the number of labels.
        shares: the :attr:`shares` of the run that is being resumed.

    Attributes:
        shares: the share of the nodes that each class is expected to have.
    """

    def __init__(
        self, label_counts: Tensor, weight: float, confidence: float | None, shares: Tensor | None
    ) -> None:
        self.label_shares = label_counts.float() / label_counts.sum()
        self.weight = weight
        self.confidence = confidence
        self.shares = None if shares is None else shares.to(label_counts.device)
        # The more labels a class has past ten, the more the model's own predictions are trusted.
        per_class = float(label_counts.sum() / label_counts.count_nonzero())
        self.trust = max(per_class / 10 - 1, 0)

    def loss(self, logits: Tensor, targets: Tensor, epoch: int) -> Tensor:
        """The weighted loss of every node's ``logits`` in training, given those in evaluation."""
        # With the classes first, the CPU's vectors run along the nodes, of which there are many.
        targets = targets.T.contiguous()
        sharpened, settled = (SHARPNESS * targets).softmax(0), epoch > SETTLING_EPOCHS
        predicted = sharpened.mean(1)
        if self.shares is None or not settled:
            # The labels' shares mislead if users chose them, and the predictions are noisy.
            self.shares = _normalised((predicted * self.label_shares).sqrt().clamp(min=1e-6))
        allowed = within_factor(predicted, self.shares, 1.2 + 0.8 * min(self.trust, 4))
        targets = targets + class_factors(sharpened, allowed).log()[:, None] / SHARPNESS
        confidence = self.confidence
        if confidence is None:  # with few labels, hardly a node would ever become confident
            confidence = _CAUTIOUS_CONFIDENCE ** (min(self.trust, 1) if settled else 1)
        return self.weight * consistency_loss(logits, targets.T, confidence, epoch)


def consistency_loss(logits: Tensor, targets: Tensor, confidence: float, epoch: int) -> Tensor:
    """The mean squared distance of predictions from sharpened ``targets``. Both are ``[N, C]``.

    A node counts as zero unless its target's best class is ``confidence`` times as likely as the
    next.
    """
    logits, targets = logits.T.contiguous(), targets.T.contiguous()
    distances = (logits.softmax(0) - (SHARPNESS * targets).softmax(0)).square().sum(0)
    is_sure = (targets > targets.amax(0) - math.log(confidence)).sum(0) <= 1
    return (distances * is_sure).mean() * min(epoch / RAMP_EPOCHS, 1)


def within_factor(shares: Tensor, expected: Tensor, factor: float) -> Tensor:
    """``shares``, moved to about within ``factor`` of the ``expected`` ones, summing to 1."""
    low, high = expected / factor, expected * factor
    for _ in range(6):
        shares = _normalised(shares.clamp(low, high))
    return shares


def class_factors(probabilities: Tensor, shares: Tensor) -> Tensor:
    """Factors on the rows of ``[C, N]`` probabilities that give the classes these ``shares``.

    Each node's probabilities are taken as normalised again. This is Sinkhorn's iteration.
    """
    factors, totals = torch.ones_like(shares), shares * probabilities.shape[1]
    by_node, by_class = torch.empty_like(probabilities[0]), torch.empty_like(shares)
    for _ in range(_SCALING_STEPS):  # out= keeps the products from autocast, which would overflow
        torch.mv(probabilities.T, factors, out=by_node).reciprocal_()
        factors = totals / torch.mv(probabilities, by_node, out=by_class).clamp_(min=1e-12)
    return factors


def _normalised(shares: Tensor) -> Tensor:
    return shares / shares.sum()
