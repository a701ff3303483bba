"""The results on one split."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from d2gcn_pl.tasks.calibration import Reliability
from d2gcn_pl.tasks.fitted import Values


@dataclass
class Scores:
    """What a task measured.

    Attributes:
        summary: the metrics of the whole split, with its ``loss``.
        by_output: metrics that have a value for each class or label.
        cuts: the decision thresholds that were used, as a calibration holds them.
        confusion: for classes, ``[C, C]`` counts with a row for each true class.
        detections: which cases are positive, and their probabilities, for a precision-recall curve.
        reliability: how the probabilities compare with what happened.
        intervals: computes the ends of the summary's 95% intervals, such as ``acc_low``.
    """

    summary: dict[str, float]
    by_output: dict[str, np.ndarray] = field(default_factory=dict)
    cuts: Values = field(default_factory=dict)
    confusion: Tensor | None = None
    detections: tuple[Tensor, Tensor] | None = None
    reliability: Reliability | None = None
    intervals: Callable[[], dict[str, float]] = dict

    def details(self, names: list[str]) -> dict[str, float]:
        """The metrics of each output, under keys such as ``recall/<class>``."""
        return {
            f"{metric}/{name}": value
            for metric, values in self.by_output.items()
            for name, value in zip(names, values.tolist(), strict=True)
        }


def from_counts(hits: np.ndarray, support: np.ndarray, predicted: np.ndarray) -> Scores:
    """Each output's precision, recall and F1. Macro-F1 omits those never true or predicted."""
    either = support + predicted
    f1 = 2 * hits / either.clip(min=1)
    summary = {"macro_f1": float(f1.sum() / max(np.count_nonzero(either), 1))}
    by_output = {"precision": hits / predicted.clip(min=1), "recall": hits / support.clip(min=1)}
    return Scores(summary, by_output | {"f1": f1, "support": support})
