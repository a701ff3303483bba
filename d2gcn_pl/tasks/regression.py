"""Regression, with one number a node."""

import math

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.settings import Monitor
from d2gcn_pl.tasks.fitted import Values
from d2gcn_pl.tasks.scores import Scores
from d2gcn_pl.tasks.task import Columns, Task

HEAVY_TAIL_SKEW = 2.0


class Regression(Task):
    """The output is the standardised label, and the loss its squared error.

    Labels that are never negative and have a heavy tail, as counts and amounts do, get a Poisson
    regression: the output is the logarithm of the label over the labels' mean. That still predicts
    the mean, where a fit to the labels' logarithms would fall short of it. Past the largest
    training label the exponential goes on as a line, so that no prediction explodes.
    """

    name = "regression"
    evidence_name = "prediction"
    monitors = "r2", "mae", "rmse"

    def risk_column(self, names: list[str]) -> str:
        return "prediction"

    def as_inputs(self, y: Tensor) -> Tensor:
        return self._standardised(y).nan_to_num().float()[:, None]

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        if not self._has_heavy_tail:
            return (outputs[:, 0] - self._standardised(y.to(outputs))).square()
        ratio, (rate, excess) = y.to(outputs).clamp(min=0) / self._get("mean"), self._rate(outputs)
        integral = rate * (1 + excess + excess.square() / 2)  # of the predicted ratio
        return 2 * (integral - ratio * outputs[:, 0] + ratio.xlogy(ratio) - ratio)

    def decode(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"predictions": self._predictions(outputs.double()).float()}

    def evidence(self, outputs: Tensor) -> Tensor:
        return self._predictions(outputs.double())[:, None]

    def from_evidence(self, evidence: Tensor) -> Tensor:
        return evidence

    def columns(self, outputs: Tensor, names: list[str]) -> Columns:
        return {"prediction": self.decode(outputs)["predictions"].numpy()}

    def covering(self, outputs: Tensor, names: list[str], limit: float) -> Columns:
        middle = self._standardised(self._predictions(outputs.double()))
        ends = {"lower": middle - limit, "upper": middle + limit}
        return {name: self._in_units(end).float().numpy() for name, end in ends.items()}

    def written(self, y: Tensor, names: list[str]) -> np.ndarray:
        return y.numpy()

    def disagreement(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (self.decode(outputs)["predictions"] - y).abs()

    def _learn(self, train: Tensor, val: Tensor, graph: Graph) -> Monitor:
        if len(train) and (train == train[0]).all():
            raise InputError(
                f"Every training node has the label {float(train[0]):g}; label some other nodes."
            )
        if len(train) and not self.fitted.labels:  # fine-tuning keeps what the weights are used to
            y, found = train.double(), {}
            skew = ((y - y.mean()) / y.std(correction=0)).pow(3).mean()
            if y.min() >= 0 and skew > HEAVY_TAIL_SKEW:
                found = {"mean": y.mean(), "largest": y.max(), "unit": y[y > 0].median()}
                y = (y / found["unit"]).log1p()
            self.fitted.labels = found | {"centre": y.mean(), "scale": y.std(correction=0)}
        return "r2"

    def _score(self, outputs: Tensor, y: Tensor, calibration: Values | None) -> Scores:
        y = y.double()
        errors = self._predictions(outputs) - y
        squared, variance = float(errors.square().mean()), float(y.var(correction=0))
        summary = {
            "loss": float(self.losses(outputs, y).mean()),
            "r2": 1 - squared / variance if variance else float(squared == 0),
            "mae": float(errors.abs().mean()),
            "rmse": math.sqrt(squared),
        }
        return Scores(summary)

    def _nonconformity(self, outputs: Tensor, y: Tensor, calibration: Values) -> Tensor:
        predicted = self._standardised(self._predictions(outputs))
        return (predicted - self._standardised(y.double())).abs()

    def _get(self, name: str, default: float = 1.0) -> float:
        return float(self.fitted.labels.get(name, default))

    @property
    def _has_heavy_tail(self) -> bool:
        return "unit" in self.fitted.labels

    def _predictions(self, outputs: Tensor) -> Tensor:
        if not self._has_heavy_tail:
            return self._in_units(outputs[:, 0])
        rate, excess = self._rate(outputs)
        return self._get("mean") * rate * (1 + excess)

    def _rate(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The exponential of the output up to the largest label's, and the output's excess."""
        capped = outputs[:, 0].clamp(max=math.log(self._get("largest") / self._get("mean")))
        return capped.exp(), outputs[:, 0] - capped

    def _standardised(self, y: Tensor) -> Tensor:
        """On a logarithmic scale, if the labels have a heavy tail."""
        if self._has_heavy_tail:
            y = (y.clamp(min=0) / self._get("unit")).log1p()
        return (y - self._get("centre", 0.0)) / self._get("scale")

    def _in_units(self, standardised: Tensor) -> Tensor:
        y = standardised * self._get("scale") + self._get("centre", 0.0)
        return torch.expm1(y).clamp(min=0) * self._get("unit") if self._has_heavy_tail else y
