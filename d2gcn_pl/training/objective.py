"""The loss of a training step, and the evaluation passes that training needs."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from torch import Tensor

from d2gcn_pl.inference.predictor import Predictor
from d2gcn_pl.loading.batch import Batch
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.nn.runner import last
from d2gcn_pl.settings import ModelSettings
from d2gcn_pl.training.consistency import Consistency


class Objective:
    """What one fit minimises.

    The consistency loss and the negatives' means both need a pass without dropout for the current
    weights. Validation usually provides it, and otherwise it is run here, once a step at most.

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
        self.consistency = None
        self._covered: Tensor | slice = slice(None)  # the nodes that the consistency loss takes
        if settings.consistency:
            graph, device = batches.graph, batches.ranks.device
            if graph.target_nodes is not None:
                self._covered = graph.target_nodes.nonzero()[:, 0].to(device)
            labels = graph.y[graph.splits["train"]].to(device)
            self.consistency = Consistency(settings, labels, class_shares)
        self._evaluated_at: int | None = None

    @property
    def class_shares(self) -> Tensor | None:
        return None if self.consistency is None else self.consistency.shares

    def loss(self, batch: Batch, step: int, epoch: int) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss to minimise, and the metrics of the labelled nodes to log."""
        predictor, task = self.predictor, self.predictor.task
        h = last(predictor.states(batch))
        if self.consistency is None:
            outputs = predictor.outputs(h if batch.rows is None else h[batch.rows], None)
        else:
            everyone = predictor.outputs(h, None)
            outputs = everyone[batch.rows]
        totals = {"loss": task.losses(outputs, batch.y).sum(), **task.step_totals(outputs, batch.y)}
        factor = self.batches.ranks.size / batch.size  # ranks are averaged, and may differ in size
        metrics = {f"train/{name}": total * factor for name, total in totals.items()}
        if self.consistency is None:
            return metrics["train/loss"], metrics
        self.evaluate(step)
        unlabelled = self.consistency.loss(everyone[self._covered], self._targets, epoch)
        return metrics["train/loss"] + unlabelled, metrics

    def evaluate(self, step: int) -> None:
        """Run the pass without dropout, unless it has run at this step or nothing needs it."""
        if self._evaluated_at != step and (self.consistency or self.batches.sampler):
            with self.precision():
                self.note_evaluation(self.predictor.measure_means(self.batches), step)

    def note_evaluation(self, h: Tensor, step: int) -> None:
        """Take the last layer's output from a pass that has measured the means at this step."""
        self._evaluated_at = step
        if self.consistency is not None:
            with self.predictor.evaluating():
                self._targets = self.predictor.outputs(h, None)[self._covered]
