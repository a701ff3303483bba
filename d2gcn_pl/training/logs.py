"""Passing a step's metrics on to Lightning's callbacks and loggers."""

import time
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer

_SECONDS_BETWEEN_SAVES = 1.0


class MetricLog:
    """Logs the mean of each metric over an epoch.

    ``LightningModule.log`` takes half a millisecond for each metric, which is much of a small
    graph's epoch. A fit in full batches has one value an epoch and nothing to average, so its
    metrics go straight to the callbacks, and from :meth:`write` to the loggers.
    """

    def __init__(self) -> None:
        self._unwritten: dict[str, Any] = {}
        self._next_save = 0.0

    def add(self, module: LightningModule, metrics: dict[str, Any], size: int, whole: bool) -> None:
        """Take the metrics of a step of ``size`` nodes, which may be the ``whole`` graph."""
        trainer = module.trainer
        if not whole or trainer.state.fn != "fit" or trainer.sanity_checking:
            shared = trainer.world_size > 1
            module.log_dict(
                metrics, on_step=False, on_epoch=True, batch_size=size, sync_dist=shared
            )
            return
        values = {key: torch.as_tensor(value).detach() for key, value in metrics.items()}
        for known in (self._unwritten, trainer.callback_metrics, trainer.logged_metrics):
            known.update(values)
        if trainer.validating:  # which has waited for a GPU's values already
            self.write(trainer)

    def write(self, trainer: Trainer) -> None:
        """Hand the loggers what they have not had yet. This waits for a GPU's values."""
        if not self._unwritten:
            return
        metrics = {key: float(value) for key, value in self._unwritten.items()}
        self._unwritten = {}
        for logger in trainer.loggers:
            logger.log_metrics(metrics | {"epoch": trainer.current_epoch}, trainer.global_step - 1)
        if time.monotonic() >= self._next_save:
            for logger in trainer.loggers:
                logger.save()
            self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
