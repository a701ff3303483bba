"""A sweep's statistics: means, paired differences from the control, and the best setting."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from d2gcn_pl.search.grid import Labels, Sweep
from d2gcn_pl.settings import LOWER_IS_BETTER
from d2gcn_pl.tasks import TASKS


class Estimate(NamedTuple):
    """A sample's mean, standard deviation and size. The deviation of a single value is NaN."""

    mean: float
    deviation: float
    size: int

    @classmethod
    def of(cls, values: list[float]) -> "Estimate | None":
        """Summarise ``values``, or return None if there are none."""
        if not values:
            return None
        deviation = np.std(values, ddof=1) if len(values) > 1 else math.nan
        return cls(float(np.mean(values)), float(deviation), len(values))

    @property
    def margin(self) -> float:
        """Half the width of the 95% confidence interval for the mean, from Student's t."""
        return stdtrit(max(self.size - 1, 1), 0.975) * self.deviation / math.sqrt(self.size)


class Repeat(NamedTuple):
    """What tells apart the trials of one setting: the labels of their split, and their seed."""

    split: tuple[str, ...]
    seed: int


@dataclass(eq=False)
class Result:
    """The trials of one setting over all its splits and seeds. It is one row of a table.

    Args:
        labels: The setting's option on each axis that the report compares.
        monitor: The setting's ``model.monitor``. An automatic one is None until a trial has run.
        trials: The metrics of each planned trial. They are empty until the trial has finished.
        control: The result that this one is compared with.
    """

    labels: Labels
    monitor: str | None
    trials: dict[Repeat, dict[str, float]] = field(default_factory=dict)
    control: "Result | None" = None

    @property
    def monitored_metric(self) -> str:
        """The validation metric that picks the best epoch, or the task's own if none does."""
        return f"val/{usual_metric([self]) if self.monitor in (None, 'last') else self.monitor}"

    def values(self, metric: str) -> dict[Repeat, float]:
        """Return the metric of each trial that has measured it."""
        return {repeat: known[metric] for repeat, known in self.trials.items() if metric in known}

    def estimate(self, metric: str) -> Estimate | None:
        """Summarise a metric over the finished trials, pooling splits and seeds."""
        return Estimate.of(list(self.values(metric).values()))

    def difference(self, metric: str) -> Estimate | None:
        """Summarise the differences from the control, paired by split and seed.

        The seeds of one split share their data, so they are not independent samples of the
        split. With several splits, each split therefore contributes one mean difference.
        """
        if self.control is None:
            return None
        baseline = self.control.values(metric)
        has_several_splits = len({repeat.split for repeat in self.trials}) > 1
        samples: dict[object, list[float]] = defaultdict(list)
        for repeat, value in self.values(metric).items():
            if repeat in baseline:
                sample = repeat.split if has_several_splits else repeat.seed
                samples[sample].append(value - baseline[repeat])
        return Estimate.of([fmean(differences) for differences in samples.values()])


Panels = dict[str, list[Result]]
"""The results for each option of the ``split_by`` axis. Without that axis, the one key is empty."""


def compare(sweep: Sweep, results: list[Result]) -> Panels:
    """Link each result to its control, and group the results into panels.

    A result's control takes the control's options, and agrees with the result on every other axis.
    """
    by_labels = {tuple(result.labels.values()): result for result in results}
    panels: Panels = {}
    for result in results:
        result.control = by_labels[tuple((result.labels | sweep.control).values())]
        title = result.labels[sweep.split_by] if sweep.split_by else ""
        panels.setdefault(title, []).append(result)
    return panels


def usual_metric(results: list[Result]) -> str:
    """Return the first metric of the results' task: accuracy, average precision or R²."""
    trials = [known for result in results for known in result.trials.values()]
    measured = {key.partition("/")[2] for known in trials for key in known}
    usual = [task.monitors[0] for task in TASKS.values()]
    return next((name for name in usual if name in measured), usual[0])


def selection_metric(results: list[Result]) -> str:
    """Return the validation metric that all the results monitor, or their task's if they differ."""
    monitored = {result.monitored_metric for result in results if any(result.trials.values())}
    return monitored.pop() if len(monitored) == 1 else f"val/{usual_metric(results)}"


def best(results: list[Result], metric: str) -> Result | None:
    """Return the result with the best mean, among those whose trials all measured ``metric``."""
    means = {
        result: estimate.mean
        for result in results
        if (estimate := result.estimate(metric)) and estimate.size == len(result.trials)
    }
    choose = min if metric.removeprefix("val/") in LOWER_IS_BETTER else max
    return choose(means, key=means.__getitem__, default=None)
