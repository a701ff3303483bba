"""A network's outputs and metrics on a batch."""

import copy
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.layerwise import LayerwiseRunner
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.inference.smoothness import effective_rank, mad
from d2gcn_pl.loading.batch import Batch, Shard
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.loading.known_labels import without
from d2gcn_pl.loading.narrow_shard import NarrowShard
from d2gcn_pl.nn.labels import LabelRows
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.network import LayeredNetwork, Network, Runner
from d2gcn_pl.nn.runner import BlockRunner, last
from d2gcn_pl.ranks import Ranks
from d2gcn_pl.tasks.scores import Scores
from d2gcn_pl.tasks.task import Task

log = logging.getLogger(__name__)
_CHUNK_ROWS = 2**16


@dataclass(frozen=True)
class Evaluation:
    """What one pass measured on a split.

    Attributes:
        scores: the task's results.
        summary: its metrics of the whole split.
        smoothness: MAD and effective rank of the last layer's output, if they were asked for.
        mad_by_layer: the MAD of each layer's output, likewise.
    """

    scores: Scores
    summary: dict[str, float]
    smoothness: dict[str, float]
    mad_by_layer: list[float]

    def metrics(self, names: list[str]) -> dict[str, float]:
        """Everything, as ``metrics.json`` holds it, given the names of the model's outputs."""
        by_layer = {f"mad/layer_{at}": value for at, value in enumerate(self.mad_by_layer, 1)}
        return self.summary | self.smoothness | by_layer | self.scores.details(names)

    def diagnostics(self) -> dict[str, float]:
        """The same smoothness for loggers. MLflow cannot hold both ``mad`` and ``mad/layer_1``."""
        by_layer = {f"mad_by_layer/{at}": value for at, value in enumerate(self.mad_by_layer, 1)}
        return self.smoothness | by_layer


@dataclass(frozen=True)
class Predictor:
    """Runs a network on batches, for training and for every use of a trained model."""

    network: Network
    means: NegativeMeans
    task: Task

    def states(self, batch: Batch | Shard) -> Iterator[Tensor]:
        """Each layer's output, for this rank's nodes."""
        return self.network.states(self.runner(batch))

    def runner(self, batch: Batch | Shard) -> Runner:
        labels = None if batch.labels is None else LabelRows(batch.labels, self.task.as_inputs)
        if isinstance(batch, Shard):
            return LayerwiseRunner(batch, self.means, labels)
        rows = None if labels is None else labels[:]
        return BlockRunner(batch.x, batch.blocks, self.means, batch.redraw, rows)

    def outputs(self, h: Tensor, rows: Tensor | None) -> Tensor:
        """The network's outputs for ``rows`` of its last layer's output ``h``, or for all."""
        if rows is None:
            return self.network.classify(h).float()
        chunks = (h[part].to(self.means.values.device) for part in rows.split(_CHUNK_ROWS))
        return torch.cat([self.network.classify(chunk).float() for chunk in chunks])

    def predict(self, batch: Batch | Shard) -> dict[str, Tensor]:
        """For this rank's nodes: what the task decodes, raw ``outputs``, and ``embeddings``."""
        h = last(self.states(batch))
        for fold in batch.folds:  # whose own labels were among those inputs
            hidden = copy.copy(batch)
            assert batch.labels is not None
            hidden.labels = without(batch.labels, fold)
            h[fold] = last(self.states(hidden))[fold]
        outputs = self.outputs(h, batch.rows).cpu()
        return self.task.decode(outputs) | {"outputs": outputs, "embeddings": h.float().cpu()}

    def evaluate(
        self, batch: Batch | Shard, ranks: Ranks, diagnose: bool, tuning: bool = False
    ) -> tuple[Evaluation, Tensor]:
        """Score the batch, and ``diagnose`` over-smoothing. Also return the last layer's output.

        With ``tuning``, the task fits its thresholds and its calibration to the scored nodes.
        Without ``diagnose``, a shard's output may have rows for those nodes alone.
        """
        by_layer, smoothness = [], {}
        batch = batch if diagnose else self._narrowed(batch)
        for h in self.states(batch):
            if diagnose:
                by_layer.append(mad(h, ranks))
        outputs, y = ranks.concatenate(self.outputs(h, batch.rows)), ranks.concatenate(batch.y)
        scores = self.task.score(outputs, y, tuning)
        check_finite(scores.summary["loss"])
        if diagnose:
            smoothness = {"mad": by_layer[-1], "effective_rank": effective_rank(h, ranks)}
        return Evaluation(scores, scores.summary, smoothness, by_layer), h

    def measure_means(self, batches: Batches) -> Tensor:
        """Measure the negatives' mean messages anew, and return the last layer's output.

        In chunks, that output may have no rows, unless it is what the task learns.
        """
        batch = batches.for_evaluation(torch.arange(0), measure=True)
        with self.evaluating():
            return last(self.states(self._narrowed(batch) if self.task.has_labels else batch))

    def require_means(self, batches: Batches, provenance: Provenance | None) -> None:
        """Measure the means if the model lacks them, as older checkpoints do."""
        if batches.sampler is None or self.means.measured:
            return
        graph: Graph | None = batches.graph
        if provenance is not None and (graph := provenance.own_graph(batches.graph)) is None:
            log.warning(
                "The checkpoint lacks the negatives' mean messages, and its graph has changed or "
                "is gone, so they are measured on this graph. Train again to keep them."
            )
        if graph is not None and graph is not batches.graph:
            batches = replace(batches, graph=graph)
        self.measure_means(batches)

    def _narrowed(self, batch: Batch | Shard) -> Batch | Shard:
        if isinstance(batch, Shard) and isinstance(self.network, LayeredNetwork):
            return NarrowShard(batch, self.network.num_layers)
        return batch

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Within the block, the network has neither dropout nor gradients."""
        training = [module for module in self.network.modules() if module.training]
        for module in training:
            module.training = False
        try:
            with torch.no_grad():
                yield
        finally:
            for module in training:
                module.training = True


def check_finite(loss: float) -> None:
    if not math.isfinite(loss):
        raise InputError(
            f"The loss is {loss}: training has diverged; lower model.lr or model.omega, or rescale "
            "the features."
        )
