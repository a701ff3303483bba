"""Learning from unlabelled nodes: a noisy pass should agree with the quiet one, sharpened."""

import math

import torch
from torch import Tensor

from d2gcn_pl.data.module import GraphDataModule
from d2gcn_pl.nn.stack import D2GCN, last

SHARPNESS = 3  # the power that the targets' probabilities are raised to
RAMP_EPOCHS = 50
SCARCE_LABELS = 0.1  # as a share of the nodes


class Consistency:
    """The loss for one fit. It is false if its weight is 0, as it always is for mini-batches.

    The targets depend on the current weights alone, so a checkpoint has nothing more to store.
    """

    def __init__(
        self, model: D2GCN, data: GraphDataModule, weight: float | None, confidence: float
    ) -> None:
        if weight is None:
            scarce = len(data.graph.splits["train"]) < SCARCE_LABELS * data.graph.num_nodes
            weight = 2.0 if scarce and model.anchored else 0.0
        self.model = model
        self.data = data
        self.weight = weight if data.batch_size is None else 0.0
        self.confidence = confidence
        self._targets: dict[int, Tensor] = {}

    def __bool__(self) -> bool:
        return self.weight > 0

    def keep(self, h: Tensor, step: int) -> None:
        """Take the last layer's output in evaluation, which spares that step a pass of its own."""
        self._targets = {step: self.model.classify(h).float()}

    def loss(self, logits: Tensor, step: int, epoch: int) -> Tensor:
        """The weighted loss of every node's ``logits`` in training."""
        if step not in self._targets:
            (batch,) = self.data.predict_dataloader()
            with torch.no_grad():
                self.keep(last(batch.states(self.model.eval())), step)
            self.model.train()
        return self.weight * consistency_loss(logits, self._targets[step], self.confidence, epoch)


def consistency_loss(logits: Tensor, targets: Tensor, confidence: float, epoch: int) -> Tensor:
    """The mean squared distance of a noisy pass's predictions from sharpened ``targets``.

    Both are ``[N, C]`` logits. Dropout and fresh negatives are the noise. A node counts as zero
    unless its target's best class is ``confidence`` times as likely as the next, because sharpening
    unsure targets can merge whole classes.
    """
    # With the classes first, the CPU's vectors run along the nodes, of which there are many.
    logits, targets = logits.T.contiguous(), targets.T.contiguous()
    distances = (logits.softmax(0) - (SHARPNESS * targets).softmax(0)).square().sum(0)
    is_sure = (targets > targets.amax(0) - math.log(confidence)).sum(0) <= 1
    return (distances * is_sure).mean() * min(epoch / RAMP_EPOCHS, 1)
