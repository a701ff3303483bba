"""The loss of a training step, and the evaluation passes that training needs."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from d2gcn_pl.inference.predictor import Predictor
from d2gcn_pl.loading.batch import CHUNK_NODES, Batch
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.nn.runner import last
from d2gcn_pl.settings import ModelSettings
from d2gcn_pl.training.consistency import Consistency
from d2gcn_pl.training.contrast import SumOverRanks, contrastive_losses


class Objective:
    """What one fit minimises: the loss on the labels, and two losses that need none.

    Those two take their targets from a pass without dropout. A mini-batch gets a pass of its own.
    A full batch shares the one that measures the negatives' means. Validation usually provides
    that, and otherwise it is run here, once a step at most.

    Args:
        predictor: runs the network.
        batches: makes the graph's batches.
        settings: the resolved settings.
        class_shares: the state of the consistency loss, in a run that is being resumed.
        precision: gives the trainer's context for a forward pass.
    """

    def __init__(
        self,
        predictor: Predictor,
        batches: Batches,
        settings: ModelSettings,
        class_shares: Tensor | None,
        precision: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self.predictor, self.batches, self.precision = predictor, batches, precision
        predictor.network.input_dropout = settings.input_dropout or 0.0
        graph, ranks = batches.graph, batches.ranks
        self.contrast, self.consistency = settings.contrast, None
        if settings.consistency:
            labels = graph.y[graph.splits["train"]].to(ranks.device)
            self.consistency = Consistency(settings, labels, class_shares, ranks)
        self.keeps_targets = settings.learns_without_labels and not batches.in_chunks
        self._anchors: Tensor | slice = slice(None)  # of a full batch
        if self.keeps_targets and graph.target_nodes is not None:
            self._anchors = graph.target_nodes.nonzero()[:, 0].to(ranks.device)
        self._evaluated_at: int | None = None

    @property
    def class_shares(self) -> Tensor | None:
        return None if self.consistency is None else self.consistency.shares

    def loss(self, batch: Batch, step: int, epoch: int) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss to minimise, and the metrics to log."""
        predictor = self.predictor
        h = last(predictor.states(batch))
        if not (self.contrast or self.consistency):
            outputs = predictor.outputs(h if batch.rows is None else h[batch.rows], None)
            metrics = self._on_labels(outputs, batch)
            return metrics["train/loss"], metrics
        outputs = predictor.outputs(h, None)
        metrics = self._on_labels(outputs[batch.rows], batch)
        loss = metrics["train/loss"]
        target_h, target_outputs = self._targets(batch, step)
        anchors = self._anchors if batch.pairs is None else slice(batch.pairs.height)
        if self.consistency is not None:
            loss = loss + self.consistency.loss(outputs[anchors], target_outputs[anchors], epoch)
        if self.contrast:
            if not predictor.task.has_labels:  # the outputs themselves are what is learned
                h, target_h = outputs, target_outputs
            classes = target_outputs.argmax(1) if predictor.task.name == "classes" else None
            metrics["train/contrast"] = self._contrast(batch, h, target_h, classes, anchors)
            loss = loss + self.contrast * metrics["train/contrast"]
        return loss, metrics if predictor.task.has_labels else metrics | {"train/loss": loss}

    def evaluate(self, step: int) -> None:
        """Run the pass without dropout, unless it has run at this step or nothing needs it."""
        if self._evaluated_at != step and (self.keeps_targets or self.batches.sampler):
            with self.precision():
                self.note_evaluation(self.predictor.measure_means(self.batches), step)

    def note_evaluation(self, h: Tensor, step: int) -> None:
        """Take the last layer's output from a pass that has measured the means at this step."""
        self._evaluated_at = step
        if self.keeps_targets:
            with self.predictor.evaluating():
                self._kept = h, self.predictor.outputs(h, None)
        if not self.predictor.task.has_labels:
            self._measure_centre(h)

    def _measure_centre(self, h: Tensor) -> None:
        """Keep the mean embedding, which the loss does not see, for predictions to subtract."""
        predictor, batches = self.predictor, self.batches
        with predictor.evaluating():
            parts = torch.arange(len(h)).split(CHUNK_NODES)
            sums = torch.stack([predictor.outputs(h, rows).sum(0) for rows in parts])
        total = batches.ranks.total(sums.sum(0))
        predictor.task.fitted.labels["centre"] = total.cpu() / batches.graph.num_nodes

    def _on_labels(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        task = self.predictor.task
        totals = {"loss": task.losses(outputs, batch.y).sum(), **task.step_totals(outputs, batch.y)}
        factor = self.batches.ranks.size / max(batch.size, 1)  # ranks are averaged, and may differ
        return {f"train/{name}": total * factor for name, total in totals.items()}

    def _targets(self, batch: Batch, step: int) -> tuple[Tensor, Tensor]:
        """The batch's last states and its outputs, without dropout."""
        if self.keeps_targets:
            self.evaluate(step)
            return self._kept
        with self.predictor.evaluating():
            h = last(self.predictor.states(batch))
            return h, self.predictor.outputs(h, None)

    def _contrast(
        self,
        batch: Batch,
        h: Tensor,
        targets: Tensor,
        classes: Tensor | None,
        anchors: Tensor | slice,
    ) -> Tensor:
        """This rank's part of the mean over all ranks' anchors, times the number of ranks."""
        ranks, pairs = self.batches.ranks, batch.pairs or batch.blocks[0]
        h, targets = h[: pairs.height].float(), targets[: pairs.neighbors.pattern.width].float()
        count = ranks.total(h.new_full([], len(targets[anchors])))
        # Dropout shifts the mean, so each pass is centred on its own.
        sums = torch.stack([each[anchors].sum(0) for each in (h, targets)])
        centres = SumOverRanks.apply(sums, ranks) / count
        h, targets = h - centres[0], targets - centres[1].detach()
        losses = contrastive_losses(h, targets, pairs, classes)
        return losses[anchors].sum() * ranks.size / count
