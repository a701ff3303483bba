"""Diverse negatives, drawn exactly from a determinantal point process (DPP)."""

import torch
from torch import Tensor

from d2gcn_kernels import Features, derive_seed, sample_pools, sample_strangers
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives.pooled import PooledSampler
from d2gcn_pl.negatives.pools import PoolKind


class DPPSampler(PooledSampler):
    """Draws each node's negatives from a determinantal point process, so that they are diverse.

    A subset S of the candidates has probability ∝ ``det(L_S)``, where ``L = exp(cos - 1) + 0.01·I``
    is computed from the cosine similarities of their features (Duan et al. 2022, eq. 5 and 6).

    Args:
        pool: the candidates to draw from. ``all`` is every non-neighbour (the paper's Algorithm 1),
            and falls back to ``global`` for a node whose exact draw would be slow. ``global`` is a
            random subset of the non-neighbours. ``dfs`` is nearby non-neighbours, found by a
            depth-first search (the paper's Algorithm 2).
        pool_size: the maximum number of candidates in a ``global`` or ``dfs`` pool. It also limits
            the number of negatives.
        path_length: how many non-neighbours a ``dfs`` search finds. They and their neighbours form
            the pool.
        max_negatives: the maximum number of negatives per node. Up to this limit, a node gets its
            degree + 1.
        fixed_size: if false, the DPP also chooses the number of negatives (eq. 6), and
            ``max_negatives`` is ignored. That needs a bounded pool, so ``all`` then means
            ``global``.
    """

    def __init__(
        self,
        pool: PoolKind = "all",
        pool_size: int = 64,
        path_length: int = 5,
        max_negatives: int = 4,
        fixed_size: bool = True,
    ) -> None:
        super().__init__(pool, pool_size, path_length, max_negatives)
        self.fixed_size = fixed_size

    @property
    def capacity(self) -> int:
        return self.max_negatives if self.fixed_size else self.pool_size

    def wanted(self, degree: Tensor) -> Tensor:
        if self.fixed_size or self.is_local:
            return super().wanted(degree)
        # Any constant works here, because the mean message is measured relative to this count.
        return torch.ones_like(degree)

    def total(self, graph: Adjacency, nodes: Tensor) -> int | None:
        return int(self.pool_counts(graph, nodes).sum()) if self.fixed_size else None

    def sample(self, graph: Adjacency, features: Features, nodes: Tensor, seed: int) -> Tensor:
        k = self.pool_counts(graph, nodes) if self.fixed_size else None
        if self.pool == "dfs":
            pools, sizes, _ = self.pools(graph, nodes, seed)
            return sample_pools(features, pools, k, sizes, derive_seed(seed, "dpp"), nodes)
        pooled = self.pool == "global" or not self.fixed_size
        drawn, fell_back = sample_strangers(
            features, graph.indptr, graph.indices, nodes, k, self.pool_size, pooled, seed
        )
        self.fallbacks = self.fallbacks + fell_back.sum()
        return drawn

    @property
    def is_local(self) -> bool:
        return self.pool == "dfs"

    def sample_local(
        self, graph: Adjacency, features: Features, nodes: Tensor, keys: Tensor, seed: int
    ) -> tuple[Tensor, Tensor]:
        pools, sizes, counts, distant = self.local_pools(graph, nodes, keys, seed)
        k = counts if self.fixed_size else None
        return sample_pools(features, pools, k, sizes, derive_seed(seed, "dpp"), keys), distant
