"""One progress bar for the whole run, and the time that an epoch takes."""

import statistics
import sys
import time
from itertools import pairwise
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10
_ALSO_SHOWN = "val/rare_precision", "val/rare_recall", "val/rare_f1", "train/loss", "val/loss"


class RunProgress(ProgressBar):
    """A bar over all epochs on a terminal. In a log file, a plain line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: tqdm | None = None
        self._next_line = 0.0
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if self._enabled and sys.stderr.isatty():
            total = trainer.max_epochs if (trainer.max_epochs or -1) > 0 else None
            layout = "epoch {n:.0f}/{total_fmt} {bar} {elapsed}<{remaining}{postfix}"
            self._bar = tqdm(total=total, initial=trainer.current_epoch, bar_format=layout)

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, step: int
    ) -> None:
        if not trainer.is_last_batch:
            self._show(trainer, module, (step + 1) / trainer.num_training_batches)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._show(trainer, module, 1)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self.on_train_end(trainer, module)

    def _show(self, trainer: Trainer, module: Any, share_of_epoch: float) -> None:
        known, epochs = trainer.callback_metrics, trainer.current_epoch + share_of_epoch
        has_own_metric = module.monitor != "last"
        first = f"val/{module.monitor if has_own_metric else module.predictor.task.monitors[0]}"
        shown = [key for key in dict.fromkeys([first, *_ALSO_SHOWN]) if key in known]
        if self._bar is not None:
            self._bar.set_postfix({key: f"{known[key]:.3f}" for key in shown}, refresh=False)
            self._bar.update(epochs - self._bar.n)
        elif self._enabled and time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            metrics = (f"{key} {known[key]:.3f}" for key in shown)
            position = f"epoch {round(epochs, 2):g}/{trainer.max_epochs}"
            print(position, *metrics, sep="  ", file=sys.stderr, flush=True)


class EpochTimer(Callback):
    """Times epochs from start to start, so that the draw, logging and checkpoints all count."""

    def __init__(self) -> None:
        self._marks: list[float] = []

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self._marks.append(time.perf_counter())

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._marks.append(time.perf_counter())

    @property
    def median(self) -> float | None:
        """Seconds, or ``None`` if this process ran no whole epoch."""
        seconds = [end - start for start, end in pairwise(self._marks)]
        return statistics.median(seconds) if seconds else None
