"""Learning from unlabelled nodes.

Predictions with dropout are pulled towards the sharpened predictions without it. Giving every node
one class would satisfy that too, so the targets are adjusted to keep each class's share of nodes.
"""

import math

import torch
from torch import Tensor

from d2gcn_pl.ranks import ALONE, Ranks
from d2gcn_pl.settings import ModelSettings

SHARPNESS = 3  # the power that the targets' probabilities are raised to
RAMP_EPOCHS = 50
SETTLING_EPOCHS = 30  # after which the classes' expected shares are fixed
_CAUTIOUS_CONFIDENCE = (
    4.0  # until then, so that the loss does not sway the shares that it is held to
)
_SCALING_STEPS = 10


class Consistency:
    """The loss for one fit.

    Args:
        settings: the resolved settings.
        labels: the training nodes' classes, on the model's device.
        shares: the :attr:`shares` of the run that is being resumed.
        ranks: the processes that divide each step's nodes.

    Attributes:
        shares: the share of the nodes that each class is expected to have.
    """

    def __init__(
        self, settings: ModelSettings, labels: Tensor, shares: Tensor | None, ranks: Ranks = ALONE
    ) -> None:
        assert settings.consistency and settings.confidence and settings.share_tolerance
        self.weight, self.confidence = settings.consistency, settings.confidence
        self.tolerance, self.ranks = settings.share_tolerance, ranks
        self.label_shares = labels.bincount(minlength=settings.out_channels or 0) / len(labels)
        self.shares = None if shares is None else shares.to(labels.device)

    def loss(self, logits: Tensor, targets: Tensor, epoch: int) -> Tensor:
        """The weighted loss of this rank's ``logits`` with dropout, given those without."""
        # With the classes first, the CPU's vectors run along the nodes, of which there are many.
        targets, of_all_ranks = targets.T.contiguous(), self.ranks.concatenate(targets)
        sharpened = (SHARPNESS * of_all_ranks.T.contiguous()).softmax(0)
        settled = epoch > SETTLING_EPOCHS
        predicted = sharpened.mean(1)
        if self.shares is None or not settled:
            # The labels' shares mislead if users chose them, and the predictions are noisy.
            self.shares = _normalised((predicted * self.label_shares).sqrt().clamp(min=1e-6))
        # Looking first saves time on the CPU, but would make the host wait for a GPU.
        if not predicted.is_cpu or (predicted / self.shares).log().abs().max() > math.log(
            self.tolerance
        ):
            allowed = within_factor(predicted, self.shares, self.tolerance)
            targets = targets + class_factors(sharpened, allowed).log()[:, None] / SHARPNESS
        confidence = self.confidence if settled else max(self.confidence, _CAUTIOUS_CONFIDENCE)
        part = len(logits) * self.ranks.size / len(of_all_ranks)  # as ranks are averaged
        return self.weight * part * consistency_loss(logits, targets.T, confidence, epoch)


def consistency_loss(logits: Tensor, targets: Tensor, confidence: float, epoch: int) -> Tensor:
    """The mean squared distance of predictions from sharpened ``targets``. Both are ``[N, C]``.

    A node counts as zero unless its target's best class is ``confidence`` times as likely as the
    next.
    """
    logits, targets = logits.T.contiguous(), targets.T.contiguous()
    distances = (logits.softmax(0) - (SHARPNESS * targets).softmax(0)).square().sum(0)
    is_sure = (targets > targets.amax(0) - math.log(confidence)).sum(0) <= 1
    return (distances * is_sure).sum() / max(len(distances), 1) * min(epoch / RAMP_EPOCHS, 1)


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
