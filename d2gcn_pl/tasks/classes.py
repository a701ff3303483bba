"""Classification, with one class a node."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.settings import Monitor
from d2gcn_pl.tasks.calibration import (
    MIN_FOR_TEMPERATURE,
    Reliability,
    calibrated,
    fit_sigmoids,
    fit_temperature,
)
from d2gcn_pl.tasks.fitted import Values
from d2gcn_pl.tasks.ranking import Ranking
from d2gcn_pl.tasks.scores import Scores, from_counts
from d2gcn_pl.tasks.task import Columns, Task, joined, probability_columns

UNEVEN_SHARE = 0.75  # of the labels in one class, from which accuracy says little
RARE_SHARE = 0.15  # under which a threshold is worth the accuracy that it costs


class Classes(Task):
    """The outputs are logits, one for each class.

    The label is the likeliest class. If one of two classes is rare, it is the label where its
    margin over the other passes a threshold.
    """

    name = "classes"
    monitors = "acc", "macro_f1", "roc_auc", "average_precision"
    refused = ()
    _class_weights: Tensor | None = None  # that would balance the training labels

    @property
    def rare_class(self) -> int | None:
        return self._rarest if self.fitted.labels.get("uneven") else None

    def risk_column(self, names: list[str]) -> str | None:
        return f"p_{names[self._rarest]}" if len(names) == 2 and self._rarest is not None else None

    def as_inputs(self, y: Tensor) -> Tensor:
        return (
            y[:, None] == torch.arange(self.settings.out_channels or 0, device=y.device)
        ).float()

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        smoothing = self.settings.label_smoothing
        losses = F.cross_entropy(outputs, y, reduction="none", label_smoothing=smoothing)
        if self.settings.loss == "focal":
            losses = losses * (1 - outputs.softmax(1).gather(1, y[:, None])[:, 0]) ** 2
        if self._class_weights is None or self.settings.class_weights != "balanced":
            return losses
        self._class_weights = self._class_weights.to(y.device)
        return losses * self._class_weights[y]

    def step_totals(self, outputs: Tensor, y: Tensor) -> dict[str, Tensor]:
        return {"acc": (outputs.argmax(1) == y).sum()}

    def decode(self, outputs: Tensor) -> dict[str, Tensor]:
        calibration = self.fitted.calibration
        probabilities = calibrated(outputs, calibration).softmax(1)
        return {"probabilities": probabilities, "labels": self._decide(outputs, calibration)}

    def evidence(self, outputs: Tensor) -> Tensor:
        logits = calibrated(outputs.double(), self.fitted.calibration)
        first = logits.argmax(1, keepdim=True)  # the one class whose probability may round to 1
        rivals = logits.scatter(1, first, -torch.inf).logsumexp(1, keepdim=True)
        others = logits.softmax(1).scatter(1, first, 0)
        rest = logits.logsumexp(1, keepdim=True) + (-others).log1p()
        return logits - rest.scatter(1, first, rivals)

    def columns(self, outputs: Tensor, names: list[str]) -> Columns:
        found = self.decode(outputs)
        labels = self.written(found["labels"], names)
        return {"label": labels} | probability_columns(found["probabilities"], names)

    def covering(self, outputs: Tensor, names: list[str], limit: float) -> Columns:
        surprises = -calibrated(outputs.double(), self.fitted.calibration).log_softmax(1)
        return {"label_set": joined(surprises.float() <= limit, names)}

    def written(self, y: Tensor, names: list[str]) -> np.ndarray:
        return np.array(names, object)[y.numpy()]

    def disagreement(self, outputs: Tensor, y: Tensor) -> Tensor:
        return 1 - self.decode(outputs)["probabilities"].gather(1, y[:, None])[:, 0]

    @property
    def _rarest(self) -> int | None:
        return int(self.fitted.labels["rarest"]) if "rarest" in self.fitted.labels else None

    def _learn(self, train: Tensor, val: Tensor, graph: Graph) -> Monitor:
        classes = self.settings.out_channels or graph.num_classes
        counts, validated = (labels.bincount(minlength=classes) for labels in (train, val))
        if counts.count_nonzero() == 1:
            raise InputError(
                f"Every training node has the label {graph.class_names[counts.argmax()]!r}; label "
                "some nodes of another class."
            )
        self._class_weights = counts.sum() / (counts.count_nonzero() * counts.clamp(min=1))
        counts = counts + validated  # as a user may have balanced the training nodes alone
        uneven = counts.max() >= UNEVEN_SHARE * counts.sum()
        is_rare = counts.min() < RARE_SHARE * counts.sum()
        self.fitted.labels = {
            "rarest": _rarest_of(counts),
            "uneven": uneven,
            # The likeliest class is the rule with the best accuracy.
            "thresholded": is_rare & (classes == 2 and self.settings.monitor != "acc"),
        }
        if not uneven:
            return "acc"
        if validated.count_nonzero() == 1:
            return "loss"
        return "average_precision" if classes == 2 else "macro_f1"

    def _score(self, outputs: Tensor, y: Tensor, calibration: Values | None) -> Scores:
        classes, cuts, ranked = outputs.shape[1], {}, {}
        if classes == 2 and (counts := y.bincount(minlength=2)).all():
            rare = int(_rarest_of(counts)) if self._rarest is None else self._rarest
            ranking = Ranking(_margins(outputs, rare).numpy(force=True), (y == rare).cpu().numpy())
            ranked["roc_auc"] = ranking.roc_auc()
            ranked["average_precision"] = ranking.average_precision()
            chooses = calibration is None and self.fitted.labels.get("thresholded")
            if chooses and (threshold := ranking.threshold()) is not None:
                cuts["threshold"] = torch.tensor(threshold, dtype=torch.float64)
        pairs = y * classes + self._decide(outputs, calibration or cuts)
        confusion = pairs.bincount(minlength=classes**2).view(classes, classes).cpu()
        table = confusion.numpy()
        scores = from_counts(table.diagonal(), table.sum(1), table.sum(0))
        loss, accuracy = float(F.cross_entropy(outputs, y)), float(table.trace() / len(y))
        scores.summary = {"loss": loss, "acc": accuracy} | scores.summary | ranked
        scores.cuts, scores.confusion = cuts, confusion
        if self.rare_class is not None:
            for name in ("precision", "recall", "f1"):
                scores.summary[f"rare_{name}"] = float(scores.by_output[name][self.rare_class])
        if calibration is not None:
            probabilities = calibrated(outputs, calibration).softmax(1)
            confidence, likeliest = probabilities.max(1)
            scores.reliability = Reliability.of(confidence, likeliest == y)
            scores.summary |= {"micro_f1": accuracy, "ece": scores.reliability.error}
            if (shown := rare if ranked else self.rare_class) is not None:
                scores.detections = y == shown, probabilities[:, shown]
        return scores

    def _decide(self, outputs: Tensor, calibration: Values) -> Tensor:
        if "threshold" not in calibration or (rare := self._rarest) is None:
            return outputs.argmax(1)
        is_rare = _margins(outputs.double(), rare) > float(calibration["threshold"])
        return torch.where(is_rare, rare, 1 - rare)

    def _rescaling(self, outputs: Tensor, y: Tensor, cuts: Values) -> Values:
        """Without a threshold there is no bias, so that the label stays the likeliest class."""
        if cuts and (rare := self._rarest) is not None:
            slope, bias = fit_sigmoids(_margins(outputs, rare)[:, None], y[:, None] == rare)
            return {"slope": slope, "bias": bias * (torch.arange(2) == rare)}
        if len(y) < MIN_FOR_TEMPERATURE:
            return {}
        return {"slope": torch.tensor([fit_temperature(outputs, y)], dtype=torch.float64)}

    def _nonconformity(self, outputs: Tensor, y: Tensor, calibration: Values) -> Tensor:
        return F.cross_entropy(calibrated(outputs, calibration), y, reduction="none")


def _rarest_of(counts: Tensor) -> Tensor:
    """The smallest class that occurs, and the last of equals."""
    return len(counts) - 1 - counts.where(counts > 0, counts.sum() + 1).flip(0).argmin()


def _margins(logits: Tensor, positive: int) -> Tensor:
    return logits[:, positive] - logits[:, 1 - positive]
