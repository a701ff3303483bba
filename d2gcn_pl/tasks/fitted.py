"""What a task has fitted, kept in the model's ``state_dict`` so that it stays with its weights."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

Values = dict[str, Tensor]


class Fitted(nn.Module):
    """Small tensors by name. Unlike buffers, they keep their precision and stay on the CPU.

    Loading a ``state_dict`` replaces all of them, so weights that come without any have none.

    Attributes:
        labels: what was learned from the labels before training, such as their scale.
    """

    def __init__(self) -> None:
        super().__init__()
        self.labels: Values = {}
        self._calibration: Values | Callable[[], Values] = {}
        self.register_state_dict_post_hook(_save)
        self.register_load_state_dict_pre_hook(_load)

    @property
    def calibration(self) -> Values:
        """What was fitted to the outputs of the validation nodes."""
        if callable(self._calibration):
            self._calibration = self._calibration()
        return self._calibration

    def recalibrate(self, fit: Callable[[], Values]) -> None:
        """Replace the calibration. ``fit`` runs on first use, so most epochs never pay for it."""
        self._calibration = fit


def _save(fitted: Fitted, state: dict[str, Any], prefix: str, _: Any) -> None:
    for group, values in (("labels", fitted.labels), ("calibration", fitted.calibration)):
        state.update({f"{prefix}{group}.{name}": value for name, value in values.items()})


def _load(fitted: Fitted, state: dict[str, Any], prefix: str, *_: Any) -> None:
    def take(start: str) -> Values:
        keys = [key for key in state if key.startswith(start)]
        return {key.removeprefix(start): state.pop(key).cpu() for key in keys}

    fitted.labels, fitted._calibration = take(f"{prefix}labels."), take(f"{prefix}calibration.")
