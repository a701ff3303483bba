"""Means over seeds, paired differences from the control, and the choice on validation accuracy."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from d2gcn_pl.search.grid import Labels, Sweep

CHOSEN_BY = "val/acc"


class Estimate(NamedTuple):
    """A sample's mean and standard deviation, which is NaN for one value."""

    mean: float
    deviation: float
    size: int

    @classmethod
    def of(cls, values: list[float]) -> "Estimate | None":
        if not values:
            return None
        deviation = np.std(values, ddof=1) if len(values) > 1 else math.nan
        return cls(float(np.mean(values)), float(deviation), len(values))

    @property
    def margin(self) -> float:
        """Half the width of Student's 95% interval for the mean."""
        return stdtrit(max(self.size - 1, 1), 0.975) * self.deviation / math.sqrt(self.size)


@dataclass(eq=False)
class Result:
    """What a cell's finished trials measured, by seed."""

    labels: Labels
    seeds: int
    figures: dict[int, dict[str, float]] = field(default_factory=dict)
    control: "Result | None" = None

    def values(self, metric: str) -> dict[int, float]:
        return {seed: known[metric] for seed, known in self.figures.items() if metric in known}

    def estimate(self, metric: str) -> Estimate | None:
        return Estimate.of(list(self.values(metric).values()))

    def difference(self, metric: str) -> Estimate | None:
        """From the control, over the seeds that both have finished."""
        own, theirs = self.values(metric), self.control.values(metric) if self.control else {}
        return Estimate.of([own[seed] - theirs[seed] for seed in own if seed in theirs])


Panels = dict[str, list[Result]]
"""Results by their option on the sweep's ``split_by`` axis, or all under an empty name."""


def compare(sweep: Sweep, results: list[Result]) -> Panels:
    """Give each result its control: the cell that differs only on the control's axes."""
    by_labels = {tuple(result.labels.values()): result for result in results}
    panels: Panels = {}
    for result in results:
        result.control = by_labels[tuple((result.labels | sweep.control).values())]
        panels.setdefault(result.labels[sweep.split_by] if sweep.split_by else "", []).append(
            result
        )
    return panels


def best(results: list[Result]) -> Result | None:
    """The highest mean validation accuracy, of those cells that have finished all their seeds."""
    means = {
        result: estimate.mean
        for result in results
        if (estimate := result.estimate(CHOSEN_BY)) and estimate.size == result.seeds
    }
    return max(means, key=means.__getitem__, default=None)
