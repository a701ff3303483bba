"""The interface of a task."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.float64 import float64_device
from d2gcn_pl.graph import Graph
from d2gcn_pl.settings import ModelSettings, Monitor
from d2gcn_pl.tasks.fitted import Fitted, Values
from d2gcn_pl.tasks.intervals import intervals
from d2gcn_pl.tasks.scores import Scores

Columns = dict[str, np.ndarray]
SEPARATOR = "|"  # between the labels of one node


class Task(ABC):
    """What a network's outputs mean: their loss, their metrics and how they are decoded.

    Args:
        settings: the model's.
        fitted: where the task keeps what it fits.

    Attributes:
        name: as graphs and checkpoints record it.
        monitors: the metrics that may choose the best epoch, besides the loss.
        refused: the settings that mean nothing for this task.
        evidence_name: what :meth:`evidence` is.
        has_labels: whether it learns from labels, and so can be scored.
    """

    name: str
    evidence_name = "log-odds"
    has_labels = True
    monitors: tuple[Monitor, ...]
    refused: tuple[str, ...] = (
        *("loss", "label_smoothing", "class_weights"),
        *("consistency", "confidence", "share_tolerance"),
    )

    def __init__(self, settings: ModelSettings, fitted: Fitted | None = None) -> None:
        self.settings, self.fitted = settings, Fitted() if fitted is None else fitted

    def prepare(self, graph: Graph) -> Monitor:
        """Before training, check the settings and learn from the labels. Return the monitor."""
        for name in self.refused:
            neutral = "equal" if name == "class_weights" else getattr(ModelSettings, name)
            if (value := getattr(self.settings, name)) and value != neutral:
                raise InputError(
                    f"model.{name} is {value}, but it is only for classes, and the task is "
                    f"{self.name}; leave it unset."
                )
        if self.settings.monitor not in (None, *(allowed := (*self.monitors, "loss", "last"))):
            raise InputError(
                f"model.monitor is {self.settings.monitor}; for the task {self.name}, choose one "
                f"of {', '.join(allowed)}."
            )
        self.fitted.recalibrate(dict)
        automatic = self._learn(graph.y[graph.splits["train"]], graph.y[graph.splits["val"]], graph)
        return self.settings.monitor or automatic

    def score(self, outputs: Tensor, y: Tensor, tuning: bool = False) -> Scores:
        """The metrics of a split.

        With ``tuning``, these are the validation nodes of a running fit. Thresholds are then chosen
        on them, and the calibration is replaced with theirs.
        """
        device = float64_device(outputs.device)
        outputs, y = outputs.to(device).double(), y.to(device)
        scores = self._score(outputs, y, None if tuning else self.fitted.calibration)
        if tuning and math.isfinite(scores.summary["loss"]):
            self.fitted.recalibrate(partial(self._calibration, outputs, y, scores.cuts))
        if not tuning:
            rescore = partial(self._score_rows, outputs, y, self.fitted.calibration)
            scores.intervals = partial(intervals, replace(scores), len(y), rescore)
        return scores

    def conformal_limit(self, coverage: float) -> float:
        """The nonconformity that a new node stays within with probability ``coverage``."""
        if not 0 < coverage < 1:
            raise InputError(f"coverage is {coverage}; give a fraction between 0 and 1, like 0.9.")
        if (known := self.fitted.calibration.get("nonconformity")) is None:
            raise InputError(
                "The checkpoint has no validation scores, which coverage needs; train again, with "
                "validation nodes."
            )
        if (rank := math.ceil((len(known) + 1) * coverage - 1e-9)) > len(known):
            raise InputError(
                f"The model had {len(known):,} validation nodes, too few for a coverage of "
                f"{coverage}; ask for at most {len(known)}/{len(known) + 1}, or validate on more."
            )
        return float(known.kthvalue(max(rank, 1)).values)

    def step_totals(self, outputs: Tensor, y: Tensor) -> dict[str, Tensor]:
        """Sums over a training step's nodes, whose means are logged beside the loss."""
        return {}

    def risk_column(self, names: list[str]) -> str | None:
        """The column of predictions that puts the riskiest nodes first, if that is clear."""
        return None

    def from_evidence(self, evidence: Tensor) -> Tensor:
        """The probabilities, or the predicted numbers, that :meth:`evidence` stands for."""
        return evidence.sigmoid()

    @property
    def rare_class(self) -> int | None:
        """The class that the metrics ``rare_precision``, ``rare_recall`` and ``rare_f1`` are of."""
        return None

    @abstractmethod
    def as_inputs(self, y: Tensor) -> Tensor:
        """Labels as float32 ``[n, out_channels]`` inputs of a network, with zeros for no label."""

    @abstractmethod
    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Each labelled node's training loss."""

    @abstractmethod
    def decode(self, outputs: Tensor) -> dict[str, Tensor]:
        """What users get for each node, from outputs on the CPU."""

    @abstractmethod
    def evidence(self, outputs: Tensor) -> Tensor:
        """Each output's prediction in float64, on a scale that does not saturate, for explain."""

    @abstractmethod
    def columns(self, outputs: Tensor, names: list[str]) -> Columns:
        """The same as a table's columns, given the outputs' names."""

    @abstractmethod
    def covering(self, outputs: Tensor, names: list[str], limit: float) -> Columns:
        """Columns that give every answer whose nonconformity is within ``limit``."""

    @abstractmethod
    def written(self, y: Tensor, names: list[str]) -> np.ndarray:
        """Known or predicted labels as a user writes them."""

    @abstractmethod
    def disagreement(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The largest difference between each node's predicted numbers and its known label."""

    @abstractmethod
    def _learn(self, train: Tensor, val: Tensor, graph: Graph) -> Monitor:
        """Fill ``fitted.labels``, or refuse the labels. Return the metric that suits them."""

    @abstractmethod
    def _score(self, outputs: Tensor, y: Tensor, calibration: Values | None) -> Scores:
        """Without a calibration, choose the thresholds, and measure only what each epoch needs."""

    @abstractmethod
    def _nonconformity(self, outputs: Tensor, y: Tensor, calibration: Values) -> Tensor:
        """How badly each node's label fits its prediction."""

    def _score_rows(self, outputs: Tensor, y: Tensor, calibration: Values, rows: Tensor) -> Scores:
        return self._score(outputs[rows], y[rows], calibration)

    def _rescaling(self, outputs: Tensor, y: Tensor, cuts: Values) -> Values:
        """The ``slope`` and ``bias`` that calibrate the probabilities, where they can be fitted."""
        return {}

    def _calibration(self, outputs: Tensor, y: Tensor, cuts: Values) -> Values:
        found = cuts | (self._rescaling(outputs, y, cuts) if self.settings.calibrate else {})
        return found | {"nonconformity": self._nonconformity(outputs, y, found).float().cpu()}


def joined(chosen: Tensor, names: list[str]) -> np.ndarray:
    """For each row of an ``[n, C]`` mask, its names as one text."""
    return np.array([SEPARATOR.join(compress(names, row)) for row in chosen.tolist()], object)


def probability_columns(probabilities: Tensor, names: list[str]) -> Columns:
    return dict(zip((f"p_{name}" for name in names), probabilities.numpy().T, strict=True))
