"""The LightningModule."""

import logging
import math
from collections.abc import Iterator
from functools import partial
from inspect import signature
from typing import Any, Literal

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.graph import Graph, Split
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.inference.smoothness import effective_rank, mad
from d2gcn_pl.loading.batch import Batch
from d2gcn_pl.loading.module import GraphDataModule
from d2gcn_pl.nn import D2GCN
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.stack import Stack, default_input_dropout, last
from d2gcn_pl.tasks.scores import Scores
from d2gcn_pl.training.checkpoint_format import (
    FORMAT_KEY,
    FORMAT_VERSION,
    fill_added_settings,
    own_part,
)
from d2gcn_pl.training.consistency import Consistency, default_weight
from d2gcn_pl.training.losses import Loss, label_losses
from d2gcn_pl.training.memory import check_full_batch_fits, full_batch_bytes
from d2gcn_pl.training.optimizers import (
    OptimizerName,
    Schedule,
    build_optimizer,
    can_overfit,
    lr_factor,
)
from d2gcn_pl.training.selection import BestEpoch, Monitor

log = logging.getLogger(__name__)
_CHUNK_ROWS = 2**16


class D2GCNModule(LightningModule):
    """Trains a :class:`~d2gcn_pl.D2GCN` on a :class:`~d2gcn_pl.GraphDataModule`.

    Args:
        hidden_channels: the width between layers.
        num_layers: the number of graph layers.
        stack: residual trains at any depth; decoupled spreads an MLP's logits, and suits few labels
            on homophilous graphs; plain is the paper's; authors is plain with the authors'
            initialisation.
        dropout: on each hidden state.
        input_dropout: on the features. The default is 0.1 under 256 features; otherwise 0.5, or
            0.7 with consistency.
        omega: the weight of the negatives' messages, or its starting value.
        learn_omega: whether each layer learns its own omega.
        shared_weights: whether negatives go through the neighbours' weights.
        alpha: residual and decoupled: the first layer's input's share in each layer.
        theta: residual only: layer l's weights count log(theta / l + 1), the identity the rest.
        loss: focal is cross-entropy that counts easy nodes less (gamma = 2).
        label_smoothing: the share of each label that is spread over all classes.
        class_weights: balanced makes each class count equally in the training loss.
        optimizer: sgd has momentum 0.9.
        lr: the learning rate.
        weight_decay: on the other weights.
        conv_weight_decay: on the graph layers' weights. In the residual stack the default is 0.01,
            falling in proportion past 150 training nodes, and 0 past 1,000 of them on fewer than
            256 features. In the plain ones it is weight_decay. The decoupled stack has none.
        scheduler: how the learning rate falls to zero at trainer.max_epochs.
        warmup_epochs: epochs in which it first rises.
        monitor: the validation figure that picks the best epoch, or last for the last epoch.
        patience: stop after this many validations with no gain in that figure or in the loss; null
            never stops early.
        diagnose_every: epochs between measurements of MAD, effective rank and omega while
            fitting; 0 for none.
        in_channels: the number of features. The default is the graph's.
        out_channels: the number of classes. The default is the graph's.
        node_dropout: residual and decoupled: the share of nodes whose encoded row is dropped.
        consistency: the weight of a loss that draws every node's prediction towards its sharpened
            one in evaluation. Full-batch only. In the residual and decoupled stacks the default is
            2 if under a tenth of the nodes are training nodes. Otherwise it is 0.
        confidence: that loss takes only nodes whose best class is this many times as likely as the
            next. The default is 1 with up to 10 labels a class, and rises to 4 at 20.

    Attributes:
        model: the network, once its sizes are known.
        means: the mean message of a distant negative in each layer, which evaluation uses.
        provenance: what it learned on.
        best: the best epoch so far.
        figures: everything measured in the latest validation and test.
        scores: the latest scores, by split.
    """

    model: D2GCN
    means: NegativeMeans

    def __init__(
        self,
        hidden_channels: int = 64,
        num_layers: int = 4,
        stack: Stack = "residual",
        dropout: float = 0.2,
        input_dropout: float | None = None,
        omega: float = 0.05,
        learn_omega: bool = False,
        shared_weights: bool = True,
        alpha: float = 0.25,
        theta: float = 0.5,
        loss: Loss = "cross_entropy",
        label_smoothing: float = 0.0,
        class_weights: Literal["equal", "balanced"] = "equal",
        optimizer: OptimizerName = "adam",
        lr: float = 0.01,
        weight_decay: float = 5e-4,
        conv_weight_decay: float | None = None,
        scheduler: Schedule = "constant",
        warmup_epochs: int = 0,
        monitor: Monitor = "acc",
        patience: int | None = 100,
        diagnose_every: int = 25,
        in_channels: int | None = None,
        out_channels: int | None = None,
        node_dropout: float = 0.0,
        consistency: float | None = None,
        confidence: float | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        # A checkpoint that held NumPy's numbers could not be loaded safely.
        self.hparams.update({k: v.item() for k, v in self.hparams.items() if hasattr(v, "item")})
        require_range("model.label_smoothing", label_smoothing, 0, 1)
        require_range("model.confidence", 1 if confidence is None else confidence, 1)
        require_range("model.patience", 1 if patience is None else patience, 1)
        for name in (
            "in_channels",
            "out_channels",
            "lr",
            "weight_decay",
            "conv_weight_decay",
            "warmup_epochs",
            "diagnose_every",
            "consistency",
        ):
            require_range(f"model.{name}", self.hparams[name] or 0, 0)
        self.best = BestEpoch()
        self.figures: dict[str, float] = {}
        self.scores: dict[str, Scores] = {}
        self.provenance: Provenance | None = None
        self._class_weights: Tensor | None = None
        self._can_overfit = True  # stored, as the optimiser's groups depend on it
        self._consistency: Consistency | None = None  # while training with it
        self._class_shares: Tensor | None = None  # its state, in a run that is being resumed
        self._targets: dict[int, Tensor] = {}  # every node's logits in evaluation, by step
        self._is_training = False
        self._measured_at: int | None = None  # the step for whose weights the means were measured
        if in_channels is not None and out_channels is not None:
            self._build()

    def forward(
        self, x: Tensor, edge_index: Tensor, neg_edge_index: Tensor | None = None
    ) -> Tensor:
        """Logits for every node."""
        return self.model(x, edge_index, neg_edge_index)

    @property
    def data(self) -> GraphDataModule:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, GraphDataModule):
            raise InputError("D2GCNModule needs a GraphDataModule; pass it as datamodule=.")
        return data

    @property
    def class_names(self) -> list[str]:
        return [] if self.provenance is None else self.provenance.class_names

    def setup(self, stage: str) -> None:
        graph = self._match_graph()
        self._refuse_unused_forward()
        if stage != "fit":
            return
        self._measured_at, self._class_shares, self._targets = None, None, {}
        if self.trainer.global_step == 0:  # fine-tuning starts afresh; resuming restores it later
            self.best = BestEpoch()
        self._consistency, self._can_overfit = None, can_overfit(graph)
        settings, sampler = self.hparams, self.data.sampler
        counts = graph.y[graph.splits["train"]].bincount(minlength=graph.num_classes)
        if counts.count_nonzero() == 1:
            raise InputError(
                f"Every training node has the label {graph.class_names[counts.argmax()]!r}; label "
                "some nodes of another class."
            )
        if self.data.batch_size is None:
            needed = full_batch_bytes(graph, settings, sampler.capacity if sampler else 0)
            check_full_batch_fits(needed, self.data.ranks.device)
        elif settings["consistency"]:
            log.warning("model.consistency is not used, as data.batch_size is set.")
        for key, parameter in self.model.named_parameters():
            if key.endswith(".omega") or ".neg_lin." in key:  # DDP needs every gradient to arrive
                parameter.requires_grad_(sampler is not None)
        if settings["class_weights"] == "balanced":
            weights = counts.sum() / (counts.count_nonzero() * counts.clamp(min=1))
            self._class_weights = weights.to(self.data.ranks.device)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        settings = self.hparams
        decay, conv_decay = settings["weight_decay"], settings["conv_weight_decay"]
        if conv_decay is None and self.model.stack == "residual":
            labels = len(self.data.graph.splits["train"])
            conv_decay = 0.01 * 150 / max(labels, 150) if self._can_overfit else 0.0
        conv_decay = decay if conv_decay is None else conv_decay
        fused = not self.trainer.gradient_clip_val  # Lightning cannot clip a fused one under AMP
        name, lr = settings["optimizer"], settings["lr"]
        optimizer = build_optimizer(self.model, name, lr, decay, conv_decay, fused)
        schedule, epochs = settings["scheduler"], self.trainer.max_epochs or -1
        if schedule != "constant" and epochs < 0:
            raise InputError(f"The {schedule} schedule needs an end; set trainer.max_epochs.")
        factor = partial(lr_factor, schedule, settings["warmup_epochs"], epochs)
        # A plain function, which a checkpoint leaves out, so that a longer run stretches it.
        return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda at: factor(at))]

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        h = last(batch.states(self.model))
        if self._consistency:
            everyone = self.model.classify(h).float()
            logits = everyone[batch.rows]
        else:
            logits = self.model.classify(h if batch.rows is None else h[batch.rows]).float()
        kind, smoothing = self.hparams["loss"], self.hparams["label_smoothing"]
        losses = label_losses(logits, batch.y, kind, smoothing, self._class_weights)
        share = self.trainer.world_size / batch.size  # ranks are averaged, and may differ in size
        loss, accuracy = losses.sum() * share, (logits.argmax(1) == batch.y).sum() * share
        self._log({"train/loss": loss, "train/acc": accuracy}, batch.size)
        if not self._consistency:
            return loss
        if self.global_step not in self._targets:  # which validation has usually left
            self._keep_targets(self._measure_means(self.data))
        targets = self._targets[self.global_step]
        return loss + self._consistency.loss(everyone, targets, self.current_epoch)

    def on_train_start(self) -> None:
        weight, confidence = self.hparams["consistency"], self.hparams["confidence"]
        graph, self._is_training = self.data.graph, True
        if weight is None:
            weight = default_weight(graph) if self.model.anchored else 0
        if weight and self.data.batch_size is None:
            counts = graph.y[graph.splits["train"]].bincount(minlength=len(self.class_names))
            self._consistency = Consistency(
                counts.to(self.device), weight, confidence, self._class_shares
            )
        if self.hparams["input_dropout"] is None:
            features, consistent = self.hparams["in_channels"], bool(self._consistency)
            self.model.input_dropout = default_input_dropout(features, consistent)
        self._stop_if_impatient()  # a resumed run may have finished
        for config in self.trainer.lr_scheduler_configs:  # or have been given more epochs
            scheduler: Any = config.scheduler
            for group in scheduler.optimizer.param_groups:
                group["lr"] = group["initial_lr"] * scheduler.lr_lambdas[0](scheduler.last_epoch)

    def on_train_end(self) -> None:
        self._update_means()
        self._class_shares = self._consistency.shares if self._consistency else None
        self._consistency, self._targets, self._is_training = None, {}, False

    def on_train_epoch_end(self) -> None:
        self._check_finite(float(self.trainer.callback_metrics.get("train/loss", 0)))

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        trainer, monitor = self.trainer, self.hparams["monitor"]
        if trainer.state.fn != "fit":
            self._evaluate(batch, "val", diagnose=True)
            return
        figures = self._evaluate(batch, "val", self.is_diagnosing and bool(self.loggers))
        self._measured_at = self.global_step
        if monitor == "roc_auc" and monitor not in figures:
            raise InputError(
                "roc_auc needs two classes, both in the validation split; change model.monitor."
            )
        if monitor != "last" and not trainer.sanity_checking:
            self.best.consider(figures, monitor, self, self.current_epoch, self.global_step)
            self._stop_if_impatient()

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._evaluate(batch, "test", diagnose=True)

    def predict_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        """Class ``probabilities`` and the last layer's ``embeddings``, for this rank's nodes."""
        h = last(self.states(batch))
        probabilities = self._logits(h, batch).softmax(1)
        return {"probabilities": probabilities.cpu(), "embeddings": h.float().cpu()}

    def states(self, batch: Batch) -> Iterator[Tensor]:
        """Each layer's output in evaluation."""
        fitting = self.trainer.state.fn == "fit"
        if not fitting and self.data.sampler is not None and not self.means.measured:
            self._measure_means(self._training_data())
        return batch.states(self.model, self.means)

    @property
    def is_diagnosing(self) -> bool:
        every = self.hparams["diagnose_every"]
        return every > 0 and self.current_epoch % every == 0

    def load_best(self) -> None:
        """Go back to the weights of the best validation, if one was chosen."""
        if self.best.weights is not None:
            self.load_state_dict(dict(self.best.weights))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trainer = self.trainer
        stops = trainer.should_stop or trainer.global_step == trainer.max_steps
        # A checkpoint from within an epoch is for resuming, and is not worth a pass of its own.
        if self._is_training and (trainer.is_last_batch or stops):
            self._update_means()
            checkpoint["state_dict"].update(self.means.state_dict(prefix="means."))
        checkpoint[FORMAT_KEY] = {
            "version": FORMAT_VERSION,
            "provenance": self.provenance and self.provenance.state(),
            "precision": self.trainer.precision,
            "best": vars(self.best),
            "can_overfit": self._can_overfit,
            "class_shares": self._consistency.shares if self._consistency else self._class_shares,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        own = own_part(checkpoint)
        fill_added_settings(self.hparams, own["version"])
        self._class_shares = own.get("class_shares")
        self._can_overfit = own["version"] == 1 or own["can_overfit"]
        self.provenance, self.best = Provenance.read(checkpoint), BestEpoch(**own["best"])
        if own["version"] < 3 and (weights := self.best.weights):
            self.best.weights = {f"model.{key}": value for key, value in weights.items()}
        if self._trainer is None:
            return
        # Lightning restores a checkpoint only after setup, and leaves the settings as they are.
        for key in ("stack", "omega", "alpha", "theta"):
            if (trained := checkpoint["hyper_parameters"][key]) != self.hparams[key]:
                raise InputError(
                    f"{key} is {self.hparams[key]}, but the checkpoint was trained with {trained}; "
                    "use D2GCNModule.load_from_checkpoint."
                )
        if self.trainer.state.fn != "fit":
            self._match_graph()
        elif (known := self.provenance).can_resume(self.data):
            self.provenance = Provenance.of(self.data.graph, len(self.class_names), known)
        else:
            raise InputError(
                "The graph has changed since the checkpoint was written, so training cannot go on "
                "from it; restore the graph, or choose another --trainer.default_root_dir."
            )

    def _match_graph(self) -> Graph:
        """Take the sizes from the graph, or check that it fits the model that there is."""
        known, stage = self.provenance, self.trainer.state.fn
        self.data.read_as(None if known is None else known.schema)
        graph, settings = self.data.graph, self.hparams
        if not hasattr(self, "model"):
            settings["in_channels"] = settings["in_channels"] or graph.num_features
            settings["out_channels"] = settings["out_channels"] or graph.num_classes
            self._build()
        features, classes = settings["in_channels"], settings["out_channels"]
        if graph.num_features != features or (stage != "predict" and graph.num_classes > classes):
            raise InputError(
                f"The graph has {graph.num_features} features and {graph.num_classes} classes, but "
                f"the model has {features} and {classes}; give a graph like the one it learned on."
            )
        if known is not None:
            known.check_features(graph)
        if known is None or stage == "fit":
            self.provenance = Provenance.of(graph, classes, known)
        elif stage != "predict":
            split: Split = "test" if stage == "test" else "val"
            self.data.scored[split] = known.nodes_to_score(graph, split)
        return graph

    def _build(self) -> None:
        self.model = D2GCN(**{name: self.hparams[name] for name in signature(D2GCN).parameters})
        self.means = NegativeMeans(self.model.widths)

    def _refuse_unused_forward(self) -> None:
        """The steps run the stack a layer at a time, and so would bypass another ``forward``."""
        for module, base in ((self, D2GCNModule), (self.model, D2GCN)):
            if getattr(module.forward, "__func__", None) is not base.forward:
                raise InputError(
                    f"{type(module).__name__} overrides forward, which training and evaluation "
                    "would not call; use D2GCNConv in a LightningModule of your own instead."
                )

    def _update_means(self) -> None:
        if self.data.sampler is not None and self._measured_at != self.global_step:
            self._measure_means(self.data)
            self._measured_at = self.global_step

    @torch.no_grad()
    def _keep_targets(self, h: Tensor) -> None:
        was_training, model = self.model.training, self.model
        if was_training:
            model.eval()
        self._targets = {self.global_step: model.classify(h).float()}
        if was_training:
            model.train()

    @torch.no_grad()
    def _measure_means(self, data: GraphDataModule) -> Tensor:
        """Run an evaluation pass that measures the means, and return the last layer's output."""
        was_training, batch = self.model.training, data.evaluation_batch(torch.arange(0), True)
        with self.trainer.precision_plugin.forward_context():
            h = last(batch.states(self.model.eval(), self.means))
        self.model.train(was_training)
        return h

    def _training_data(self) -> GraphDataModule:
        """The graph that the model learned on, for a checkpoint that does not hold the means."""
        known, data = self.provenance, self.data
        graph = data.graph if known is None else known.own_graph(data.graph)
        if graph is not None:
            return data if graph is data.graph else data.with_graph(graph)
        log.warning(
            "The checkpoint lacks the negatives' mean messages, and its graph has changed or is "
            "gone, so they are measured on this graph. Train again to keep them in the model."
        )
        return data

    def _evaluate(self, batch: Batch, split: str, diagnose: bool) -> dict[str, float]:
        ranks, by_layer = self.data.ranks, []
        for h in self.states(batch):
            if diagnose:
                by_layer.append(mad(h, ranks))
        if self.trainer.state.fn == "fit" and self._consistency:
            self._keep_targets(h)
        scores = self.scores[split] = Scores(self._logits(h, batch), batch.y.to(self.device), ranks)
        self._check_finite(scores.loss)
        summary = scores.summary()
        figures = {f"{split}/{key}": value for key, value in summary.items()}
        if by_layer:
            rank = effective_rank(h, ranks)
            smoothness = {f"{split}/mad": by_layer[-1], f"{split}/effective_rank": rank}
            # Loggers get another name, as MLflow's files cannot hold both mad and mad/layer_1.
            smoothness |= {f"{split}/mad_by_layer/{at}": v for at, v in enumerate(by_layer, 1)}
            self.figures |= {f"{split}/mad/layer_{at}": v for at, v in enumerate(by_layer, 1)}
            if self.trainer.state.fn == "fit":  # a key that self.log has seen slows every epoch
                for logger in self.loggers:
                    logger.log_metrics(smoothness, self.global_step - 1)
            else:
                figures |= smoothness
        self._log(figures, batch.size)
        self.figures |= {key: v for key, v in figures.items() if "mad_by_layer" not in key}
        return summary

    def _logits(self, h: Tensor, batch: Batch) -> Tensor:
        assert batch.rows is not None
        chunks = (h[rows].to(self.device) for rows in batch.rows.split(_CHUNK_ROWS))
        return torch.cat([self.model.classify(chunk).float() for chunk in chunks])

    def _log(self, figures: dict[str, Any], size: int) -> None:
        self.log_dict(figures, on_step=False, on_epoch=True, batch_size=size, sync_dist=True)

    def _stop_if_impatient(self) -> None:
        patience = self.hparams["patience"]
        if patience is not None and self.best.checks_since >= patience:
            self.trainer.should_stop = True

    def _check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise InputError(
                f"The loss is {loss} at epoch {self.current_epoch}: training has diverged; lower "
                "model.lr or model.omega, or rescale the features."
            )
