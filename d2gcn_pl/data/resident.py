"""Full batches, from a graph that stays on its device."""

import torch
from torch import Tensor

from d2gcn_kernels.transfer import send
from d2gcn_pl.data.batch import FullBatch
from d2gcn_pl.data.draws import Draws
from d2gcn_pl.data.rows import negative_rows, sample_rows
from d2gcn_pl.graph import Adjacency, Graph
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

    def batch(self, nodes: Tensor, epoch: int | None) -> FullBatch:
        """A batch that scores ``nodes``, with that epoch's negatives, or evaluation's for None."""
        draws, block = self.draws, Block(self.neighbors, self._negatives(epoch))

        def blocks(layer: int, rows: Rows) -> Block:
            if draws is None or not self.per_layer or rows is self.x:
                return block
            assert isinstance(rows, Tensor)
            return Block(self.neighbors, self._rows(draws.for_layer(epoch, layer, rows)))

        nodes = send(nodes, self.device)
        return FullBatch(self.x, blocks, nodes, self.y[nodes])

    def _negatives(self, epoch: int | None) -> SparseMatrix | None:
        if self.draws is None:
            return None
        training = epoch is not None
        drawn = self.draws.for_evaluation if epoch is None else self.draws.for_epoch(epoch)
        if training not in self._built or self._built[training][0] is not drawn:
            self._built[training] = drawn, self._rows(drawn)
        return self._built[training][1]

    def _rows(self, negatives: Adjacency) -> SparseMatrix:
        return negative_rows(negatives, self.scale.to(negatives.indices.device)).to(self.device)
