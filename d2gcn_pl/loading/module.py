"""The LightningDataModule."""

import copy
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from pytorch_lightning import LightningDataModule

from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.named import catalogue
from d2gcn_pl.data.sources import SYNTHETIC, Source, load_graph
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.graph import Graph, Split
from d2gcn_pl.inference.layerwise import LayerwiseBatch
from d2gcn_pl.loading.batch import Batch
from d2gcn_pl.loading.draws import Draws
from d2gcn_pl.loading.resident import ResidentGraph
from d2gcn_pl.loading.rows import ALL
from d2gcn_pl.negatives import Sampler
from d2gcn_pl.negatives.spec import from_spec, to_spec
from d2gcn_pl.ranks import ALONE, Ranks

if TYPE_CHECKING:
    GraphLike = Any
else:
    GraphLike = str | None  # all that a command line can give

log = logging.getLogger(__name__)
Options = TypeVar("Options")
DEFAULT_NEGATIVES: Any = {
    "class_path": "d2gcn_pl.negatives.DPPSampler",
    "init_args": {"pool": "all", "max_negatives": 4},
}


class GraphDataModule(LightningDataModule):
    """One graph, with fresh negatives for each epoch and fixed ones for evaluation.

    Args:
        graph: a data set's name, "synthetic", a store, or a folder or file of your own. From
            Python, also a PyG Data, a networkx graph, SciPy matrices or data frames.
        root: where named sets lie, each in <Name>/raw. It may be read-only.
        largest_component: keep only the largest connected component.
        normalize_features: scale each row to sum to 1. The default depends on the data set.
        split: how to split a graph that has no split of its own.
        synthetic: the generated graph.
        files: how to read your own files.
        negatives: the sampler, or null for no negatives.
        redraw_every: epochs between draws.
        per_layer: draw at every layer, from that layer's input (Algorithm 3). Full-batch only.
        batch_size: seed nodes in a step, over all ranks. null trains on the whole graph at once.
        num_neighbors: neighbours that a node samples: one number, or one a layer from the seed
            nodes outwards. -1 takes all.
        num_negatives: negatives that a node samples, in the same form.
        num_workers: processes that build mini-batches, for each rank.
        persistent_workers: keep them between epochs.
        seed: for negatives and mini-batches. The default is seed_everything's, or 0.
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
    ) -> None:
        super().__init__()
        if graph is None:
            raise InputError("No graph was given; set data.graph to a data set's name or a path.")
        # Checkpoints hold plain data only, which load_from_checkpoint hands back here.
        self.sampler = from_spec(negatives) if isinstance(negatives, Mapping) else negatives
        self.source = Source(
            os.fspath(graph) if isinstance(graph, os.PathLike) else graph,
            None if root is None else str(Path(root).expanduser().absolute()),
            largest_component,
            normalize_features,
            _options(SplitOptions, split),
            _options(SyntheticOptions, synthetic),
            _options(FileOptions, files),
        )
        self.redraw_every = redraw_every
        self.per_layer = per_layer
        self.batch_size = batch_size
        self.num_neighbors = num_neighbors
        self.num_negatives = num_negatives
        self.num_workers = num_workers
        self.persistent_workers = persistent_workers
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self.scored: dict[Split, torch.Tensor] = {}  # where a trained model narrows a split
        self._schema: dict[str, Any] | None = None
        self._check_settings()
        self.save_hyperparameters(self._settings())

    @cached_property
    def graph(self) -> Graph:
        """The graph, loaded on first use."""
        return load_graph(self.source, self._schema)

    def read_as(self, schema: dict[str, Any] | None) -> None:
        """Read the user's files with a trained model's columns, scales and classes."""
        self._schema = schema
        if schema is not None and "graph" in self.__dict__ and self.graph.schema != schema:
            del self.graph
            self.teardown("")

    def with_graph(self, graph: Graph) -> "GraphDataModule":
        """A data module with these settings and this trainer, on another graph."""
        other = copy.copy(self)
        other.teardown("")
        other.graph = graph
        return other

    @property
    def ranks(self) -> Ranks:
        if self.trainer is None:
            return ALONE
        strategy = self.trainer.strategy
        return Ranks(self.trainer.global_rank, self.trainer.world_size, strategy.root_device)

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
            lambda: self._device_x,
        )

    def prepare_data(self) -> None:
        """Download and convert in one process, before the others read the result."""
        self.check_ranks()
        _ = self.graph

    def check_ranks(self, world_size: int | None = None) -> None:
        if (world_size or self.ranks.size) > 1 and self.batch_size is None:
            raise InputError(
                "Several devices would each repeat the same full-batch work; set "
                "--data.batch_size (1024, say), or use --trainer.devices 1."
            )

    def setup(self, stage: str) -> None:
        self.check_ranks()
        self.teardown(stage)  # another trainer may have another device
        self.scored = {}

    def teardown(self, stage: str) -> None:
        for name in ("draws", "_resident", "_device_x"):
            self.__dict__.pop(name, None)

    def train_dataloader(self) -> "Steps":
        nodes = self._nodes("train")
        if self.batch_size is None:

            def whole_graph() -> Iterator[Batch]:
                epoch, done = self._position()
                if not done:
                    yield self._resident.for_training(nodes, epoch)

            return Steps(1, whole_graph)
        # PyG takes seconds to import, and only mini-batches need it.
        from d2gcn_pl.loading.neighbor_loader import MiniBatches
        from d2gcn_pl.loading.neighbor_sampler import NeighborSampler

        capacity, workers = self.sampler.capacity if self.sampler else 0, self.num_workers
        sampler = NeighborSampler(self.graph, self._fanouts(), capacity, self.seed, workers > 0)
        batches = MiniBatches(
            sampler,
            self.draws,
            self.batch_size,
            self.ranks,
            workers,
            self.persistent_workers,
            None if self.graph.x.is_sparse_csr else self._device_x,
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

    def evaluation_batch(self, nodes: torch.Tensor, measure: bool = False) -> Batch:
        """The whole graph, of which ``nodes`` are scored.

        With ``measure``, a pass over it measures the model's mean messages of negatives anew.
        """
        if self.batch_size is None:
            return self._resident.for_evaluation(nodes, measure)
        local, distant = self.draws.for_evaluation(measure) if self.draws else (None, None)
        return LayerwiseBatch(self.graph, local, distant, nodes, self.ranks)

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> Batch:
        return batch.to(device)

    @cached_property
    @torch.inference_mode(False)
    def _device_x(self) -> torch.Tensor | None:
        """The features on this rank's GPU, if it has one and they take under a third of it."""
        device, x = self.ranks.device, self.graph.x
        size = 2 * x.values().nbytes if x.is_sparse_csr else x.nbytes
        if (
            device.type != "cuda"
            or 3 * size > torch.cuda.get_device_properties(device).total_memory
        ):
            return None
        return x.to(device)

    @cached_property
    def _resident(self) -> ResidentGraph:
        x = self.graph.x if self._device_x is None else self._device_x
        return ResidentGraph(self.graph, x, self.draws, self.per_layer, self.ranks.device)

    def _evaluation(self, nodes: torch.Tensor, measure: bool = False) -> "Steps":
        def batches() -> Iterator[Batch]:
            yield self.evaluation_batch(nodes, measure)

        return Steps(1, batches)

    def _nodes(self, split: Split) -> torch.Tensor:
        if len(nodes := self.scored.get(split, self.graph.splits[split])) == 0:
            raise InputError(
                f"The graph has no labelled node in its {split} split; label some nodes, and "
                "check the split's masks, column or data.split."
            )
        return nodes

    def _position(self) -> tuple[int, int]:
        """The epoch, and how many of its steps are done: some, in a run resumed within one."""
        if self.trainer is None:
            return 0, 0
        done = self.trainer.fit_loop.epoch_loop.batch_progress.current.ready
        return self.trainer.current_epoch, done

    def _fanouts(self) -> list[tuple[int, int]]:
        settings = {"num_neighbors": self.num_neighbors, "num_negatives": self.num_negatives}
        lengths = [len(value) for value in settings.values() if not isinstance(value, int)]
        if self.trainer is not None:
            lengths.insert(0, self.trainer.lightning_module.hparams["num_layers"])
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
        return list(zip(*hops, strict=True))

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

    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments as plain data. A graph object is left out."""
        source = self.source
        graph = source.graph if isinstance(source.graph, str) else None
        if graph and graph.lower() != SYNTHETIC and not catalogue.find(graph):
            graph = str(Path(graph).expanduser().absolute())
        return {
            "graph": graph,
            "root": source.root,
            "largest_component": source.largest_component,
            "normalize_features": source.normalize_features,
            **{name: asdict(getattr(source, name)) for name in ("split", "synthetic", "files")},
            "negatives": None if self.sampler is None else to_spec(self.sampler),
            **{name: getattr(self, name) for name in _PLAIN_SETTINGS},
        }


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

    def __init__(self, length: int, batches: Callable[[], Iterator[Batch]]) -> None:
        self.length = length
        self.batches = batches

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Batch]:
        yield from self.batches()


def _options(kind: type[Options], value: Options) -> Options:
    return kind(**value) if isinstance(value, Mapping) else value
