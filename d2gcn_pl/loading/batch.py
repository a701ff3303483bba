"""What one step works on."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor

from d2gcn_kernels.transfer import send
from d2gcn_pl.nn import D2GCN
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.sparse import Rows
from d2gcn_pl.nn.stack import Blocks


class Batch(ABC):
    """This rank's part of a step.

    Attributes:
        rows: which rows of the last layer's output are scored; ``None`` for all.
        y: the labels of those rows.
        size: how many nodes are scored in this step, over all ranks.
    """

    def __init__(self, rows: Tensor | None, y: Tensor, size: int) -> None:
        self.rows = rows
        self.y = y
        self.size = size

    @abstractmethod
    def states(self, model: D2GCN, means: NegativeMeans | None = None) -> Iterator[Tensor]:
        """The output of each of the model's layers in turn."""

    def to(self, device: torch.device) -> "Batch":
        """The batch on ``device``. One that places its own tensors stays as it is."""
        return self


class FullBatch(Batch):
    """The whole graph, already on its device."""

    def __init__(self, x: Rows, blocks: Blocks, rows: Tensor, y: Tensor) -> None:
        super().__init__(rows, y, len(rows))
        self.x = x
        self.blocks = blocks

    def states(self, model: D2GCN, means: NegativeMeans | None = None) -> Iterator[Tensor]:
        return model.states(self.x, self.blocks, means)


class MiniBatch(Batch):
    """Seed nodes and what was sampled around them. Each layer has a smaller block than the last.

    Attributes:
        n_id: the graph's number for each row of ``x``. The seed nodes come first.
    """

    def __init__(self, n_id: Tensor, x: Rows, blocks: list[Block], y: Tensor, size: int) -> None:
        super().__init__(None, y, size)
        self.n_id = n_id
        self.x = x
        self.blocks = blocks

    def states(self, model: D2GCN, means: NegativeMeans | None = None) -> Iterator[Tensor]:
        return model.states(self.x, lambda layer, rows: self.blocks[layer])

    def to(self, device: torch.device) -> "MiniBatch":
        blocks = [block.to(device) for block in self.blocks]
        x = send(self.x, device) if isinstance(self.x, Tensor) else self.x.to(device)
        return MiniBatch(self.n_id, x, blocks, send(self.y, device), self.size)
