"""Classification, with any number of labels a node."""

from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from d2gcn_kernels.transfer import send
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.settings import Monitor
from d2gcn_pl.tasks.calibration import Reliability, calibrated, fit_sigmoids
from d2gcn_pl.tasks.fitted import Values
from d2gcn_pl.tasks.ranking import Ranking
from d2gcn_pl.tasks.scores import Scores, from_counts
from d2gcn_pl.tasks.task import Columns, Task, joined, probability_columns


class MultiLabel(Task):
    """Each output is added to its label's log-odds in training, which gives that label's logit.

    An untrained network thus starts at the labels' frequencies. A node has the labels whose logits
    pass their thresholds, which are 0 where none could be fitted.
    """

    name = "multilabel"
    monitors = "average_precision", "roc_auc", "micro_f1", "macro_f1"

    def as_inputs(self, y: Tensor) -> Tensor:
        return (y > 0).float()

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Summed over the labels, so that the loss weighs against decay as that of classes does."""
        logits = self._logits(outputs)
        return F.binary_cross_entropy_with_logits(logits, y.to(logits), reduction="none").sum(1)

    def decode(self, outputs: Tensor) -> dict[str, Tensor]:
        labels = _decide(self._logits(outputs.double()), self.fitted.calibration)
        return {"probabilities": self.evidence(outputs).sigmoid().float(), "labels": labels}

    def evidence(self, outputs: Tensor) -> Tensor:
        return calibrated(self._logits(outputs.double()), self.fitted.calibration)

    def columns(self, outputs: Tensor, names: list[str]) -> Columns:
        found = self.decode(outputs)
        labels = self.written(found["labels"], names)
        return {"label": labels} | probability_columns(found["probabilities"], names)

    def covering(self, outputs: Tensor, names: list[str], limit: float) -> Columns:
        surprises = self._surprises(outputs.double(), self.fitted.calibration)
        return {"label_set": joined(surprises.float() <= limit, names)}

    def written(self, y: Tensor, names: list[str]) -> np.ndarray:
        return joined(y > 0, names)

    def disagreement(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (self.decode(outputs)["probabilities"] - y).abs().amax(1)

    def _logits(self, outputs: Tensor) -> Tensor:
        if "log_odds" not in self.fitted.labels:
            return outputs
        return outputs + send(self.fitted.labels["log_odds"], outputs.device)

    def _learn(self, train: Tensor, val: Tensor, graph: Graph) -> Monitor:
        if len(train) and (train == train[0]).all():
            raise InputError("Every training node has the same labels; label some other nodes.")
        shares = (train.sum(0) + 0.5) / (len(train) + 1)
        self.fitted.labels.setdefault("log_odds", shares.float().logit())  # fine-tuning keeps them
        return "average_precision" if val.any() or not len(val) else "loss"

    def _score(self, outputs: Tensor, y: Tensor, calibration: Values | None) -> Scores:
        loss = float(self.losses(outputs, y).mean())
        logits, truth = self._logits(outputs).cpu(), y.cpu() > 0
        by_label = zip(logits.numpy().T, truth.numpy().T, strict=True)
        rankings = [Ranking(values, mask) if mask.any() else None for values, mask in by_label]
        cuts = {}
        if calibration is None:
            thresholds = [ranking and ranking.threshold() for ranking in rankings]
            cuts["threshold"] = torch.from_numpy(np.array(thresholds, float))  # None becomes NaN
        chosen = _decide(logits, calibration or cuts)
        hits, support, predicted = (each.numpy().sum(0) for each in (chosen & truth, truth, chosen))
        scores = from_counts(hits, support, predicted)
        micro_f1 = float(2 * hits.sum() / max(support.sum() + predicted.sum(), 1))
        scores.summary, scores.cuts = {"loss": loss, "micro_f1": micro_f1} | scores.summary, cuts
        if occurring := [ranking for ranking in rankings if ranking]:
            scores.summary["average_precision"] = fmean(map(Ranking.average_precision, occurring))
        if contrasted := [ranking for ranking in occurring if ranking.negatives]:
            scores.summary["roc_auc"] = fmean(map(Ranking.roc_auc, contrasted))
        if calibration is not None:
            probabilities = calibrated(logits, calibration).sigmoid()
            scores.detections = truth.flatten(), probabilities.flatten()
            scores.reliability = Reliability.of(probabilities, truth)
            scores.summary["ece"] = scores.reliability.error
        return scores

    def _rescaling(self, outputs: Tensor, y: Tensor, cuts: Values) -> Values:
        """Only for the labels that had nodes enough for a threshold."""
        enough = ~cuts["threshold"].isnan()
        slope, bias = torch.ones_like(cuts["threshold"]), torch.zeros_like(cuts["threshold"])
        if enough.any():
            logits = self._logits(outputs)[:, enough]
            slope[enough], bias[enough] = fit_sigmoids(logits, y[:, enough] > 0)
        return {"slope": slope, "bias": bias}

    def _nonconformity(self, outputs: Tensor, y: Tensor, calibration: Values) -> Tensor:
        """That of the node's least likely label, so that a set covers all of its labels."""
        return (self._surprises(outputs, calibration) * y).amax(1)

    def _surprises(self, outputs: Tensor, calibration: Values) -> Tensor:
        return -F.logsigmoid(calibrated(self._logits(outputs), calibration))


def _decide(logits: Tensor, calibration: Values) -> Tensor:
    return logits > (calibration["threshold"].nan_to_num() if "threshold" in calibration else 0)
