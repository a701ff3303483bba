"""``fit``: start a run or resume it, then test its best epoch."""

import errno
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger

from d2gcn_pl.cli.summary import figures_of, summary
from d2gcn_pl.runs import cluster
from d2gcn_pl.runs.folder import RunFolder
from d2gcn_pl.runs.locks import FolderInUse
from d2gcn_pl.runs.parser import Command
from d2gcn_pl.runs.restored import check_same_model
from d2gcn_pl.training.allocator import ReuseMemory
from d2gcn_pl.training.board import Board
from d2gcn_pl.training.checkpoint_format import SafeCheckpointIO, own_part, read_checkpoint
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
        self.command = command = Command("fit", args)
        self.model, self.data = command.model, command.datamodule
        self.settings, options = command.settings(), command.config.trainer
        self.settings["data"] |= {key: self.data.hparams[key] for key in ("graph", "root")}
        if options.default_root_dir:
            folder = RunFolder(options.default_root_dir)
        else:
            folder = RunFolder.named_after(self.settings, self.data.graph.fingerprint)
        self.folder = folder
        self.is_trial = bool(options.fast_dev_run)  # which writes nothing
        saves = options.enable_checkpointing is not False and not self.is_trial
        self.timer = EpochTimer()
        self._resumable = Resumable(folder.checkpoints if saves else None)
        self._io = _Preloaded()
        self._start_from: Path | None = None
        opening = [] if self.is_trial else [_Opening(self)]
        self.trainer = command.build_trainer(
            [self.timer, Board(), ReuseMemory(), *opening, self._resumable],
            self._io,
            default_root_dir=folder.path,
            logger=TensorBoardLogger(folder.path, name="", version="", default_hp_metric=False),
        )
        self.fingerprint = self.data.graph.fingerprint

    def finish(self, has_lock: bool = False) -> dict[str, float]:
        """Train for as long as is left, score the best epoch, and return the run's metrics.

        Rank 0 locks the folder meanwhile, unless the caller ``has_lock`` already.
        """
        with ExitStack() as held:
            refusal = None
            try:
                if self.trainer.is_global_zero and not (has_lock or self.is_trial):
                    held.enter_context(self.folder.locked())
                self._read_folder()
            except FolderInUse as error:
                refusal = str(error)
            cluster.refuse_together(self.trainer, refusal)
            held.enter_context(self._resumable.deferring_signals())
            self._train_and_score()
            figures = self._record()
            self._resumable.stop_if_signalled(self.model)
        return figures

    def _read_folder(self) -> None:
        """Refuse another run's folder, and load the checkpoint to resume from."""
        command = self.command
        if not self.is_trial:
            self.folder.check_same_run(self.settings, self.data.graph, command.completed)
        self._start_from = self.folder.starting_point(command.config.ckpt_path)
        if self._start_from is not None:
            self._io.checkpoint = checkpoint = read_checkpoint(self._start_from)
            saved = {
                "model": dict(checkpoint["hyper_parameters"]),
                "format_version": own_part(checkpoint)["version"],
            }
            check_same_model(command.completed(saved)["model"], self.settings["model"])

    def _train_and_score(self) -> None:
        trainer, model, data = self.trainer, self.model, self.data
        trainer.fit(model, datamodule=data, ckpt_path=self._start_from)
        self._resumable.stop_if_signalled(model)
        model.load_best()
        model.figures.clear()
        loggers, trainer.loggers = trainer.loggers, []  # these figures are no part of the curves
        if len(data.graph.splits["val"]):
            trainer.validate(model, datamodule=data, verbose=False)
            self._resumable.stop_if_signalled(model)
        trainer.loggers = loggers
        if len(data.graph.splits["test"]):
            trainer.test(model, datamodule=data, verbose=False)

    def _record(self) -> dict[str, float]:
        trainer, model, data = self.trainer, self.model, self.data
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
        if not epochs:  # so training never started
            self.folder.describe_run(self.settings, self.fingerprint)
        return self.folder.record(figures)


class _Preloaded(SafeCheckpointIO):
    """Hands Lightning the checkpoint to resume from, which has been read and checked already."""

    checkpoint: dict[str, Any] | None = None

    def load_checkpoint(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint, self.checkpoint = self.checkpoint, None
        return checkpoint or super().load_checkpoint(*args, **kwargs)


class _Opening(Callback):
    """Claims the folder and says what was read, once the data and the model have proved sound."""

    def __init__(self, run: Fit) -> None:
        self.run = run

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if not trainer.is_global_zero:
            return
        folder = self.run.folder
        folder.describe_run(self.run.settings, self.run.fingerprint)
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
        print(f"{action} in {folder.path}: {size}", file=sys.stderr)
