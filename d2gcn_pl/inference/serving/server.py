"""One model on one graph, answering requests for nodes."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.data.additions.addition import SUMMARY_HOPS, Addition
from d2gcn_pl.data.lookup import find_nodes, ids_of
from d2gcn_pl.graph import has_label
from d2gcn_pl.inference.predictor import Predictor
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.inference.serving.reach import Reach, new_slots
from d2gcn_pl.inference.serving.runners import KeepingRunner, KeptMessages, ReachRunner
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.loading.known_labels import folds_of, only_of, without
from d2gcn_pl.loading.rows import feature_rows
from d2gcn_pl.nn.external import External
from d2gcn_pl.nn.labels import LabelRows
from d2gcn_pl.nn.runner import last
from d2gcn_pl.nn.sparse import Rows, as_rows
from d2gcn_pl.ranks import Ranks

_MIXED = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_measuring = threading.Lock()  # a checkpoint that lacks its means gets them from the first server
DIRECT_SHARE = 0.5  # of the graph's nodes, which requests may reach before a pass over all is kept


class Server:
    """Gives the outputs that a pass over the whole graph would. Threads take turns.

    At first a request computes all that its nodes reach. Once requests have together reached half
    of the graph, one pass over all of it is kept. An old node is then looked up, and new nodes
    recompute only what they both change and read.
    """

    def __init__(
        self, predictor: Predictor, provenance: Provenance, batches: Batches, precision: str
    ) -> None:
        self.graph, self._predictor, network = batches.graph, predictor, predictor.network
        self._mixed, self._lock = _MIXED.get(precision), threading.Lock()
        self._batches, sampler = batches, batches.sampler  # each pass uses a copy, and frees it
        self._hops = network.num_layers if network.uses_edges else 0
        # Such networks have no layers to take apart, and such draws search the whole graph.
        self._is_local = not (sampler and sampler.is_local) and not any(
            isinstance(module, External) for module in network.modules()
        )
        self._allowance = DIRECT_SHARE * self.graph.num_nodes
        with _measuring, self._running():
            predictor.require_means(replace(self._batches), provenance)

    def everything(self) -> dict[str, Tensor]:
        """Every node's ``outputs`` and ``embeddings``, from a pass that is not kept."""
        with self._lock:
            return self._whole(replace(self._batches), np.arange(self.graph.num_nodes))

    def outputs(self, nodes: np.ndarray) -> Tensor:
        """The outputs of some of the graph's nodes."""
        with self._lock:
            seeds, places = np.unique(nodes, return_inverse=True)
            if not self._is_local or (reach := self._direct(seeds)) is None:
                return self._all_outputs[nodes]
            x, y = feature_rows(self.graph.x, torch.from_numpy(reach.nodes)), self._labels(reach)
            outputs = self._run(reach, x, y, None)
            if y is not None and (is_shown := has_label(y))[: len(seeds)].any():
                for number in (0, 1):  # as in a pass over all, a node never sees its own label
                    fold = (is_shown & (self._folds[reach.nodes] == number)).nonzero()[:, 0]
                    if len(own := fold[fold < len(seeds)]):
                        outputs[own] = self._run(reach, x, without(y, fold), None)[own]
            return outputs[places]

    def outputs_of_new(self, addition: Addition) -> Tensor:
        """The outputs of the nodes that are added, on the joined graph."""
        with self._lock:
            if not self._takes_new_nodes_locally:
                known = self._batches.known
                known = (
                    None if known is None else torch.from_numpy(addition.positions(known.numpy()))
                )
                sampler = copy.copy(self._batches.sampler)
                joined = replace(
                    self._batches, graph=addition.joined(), sampler=sampler, known=known
                )
                return self._whole(joined, addition.positions(addition.numbers))["outputs"]
            kept, around, changed, spread = None, None, 0, 1
            if addition.has_summaries:
                wider = self._reach(addition, SUMMARY_HOPS + 1, SUMMARY_HOPS + 1)
                around, changed, spread = wider.nodes, wider.sizes[SUMMARY_HOPS], SUMMARY_HOPS
            if (reach := self._direct(addition)) is None:
                # After k layers, the nodes within k + spread hops have changed, and those within
                # hops - k are read later.
                hops, kept = max(self._hops, 1), iter(self._messages)
                radius = max(min(k + spread, hops - k) for k in range(hops))
                reach = self._reach(addition, radius, min(radius + 1, hops))
            x = as_rows(addition.features(reach.old, around, changed))
            return self._run(reach, x, self._labels(reach), kept)

    def warm_up(self) -> None:
        """Do now what would otherwise delay some request."""
        find_nodes(self.graph, ids_of(self.graph, np.arange(1)))
        with self._lock:
            self._allowance = 0
            _ = self._all_outputs, self._slots, self._takes_new_nodes_locally and self._messages

    @property
    def _takes_new_nodes_locally(self) -> bool:
        """A new edge changes the random walks of structural features from far away."""
        return self._is_local and not self.graph.schema.get("structure")

    def _reach(self, seeds: Any, radius: int, depth: int, limit: float = np.inf) -> Reach:
        return Reach(self.graph.adjacency, seeds, radius, depth, self._slots, limit)

    def _direct(self, seeds: np.ndarray | Addition) -> Reach | None:
        """All that the seeds reach, unless a pass over the whole graph has become worth keeping."""
        if self._allowance <= 0:
            return None
        reach = self._reach(seeds, max(self._hops, 1), max(self._hops, 1), self._allowance)
        self._allowance -= len(reach.nodes)
        return None if reach.is_cut else reach

    def _labels(self, reach: Reach) -> Tensor | None:
        """The labels that the nodes show. New nodes show none."""
        if self._batches.known is None:
            return None
        y = self._shown[np.minimum(reach.nodes, self.graph.num_nodes - 1)]
        return without(y, torch.arange(len(reach.nodes) - len(reach.old)))

    def _run(
        self, reach: Reach, x: Rows, y: Tensor | None, kept: Iterator[KeptMessages] | None
    ) -> Tensor:
        predictor, sampler = self._on_cpu, self._batches.sampler
        labels = None if y is None else LabelRows(y, predictor.task.as_inputs)[:]
        counts = None if sampler is None else sampler.wanted(reach.degree)
        run = ReachRunner(reach, self._hops, x, labels, counts, predictor.means, kept)
        with self._running(predictor):
            return predictor.outputs(last(predictor.network.states(run))[: reach.sizes[0]], None)

    def _whole(self, batches: Batches, nodes: np.ndarray) -> dict[str, Tensor]:
        with self._running():
            return self._predictor.predict(batches.for_evaluation(torch.from_numpy(nodes)))

    @contextmanager
    def _running(self, predictor: Predictor | None = None) -> Iterator[None]:
        predictor, mixed = predictor or self._predictor, self._mixed
        device = predictor.means.values.device
        with predictor.evaluating(), torch.autocast(device.type, mixed, mixed is not None):
            yield

    @cached_property
    def _all_outputs(self) -> Tensor:
        return self._whole(replace(self._batches), np.arange(self.graph.num_nodes))["outputs"]

    @cached_property
    def _messages(self) -> list[KeptMessages]:
        batches = replace(self._batches, per_layer=False, in_chunks=True, ranks=Ranks())
        shard, predictor = batches.for_evaluation(torch.arange(0)), self._on_cpu
        labels = None if shard.labels is None else LabelRows(shard.labels, predictor.task.as_inputs)
        run = KeepingRunner(shard, predictor.means, labels)
        with self._running(predictor):
            last(predictor.network.states(run))
        return run.kept

    @cached_property
    def _on_cpu(self) -> Predictor:
        """A few nodes are not worth the transfers to a GPU."""
        predictor = self._predictor
        if predictor.means.values.is_cpu:
            return predictor
        network, means = (
            copy.deepcopy(each).cpu() for each in (predictor.network, predictor.means)
        )
        return Predictor(network, means, predictor.task)  # type: ignore[arg-type]

    @cached_property
    def _slots(self) -> np.ndarray:
        return new_slots(self.graph.num_nodes)

    @cached_property
    def _shown(self) -> Tensor:
        assert self._batches.known is not None
        return only_of(self.graph.y, self._batches.known)

    @cached_property
    def _folds(self) -> Tensor:
        return folds_of(self.graph)
