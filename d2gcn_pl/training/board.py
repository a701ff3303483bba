"""What TensorBoard shows beside the module's own metrics."""

import re
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from torch import Tensor

from d2gcn_pl.graph import has_label
from d2gcn_pl.loading.batch import Batch, Shard
from d2gcn_pl.negatives.diversity import diversity
from d2gcn_pl.nn.runner import last
from d2gcn_pl.training.module import D2GCNModule

PROJECTOR_NODES = 5000
MAX_TABLE_CLASSES = 50


class Board(Callback):
    """Logs the draw's time and diversity and ω, and after a test its charts and embeddings."""

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        draws = module.batches.draws
        if draws is None or draws.latest is None or not trainer.is_global_zero:
            return
        metrics = {"negatives/draw_seconds": draws.seconds}
        if module.is_diagnosing and trainer.loggers:
            graph, epoch = draws.graph.adjacency, trainer.current_epoch
            drawn, uniform = diversity(graph, draws.features, draws.latest, seed=epoch)
            metrics |= {"negatives/logdet": drawn, "negatives/logdet_uniform": uniform}
            metrics["negatives/fallbacks"] = draws.fallbacks
            for layer, conv in enumerate(getattr(module.model, "convs", ()), 1):
                metrics[f"omega/layer_{layer}"] = conv.omega.item()
        for logger in trainer.loggers:
            logger.log_metrics(metrics, trainer.global_step - 1)

    def on_test_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, *indices: int
    ) -> None:
        if not isinstance(trainer.logger, TensorBoardLogger):
            return
        nodes, embeddings = _sample_embeddings(module, batch)
        if not trainer.is_global_zero:
            return
        writer, step, names = trainer.logger.experiment, trainer.global_step, module.class_names
        labels = _labels(module, module.batches.graph.y[nodes])
        writer.add_embedding(embeddings, labels, global_step=step, tag="embeddings")
        scores = module.evaluations["test"].scores
        if (confusion := scores.confusion) is not None:
            shares = confusion / confusion.sum(1, keepdim=True).clamp(min=1)
            cell = torch.ones(2 * [max(256 // len(names), 1)])
            writer.add_image("test/confusion", 1 - torch.kron(shares, cell), step, dataformats="HW")
            if len(names) <= MAX_TABLE_CLASSES:
                writer.add_text("test/confusion", _table(confusion, names), step)
        if scores.detections is not None:
            writer.add_pr_curve("test/precision_recall", *scores.detections, step)
        if (curve := scores.reliability) is not None:  # whose steps are the probability in percent
            for probability, frequency in zip(curve.probability, curve.frequency, strict=True):
                writer.add_scalar("test/reliability", frequency, round(100 * float(probability)))


def _labels(module: D2GCNModule, y: Tensor) -> list[str]:
    """Each node's known label, as one line of text."""
    known = has_label(y)
    texts = iter(module.predictor.task.written(y[known], module.class_names))
    return [
        " ".join(str(next(texts)).split()) or "blank" if is_known else "unlabelled"
        for is_known in known.tolist()
    ]


def _sample_embeddings(module: D2GCNModule, batch: Batch | Shard) -> tuple[Tensor, Tensor]:
    """Evenly spaced nodes, no more than the projector shows well, and their last hidden states."""
    total, ranks = module.batches.graph.num_nodes, module.batches.ranks
    nodes, shard = torch.arange(0, total, -(-total // PROJECTOR_NODES)), ranks.shard(total)
    own = nodes[(nodes >= shard.start) & (nodes < shard.stop)] - shard.start
    with module.trainer.precision_plugin.forward_context():
        h = last(module.predictor.states(batch))
    return nodes, ranks.concatenate(h[own].float()).cpu()


def _table(confusion: Tensor, names: list[str]) -> str:
    """Markdown, in which class names stay text."""
    names = [re.sub(r"[^\w ]", lambda sign: f"&#{ord(sign[0])};", name) for name in names]
    lines = [["true ↓ predicted →", *names], ["---"] * (len(names) + 1)]
    lines += [[name, *map(str, row)] for name, row in zip(names, confusion.tolist(), strict=True)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
