"""Full batches, from a graph that stays on its device."""

from collections.abc import Callable

import torch
from torch import Tensor

from d2gcn_kernels.transfer import send
from d2gcn_pl.graph import Adjacency, Graph
from d2gcn_pl.loading.batch import FullBatch
from d2gcn_pl.loading.draws import Draws
from d2gcn_pl.loading.rows import negative_rows, sample_rows
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.sparse import Rows, SparseMatrix, as_rows


class ResidentGraph:
    """The parts of a full batch that never change, built once. ``x`` is the graph's features."""

    @torch.inference_mode(False)  # validation may ask first, and training uses the same tensors
    def __init__(
        self, graph: Graph, x: Tensor, draws: Draws | None, per_layer: bool, device: torch.device
    ) -> None:
        self.draws = draws
        self.per_layer = per_layer
        self.device = device
        adjacency, nodes = graph.adjacency, torch.arange(graph.num_nodes)
        self.x = as_rows(x).to(device)
        self.y = graph.y.to(device)
        self.scale = adjacency.scale.to(device)
        self.neighbors = sample_rows(adjacency, adjacency.scale, nodes, loops=True).to(device)
        self._built: dict[bool, tuple[Adjacency, SparseMatrix]] = {}  # for training, or not

    def for_training(self, nodes: Tensor, epoch: int) -> FullBatch:
        """A batch that scores ``nodes``, with that epoch's negatives."""

        def block(layer: int, hidden: Tensor | None) -> Block:
            if (draws := self.draws) is None:
                return Block(self.neighbors, None)
            drawn = (
                draws.for_epoch(epoch) if hidden is None else draws.for_layer(epoch, layer, hidden)
            )
            return Block(self.neighbors, self._rows(drawn, training=True))

        return self._batch(nodes, block)

    def for_evaluation(self, nodes: Tensor, measure: bool) -> FullBatch:
        """The same, with evaluation's negatives. It may ``measure`` their mean messages."""

        def block(layer: int, hidden: Tensor | None) -> Block:
            if self.draws is None:
                return Block(self.neighbors, None)
            local, distant = self.draws.for_evaluation(measure, layer, hidden)
            rows = None if local is None else self._rows(local, training=False)
            return Block(self.neighbors, rows, distant.to(self.device))

        return self._batch(nodes, block)

    def _batch(self, nodes: Tensor, block: Callable[[int, Tensor | None], Block]) -> FullBatch:
        shared = block(0, None)

        def blocks(layer: int, rows: Rows) -> Block:
            if not self.per_layer or rows is self.x:
                return shared
            assert isinstance(rows, Tensor)
            return block(layer, rows)

        nodes = send(nodes, self.device)
        return FullBatch(self.x, blocks, nodes, self.y[nodes])

    def _rows(self, drawn: Adjacency, training: bool) -> SparseMatrix:
        if training not in self._built or self._built[training][0] is not drawn:
            rows = negative_rows(drawn, self.scale.to(drawn.indices.device))
            self._built[training] = drawn, rows.to(self.device)
        return self._built[training][1]
