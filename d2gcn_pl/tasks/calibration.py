"""Rescaling logits so that their probabilities match how often they are right.

Each fit gives a positive slope, so the order of the logits stays. Its targets are smoothed as in
Platt (1999), so validation nodes without a mistake do not drive the probabilities to 0 and 1.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from d2gcn_pl.tasks.fitted import Values

MIN_FOR_TEMPERATURE = 50  # validation nodes
BINS = 15
_LOG_SLOPE_LIMIT = 4.0
_NEWTON_STEPS = 30


def calibrated(logits: Tensor, calibration: Values) -> Tensor:
    """The logits with the calibration's ``slope`` and ``bias``, where it has those."""
    if "slope" in calibration:
        logits = logits * calibration["slope"].to(logits)
    return logits + calibration["bias"].to(logits) if "bias" in calibration else logits


def fit_temperature(logits: Tensor, y: Tensor) -> float:
    """The factor on ``[N, C]`` logits that minimises their cross-entropy: 1 / temperature."""
    from scipy.optimize import brentq  # slow to import, and prediction does not need it

    # The CPU's vectors run along the nodes. Relative to each node's highest, float32 is enough.
    logits = (logits - logits.amax(1, keepdim=True)).float().T.contiguous()
    right = logits.gather(0, y[None]).mean()
    target = float(right.lerp(logits.mean(), 2 / (len(y) + 2)))

    def gradient(log_slope: float) -> float:
        probabilities = (logits * math.exp(log_slope)).softmax(0)
        return float((probabilities * logits).sum()) / len(y) - target

    for limit in (-_LOG_SLOPE_LIMIT, _LOG_SLOPE_LIMIT):
        if gradient(limit) * limit <= 0:  # the minimum lies beyond it
            return math.exp(limit)
    return math.exp(brentq(gradient, -_LOG_SLOPE_LIMIT, _LOG_SLOPE_LIMIT, xtol=1e-4))


def fit_sigmoids(scores: Tensor, is_positive: Tensor) -> tuple[Tensor, Tensor]:
    """The slope and bias of a logistic regression on each column of ``[N, C]`` scores."""
    positives = is_positive.sum(0).to(scores)
    high, low = (positives + 1) / (positives + 2), 1 / (len(scores) - positives + 2)
    targets = high.where(is_positive, low).T.unsqueeze(2)
    centre, spread = scores.mean(0), scores.std(0).clamp(min=1e-6)
    standard = ((scores - centre) / spread).T
    design = torch.stack([standard, torch.ones_like(standard)], 2)
    weights, ridge = design.new_zeros(len(design), 2, 1), 1e-9 * torch.eye(2).to(design)
    for _ in range(_NEWTON_STEPS):  # from zero, where the curvature is greatest and steps are safe
        p = (design @ weights).sigmoid()
        curvature = design.mT @ (design * (p * (1 - p))) + ridge
        step = torch.linalg.solve(curvature, design.mT @ (p - targets))
        weights -= step
        if (step.abs() < 1e-2).all():
            break
    slope = weights[:, 0, 0].clamp(min=math.exp(-_LOG_SLOPE_LIMIT)) / spread
    return slope.cpu(), (weights[:, 1, 0] - slope * centre).cpu()


class Reliability(NamedTuple):
    """A reliability curve, over those of 15 equally wide bins of probability that have any case."""

    probability: Tensor  # the bin's mean
    frequency: Tensor  # the share of its cases that came true
    cases: Tensor

    @classmethod
    def of(cls, probabilities: Tensor, came_true: Tensor) -> Self:
        probabilities, came_true = probabilities.flatten().cpu(), came_true.flatten().cpu()
        bins = (probabilities.nan_to_num() * BINS).long().clamp(max=BINS - 1)
        used = (cases := bins.bincount()) > 0
        sums = (bins.bincount(each.double())[used] for each in (probabilities, came_true))
        return cls(next(sums) / cases[used], next(sums) / cases[used], cases[used])

    @property
    def error(self) -> float:
        """The expected calibration error."""
        gaps = (self.probability - self.frequency).abs()
        return float((gaps * self.cases).sum() / self.cases.sum())
