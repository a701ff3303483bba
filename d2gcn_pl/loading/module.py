"""The LightningDataModule."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from pytorch_lightning import LightningDataModule

from d2gcn_pl import private
from d2gcn_pl.class_paths import LoadsSafely
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.reading import DirectedOption, TaskOption
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.graph import Graph, Split
from d2gcn_pl.loading.batch import Batch, Shard
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.loading.draws import Draws
from d2gcn_pl.loading.rows import ALL
from d2gcn_pl.negatives import Sampler
from d2gcn_pl.negatives.spec import from_spec, to_spec
from d2gcn_pl.ranks import ALONE, Ranks

if TYPE_CHECKING:
    GraphLike = Any
else:
    GraphLike = str | None  # all that a command line can give

log = logging.getLogger(__name__)
PAIRED_NEIGHBORS = 4  # of an anchor, whose mean stands for all of its neighbours
DEFAULT_NEGATIVES: Any = {"class_path": "d2gcn_pl.negatives.DPPSampler"}


@dataclass(frozen=True)
class Request:
    """What a model asks of the batches.

    Attributes:
        layers: how many hops a mini-batch spans. ``None`` leaves that to ``num_neighbors``.
        neighbors: whether mini-batches sample neighbours.
        negatives: whether negatives are drawn.
        scored: the nodes to score in place of a split, where a trained model must leave some out.
        known: the nodes whose labels are inputs in evaluation, if the network takes labels.
        anchors: whether mini-batches also take random nodes, for the losses that need no labels.
        pairs: whether those come with their neighbours and negatives.
    """

    layers: int | None = None
    neighbors: bool = True
    negatives: bool = True
    scored: Mapping[Split, torch.Tensor] = field(default_factory=dict)
    known: torch.Tensor | None = None
    anchors: bool = False
    pairs: bool = False


class GraphDataModule(LoadsSafely, LightningDataModule):
    """Serves one graph, with fresh negatives for each epoch and fixed ones for evaluation.

    Args:
        graph: A data set's name, "synthetic", a store, or a folder or file of your own. From
            Python, also a PyG Data, a networkx graph, SciPy matrices or data frames.
        root: The folder of named data sets, each in <Name>/raw. It may be read-only.
        largest_component: Whether to keep only the largest connected component.
        normalize_features: Whether to scale each row to sum to 1. The default depends on the data
            set.
        split: How to split a graph that has no split of its own.
        synthetic: The graph that "synthetic" generates.
        files: How to read your own files.
        negatives: The sampler of negatives, or null for none.
        redraw_every: The number of epochs between draws.
        per_layer: Whether each layer draws from its own input (the paper's Algorithm 3). This needs
            full batches.
        batch_size: The number of seed nodes in a step, over all ranks. With null, each step takes
            the whole graph.
        num_neighbors: How many neighbours a node samples: one number, or one for each layer from
            the seed nodes outwards. -1 takes all.
        num_negatives: How many of its negatives a node samples, in the same form.
        num_workers: The number of processes that build mini-batches, for each rank.
        persistent_workers: Whether to keep those processes between epochs.
        seed: The seed of negatives and mini-batches. The default is seed_everything's, or 0.
        task: What the labels are: one class a node, several labels a node, or numbers to regress.
            With auto, the label column decides, and is refused where it is unclear. With
            embeddings, a vector for each node is learned without labels.
        directed: Whether to keep the edges' direction. With auto it is kept unless the format says
            that the graph is undirected, or the list is symmetric or has the smaller id first.
    """

    def __init__(
        self,
        graph: GraphLike = None,
        root: str | None = None,
        largest_component: bool = False,
        normalize_features: bool | None = None,
        split: SplitOptions = SplitOptions(),
        synthetic: SyntheticOptions = SyntheticOptions(),
        files: FileOptions = FileOptions(),
        negatives: Sampler | None = DEFAULT_NEGATIVES,
        redraw_every: int = 1,
        per_layer: bool = False,
        batch_size: int | None = None,
        num_neighbors: int | list[int] = 10,
        num_negatives: int | list[int] = 2,
        num_workers: int = 0,
        persistent_workers: bool = True,
        seed: int | None = None,
        task: TaskOption = "auto",
        directed: DirectedOption = "auto",
    ) -> None:
        super().__init__()
        if graph is None:
            raise InputError("No graph was given; set data.graph to a data set's name or a path.")
        # Checkpoints hold plain data only, which load_from_checkpoint hands back here.
        self.sampler = from_spec(negatives) if isinstance(negatives, Mapping) else negatives
        source = Source(graph, root, largest_component, normalize_features, split, synthetic, files)
        self.source = Source.from_settings(vars(source) | {"task": task, "directed": directed})
        self.redraw_every = redraw_every
        self.per_layer = per_layer
        self.batch_size = batch_size
        self.num_neighbors = num_neighbors
        self.num_negatives = num_negatives
        self.num_workers = num_workers
        self.persistent_workers = persistent_workers
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self._schema: dict[str, Any] | None = None
        self._needs_edges = True
        self._request = Request()
        self._check_settings()
        plain = {name: getattr(self, name) for name in _PLAIN_SETTINGS}
        spec = None if self.sampler is None else to_spec(self.sampler)
        graph = None  # Lightning compares each argument with the dict, which a data frame refuses
        self.save_hyperparameters(self.source.settings() | {"negatives": spec} | plain)

    @cached_property
    def graph(self) -> Graph:
        """The graph, loaded on first use. If several ranks ask, one of them converts it."""
        return load_graph(self.source, self._schema, self._needs_edges)

    def read_as(self, schema: dict[str, Any] | None, needs_edges: bool = True) -> Graph:
        """The graph, read with a trained model's columns, scales and classes if those are given."""
        self._schema, self._needs_edges = schema, needs_edges
        if schema is not None and "graph" in self.__dict__ and self.graph.schema != schema:
            del self.graph
            self.teardown("")
        return self.graph

    def serve(self, request: Request) -> Batches:
        """Make the coming stage's batches as a model asks, and return their maker."""
        self.teardown("")
        self._request = request
        return self.batches

    def add_anchors(self, anchors: bool, pairs: bool) -> None:
        """Complete the :class:`Request`, once a fit has chosen its losses."""
        self._request = replace(self._request, anchors=anchors, pairs=pairs)

    @cached_property
    def batches(self) -> Batches:
        sampler = self.sampler if self._request.negatives else None
        in_chunks = self.batch_size is not None
        options = self.seed, self.redraw_every, self.per_layer, in_chunks, self.ranks
        return Batches(self.graph, sampler, *options, self._request.known)

    @property
    def draws(self) -> Draws | None:
        return None if self.sampler is None else self.batches.draws

    @property
    def ranks(self) -> Ranks:
        return ALONE if self.trainer is None else Ranks.of(self.trainer)

    def check_ranks(self, world_size: int | None = None) -> None:
        if (world_size or self.ranks.size) > 1 and self.batch_size is None:
            raise InputError(
                "Several devices would each repeat the same full-batch work; set "
                "--data.batch_size (1024, say), or use --trainer.devices 1."
            )

    def setup(self, stage: str) -> None:
        self.check_ranks()
        self.teardown(stage)  # another trainer may have another device
        self._request = Request()

    def teardown(self, stage: str) -> None:
        self.__dict__.pop("batches", None)

    def train_dataloader(self) -> "Steps":
        has_labels = self.graph.task != "embeddings"
        nodes = self._nodes("train") if has_labels else self.graph.splits["train"]
        if self.batch_size is None:

            def whole_graph() -> Iterator[Batch]:
                epoch, done = self._position()
                if not done:
                    yield self.batches.for_training(nodes, epoch)

            return Steps(1, whole_graph)
        # PyG takes seconds to import, and only mini-batches need it.
        from d2gcn_pl.loading.neighbor_loader import MiniBatches
        from d2gcn_pl.loading.neighbor_sampler import NeighborSampler

        capacity, workers = self.draws.sampler.capacity if self.draws else 0, self.num_workers
        paired = (PAIRED_NEIGHBORS, ALL) if self._request.pairs else (0, 0)
        options = capacity, self.seed, workers > 0, paired if self._request.anchors else None
        sampler = NeighborSampler(self.graph, self._fanouts(), *options)
        batches = MiniBatches(
            sampler,
            self.draws,
            self.batch_size,
            self.ranks,
            workers,
            self.persistent_workers,
            None if self.graph.x.is_sparse_csr else self.batches.device_x,
            self._request.known is not None,
        )
        return Steps(len(batches), lambda: batches.epoch(*self._position()))

    def val_dataloader(self) -> "Steps | list[Steps]":
        fitting = self.trainer is not None and self.trainer.state.fn == "fit"
        if fitting and len(self.graph.splits["val"]) == 0:
            return []
        return self._evaluation(self._nodes("val"), measure=fitting)

    def test_dataloader(self) -> "Steps":
        return self._evaluation(self._nodes("test"))

    def predict_dataloader(self) -> "Steps":
        return self._evaluation(torch.arange(self.graph.num_nodes))

    def transfer_batch_to_device(
        self, batch: Batch | Shard, device: torch.device, dataloader_idx: int
    ) -> Batch | Shard:
        return batch.to(device)

    def _evaluation(self, nodes: torch.Tensor, measure: bool = False) -> "Steps":
        return Steps(1, lambda: iter([self.batches.for_evaluation(nodes, measure)]))

    def _nodes(self, split: Split) -> torch.Tensor:
        if self.graph.task == "embeddings":
            raise InputError(
                "Embeddings are learned without labels, and so have no scores; use predict."
            )
        if len(nodes := self._request.scored.get(split, self.graph.splits[split])) == 0:
            raise InputError(
                f"The graph has no labelled node in its {split} split; label some nodes, and "
                "check the split's masks, column or data.split."
            )
        return nodes

    def _position(self) -> tuple[int, int]:
        """The epoch, and how many of its steps are done: some, in a run resumed within one."""
        if self.trainer is None:
            return 0, 0
        return self.trainer.current_epoch, private.steps_done_in_epoch(self.trainer)

    def _fanouts(self) -> list[tuple[int, int]]:
        settings = {"num_neighbors": self.num_neighbors, "num_negatives": self.num_negatives}
        lengths = [len(value) for value in settings.values() if not isinstance(value, int)]
        if self._request.layers is not None:
            lengths.insert(0, self._request.layers)
        if len(set(lengths)) != 1:
            layers = f" of the {lengths[0]} layers" if lengths else " layer"
            raise InputError(
                f"data.num_neighbors is {self.num_neighbors} and data.num_negatives is "
                f"{self.num_negatives}; list a number for each{layers}."
            )
        if lengths[0] > 4:
            log.warning(
                "Batches of %d layers reach most of a graph; lower model.num_layers.", lengths[0]
            )
        hops = [[v] * lengths[0] if isinstance(v, int) else v for v in settings.values()]
        return [(near * self._request.neighbors, far) for near, far in zip(*hops, strict=True)]

    def _check_settings(self) -> None:
        require_range("data.redraw_every", self.redraw_every, 1)
        require_range("data.num_workers", self.num_workers, 0)
        if self.batch_size is not None:
            require_range("data.batch_size", self.batch_size, 1)
        for name in ("num_neighbors", "num_negatives"):
            for fanout in torch.tensor(getattr(self, name)).flatten().tolist():
                require_range(f"data.{name}", fanout, ALL)
        if self.batch_size is None and (self.num_neighbors, self.num_negatives) != (10, 2):
            log.warning("The fan-outs are not used, as data.batch_size is not set.")
        if self.per_layer and self.batch_size is not None:
            raise InputError(
                "data.per_layer needs every node's hidden state, which a mini-batch lacks; set "
                "--data.batch_size null or --data.per_layer false."
            )
        if self.per_layer and self.redraw_every != 1:
            raise InputError("data.per_layer draws in every epoch; set --data.redraw_every 1.")


_PLAIN_SETTINGS = (
    "redraw_every",
    "per_layer",
    "batch_size",
    "num_neighbors",
    "num_negatives",
    "num_workers",
    "persistent_workers",
    "seed",
)


class Steps:
    """A loader that does nothing until its first batch is wanted.

    Lightning makes a run's first iterator before it has restored the epoch's number.
    """

    def __init__(self, length: int, batches: Callable[[], Iterator[Batch | Shard]]) -> None:
        self.length = length
        self.batches = batches

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Batch | Shard]:
        yield from self.batches()
