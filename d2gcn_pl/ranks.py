"""How the processes of one job divide the nodes and exchange results."""

from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Ranks:
    """This process's place in the job. The default is a process on its own.

    Every rank must call :meth:`total` and :meth:`concatenate` in the same order.
    """

    rank: int = 0
    size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @classmethod
    def of(cls, trainer: Any) -> "Ranks":
        """The place that a Lightning trainer has."""
        return cls(trainer.global_rank, trainer.world_size, trainer.strategy.root_device)

    def shard(self, count: int) -> range:
        """This rank's part of ``range(count)``. Parts follow each other, and may be empty."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def total(self, tensor: Tensor) -> Tensor:
        """The sum of every rank's ``tensor``."""
        if self.size == 1:
            return tensor
        total = tensor.to(self.device, copy=True)
        dist.all_reduce(total)
        return total.to(tensor.device)

    def concatenate(self, tensor: Tensor, device: torch.device | None = None) -> Tensor:
        """Every rank's rows in rank order, on ``device`` (by default where they came from)."""
        device = device or tensor.device
        if self.size == 1:
            return tensor.to(device)
        lengths = torch.zeros(self.size, dtype=torch.int64)
        lengths[self.rank] = len(tensor)
        lengths = self.total(lengths)
        out = tensor.new_empty((int(lengths.sum()), *tensor.shape[1:]), device=self.device)
        for rank, part in enumerate(out.split(lengths.tolist())):
            if rank == self.rank:
                part.copy_(tensor)
            if part.numel():
                dist.broadcast(part, rank)
        return out.to(device)


ALONE = Ranks()
