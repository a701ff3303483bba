"""The LightningModule."""

from typing import Any

from pytorch_lightning import LightningModule
from torch import Tensor

from d2gcn_pl import migrations
from d2gcn_pl.class_paths import LoadsSafely
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.compatibility import is_same_code
from d2gcn_pl.inference.predictor import Evaluation, Predictor, check_finite
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.loading.batch import Batch, Shard
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.settings import ModelSettings
from d2gcn_pl.tasks import TASKS
from d2gcn_pl.tasks.fitted import Fitted
from d2gcn_pl.training import optimizers, stages
from d2gcn_pl.training.averaging import WeightAverage
from d2gcn_pl.training.logs import MetricLog
from d2gcn_pl.training.objective import Objective
from d2gcn_pl.training.selection import BestEpoch
from d2gcn_pl.training.state import TrainingState


class D2GCNModule(LoadsSafely, LightningModule):
    """Trains any of our networks, or a PyG-style one, on a :class:`~d2gcn_pl.GraphDataModule`.

    It takes the arguments of :class:`~d2gcn_pl.ModelSettings`, and its sizes from the graph.
    """

    batches: Batches  # of the running stage

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.settings = ModelSettings(*args, **kwargs)
        self.settings.network_class()  # a wrong class path is reported now
        self.save_hyperparameters(self.settings.plain())
        self.state = TrainingState()
        self.fitted = Fitted()  # by the task
        self.custom_optimizer: dict[str, Any] = {}  # see optimizers.configure
        self.evaluations: dict[str, Evaluation] = {}  # the latest, by split
        self._objective: Objective | None = None  # while training
        self._metric_log = MetricLog()
        self._average = WeightAverage([], None, [])
        if self.settings.is_sized:
            self.build(None)

    def build(self, graph: Graph | None) -> None:
        """Make the network that suits the graph, unless a subclass has made one."""
        self.settings = self.settings.sized_for(graph)
        self.hparams.update(self.settings.plain())
        if not hasattr(self, "model"):
            self.model = self.settings.build_network()
        self.means = NegativeMeans(self.model.mean_widths)

    def forward(
        self, x: Tensor, edge_index: Tensor, neg_edge_index: Tensor | None = None
    ) -> Tensor:
        """The network's raw outputs for every node. For classes, those are logits."""
        return self.model(x, edge_index, neg_edge_index)

    @property
    def best(self) -> BestEpoch:
        return self.state.best

    @property
    def provenance(self) -> Provenance | None:
        return self.state.provenance

    @property
    def class_names(self) -> list[str]:
        return [] if self.provenance is None else self.provenance.class_names

    @property
    def monitor(self) -> str:
        """The metric that chooses the best epoch, once a fit has resolved it."""
        return (self.state.resolved or {}).get("monitor") or self.settings.monitor or "loss"

    @property
    def is_diagnosing(self) -> bool:
        return (every := self.settings.diagnose_every) > 0 and self.current_epoch % every == 0

    def load_best(self) -> None:
        """Go back to the weights of the best validation, if one was chosen."""
        if self.best.weights is not None:
            self.load_state_dict(dict(self.best.weights))

    def setup(self, stage: str) -> None:
        self.settings, self._objective = self.settings.updated(self.hparams), None
        stages.check_forward(self, D2GCNModule.forward)
        stages.match_graph(self, stage)
        task = TASKS[self.state.task](self.settings, self.fitted)
        self.predictor = Predictor(self.model, self.means, task)
        if stage == "fit":
            stages.start_fit(self)

    def teardown(self, stage: str) -> None:
        vars(self).pop("batches", None)

    def configure_optimizers(self) -> Any:
        settings = self.settings.updated(self.state.resolved or {})
        groups, own = self.model.parameter_groups(), set(self.model.parameters())
        if added := [each for each in self.parameters() if each not in own]:  # by a subclass
            groups["other"] = groups.get("other", []) + added
        return optimizers.configure(groups, settings, self.custom_optimizer, self.trainer)

    def on_train_start(self) -> None:
        self._objective, self._average = stages.start_training(self)
        self.trainer.should_stop |= self.best.is_out_of_patience(self.settings.patience)

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        if self._objective is not None and self._objective.keeps_targets:
            self._objective.evaluate(self.global_step)  # of the average, as validation would

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        assert self._objective is not None
        self._average.start_step(self.global_step)
        loss, metrics = self._objective.loss(batch, self.global_step, self.current_epoch)
        self.state.class_shares = self._objective.class_shares
        self._log(metrics, max(batch.size, 1))
        return loss

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._average.end_step(self.global_step)

    def on_train_epoch_end(self) -> None:
        self._metric_log.write(self.trainer)
        check_finite(float(self.trainer.callback_metrics.get("train/loss", 0)))

    def on_train_end(self) -> None:
        if self._objective is not None:
            self._objective.evaluate(self.global_step)
        self._objective = None

    def on_validation_start(self) -> None:
        if self.trainer.state.fn != "fit":
            with self.trainer.precision_plugin.forward_context():
                self.predictor.require_means(self.batches, self.provenance)

    on_test_start = on_predict_start = on_validation_start

    def validation_step(self, batch: Batch | Shard, batch_idx: int) -> None:
        h = self._evaluate(batch, "val")
        if self._objective is None:  # no fit is running, or this is its sanity check
            return
        self._objective.note_evaluation(h, self.global_step)
        if (monitor := self.monitor) != "last":
            metrics = self.evaluations["val"].summary
            self.best.consider(metrics, monitor, self, self.current_epoch, self.global_step)
            self.trainer.should_stop |= self.best.is_out_of_patience(self.settings.patience)

    def test_step(self, batch: Batch | Shard, batch_idx: int) -> None:
        self._evaluate(batch, "test")

    def predict_step(self, batch: Batch | Shard, batch_idx: int) -> dict[str, Tensor]:
        """For this rank's nodes: ``probabilities`` and ``labels``, or regression's ``predictions``.

        There are also the network's raw ``outputs``, and its last layer's ``embeddings``.
        """
        return self.predictor.predict(batch)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._average.end_step(self.global_step)  # callbacks save before on_train_batch_end
        stops = (trainer := self.trainer).should_stop or trainer.global_step == trainer.max_steps
        # A checkpoint from within an epoch is for resuming, and keeps the last means measured.
        if self._objective is not None and (trainer.is_last_batch or stops):
            self._objective.evaluate(self.global_step)
            checkpoint["state_dict"].update(self.means.state_dict(prefix="means."))
            checkpoint["state_dict"].update(self.fitted.state_dict(prefix="fitted."))
        checkpoint[migrations.FORMAT_KEY] = self.state.dump(trainer.precision)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        version, data = migrations.version_of(checkpoint), migrations.data_settings(checkpoint)
        migrations.upgrade_model_settings(self.hparams, data, version)
        earlier = self.state
        self.state = TrainingState.restore(migrations.upgrade_checkpoint(checkpoint))
        if hasattr(self, "batches"):  # Lightning restores a checkpoint only after setup
            stages.adopt_checkpoint(self, checkpoint["hyper_parameters"], earlier)
        if hasattr(self, "model"):
            is_same_code(self.state.network_digest, self.model)

    def _evaluate(self, batch: Batch | Shard, split: str) -> Tensor:
        fitting = self.trainer.state.fn == "fit"
        diagnose = not fitting or (self.is_diagnosing and bool(self.loggers))
        found, h = self.predictor.evaluate(batch, self.batches.ranks, diagnose, tuning=fitting)
        self.evaluations[split] = found
        diagnostics = {f"{split}/{key}": value for key, value in found.diagnostics().items()}
        metrics = {f"{split}/{key}": value for key, value in found.summary.items()}
        self._log(metrics if fitting else metrics | diagnostics, batch.size)
        if fitting and diagnose:  # a key that self.log has once seen slows every later epoch
            for logger in self.loggers:
                logger.log_metrics(diagnostics, self.global_step - 1)
        return h

    def _log(self, metrics: dict[str, Any], size: int) -> None:
        self._metric_log.add(self, metrics, size, whole=not self.batches.in_chunks)
