"""Evaluating a large graph at the cost of what its scored nodes reach."""

from collections.abc import Iterator

import torch
from torch import Tensor

from d2gcn_pl.loading.batch import CHUNK_NODES, Shard
from d2gcn_pl.loading.rows import sample_rows
from d2gcn_pl.nn.block import Block, Distant
from d2gcn_pl.nn.sparse import Pattern, SparseMatrix


class NarrowShard(Shard):
    """The part of a shard that the scored nodes' outputs depend on.

    Its rows are in order of their distance from the scored nodes of any rank. So each layer
    computes the first rows of its input, as in a mini-batch, but nothing is sampled.

    Args:
        shard: this rank's. All ranks must narrow theirs together.
        layers: the number of the network's layers, each of which reads one hop further.
    """

    def __init__(self, shard: Shard, layers: int) -> None:
        vars(self).update(vars(shard))
        rings = self._rings(layers)
        self.numbers, self.rows = torch.cat(rings), torch.arange(len(shard.rows))
        self._within = torch.tensor([len(ring) for ring in rings]).cumsum(0).tolist()
        own = self.numbers - self.nodes.start
        if shard.distant is not None:
            counts, scale, weights = shard.distant
            self.distant = Distant(
                counts[own], scale[own], weights if weights is None else weights[own]
            )
        if shard.labels is not None:
            self.labels = shard.labels[own]

    def height(self, layer: int) -> int:
        return self._within[-2 - layer]

    def blocks(self, layer: int) -> Iterator[tuple[slice, Block]]:
        """The columns are the rows of the layer's input, of each rank in turn."""
        senders = self.ranks.concatenate(self.numbers[: self.height(layer - 1)])
        column_of = torch.empty(self.graph.num_nodes, dtype=torch.int32)
        column_of[senders] = torch.arange(len(senders), dtype=torch.int32)
        first = int((senders < self.nodes.start).sum())

        def renumbered(matrix: SparseMatrix) -> SparseMatrix:
            columns = column_of.index_select(0, matrix.pattern.columns)
            return SparseMatrix(
                Pattern(matrix.pattern.indptr, columns, len(senders)), matrix.values
            )

        for chunk, block in super().blocks(layer):
            neighbors = renumbered(block.neighbors)
            negatives = None if block.negatives is None else renumbered(block.negatives)
            yield chunk, Block(neighbors, negatives, None, first + chunk.start, block.relations)

    def _rings(self, layers: int) -> list[Tensor]:
        """This rank's nodes at each distance from the scored ones, from 0 to ``layers``."""
        adjacency, start, stop = self.graph.adjacency, self.nodes.start, self.nodes.stop
        rings, is_new = [self.rows + start], torch.ones(stop - start, dtype=torch.bool)
        for hop in range(layers):
            is_new[rings[-1] - start] = False
            is_read = torch.zeros(adjacency.num_nodes, dtype=torch.bool)
            for nodes in rings[-1].split(CHUNK_NODES):
                for lists in filter(None, (adjacency, self.local)):
                    rows, _ = sample_rows(lists, adjacency.scale, nodes, loops=False)
                    is_read[rows.pattern.columns] = True
            if hop == 0 and self.distant is not None and self.distant.weights is not None:
                is_read[start:stop] |= self.distant.weights != 0  # the means read these messages
            is_read = self.ranks.total(is_read.int())[start:stop] > 0
            rings.append((is_read & is_new).nonzero()[:, 0] + start)
        return rings
