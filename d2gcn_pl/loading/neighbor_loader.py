"""Mini-batches of seed nodes, divided among ranks."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext

import torch
from torch_geometric.data import Data
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import SamplerOutput

from d2gcn_kernels import derive_seed
from d2gcn_kernels.transfer import send
from d2gcn_pl.loading.batch import Batch
from d2gcn_pl.loading.draws import Draws
from d2gcn_pl.loading.known_labels import epoch_order, hidden_count, labels_by_step
from d2gcn_pl.loading.neighbor_sampler import NeighborSampler
from d2gcn_pl.loading.rows import feature_rows
from d2gcn_pl.loading.workers import leave_signals_to_parent, start_method, stop_signals_blocked
from d2gcn_pl.ranks import Ranks

MIN_ANCHORS = 256  # in a step, so that they show each class's share of the nodes


class MiniBatches:
    """The training steps of any epoch. ``batch_size`` counts the seed nodes of all ranks together.

    Every rank takes every step, with no seed node if there are fewer than ranks. If ``device_x`` is
    a dense copy of the features on a GPU, a batch's rows are gathered there and never sent. With
    ``label_inputs``, successive steps hide the labels of the seed nodes of them all.

    If the sampler makes pairs, each step also takes random *anchors*: the nodes of the losses that
    need no labels. In a graph without training nodes, an epoch takes every node as an anchor once.
    """

    def __init__(
        self,
        sampler: NeighborSampler,
        draws: Draws | None,
        batch_size: int,
        ranks: Ranks,
        num_workers: int,
        persistent_workers: bool,
        device_x: torch.Tensor | None = None,
        label_inputs: bool = False,
    ) -> None:
        self.sampler = sampler
        self.draws = draws
        self.batch_size = batch_size
        self.ranks = ranks
        self.nodes = sampler.graph.splits["train"]
        self.device_x, self.label_inputs = device_x, label_inputs
        self.candidates = self.nodes[:0]  # of which the anchors are drawn
        if sampler.pair_fanouts is not None:
            kinds, count = sampler.graph.target_nodes, sampler.graph.num_nodes
            self.candidates = torch.arange(count) if kinds is None else kinds.nonzero()[:, 0]
        self.anchors_a_step = max(batch_size, MIN_ANCHORS)
        self.steps = _Steps()
        self.loader = _Loader(
            Data(num_nodes=sampler.graph.num_nodes),
            sampler,
            input_nodes=torch.cat([self.nodes, self.candidates]),
            filter_per_worker=True,
            batch_sampler=self.steps,
            num_workers=num_workers,
            persistent_workers=persistent_workers and num_workers > 0,
            worker_init_fn=leave_signals_to_parent,
            multiprocessing_context=start_method() if num_workers else None,
        )
        self.loader.reads_features = self.device_x is None

    def __len__(self) -> int:
        steps = -(-len(self.nodes) // self.batch_size)
        return steps or -(-len(self.candidates) // self.anchors_a_step)

    def epoch(self, epoch: int, first_step: int = 0) -> Iterator[Batch]:
        y, seed, count = self.sampler.graph.y, self.sampler.seed, len(self.nodes)
        order, anchors = epoch_order(count, seed, epoch), self._anchors(epoch)
        hidden = hidden_count(count) if self.label_inputs else count
        steps = [each[:hidden] for each in order.split(self.batch_size)]
        steps *= 1 if count else len(self)
        shown = labels_by_step(y, self.nodes, steps, self.batch_size, seed, epoch)
        negatives = None if self.draws is None else self.draws.for_epoch(epoch)

        def indices() -> Iterator[list[int]]:
            # The loader asks for indices only once its workers have dropped the last epoch's work.
            self.sampler.set_epoch(epoch, negatives)
            for number, step in enumerate(steps[first_step:], first_step):
                yield self._own(step) + self._own(anchors[number % len(anchors)])

        self.steps.indices = indices
        with stop_signals_blocked() if self.loader.num_workers else nullcontext():
            batches = iter(self.loader)  # which starts the workers
        for number, batch in enumerate(batches, first_step):
            batch.size = len(steps[number])
            if self.label_inputs:
                batch.labels = shown(number, batch.n_id)
            if self.device_x is not None:
                batch.x = self.device_x.index_select(0, send(batch.n_id, self.device_x.device))
            yield batch

    def _anchors(self, epoch: int) -> tuple[torch.Tensor, ...]:
        """The input ids of all candidates, in random groups of about one size."""
        count, seed = len(self.candidates), derive_seed(self.sampler.seed, "anchors")
        order = epoch_order(count, seed, epoch) + len(self.nodes)
        return order.tensor_split(max(-(-count // self.anchors_a_step), 1))

    def _own(self, ids: torch.Tensor) -> list[int]:
        own = self.ranks.shard(len(ids))
        return ids[own.start : own.stop].tolist()


class _Steps:
    """A batch sampler whose steps are set for each epoch. They stay in the main process."""

    indices: Callable[[], Iterator[list[int]]]

    def __iter__(self) -> Iterator[list[int]]:
        return self.indices()

    def __getstate__(self) -> None:
        return None


class _Loader(NodeLoader):
    reads_features: bool

    def collate_fn(self, index: list[int]) -> Batch:
        return super().collate_fn(torch.tensor(index, dtype=torch.int64))

    def filter_fn(self, out: SamplerOutput) -> Batch:
        graph, (input_id, _, blocks, rows, pairs) = self.node_sampler.graph, out.metadata
        y = graph.y[out.node[: len(input_id)] if rows is None else out.node[rows]]
        x = feature_rows(graph.x, out.node if self.reads_features else out.node[:0])
        return Batch(x, blocks, rows, y, len(y), out.node, pairs=pairs)
