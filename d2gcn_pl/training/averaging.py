"""A moving average of the weights, which is less noisy than the latest step's."""

from collections.abc import Iterable

import torch
from torch import Tensor

_EARLY_STEPS = 10  # step t has a decay of at most t / (t + 10), so the initial weights fade fast


class WeightAverage:
    """Keeps the average in the parameters, and the optimiser's own weights aside between steps.

    Validation, checkpoints and everything after training thus see the average, and need not know.
    Weights in half precision are not averaged, as rounding would swallow the average's small moves.

    Args:
        parameters: of the model.
        decay: the share of the average that a step keeps. Without one, nothing is done.
        aside: the optimiser's weights, in a run that is being resumed, or else none.
    """

    def __init__(
        self, parameters: Iterable[Tensor], decay: float | None, aside: list[Tensor]
    ) -> None:
        self.parameters = [each.detach() for each in parameters if decay and each.itemsize > 2]
        self.decay = decay or 0
        pairs = zip(aside or self.parameters, self.parameters, strict=False)
        self.aside = [kept.to(own, copy=True) for kept, own in pairs]
        self._step: int | None = None  # that is running

    def start_step(self, step: int) -> None:
        """Put the optimiser's weights in the parameters."""
        self.end_step(step)
        self._step = step
        self._exchange(1.0)

    def end_step(self, steps: int) -> None:
        """Put the average in the parameters, unless it is there.

        It moves only if the optimiser's count of ``steps`` has: gradients may just have added up.
        """
        if self._step is not None:
            decay = min(self.decay, self._step / (self._step + _EARLY_STEPS))
            self._exchange(decay if steps > self._step else 1.0)
            self._step = None

    def _exchange(self, share: float) -> None:
        """Set the parameters aside, and move them by ``share`` towards what was there."""
        for at, own in enumerate(self.parameters):
            earlier, self.aside[at] = self.aside[at], own.clone()
            torch.lerp(own, earlier, share, out=own)
