"""Comparing models by their outputs on the validation nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.settings import LOWER_IS_BETTER
from d2gcn_pl.tasks.task import Task

_RESAMPLES = 100
_MOST_VALUES = 2**15  # of one model's outputs in a resample


class Difference(NamedTuple):
    """How much higher one model's metric is than another's, and the standard error of that."""

    value: float
    error: float


@dataclass(frozen=True)
class Validation:
    """The validation nodes' labels ``y``, the task that scores them, and the metric that counts."""

    task: Task
    y: Tensor
    monitor: str

    @property
    def sign(self) -> int:
        return -1 if self.monitor in LOWER_IS_BETTER else 1

    def metric(self, outputs: Tensor, rows: Tensor | slice = slice(None)) -> float:
        """NaN if the rows lack a class that the metric needs."""
        scores = self.task.score(outputs[rows], self.y[rows], tuning=True)
        return scores.summary.get(self.monitor, np.nan)

    def difference(self, pairs: Sequence[tuple[Tensor, Tensor]]) -> Difference:
        """The mean over pairs of outputs, with a bootstrap over both the pairs and the nodes.

        Resamples of a large split are smaller than it, and their spread is scaled to match.
        """

        def gap(pair: int, rows: Tensor | slice = slice(None)) -> float:
            return self.metric(pairs[pair][0], rows) - self.metric(pairs[pair][1], rows)

        generator, (nodes, width) = np.random.default_rng(0), pairs[0][0].shape
        size, gaps = min(nodes, max(_MOST_VALUES // width, 500)), []
        for _ in range(_RESAMPLES):
            rows = torch.from_numpy(generator.integers(nodes, size=size))
            gaps.append(
                np.mean([gap(at, rows) for at in generator.integers(len(pairs), size=len(pairs))])
            )
        known = [each for each in gaps if not np.isnan(each)]
        error = np.std(known) * (size / nodes) ** 0.5 if len(known) > 1 else np.inf
        return Difference(float(np.mean([gap(at) for at in range(len(pairs))])), float(error))
