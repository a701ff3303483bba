"""When checkpoints are written, and when a job stops for a signal."""

import copy
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint

from d2gcn_kernels import derive_seed
from d2gcn_pl import private
from d2gcn_pl.ranks import Ranks
from d2gcn_pl.training.module import D2GCNModule

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1") if hasattr(signal, name)]
_COST_SHARE = 0.02  # of the run's time that may go to rewriting checkpoints


def _handle(number: int, handler: Any) -> Any:
    """Set a signal's handler and return the old one. Only the main thread ever gets signals."""
    is_main = threading.current_thread() is threading.main_thread()
    return signal.signal(number, handler) if is_main else None


def _snapshot(value: Any) -> Any:
    """A deep copy, with short cuts for the types that fill a checkpoint."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if isinstance(value, dict):
        copied = copy.copy(value)  # which keeps a state_dict's metadata
        copied.update({key: _snapshot(each) for key, each in value.items()})
        return copied
    return [_snapshot(each) for each in value] if type(value) is list else copy.deepcopy(value)


class Stopped(Exception):
    """Raised on every rank at once, after a signal, when ``last.ckpt`` is safely written."""

    def __init__(self, signal_number: int) -> None:
        self.signal = signal.Signals(signal_number)


class Resumable(Checkpoint):
    """Makes a run resumable from any moment, to the very weights it would have reached.

    It writes ``last.ckpt`` as often as is cheap, at the end, and after a stop signal. The latest
    gain's checkpoint waits in memory until then, or until an error, and goes first, so that
    ``best.ckpt`` is never behind. Dropout is seeded at each step, so no random state is stored.

    Args:
        folder: where the checkpoints go; ``None`` writes none.
    """

    def __init__(self, folder: str | Path | None) -> None:
        self.folder = None if folder is None else Path(folder)
        self._signals: set[int] = set()
        self._due = 0.0
        self._best_step = -1
        self._unwritten_best: dict[str, Any] | None = None
        self._defers = False

    @contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Within the block, a signal outside training waits for :meth:`stop_if_signalled`."""
        handlers = {number: _handle(number, self._note_signal) for number in STOP_SIGNALS}
        self._defers = True
        try:
            yield
        finally:
            self._defers = False
            for number, handler in handlers.items():
                _handle(number, handler)

    def stop_if_signalled(self, module: D2GCNModule) -> None:
        """Raise :class:`Stopped` if any rank has had a signal. Every rank must call this."""
        if number := self._vote(module)[1]:
            raise Stopped(number)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._best_step = module.best.step
        private.uncount_resumed_epoch(trainer)
        # Lightning's own handlers run collectives inside the handler, and then exit with status 0.
        for number in STOP_SIGNALS:
            _handle(number, self._note_signal)

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, step: int) -> None:
        seed = derive_seed(
            module.batches.seed, "dropout", trainer.current_epoch, step, module.global_rank
        )
        torch.default_generator.manual_seed(seed)
        if module.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, step: int
    ) -> None:
        # Not between accumulated steps, nor just before a validation, which resuming would skip.
        between_updates = (step + 1) % trainer.accumulate_grad_batches == 0
        validates = (step + 1) % (trainer.val_check_batch or 1) == 0
        if between_updates and not validates and not trainer.is_last_batch:
            self._safe_point(trainer, module)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if self.folder and trainer.state.fn == "fit" and module.best.step != self._best_step:
            self._unwritten_best = _snapshot(private.dump_checkpoint(trainer))
            self._best_step = module.best.step

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        final = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        self._safe_point(trainer, module, final or trainer.global_step == trainer.max_steps)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        """A run that went on from another folder's checkpoint may never have beaten its best."""
        self._write_best(trainer)
        if self.folder and trainer.strategy.broadcast(not (self.folder / "best.ckpt").exists()):
            latest = {key: value.clone() for key, value in module.state_dict().items()}
            module.load_best()
            self._save(trainer, "best")
            module.load_state_dict(latest)

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self._write_best(trainer)

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint.get("callbacks", {}).pop("Timer", None)  # max_time counts from each start

    def on_test_start(self, trainer: Trainer, module: Any) -> None:
        """Evaluation has nothing to save, so a signal ends it at once, unless it is deferred."""
        for number in STOP_SIGNALS:
            _handle(number, self._note_signal if self._defers else signal.SIG_DFL)

    def on_predict_start(self, trainer: Trainer, module: Any) -> None:
        self.on_test_start(trainer, module)

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        if trainer.state.fn != "fit":
            self.on_test_start(trainer, module)

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        self._signals.add(number)

    def _vote(self, module: D2GCNModule, due: bool = False) -> tuple[bool, int]:
        """Whether a checkpoint is ``due`` on any rank, and a signal that any has had, or 0."""
        votes = [due, *(number in self._signals for number in STOP_SIGNALS)]
        ranks = Ranks.of(module.trainer)
        anyone, *counts = ranks.total(torch.tensor(votes, dtype=torch.int32)).tolist()
        received = (number for number, count in zip(STOP_SIGNALS, counts, strict=True) if count)
        return bool(anyone), next(received, 0)

    def _safe_point(self, trainer: Trainer, module: D2GCNModule, final: bool = False) -> None:
        """All ranks agree here on whether to save and whether to stop."""
        start = time.monotonic()
        due, number = self._vote(module, start >= self._due)
        if final or due or number:
            if module.best.weights is None:  # no validation has chosen, so the latest is the best
                self._save(trainer, "best")
            self._write_best(trainer)
            self._save(trainer, "last")
            self._due = start + (time.monotonic() - start) / _COST_SHARE
        if number:
            raise Stopped(number)

    def _write_best(self, trainer: Trainer) -> None:
        checkpoint, self._unwritten_best = self._unwritten_best, None
        if self.folder and checkpoint:
            trainer.strategy.save_checkpoint(checkpoint, self.folder / "best.ckpt")

    def _save(self, trainer: Trainer, name: str) -> None:
        if self.folder is not None:
            trainer.save_checkpoint(self.folder / f"{name}.ckpt", weights_only=False)
