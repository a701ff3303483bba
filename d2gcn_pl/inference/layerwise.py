"""Exact evaluation of a graph of any size: one layer at a time, in chunks of nodes."""

from collections.abc import Iterator

import torch
from torch import Tensor

from d2gcn_pl.graph import Adjacency, Graph
from d2gcn_pl.loading.batch import Batch
from d2gcn_pl.loading.rows import feature_rows, negative_rows, sample_rows
from d2gcn_pl.nn import D2GCN
from d2gcn_pl.nn.block import Block, Distant
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.propagation import Messages
from d2gcn_pl.nn.sparse import Rows
from d2gcn_pl.ranks import ALONE, Ranks

CHUNK_NODES = 2**15
CHUNK_VALUES = 2**24  # of dense features
CHANNELS_AT_ONCE = 16


class LayerwiseBatch(Batch):
    """The whole graph, of which this rank computes its share of the rows.

    Hidden states stay in host memory, each row with one rank. A sum over neighbours needs every
    node's messages, so ranks exchange those a few channels at a time. Neither a device nor an
    added rank ever holds a whole hidden state.
    """

    def __init__(
        self,
        graph: Graph,
        negatives: Adjacency | None,
        distant: Distant | None,
        nodes: Tensor,
        ranks: Ranks,
    ) -> None:
        self.graph = graph
        self.negatives, self.distant = negatives, distant  # of this rank's share
        self.ranks = ranks
        self.share = share = ranks.share(graph.num_nodes)
        own = nodes[(nodes >= share.start) & (nodes < share.stop)]
        super().__init__(own - share.start, graph.y[own], len(nodes))
        step = CHUNK_NODES
        if not graph.x.is_sparse_csr:
            step = max(1, min(step, CHUNK_VALUES // graph.num_features))
        starts = range(0, max(len(share), 1), step)
        self.chunks = [slice(start, min(start + step, len(share))) for start in starts]

    def states(self, model: D2GCN, means: NegativeMeans | None = None) -> Iterator[Tensor]:
        h = first = None
        if model.anchored:
            encoded = ((model.encode(self._input(None, chunk)),) for chunk in self.chunks)
            h = first = self._collect(encoded)[0]
        for layer in range(len(model.convs)):
            h = self._aggregate(model, layer, h, means)
            for chunk in self.chunks:
                sums = h[chunk].to(self.ranks.device)
                if self.distant is not None and means is not None:
                    counts = self.distant.counts[chunk].to(sums.device)
                    model.conv(layer).subtract_mean(sums, counts, means[layer])
                residual = sums if first is None else self._input(first, chunk)
                h[chunk] = model.update(layer, sums, residual)
            yield h

    def _aggregate(
        self, model: D2GCN, layer: int, h: Tensor | None, means: NegativeMeans | None
    ) -> Tensor:
        conv = model.conv(layer)
        weights = None if self.distant is None else self.distant.weights
        count = 1 if conv.shared_weights or (self.negatives is None and weights is None) else 2
        sent = self._collect(
            conv.messages(self._input(h, chunk), count == 2)[:count] for chunk in self.chunks
        )
        if weights is not None and means is not None:
            parts = [weights[chunk] @ sent[-1][chunk].float() for chunk in self.chunks]
            means[layer] = self.ranks.total(torch.stack(parts).float().sum(0))
        if self.negatives is None:
            del sent[1:]
        if self.ranks == ALONE:  # the messages are read in place
            out, width = torch.empty_like(sent[0]), sent[0].shape[1]
        else:  # channels that have been copied out make room for their sums
            out, width = sent[0], CHANNELS_AT_ONCE
        for start in range(0, out.shape[1], width):
            channels = slice(start, start + width)
            gathered = [self.ranks.concatenate(m[:, channels], self.ranks.device) for m in sent]
            messages: Messages = gathered[0].contiguous(), gathered[-1].contiguous()
            for chunk in self.chunks:
                out[chunk, channels] = conv.aggregate(messages, self._block(chunk))
            del gathered, messages
        return out

    def _input(self, h: Tensor | None, chunk: slice) -> Rows:
        """A chunk of a hidden state, or of the features for ``None``, on the device."""
        rows = feature_rows(self.graph.x, self._nodes(chunk)) if h is None else h[chunk]
        return rows.to(self.ranks.device)

    def _nodes(self, chunk: slice) -> Tensor:
        return torch.arange(chunk.start, chunk.stop) + self.share.start

    def _block(self, chunk: slice) -> Block:
        adjacency, negatives = self.graph.adjacency, None
        neighbors = sample_rows(adjacency, adjacency.scale, self._nodes(chunk), loops=True)
        if self.negatives is not None:
            indptr = self.negatives.indptr[chunk.start : chunk.stop + 1]
            lists = Adjacency(indptr - indptr[0], self.negatives.indices[indptr[0] : indptr[-1]])
            negatives = negative_rows(lists, adjacency.scale, self.share.start + chunk.start)
        return Block(neighbors, negatives).to(self.ranks.device)

    def _collect(self, pieces: Iterator[tuple[Rows, ...]]) -> list[Tensor]:
        """Join each chunk's dense results in host memory."""
        joined: list[Tensor] = []
        for chunk, results in zip(self.chunks, pieces, strict=True):
            for at, rows in enumerate(results):
                assert isinstance(rows, Tensor)
                if at == len(joined):
                    joined.append(rows.new_empty((len(self.share), rows.shape[1]), device="cpu"))
                joined[at][chunk] = rows
        return joined
