"""Running a network on what some nodes reach, and keeping the messages that this can reuse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.inference.layerwise import LayerwiseRunner
from d2gcn_pl.inference.serving.reach import Reach
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.propagation import Propagation
from d2gcn_pl.nn.runner import BlockRunner
from d2gcn_pl.nn.sparse import Rows


class KeptMessages:
    """What every old node sends in one layer, followed by room for rows that are computed anew."""

    def __init__(self, sent: Tensor) -> None:
        self._count = len(sent)
        # NumPy asks for huge pages, which speed up scattered reads. Unwritten pages cost nothing.
        memory = torch.from_numpy(np.empty(2 * sent.nbytes, np.uint8))
        self._rows = memory.view(sent.dtype).view(2 * len(sent), sent.shape[1])
        self._rows[: len(sent)] = sent

    def followed_by(self, rows: Tensor, length: int) -> Tensor:
        """The kept rows, and ``length`` more that start with ``rows``, until the next call."""
        if length > self._count:
            rows = torch.nn.functional.pad(rows, (0, 0, 0, length - len(rows)))
            return torch.cat([self._rows[: self._count], rows])
        self._rows[self._count : self._count + len(rows)] = rows
        return self._rows[: self._count + length]


class KeepingRunner(LayerwiseRunner):
    """Goes through a whole graph, and keeps the messages of each layer in turn."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.kept: list[KeptMessages] = []

    def _aggregate(self, layer: int, conv: Propagation, sent: list[Tensor]) -> Tensor:
        self.kept.append(KeptMessages(sent[0]))
        return super()._aggregate(layer, conv, sent)


class ReachRunner(BlockRunner):
    """A :class:`~d2gcn_pl.nn.network.Runner` whose last layer gives the seeds' exact rows.

    Each layer computes only the nodes that later layers read. Nearby negatives are not supported.

    Args:
        reach: the seeds' surroundings.
        hops: how many hops the network's output depends on.
        features: a row for each node that was reached.
        labels: likewise, if known labels are inputs.
        counts: each node's number of distant negatives, if there are any.
        means: what stands in for those.
        kept: the messages of the nodes that were not reached, if the layers read any of those.
    """

    def __init__(
        self,
        reach: Reach,
        hops: int,
        features: Rows,
        labels: Tensor | None,
        counts: Tensor | None,
        means: NegativeMeans,
        kept: Iterator[KeptMessages] | None,
    ) -> None:
        super().__init__(features, [], means, labels=labels)
        self.reach, self.hops, self.counts, self.kept = reach, hops, counts, kept

    def propagate(self, layer: int, conv: Propagation, inputs: Rows, hidden: Any) -> Tensor:
        reach, (sent, _), first = self.reach, conv.messages(inputs, False), 0
        height = reach.sizes[min(max(self.hops - layer - 1, 0), len(reach.sizes) - 1)]
        if self.kept is not None:
            sent = next(self.kept).followed_by(sent, len(reach.nodes))
            first = len(sent) - len(reach.nodes)
        sums = conv.aggregate((sent, sent), reach.block(height, len(sent), first))
        if self.counts is None or self.means is None:
            return sums
        counts = self.counts[:height] * reach.scale[:height]
        return conv.subtract_mean(sums, counts, self.means[layer])
