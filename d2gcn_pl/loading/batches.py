"""Batches of a whole graph, for training and for evaluation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from d2gcn_kernels.transfer import send
from d2gcn_pl.graph import Adjacency, Graph, has_label
from d2gcn_pl.loading.batch import Batch, Shard
from d2gcn_pl.loading.draws import Draws
from d2gcn_pl.loading.known_labels import epoch_order, folds_of, hidden_count, only_of, shows_labels
from d2gcn_pl.loading.rows import negative_rows, neighbor_block
from d2gcn_pl.negatives import Sampler
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.sparse import Rows, SparseMatrix, as_rows
from d2gcn_pl.ranks import ALONE, Ranks


@dataclass(eq=False)
class Batches:
    """Makes one graph's batches for one rank. What never changes is built once, on first use.

    Args:
        graph: the graph.
        sampler: draws the negatives, if there are any.
        seed: the seed of the draws.
        redraw_every: the number of epochs between draws.
        per_layer: whether each layer draws from its own input.
        in_chunks: whether evaluation keeps the graph off the device, and goes through it in chunks.
        ranks: this process's place in the job.
        known: the nodes whose labels are inputs in evaluation, if the network takes labels.
    """

    graph: Graph
    sampler: Sampler | None
    seed: int
    redraw_every: int = 1
    per_layer: bool = False
    in_chunks: bool = False
    ranks: Ranks = ALONE
    known: Tensor | None = None

    def __post_init__(self) -> None:
        self._built: dict[bool, tuple[Adjacency, SparseMatrix]] = {}  # for training, or not

    @cached_property
    def draws(self) -> Draws | None:
        if self.sampler is None:
            return None
        return Draws(
            self.graph,
            self.sampler,
            self.seed,
            self.redraw_every,
            self.ranks,
            lambda: self.device_x,
        )

    @cached_property
    @torch.inference_mode(False)
    def device_x(self) -> Tensor | None:
        """The features on this rank's GPU, if it has one and they take under a third of it."""
        device, x = self.ranks.device, self.graph.x
        if device.type != "cuda":
            return None
        size = 2 * x.values().nbytes if x.is_sparse_csr else x.nbytes
        fits = 3 * size <= torch.cuda.get_device_properties(device).total_memory
        return x.to(device) if fits else None

    def for_training(self, nodes: Tensor, epoch: int) -> Batch:
        """A full batch that scores ``nodes``, or some of them, with that epoch's negatives."""

        def block(layer: int, hidden: Tensor | None) -> Block:
            if (draws := self.draws) is None:
                return self._block
            if hidden is None:
                drawn = draws.for_epoch(epoch)
            else:
                drawn = draws.for_layer(epoch, layer, hidden)
            return self._block.with_negatives(self._rows(drawn, training=True), None)

        if self.known is None:
            return self._full_batch(nodes, block)
        order, count = nodes[epoch_order(len(nodes), self.seed, epoch)], hidden_count(len(nodes))
        shown = order[count:] if shows_labels(self.seed, epoch, 0) else order[:0]
        batch = self._full_batch(order[:count], block)
        batch.labels = only_of(self._on_device[1], send(shown, self.ranks.device))
        return batch

    def for_evaluation(self, nodes: Tensor, measure: bool = False) -> Batch | Shard:
        """The whole graph, of which ``nodes`` are scored.

        With ``measure``, a pass over it measures the model's mean messages of negatives anew.
        """
        build = self._for_evaluation_in_chunks if self.in_chunks else self._for_evaluation_at_once
        batch = build(nodes, measure)
        if self.known is None:
            return batch
        device = torch.device("cpu") if self.in_chunks else self.ranks.device
        shard = self.ranks.shard(self.graph.num_nodes)
        batch.labels = send(self._known_labels[shard.start : shard.stop], device)
        if len(both := nodes[has_label(self._known_labels[nodes])]):
            is_odd = folds_of(self.graph)[both] == 1
            folds = [
                fold[(fold >= shard.start) & (fold < shard.stop)]
                for fold in (both[is_odd], both[~is_odd])
            ]
            batch.folds = tuple(send(fold - shard.start, device) for fold in folds)
        return batch

    def _for_evaluation_in_chunks(self, nodes: Tensor, measure: bool) -> Shard:
        local, distant = self.draws.for_evaluation(measure) if self.draws else (None, None)

        def whole(own: Tensor) -> Batch:
            return self._alone._for_evaluation_at_once(own, measure)

        return Shard(self.graph, local, distant, nodes, self.ranks, whole)

    def _for_evaluation_at_once(self, nodes: Tensor, measure: bool) -> Batch:
        def block(layer: int, hidden: Tensor | None) -> Block:
            if self.draws is None:
                return self._block
            local, distant = self.draws.for_evaluation(measure, layer, hidden)
            rows = None if local is None else self._rows(local, training=False)
            return self._block.with_negatives(rows, distant.to(self.ranks.device))

        return self._full_batch(nodes, block)

    def _full_batch(self, nodes: Tensor, block: Callable[[int, Tensor | None], Block]) -> Batch:
        (x, y, _), nodes = self._on_device, send(nodes, self.ranks.device)
        redraw = block if self.per_layer else None
        return Batch(x, [block(0, None)], nodes, y[nodes], len(nodes), redraw=redraw)

    def _rows(self, drawn: Adjacency, training: bool) -> SparseMatrix:
        if training not in self._built or self._built[training][0] is not drawn:
            rows = negative_rows(drawn, self._on_device[2].to(drawn.indices.device))
            self._built[training] = drawn, rows.to(self.ranks.device)
        return self._built[training][1]

    @cached_property
    @torch.inference_mode(False)  # validation may ask first, and training uses the same tensors
    def _on_device(self) -> tuple[Rows, Tensor, Tensor]:
        """The features, the labels and ``1 / √d``."""
        graph, device = self.graph, self.ranks.device
        x = as_rows(graph.x if self.device_x is None else self.device_x)
        return x.to(device), graph.y.to(device), graph.adjacency.scale.to(device)

    @cached_property
    @torch.inference_mode(False)
    def _block(self) -> Block:
        nodes = torch.arange(self.graph.num_nodes)
        return neighbor_block(self.graph.adjacency, nodes).to(self.ranks.device)

    @cached_property
    def _known_labels(self) -> Tensor:
        assert self.known is not None
        return only_of(self.graph.y, self.known)

    @cached_property
    def _alone(self) -> "Batches":
        return replace(self, ranks=Ranks(device=self.ranks.device))
