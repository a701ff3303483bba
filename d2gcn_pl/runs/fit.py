"""Starting a run or resuming it, and then testing its best epoch."""

import hashlib
import sys
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger

from d2gcn_pl import private
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.checkpoint import read_checkpoint, stored_settings
from d2gcn_pl.inference.compatibility import check_same_model
from d2gcn_pl.inference.model import Model
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.migrations import FORMAT_KEY
from d2gcn_pl.nn.direct import DirectNetwork
from d2gcn_pl.runs import cluster
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.folder import RunFolder
from d2gcn_pl.runs.length import epoch_limit
from d2gcn_pl.runs.locks import FolderInUse
from d2gcn_pl.runs.trainer import build_trainer, quieten_libraries
from d2gcn_pl.runs.warm_start.earlier import checkpoint_at
from d2gcn_pl.runs.warm_start.start import start_from
from d2gcn_pl.settings import ARCHITECTURE
from d2gcn_pl.training.allocator import ReuseMemory
from d2gcn_pl.training.board import Board
from d2gcn_pl.training.checkpoint_format import SafeCheckpointIO
from d2gcn_pl.training.checkpoints import Resumable, Stopped
from d2gcn_pl.training.direct import Fit, fit_directly, fit_network
from d2gcn_pl.training.module import D2GCNModule
from d2gcn_pl.training.progress import EpochTimer


def fit(graph: Any, settings: Mapping[str, Any] | None = None) -> Model:
    """Train a model as the ``fit`` command does, and return its best epoch.

    The run has a folder, and calling this again with the same graph and settings resumes it.

    Args:
        graph: a data set's name, a path, a ``(nodes, edges)`` pair of data frames, a PyG ``Data``,
            a networkx graph or a dict of arrays. With ``None``, the settings name the graph.
        settings: any settings of the command line, such as ``{"trainer.max_epochs": 50}``. The key
            ``config`` names a config file. A network, a sampler, callbacks and loggers may be given
            as objects.
    """
    given = dict(settings or {}) | ({} if graph is None else {"data.graph": graph})
    with warnings.catch_warnings():
        quieten_libraries()
        run = Run(RunConfig.from_settings(given))
        try:
            return run.model(run.finish())
        except Stopped as stop:  # the process was asked to end, and its checkpoint is written
            sys.exit(cluster.leave(run.trainer, stop.signal))


def metrics_of(module: D2GCNModule) -> dict[str, float]:
    """What the module last measured on each split, and the test scores' intervals."""
    metrics = {
        f"{split}/{name}": value
        for split, found in module.evaluations.items()
        for name, value in found.metrics(module.class_names).items()
    }
    if tested := module.evaluations.get("test"):  # validation scores are biased by their own use
        metrics |= {f"test/{name}": end for name, end in tested.scores.intervals().items()}
    return metrics


class Run:
    """One run of ``fit``.

    Attributes:
        fit_network: fits a network that needs no epochs.
    """

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        self.module, self.data = config.make_modules()
        self.settings, options = config.plain(), config.trainer
        self.settings["data"] |= {key: self.data.hparams[key] for key in ("graph", "root")}
        self.is_trial = bool(options["fast_dev_run"])  # which writes nothing
        self.timer = EpochTimer()
        self.fit_network: Fit = fit_network
        graph = self._read_graph()
        self.fingerprint, length = graph.fingerprint, {"max_epochs": epoch_limit(config, graph)}
        self.settings["trainer"] |= length
        self.notes: list[str] = []  # on what was taken from an earlier model
        self._earlier = None if config.init_from is None else checkpoint_at(config.init_from)
        self._earlier_digest = _digest(self._earlier)
        if options["default_root_dir"]:
            self.folder = RunFolder(options["default_root_dir"])
        else:
            code = config.model.network_digest() + (self._earlier_digest or "")
            self.folder = RunFolder.named_after(self.settings, self.fingerprint, code)
        saves = options["enable_checkpointing"] is not False and not self.is_trial
        self._resumable = Resumable(self.folder.checkpoints if saves else None)
        self._io = _Preloaded()
        self._start_from: Path | None = None
        opening = [] if self.is_trial else [_Opening(self)]
        self.trainer = build_trainer(
            config.trainer_arguments() | length,
            self.data,
            [self.timer, Board(), ReuseMemory(), *opening, self._resumable],
            self._io,
            default_root_dir=self.folder.path,
            logger=TensorBoardLogger(self.folder.path, "", "", default_hp_metric=False),
        )
        self._is_direct = issubclass(config.model.network_class(), DirectNetwork)
        if self._is_direct and self.trainer.world_size > 1:
            raise InputError(
                f"model.stack {config.model.stack} is fitted in one process; set "
                "--trainer.devices 1 and --trainer.num_nodes 1."
            )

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
            metrics = self._record()
            self._resumable.stop_if_signalled(self.module)
        return metrics

    def model(self, metrics: dict[str, float]) -> Model:
        """The finished run's best epoch."""
        module, data = self.module.to(self.trainer.strategy.root_device).eval(), self.data
        assert module.provenance is not None
        settings = dict(data.hparams) | {"negatives": data.sampler}
        folder, precision = None if self.is_trial else self.folder.path, self.trainer.precision
        return Model(
            module.predictor, module.provenance, settings, precision, metrics, folder, data.graph
        )

    def describe(self) -> None:
        """Write the run's settings to its folder."""
        inputs: dict[str, Any] = {"graph": self.fingerprint}
        if self._earlier is not None:
            inputs["init_from"] = self._earlier_digest or self.folder.read_inputs().get("init_from")
        self.folder.describe_run(self.settings, self.module.state.resolved, inputs)

    def _read_graph(self) -> Graph:
        """A run goes on with its checkpoint's schema, even if its files would be refused today."""
        needs_edges, root = self.config.model.needs_edges, self.config.trainer["default_root_dir"]
        try:
            return self.data.read_as(None, needs_edges)
        except InputError:
            start = RunFolder(root).starting_point(self.config.ckpt_path) if root else None
            if start is None:
                raise
            return self.data.read_as(_provenance(read_checkpoint(start)).schema, needs_edges)

    def _read_folder(self) -> None:
        """Refuse another run's folder, and load the checkpoint to resume or to start from."""
        if not self.is_trial:
            self.folder.check_same_run(self.settings, self.data.graph)
            self.folder.check_same_start(self._earlier_digest)
        self._start_from = self.folder.starting_point(self.config.ckpt_path)
        if self._start_from is not None:
            self._io.checkpoint = read_checkpoint(self._start_from)
            trained, known = stored_settings(self._io.checkpoint), _provenance(self._io.checkpoint)
            check_same_model(trained, self.config.model)
            architecture = vars(trained.sized_for(None))
            self.module.hparams.update({name: architecture[name] for name in ARCHITECTURE})
            if known.may_be_read_differently(self.data.graph):
                self.data.read_as(known.schema, trained.needs_edges)
            known.check_unchanged(self.data.graph)
            self.data.graph = known.with_own_split(self.data.graph)
        elif self._earlier is not None:
            self.notes = start_from(self._earlier, self.config.model, self.module, self.data)

    def _train_and_score(self) -> None:
        trainer, model, data = self.trainer, self.module, self.data
        if self._is_direct:
            self._fit_directly()
        else:
            trainer.fit(model, datamodule=data, ckpt_path=self._start_from)
        self._resumable.stop_if_signalled(model)
        model.load_best()
        model.evaluations.clear()
        loggers, trainer.loggers = trainer.loggers, []  # these metrics are no part of the curves
        if len(data.graph.splits["val"]):
            trainer.validate(model, datamodule=data, verbose=False)
            self._resumable.stop_if_signalled(model)
        trainer.loggers = loggers
        if len(data.graph.splits["test"]):
            trainer.test(model, datamodule=data, verbose=False)

    def _fit_directly(self) -> None:
        """Such a fit leaves nothing to resume from, so a repeated command fits again."""
        if self._start_from is not None:
            raise InputError(
                f"model.stack {self.config.model.stack} is fitted in one go, and cannot go on from "
                "a checkpoint; leave out --ckpt_path."
            )
        fit_directly(self.trainer, self.module, self.data, self.fit_network)
        if not self.is_trial:
            _Opening(self).on_train_start(self.trainer, self.module)
        if self._resumable.folder is not None:
            self.trainer.save_checkpoint(self.folder.best, weights_only=False)

    def _record(self) -> dict[str, float]:
        trainer, model, data = self.trainer, self.module, self.data
        epochs = private.epochs_started(trainer)
        best_epoch = epochs - 1 if model.best.weights is None else model.best.epoch
        metrics = {"epochs": epochs, "best_epoch": best_epoch} | metrics_of(model)
        if self.timer.median is not None:
            metrics["seconds_per_epoch"] = self.timer.median
        if self.is_trial or not trainer.is_global_zero:
            return metrics
        if isinstance(trainer.logger, TensorBoardLogger):
            names = model.predictor.task.monitors[0], model.monitor
            keys = [f"{split}/{name}" for name in names for split in ("val", "test")]
            final = {f"final/{key}": metrics[key] for key in keys if key in metrics}
            trainer.logger.log_hyperparams({**model.hparams, **data.hparams}, final)
            trainer.logger.finalize("success")
        if not epochs:  # so training never started
            self.describe()
        return self.folder.record(metrics)


def _digest(path: Path | None) -> str | None:
    if path is None or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _provenance(checkpoint: dict[str, Any]) -> Provenance:
    return Provenance.from_state(checkpoint[FORMAT_KEY]["provenance"])


class _Preloaded(SafeCheckpointIO):
    """Hands Lightning the checkpoint to resume from, which has been read and checked already."""

    checkpoint: dict[str, Any] | None = None

    def load_checkpoint(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint, self.checkpoint = self.checkpoint, None
        return checkpoint or super().load_checkpoint(*args, **kwargs)


class _Opening(Callback):
    """Claims the folder and says what was read, once the data and the model have proved sound."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if not trainer.is_global_zero:
            return
        self.run.describe()
        folder, graph = self.run.folder, self.run.data.graph
        for note in [*graph.notes, *self.run.notes]:
            print(note, file=sys.stderr)
        if trainer.progress_bar_callback is None:
            return
        outputs = {
            "classes": f"{graph.num_classes:,} classes",
            "multilabel": f"{graph.num_classes:,} labels",
        }
        size = (
            f"{graph.num_nodes:,} nodes, {len(graph.adjacency.indices) // 2:,} edges, "
            f"{graph.num_features:,} features, {outputs.get(graph.task, graph.task)}"
        )
        action = f"Resuming at step {trainer.global_step}" if trainer.ckpt_path else "Training"
        print(f"{action} in {folder.path}: {size}", file=sys.stderr)
