"""Mini-batches of seed nodes, divided among ranks."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext

import torch
from torch_geometric.data import Data
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import SamplerOutput

from d2gcn_kernels.transfer import send
from d2gcn_pl.loading.batch import Batch
from d2gcn_pl.loading.draws import Draws
from d2gcn_pl.loading.known_labels import epoch_order, only_of, scored_count, shows_labels
from d2gcn_pl.loading.neighbor_sampler import NeighborSampler
from d2gcn_pl.loading.rows import feature_rows
from d2gcn_pl.loading.workers import leave_signals_to_parent, start_method, stop_signals_blocked
from d2gcn_pl.ranks import Ranks


class MiniBatches:
    """The training steps of any epoch. ``batch_size`` counts the seed nodes of all ranks together.

    Every rank takes every step, with no seed node if there are fewer than ranks. If ``device_x`` is
    a dense copy of the features on a GPU, a batch's rows are gathered there and never sent. With
    ``label_inputs``, an epoch scores half of the training nodes and shows the others' labels.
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
        self.scored = scored_count(len(self.nodes)) if label_inputs else len(self.nodes)
        self.steps = _Steps()
        self.loader = _Loader(
            Data(num_nodes=sampler.graph.num_nodes),
            sampler,
            input_nodes=self.nodes,
            filter_per_worker=True,
            batch_sampler=self.steps,
            num_workers=num_workers,
            persistent_workers=persistent_workers and num_workers > 0,
            worker_init_fn=leave_signals_to_parent,
            multiprocessing_context=start_method() if num_workers else None,
        )
        self.loader.reads_features = self.device_x is None

    def __len__(self) -> int:
        return -(-self.scored // self.batch_size)

    def epoch(self, epoch: int, first_step: int = 0) -> Iterator[Batch]:
        y, seed = self.sampler.graph.y, self.sampler.seed
        order = epoch_order(len(self.nodes), seed, epoch)
        steps = order[: self.scored].split(self.batch_size)[first_step:]
        labels = only_of(y, self.nodes[order[self.scored :]]) if self.label_inputs else None
        negatives = None if self.draws is None else self.draws.for_epoch(epoch)

        def indices() -> Iterator[list[int]]:
            # The loader asks for indices only once its workers have dropped the last epoch's work.
            self.sampler.set_epoch(epoch, negatives)
            for step in steps:
                own = self.ranks.shard(len(step))
                yield step[own.start : own.stop].tolist()

        self.steps.indices = indices
        with stop_signals_blocked() if self.loader.num_workers else nullcontext():
            batches = iter(self.loader)  # which starts the workers
        for number, (step, batch) in enumerate(zip(steps, batches, strict=True), first_step):
            batch.size = len(step)
            if labels is not None:
                batch.labels = labels[batch.n_id]
                if not shows_labels(seed, epoch, number):
                    batch.labels = only_of(batch.labels, batch.n_id[:0])
            if self.device_x is not None:
                batch.x = self.device_x.index_select(0, send(batch.n_id, self.device_x.device))
            yield batch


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
        graph, (input_id, _, blocks) = self.node_sampler.graph, out.metadata
        y = graph.y[out.node[: len(input_id)]]
        x = feature_rows(graph.x, out.node if self.reads_features else out.node[:0])
        return Batch(x, blocks, None, y, len(y), out.node)
