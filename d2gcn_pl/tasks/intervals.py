"""How far a score could be from that on all nodes like the scored ones: 95% intervals.

Accuracy gets Wilson's interval. Any other metric's standard error comes from a jackknife over
random groups of nodes. If the metric lies between 0 and 1, it then gets Wilson's interval for the
number of trials that would have this error (Korn and Graubard 1998), and otherwise Student's.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.special import ndtri, stdtrit
from torch import Tensor

from d2gcn_pl.tasks.scores import Scores

GROUPS = 20
_QUANTILE = 0.975
_MOST_NODES = 2**16  # of a larger split, the error is measured on a sample and scaled down
_RANGES = {"r2": (-math.inf, 1.0)} | dict.fromkeys(["loss", "mae", "rmse"], (0.0, math.inf))


def intervals(scores: Scores, count: int, rescore: Callable[[Tensor], Scores]) -> dict[str, float]:
    """``<metric>_low`` and ``<metric>_high`` for the ``scores`` of ``count`` nodes.

    ``rescore`` scores some of those nodes. ECE has no interval, as its bias exceeds its noise.
    """
    sample = torch.randperm(count, generator=torch.Generator().manual_seed(0))[:_MOST_NODES]
    groups = torch.arange(len(sample)) % GROUPS
    parts = [
        rescore(sample[groups != at]).summary for at in range(min(GROUPS, count) * (count > 1))
    ]
    support = scores.by_output.get("support", np.zeros(0))
    rarest = int(support[support > 0].min(initial=count))
    found = {}
    for name, value in scores.summary.items():
        values = [part[name] for part in parts if name in part]
        if name == "acc" or (name == "micro_f1" and "acc" in scores.summary):
            ends = wilson(value, count, ndtri(_QUANTILE))
        elif name == "ece" or len(values) < 2:
            continue
        else:
            variance = float(np.var(values)) * (len(values) - 1) * len(sample) / count
            ends = _interval(name, value, variance, stdtrit(len(values) - 1, _QUANTILE), rarest)
        found[f"{name}_low"], found[f"{name}_high"] = map(float, ends)
    return found


def wilson(share: float, trials: float, quantile: float) -> tuple[float, float]:
    """Wilson's interval for a ``share`` of successes, at that ``quantile`` of the error."""
    pull = quantile**2 / trials
    middle, radius = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (middle - radius) / (1 + pull), (middle + radius) / (1 + pull)
    return min(max(low, 0), share), max(min(high, 1), share)  # whatever the rounding


def _interval(
    name: str, value: float, variance: float, quantile: float, rarest: int
) -> tuple[float, float]:
    if name in _RANGES:
        (least, most), radius = _RANGES[name], quantile * math.sqrt(variance)
        return max(value - radius, least), min(value + radius, most)
    # A score that no group changes, such as a perfect one, rests on the rarest class's nodes.
    varies = variance > 1e-20 and 0 < value < 1
    return wilson(value, value * (1 - value) / variance if varies else rarest, quantile)
