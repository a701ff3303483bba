"""``fit``: start a run or resume it, then test its best epoch."""

import errno
import sys
import threading
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger

from d2gcn_pl.cli import cluster
from d2gcn_pl.cli.parser import Command
from d2gcn_pl.cli.restored import check_same_model
from d2gcn_pl.cli.run_folder import RunFolder, Settings
from d2gcn_pl.cli.summary import figures_of, summary
from d2gcn_pl.training.allocator import ReuseMemory
from d2gcn_pl.training.board import Board
from d2gcn_pl.training.checkpoint_format import SafeCheckpointIO, read_checkpoint
from d2gcn_pl.training.checkpoints import Resumable, Stopped
from d2gcn_pl.training.progress import EpochTimer


def main(name: str, args: list[str]) -> int:
    run = Fit(args)
    threading.excepthook = _unless_disk_is_full
    try:
        figures = run.finish()
    except Stopped as stop:
        return cluster.leave(run.trainer, stop.signal)
    if run.trainer.is_global_zero:
        line = f"Best of {figures['epochs']} epochs: epoch {figures['best_epoch'] + 1}"
        if "seconds_per_epoch" in figures:
            line += f"; {figures['seconds_per_epoch']:.3g} s an epoch"
        print(line, *summary(figures), sep="\n")
        if not run.is_trial:
            print(f"Run folder: {run.folder.path}")
    return 0


def _unless_disk_is_full(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's writer raises that error again in the main thread, which reports it."""
    if getattr(failure.exc_value, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
        threading.__excepthook__(failure)


class Fit:
    """One run, from its command line."""

    def __init__(self, args: list[str]) -> None:
        command = Command("fit", args)
        self.model, self.data = command.model, command.datamodule
        settings, options = command.settings(), command.config.trainer
        settings["data"] |= {key: self.data.hparams[key] for key in ("graph", "root")}
        if options.default_root_dir:
            folder = RunFolder(options.default_root_dir)
        else:
            folder = RunFolder.named_after(settings, self.data.graph.fingerprint)
        self.folder = folder
        self.is_trial = bool(options.fast_dev_run)  # which writes nothing
        self.timer = EpochTimer()
        callbacks: list[Callback] = [self.timer, Board(), ReuseMemory()]
        if not self.is_trial:
            folder.check_same_run(settings)
            callbacks.append(_Opening(folder, settings))
        self.start_from = folder.starting_point(command.config.ckpt_path)
        checkpoint = None if self.start_from is None else read_checkpoint(self.start_from)
        if checkpoint is not None:
            check_same_model(checkpoint["hyper_parameters"], settings["model"])
        saves = options.enable_checkpointing is not False and not self.is_trial
        self.trainer = command.build_trainer(
            [*callbacks, Resumable(folder.checkpoints if saves else None)],
            _Preloaded(checkpoint),
            default_root_dir=folder.path,
            logger=TensorBoardLogger(folder.path, name="", version="", default_hp_metric=False),
        )

    def finish(self) -> dict[str, float]:
        """Train for as long as is left, score the best epoch, and return the run's metrics."""
        trainer, model, data = self.trainer, self.model, self.data
        trainer.fit(model, datamodule=data, ckpt_path=self.start_from)
        model.load_best()
        model.figures.clear()
        loggers, trainer.loggers = trainer.loggers, []  # these figures are no part of the curves
        if len(data.graph.splits["val"]):
            trainer.validate(model, datamodule=data, verbose=False)
        trainer.loggers = loggers
        if len(data.graph.splits["test"]):
            trainer.test(model, datamodule=data, verbose=False)

        epochs = trainer.fit_loop.epoch_progress.current.ready
        best_epoch = epochs - 1 if model.best.weights is None else model.best.epoch
        figures = {"epochs": epochs, "best_epoch": best_epoch} | figures_of(model)
        if self.timer.median is not None:
            figures["seconds_per_epoch"] = self.timer.median
        if self.is_trial or not trainer.is_global_zero:
            return figures
        if isinstance(trainer.logger, TensorBoardLogger):
            final = {
                f"final/{key}": figures[key] for key in ("val/acc", "test/acc") if key in figures
            }
            trainer.logger.log_hyperparams({**model.hparams, **data.hparams}, final)
            trainer.logger.finalize("success")
        return self.folder.record(figures)


class _Preloaded(SafeCheckpointIO):
    """Hands Lightning the checkpoint to resume from, which has been read and checked already."""

    def __init__(self, checkpoint: dict[str, Any] | None) -> None:
        self._checkpoint = checkpoint

    def load_checkpoint(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint, self._checkpoint = self._checkpoint, None
        return checkpoint or super().load_checkpoint(*args, **kwargs)


class _Opening(Callback):
    """Claims the folder and says what was read, once the data and the model have proved sound."""

    def __init__(self, folder: RunFolder, settings: Settings) -> None:
        self.folder = folder
        self.settings = settings

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if not trainer.is_global_zero:
            return
        self.folder.write_config(self.settings)
        graph = module.data.graph
        for note in graph.notes:
            print(note, file=sys.stderr)
        if trainer.progress_bar_callback is None:
            return
        size = (
            f"{graph.num_nodes:,} nodes, {len(graph.adjacency.indices) // 2:,} edges, "
            f"{graph.num_features:,} features, {graph.num_classes:,} classes"
        )
        action = f"Resuming at step {trainer.global_step}" if trainer.ckpt_path else "Training"
        print(f"{action} in {self.folder.path}: {size}", file=sys.stderr)
