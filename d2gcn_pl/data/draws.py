"""Which negatives each epoch gets."""

import time
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from d2gcn_kernels import Features, derive_seed
from d2gcn_pl.graph import Adjacency, Graph
from d2gcn_pl.negatives import Sampler
from d2gcn_pl.ranks import Ranks


class Draws:
    """Negatives as a pure function of the seed and the epoch, so that no hook has to run on time.

    Training's are drawn on the GPU if ``device_x`` gives a copy of the features there.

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

    @property
    def fallbacks(self) -> int:
        """How many nodes, over all ranks, took the sampler's way out in the last epoch's draws.

        Reading it waits for a GPU, but not for other ranks.
        """
        return int(self._fallbacks)

    def for_epoch(self, epoch: int) -> Adjacency:
        """Every node's negatives. Each rank draws its share, on its own device."""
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

    @cached_property
    def for_evaluation(self) -> Adjacency:
        """The fixed negatives of this rank's share of the nodes.

        They are drawn on the CPU, so that a checkpoint gives the same answer on any device.
        """
        return self._draw(self.features, derive_seed(self.seed, "evaluate"))

    def for_layer(self, epoch: int | None, layer: int, rows: Tensor) -> Adjacency:
        """Algorithm 3: a draw from a hidden layer's input. ``epoch`` is ``None`` in evaluation."""
        start = time.perf_counter()
        features = self.features  # a sampler that reads no rows still draws afresh
        if self.sampler.reads_features:
            features = Features(rows if rows.is_cuda else rows.cpu())
            if not features.x.sum().isfinite():  # the loss will report that training has diverged
                features = Features(torch.ones_like(features.x))
        if epoch is None:
            return self._draw(features, derive_seed(self.seed, "evaluate", layer))
        negatives = self._draw(features, derive_seed(self.seed, "train", epoch, layer))
        self._fallbacks = self._fallbacks + self.sampler.fallbacks
        self.seconds += time.perf_counter() - start
        return negatives

    @cached_property
    def features(self) -> Features:
        return Features(self.graph.x, self.graph.nonnegative)

    @cached_property
    def _device_features(self) -> Features:
        x = self.device_x()
        return self.features if x is None else Features(x, self.graph.nonnegative)

    def _draw(self, features: Features, seed: int) -> Adjacency:
        share = self.ranks.share(self.graph.num_nodes)
        return self.sampler.draw(self.graph.adjacency, features, seed, share)
