"""Exact evaluation of a graph of any size: one layer at a time, in chunks of nodes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from d2gcn_pl.loading.batch import Shard
from d2gcn_pl.nn.labels import LabelRows
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.propagation import Messages, Propagation
from d2gcn_pl.nn.runner import BlockRunner
from d2gcn_pl.nn.sparse import Rows
from d2gcn_pl.ranks import ALONE

EXCHANGED_VALUES = 2**26  # at once, unless the fewest channels of all nodes are more
_FEWEST_CHANNELS = 16


class LayerwiseRunner:
    """A :class:`~d2gcn_pl.nn.network.Runner` that computes the rows of one rank's shard.

    Hidden states stay in host memory, each row with one rank. A sum over neighbours needs every
    node's messages, so ranks exchange those, on a large graph a few channels at a time.
    """

    features = None  # which are read from the graph, a chunk at a time

    def __init__(self, shard: Shard, means: NegativeMeans, labels: LabelRows | None) -> None:
        self.shard, self.means, self.labels = shard, means, labels
        self.ranks, self.device = shard.ranks, shard.ranks.device

    def map(self, step: Callable[..., Tensor], *inputs: Tensor | None) -> Tensor:
        """A hidden state that is the first input is overwritten with the result."""

        def results(chunk: slice) -> tuple[Tensor]:
            return (step(*(self._rows(each, chunk) for each in inputs)),)

        if inputs[0] is None:
            return self._collect(results, self.shard.height(-1), [])[0]
        return self._collect(results, len(inputs[0]), [inputs[0]])[0]

    def propagate(self, layer: int, conv: Propagation, inputs: Any, hidden: Any) -> Tensor:
        shard, distant = self.shard, self.shard.distant
        weights = None if distant is None else distant.weights
        count = 1 if conv.shared_weights or (shard.local is None and weights is None) else 2

        def messages(chunk: slice) -> tuple[Tensor, ...]:
            return conv.messages(self._rows(inputs, chunk), count == 2)[:count]

        sent = self._collect(messages, senders := shard.height(layer - 1), [])
        if distant is not None and weights is not None:
            weights = weights * distant.scale
            parts = [weights[chunk] @ sent[-1][chunk].float() for chunk in shard.chunks(senders)]
            self.means[layer] = self.ranks.total(torch.stack(parts).float().sum(0))
        if shard.local is None:
            del sent[1:]
        sums = self._aggregate(layer, conv, sent)
        if distant is None:
            return sums
        mean, counts = self.means[layer], distant.counts * distant.scale
        return self.map(lambda rows, own: conv.subtract_mean(rows, own, mean), sums, counts)

    def apply(self, forward: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Tensor:
        """Such a network has no layers to take apart, so each rank runs it on the whole graph."""
        whole, nodes = self.shard.whole(), self.shard.nodes
        out = BlockRunner(whole.x, whole.blocks, self.means).apply(forward)
        return out[nodes.start : nodes.stop].cpu()

    def _aggregate(self, layer: int, conv: Propagation, sent: list[Tensor]) -> Tensor:
        height, width = self.shard.height(layer), sent[0].shape[1]
        if self.ranks == ALONE:  # the messages are read in place
            out, step = sent[0].new_empty(height, width), width
        else:  # channels that have been copied out make room for their sums
            groups = EXCHANGED_VALUES // (_FEWEST_CHANNELS * self.shard.graph.num_nodes * len(sent))
            step = _FEWEST_CHANNELS * max(groups, 1) if conv.is_linear else width
            out = sent[0][:height]
        for start in range(0, width, step):
            channels = slice(start, start + step)
            gathered = [self.ranks.concatenate(each[:, channels], self.device) for each in sent]
            messages: Messages = gathered[0].contiguous(), gathered[-1].contiguous()
            for chunk, block in self.shard.blocks(layer):
                out[chunk, channels] = conv.aggregate(messages, block.to(self.device))
            del gathered, messages
        return out

    def _rows(self, h: Tensor | LabelRows | None, chunk: slice) -> Rows:
        """A chunk of a hidden state, or of the features for ``None``, on the device."""
        return (self.shard.features(chunk) if h is None else h[chunk]).to(self.device)

    def _collect(
        self, results: Callable[[slice], tuple[Tensor, ...]], height: int, joined: list[Tensor]
    ) -> list[Tensor]:
        """Join each chunk's results in host memory, in ``joined`` as far as it goes."""
        for chunk in self.shard.chunks(height):
            for at, rows in enumerate(results(chunk)):
                if at == len(joined):
                    joined.append(rows.new_empty((height, rows.shape[1]), device="cpu"))
                joined[at][chunk] = rows
        return joined
