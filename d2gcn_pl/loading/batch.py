"""What one step works on. A batch is data: it never runs a model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from d2gcn_kernels.transfer import send
from d2gcn_pl.graph import Adjacency, Graph
from d2gcn_pl.loading.rows import feature_rows, neighbor_block, sample_rows
from d2gcn_pl.nn.block import Block, Distant, edge_lists
from d2gcn_pl.nn.sparse import Rows, as_dense
from d2gcn_pl.ranks import Ranks

CHUNK_NODES = 2**15
CHUNK_VALUES = 2**24  # of dense features


class Tensors(NamedTuple):
    """A batch in PyG's form, for a LightningModule of your own.

    Attributes:
        x: dense features, ``[N, F]``.
        edge_index: ``[2, E]``: row 0 sends to row 1. There are no self-loops.
        neg_edge_index: ``[2, M]``: row 0 is the negative, and row 1 the node that drew it. In
            evaluation it holds only negatives from a node's surroundings, so it is empty for a
            sampler that draws from the whole graph.
        rows: which rows of the model's output this rank scores.
        y: the labels of those rows.
    """

    x: Tensor
    edge_index: Tensor
    neg_edge_index: Tensor
    rows: Tensor
    y: Tensor


@dataclass(eq=False)
class Batch:
    """The whole graph, or seed nodes and what was sampled around them.

    Attributes:
        x: the features.
        blocks: one that all layers share or, in a mini-batch, a smaller one for each layer in turn.
        rows: which rows of the last layer's output are scored; ``None`` for all.
        y: the labels of those rows.
        size: how many nodes are scored in this step, over all ranks.
        n_id: in a mini-batch, the graph's number for each row of ``x``. The seed nodes come first.
        redraw: with ``data.per_layer``, gives a layer's block from its number and its input.
        labels: if known labels are inputs, the label of each row of ``x``, or no label.
        folds: if some ``rows`` have their own label among those, groups of them to hide in turn.
        pairs: in a mini-batch for the losses that need no labels, the neighbours and negatives of
            the nodes that they take. Its rows and columns are the first rows of the last output.
    """

    x: Rows
    blocks: list[Block]
    rows: Tensor | None
    y: Tensor
    size: int
    n_id: Tensor | None = None
    redraw: Callable[[int, Tensor], Block] | None = None
    labels: Tensor | None = None
    folds: tuple[Tensor, ...] = ()
    pairs: Block | None = None

    def tensors(self) -> Tensors:
        """The batch as plain tensors."""
        rows = torch.arange(len(self.y), device=self.y.device) if self.rows is None else self.rows
        return Tensors(as_dense(self.x).float(), *edge_lists(self.blocks), rows, self.y)

    def to(self, device: torch.device) -> Self:
        """The batch on ``device``. A full batch is there already."""
        if self.n_id is None:
            return self
        blocks = [block.to(device) for block in self.blocks]
        x = send(self.x, device) if isinstance(self.x, Tensor) else self.x.to(device)
        labels = None if self.labels is None else send(self.labels, device)
        moved = replace(self, x=x, blocks=blocks, y=send(self.y, device), labels=labels)
        if self.pairs is not None and self.rows is not None:
            moved.pairs, moved.rows = self.pairs.to(device), send(self.rows, device)
        return moved


class Shard:
    """This rank's part of a graph that is evaluated in chunks. It stays in host memory.

    Args:
        graph: the whole graph.
        local: the nearby negatives of this rank's nodes.
        distant: their other negatives.
        scored: the nodes to score, over all ranks.
        ranks: this process's place in the job.
        whole: gives the graph as one batch, for a network that cannot run in chunks.

    Attributes:
        nodes: this rank's nodes.
        numbers: the node of each row.
        rows: which of them are scored, counted from the first.
        y: the labels of those.
        size: how many nodes are scored over all ranks.
        labels: as a batch has them, for this rank's nodes.
        folds: likewise.
    """

    labels: Tensor | None = None
    folds: tuple[Tensor, ...] = ()

    def __init__(
        self,
        graph: Graph,
        local: Adjacency | None,
        distant: Distant | None,
        scored: Tensor,
        ranks: Ranks,
        whole: Callable[[Tensor], Batch],
    ) -> None:
        self.graph, self.distant, self.ranks, self._whole = graph, distant, ranks, whole
        self.nodes = nodes = ranks.shard(graph.num_nodes)
        self.numbers = torch.arange(nodes.start, nodes.stop)
        # Empty lists for the earlier ranks' nodes let these be read by a node's number.
        self.local = local and Adjacency(F.pad(local.indptr, (nodes.start, 0)), local.indices)
        own = scored[(scored >= nodes.start) & (scored < nodes.stop)]
        self.rows, self.y, self.size = own - nodes.start, graph.y[own], len(scored)

    def height(self, layer: int) -> int:
        """How many rows a layer computes. Those of layer -1 are the network's input."""
        return len(self.numbers)

    def chunks(self, height: int) -> list[slice]:
        """Slices that cover the first ``height`` rows. There is at least one."""
        step = CHUNK_NODES
        if not self.graph.x.is_sparse_csr:
            step = max(1, min(step, CHUNK_VALUES // self.graph.num_features))
        return [slice(at, min(at + step, height)) for at in range(0, max(height, 1), step)]

    def features(self, chunk: slice) -> Rows:
        return feature_rows(self.graph.x, self.numbers[chunk])

    def blocks(self, layer: int) -> Iterator[tuple[slice, Block]]:
        """Each chunk of a layer's rows and its block, with a column for every node of the graph."""
        adjacency, local = self.graph.adjacency, self.local
        for chunk in self.chunks(self.height(layer)):
            nodes = self.numbers[chunk]
            block = neighbor_block(adjacency, nodes, first=self.nodes.start + chunk.start)
            negatives = sample_rows(local, adjacency.scale, nodes, False)[0] if local else None
            yield chunk, block.with_negatives(negatives, None)

    def whole(self) -> Batch:
        """The whole graph on this rank's device, scoring this rank's nodes."""
        return self._whole(self.numbers[self.rows])

    def tensors(self) -> Tensors:
        return self.whole().tensors()

    def to(self, device: torch.device) -> Self:
        return self
