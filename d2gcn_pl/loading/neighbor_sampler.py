"""Sampling the neighbours and negatives around a batch of seed nodes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.sampler import BaseSampler, NodeSamplerInput, SamplerOutput

from d2gcn_kernels import derive_seed
from d2gcn_kernels.cpu.compiler import kernel
from d2gcn_kernels.cpu.sets import EMPTY, slot
from d2gcn_pl.data.store import open_store
from d2gcn_pl.graph import Adjacency, Graph
from d2gcn_pl.loading.rows import neighbor_block, sample_rows
from d2gcn_pl.nn.block import Block


class NeighborSampler(BaseSampler):
    """Builds one block a layer, from the seed nodes outwards.

    What a node samples is a pure function of (seed, epoch, hop, node), whatever its batch.

    Args:
        graph: the graph.
        fanouts: for each hop, how many neighbours and how many negatives a node samples.
        capacity: the most negatives that a node has; 0 for none.
        seed: the run's seed.
        shared: keep the epoch and its negatives in memory that worker processes see.
        pair_fanouts: if some input nodes are anchors, how many neighbours and negatives of each
            become seed nodes too. The anchors' input ids follow those of the training nodes.
    """

    def __init__(
        self,
        graph: Graph,
        fanouts: list[tuple[int, int]],
        capacity: int,
        seed: int,
        shared: bool,
        pair_fanouts: tuple[int, int] | None = None,
    ) -> None:
        self.graph = graph
        self.fanouts, self.pair_fanouts = fanouts, pair_fanouts
        self.seed = seed
        self.scale = graph.adjacency.scale
        self.shared = shared
        self.epoch = torch.zeros((), dtype=torch.int64)
        self.negatives: Adjacency | None = None
        if shared:
            self.epoch.share_memory_()
        if shared and capacity:
            self.negatives = Adjacency(
                torch.zeros(graph.num_nodes + 1, dtype=torch.int64).share_memory_(),
                torch.empty(graph.num_nodes * capacity, dtype=torch.int32).share_memory_(),
            )

    def set_epoch(self, epoch: int, negatives: Adjacency | None) -> None:
        """Start an epoch, here and in every worker. No worker may be sampling."""
        self.epoch.fill_(epoch)
        if negatives is not None and self.shared and self.negatives is not None:
            self.negatives.indptr.copy_(negatives.indptr)
            self.negatives.indices[: len(negatives.indices)] = negatives.indices
        elif negatives is not None:
            self.negatives = Adjacency(negatives.indptr.cpu(), negatives.indices.cpu())

    def sample_from_nodes(self, index: NodeSamplerInput, **kwargs: Any) -> SamplerOutput:
        """The first layer's nodes and edges, with the rest of a batch as metadata."""
        nodes, blocks, rows, pairs = index.node, list[Block](), None, None
        if self.pair_fanouts is not None:
            is_anchor = index.input_id >= len(self.graph.splits["train"])
            paired, pairs = self._expand(nodes[is_anchor], self.pair_fanouts, len(self.fanouts))
            places = nodes[~is_anchor].int().numpy()
            seeds = _renumber(paired.numpy(), places, places[:0], len(self.scale))
            nodes, rows = torch.from_numpy(seeds), torch.from_numpy(places).long()
        for hop, fanouts in enumerate(self.fanouts):
            nodes, block = self._expand(nodes, fanouts, hop)
            blocks.insert(0, block)
        pattern = blocks[0].neighbors.pattern
        metadata = index.input_id, None, blocks, rows, pairs
        return SamplerOutput(nodes, pattern.columns, pattern.rows(), None, metadata=metadata)

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> SamplerOutput:
        raise TypeError("NeighborSampler samples around nodes; use it with NodeLoader.")

    def _expand(self, nodes: Tensor, fanouts: tuple[int, int], hop: int) -> tuple[Tensor, Block]:
        """The nodes that ``nodes`` take messages from, these first, and the block between them."""
        near, far = (derive_seed(self.seed, "hop", int(self.epoch), hop, kind) for kind in (0, 1))
        block = neighbor_block(self.graph.adjacency, nodes, fanouts[0], near)
        matrices = [block.neighbors]
        if self.negatives is not None:
            block.negatives, _ = sample_rows(
                self.negatives, self.scale, nodes, False, fanouts[1], far
            )
            matrices.append(block.negatives)
        columns = [matrix.pattern.columns.numpy() for matrix in matrices]
        second = columns[1] if len(columns) > 1 else columns[0][:0]
        sources = torch.from_numpy(_renumber(nodes.numpy(), columns[0], second, len(self.scale)))
        for matrix in matrices:
            matrix.pattern.width = len(sources)
        return sources, block

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker maps the store again, where pickling would copy it."""
        return {**self.__dict__, "graph": self.graph.store or self.graph}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if not isinstance(state["graph"], Graph):
            self.graph = open_store(state["graph"])


@kernel
def _renumber(nodes: np.ndarray, first: np.ndarray, second: np.ndarray, total: int) -> np.ndarray:
    """Number ``nodes``, then the others in the two arrays as they appear, rewriting the arrays.

    Returns the node that each number stands for.
    """
    most = min(len(nodes) + len(first) + len(second), total)
    size = 2
    while size < 1.5 * most:
        size *= 2
    keys, numbers = np.full(size, EMPTY, np.int32), np.empty(size, np.int32)
    found, count = np.empty(most, np.int64), 0
    for entries in (nodes.astype(first.dtype), first, second):
        for j in range(len(entries)):
            at = slot(keys, entries[j])
            if keys[at] == EMPTY:
                keys[at], numbers[at], found[count] = entries[j], count, entries[j]
                count += 1
            entries[j] = numbers[at]
    return found[:count].copy()
