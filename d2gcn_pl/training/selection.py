"""Choosing the best epoch on validation data."""

from dataclasses import dataclass

from torch import Tensor, nn

from d2gcn_pl.errors import InputError
from d2gcn_pl.settings import LOWER_IS_BETTER

# Smaller shares than these are no gain: a run that has converged can creep on for ever.
_GAIN_IN_LOSS, _GAIN_IN_SCORE = 0.01, 0.001


@dataclass
class BestEpoch:
    """The best validation so far, with its weights. Its fields are plain data, for checkpoints."""

    score: tuple[float, float] | None = None
    epoch: int = -1
    step: int = -1
    weights: dict[str, Tensor] | None = None
    lowest_loss: float = float("inf")  # that counted as a gain
    highest_score: float | None = None  # likewise
    checks_since: int = 0  # either gain

    def consider(
        self, metrics: dict[str, float], monitor: str, model: nn.Module, epoch: int, step: int
    ) -> None:
        """Keep the model if it is the best yet. The loss breaks ties."""
        if monitor not in metrics:
            raise InputError(
                f"{monitor} needs two classes, both in the validation split; change model.monitor."
            )
        sign = -1 if monitor in LOWER_IS_BETTER else 1
        score = 0.0 if monitor == "loss" else sign * metrics[monitor], -metrics["loss"]
        self.checks_since += 1
        if metrics["loss"] < (1 - _GAIN_IN_LOSS) * self.lowest_loss:
            self.lowest_loss, self.checks_since = metrics["loss"], 0
        mark = self.highest_score
        if mark is None or score[0] > mark + _GAIN_IN_SCORE * abs(mark):
            self.highest_score, self.checks_since = score[0], 0
        if self.score is not None and score <= self.score:
            return
        self.score, self.epoch, self.step = score, epoch, step
        self.weights = {key: value.detach().clone() for key, value in model.state_dict().items()}

    def is_out_of_patience(self, patience: int | None) -> bool:
        return patience is not None and self.checks_since >= patience
