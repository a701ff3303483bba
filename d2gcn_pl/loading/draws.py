"""Which negatives each epoch gets."""

import time
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from d2gcn_kernels import Features, derive_seed
from d2gcn_pl.data.signatures import local_keys
from d2gcn_pl.graph import Adjacency, Graph
from d2gcn_pl.negatives import Sampler
from d2gcn_pl.negatives.device import drawing_device
from d2gcn_pl.nn.block import Distant
from d2gcn_pl.ranks import Ranks

MOST_IN_MEANS, SAMPLED_FOR_MEANS = 2**17, 2**12  # nodes; a larger graph's means are of a sample


class Draws:
    """Negatives as a pure function of the seed and the epoch, so that no hook has to run on time.

    Training's are drawn on the GPU if it runs Triton, and ``device_x`` gives the features there.

    Attributes:
        latest: the last draw for training. With a draw at each layer, it is the first layer's.
        seconds: the time that the last epoch's draws took.
    """

    def __init__(
        self,
        graph: Graph,
        sampler: Sampler,
        seed: int,
        redraw_every: int,
        ranks: Ranks,
        device_x: Callable[[], Tensor | None] = lambda: None,
    ) -> None:
        self.graph = graph
        self.sampler = sampler
        self.seed = seed
        self.redraw_every = redraw_every
        self.ranks = ranks
        self.device_x = device_x
        self.latest: Adjacency | None = None
        self.seconds = 0.0
        self._latest_turn: int | None = None
        self._fallbacks: int | Tensor = 0
        self._shard = ranks.shard(graph.num_nodes)
        self._own = slice(self._shard.start, self._shard.stop)
        self._fixed_seed = derive_seed(seed, "evaluate")

    @property
    def fallbacks(self) -> int:
        """How many nodes, over all ranks, fell back to a bounded pool in the last epoch's draws.

        Reading it waits for a GPU, but not for other ranks.
        """
        return int(self._fallbacks)

    def for_epoch(self, epoch: int) -> Adjacency:
        """Every node's negatives. Each rank draws for its shard, on its own device."""
        turn = epoch // self.redraw_every
        if self.latest is None or turn != self._latest_turn:
            start, self.latest = time.perf_counter(), None
            own = self._draw(self._device_features, derive_seed(self.seed, "train", turn))
            self._fallbacks = self.ranks.total(torch.as_tensor(self.sampler.fallbacks))
            if self.ranks.size > 1:
                lengths = torch.nn.functional.pad(self.ranks.concatenate(own.degree), (1, 0))
                own = Adjacency(lengths.cumsum_(0), self.ranks.concatenate(own.indices))
            self.latest, self._latest_turn = own, turn
            self.seconds = time.perf_counter() - start
        return self.latest

    def for_layer(self, epoch: int, layer: int, hidden: Tensor) -> Adjacency:
        """A draw for training from a layer's input (the paper's Algorithm 3)."""
        start, seed = time.perf_counter(), derive_seed(self.seed, "train", epoch, layer)
        negatives = self._draw(self._hidden_features(hidden), seed)
        self._fallbacks = self._fallbacks + self.sampler.fallbacks
        self.seconds += time.perf_counter() - start
        return negatives

    def for_evaluation(
        self, measure: bool, layer: int = 0, hidden: Tensor | None = None
    ) -> tuple[Adjacency | None, Distant]:
        """The negatives of this rank's nodes, which depend only on each node's surroundings.

        Those from the features are drawn on the CPU, so that they are the same on any device.

        Args:
            measure: also give the weights with which to measure the mean message on this graph.
            layer: with ``hidden``, draw from this layer's input in place of the features.
            hidden: that input.

        Returns:
            The negatives from nearby, if the sampler has such, and the distant ones.
        """
        scale = self.graph.adjacency.scale[self._own]
        if hidden is None:
            local, counts = self._local
            return local, Distant(counts, scale, self._weights if measure else None)
        features, seed = self._hidden_features(hidden), derive_seed(self._fixed_seed, layer)
        local, counts = self._draw_local(features, seed)
        weights = self._mean_weights(features, seed) if measure else None
        return local, Distant(counts, scale, weights)

    @cached_property
    def features(self) -> Features:
        return Features(self.graph.x, self.graph.nonnegative)

    @cached_property
    def _device_features(self) -> Features:
        x = None if drawing_device(self.ranks.device).type == "cpu" else self.device_x()
        return self.features if x is None else Features(x, self.graph.nonnegative)

    def _hidden_features(self, hidden: Tensor) -> Features:
        if not self.sampler.reads_features:  # which still draws afresh
            return self.features
        features = Features(hidden.to(drawing_device(hidden.device)))
        if features.x.sum().isfinite():
            return features
        return Features(torch.ones_like(features.x))  # the loss will report the divergence

    def _draw(self, features: Features, seed: int) -> Adjacency:
        return self.sampler.draw(self.graph.adjacency, features, seed, self._shard)

    @cached_property
    def _local(self) -> tuple[Adjacency | None, Tensor]:
        return self._draw_local(self.features, self._fixed_seed)

    @cached_property
    def _weights(self) -> Tensor:
        return self._mean_weights(self.features, self._fixed_seed)

    def _draw_local(self, features: Features, seed: int) -> tuple[Adjacency | None, Tensor]:
        adjacency = self.graph.adjacency
        if not self.sampler.is_local:
            return None, self.sampler.wanted(adjacency.degree[self._own])
        # Knowing that no feature is negative speeds a draw up, but any node can change that.
        features = Features(features.x, nonnegative=False)
        return self.sampler.draw_local(adjacency, features, self._keys, seed, self._shard)

    def _mean_weights(self, features: Features, seed: int) -> Tensor:
        """How often each node is drawn, over the number of distant negatives that are wanted."""
        adjacency, nodes = self.graph.adjacency, self.graph.num_nodes
        if self.sampler.is_local:  # whose pools are topped up uniformly
            drawn, wanted = torch.ones(nodes, dtype=torch.int64), nodes
        else:
            own = self._draw(features, seed).indices.cpu().bincount(minlength=nodes)
            drawn, wanted = self.ranks.total(own), int(self.sampler.wanted(adjacency.degree).sum())
        return (drawn if nodes <= MOST_IN_MEANS else _thinned(drawn))[self._own] / wanted

    @cached_property
    def _keys(self) -> Tensor:
        return local_keys(self.graph)


def _thinned(counts: Tensor) -> Tensor:
    """The same total on a stratified sample, so that a mean does not depend on the whole graph."""
    ends, generator = counts.cumsum(0), torch.Generator().manual_seed(0)
    offsets = torch.rand(SAMPLED_FOR_MEANS, dtype=torch.float64, generator=generator)
    step = int(ends[-1]) / SAMPLED_FOR_MEANS
    chosen = torch.searchsorted(ends, (step * (torch.arange(len(offsets)) + offsets)).long() + 1)
    return step * chosen.bincount(minlength=len(counts))[: len(counts)]
