"""Uniform negatives: the RGCN baseline, and the DPP's control on the same pool."""

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels import Features, derive_seed
from d2gcn_kernels.cpu.compiler import kernel
from d2gcn_kernels.cpu.random import start_stream
from d2gcn_kernels.cpu.sets import choose, table_size
from d2gcn_kernels.cpu.threads import run_in_threads
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives.pooled import PooledSampler
from d2gcn_pl.negatives.pools import PoolKind, global_pools


class UniformSampler(PooledSampler):
    """Draws each node's negatives uniformly, as in Kim and Oh 2021.

    Args:
        pool: ``global`` and ``all`` draw from all non-neighbours. ``dfs`` draws from the very pools
            that ``DPPSampler`` has at the same seed, which shows what the DPP itself adds.
        pool_size: the most candidates in a ``dfs`` pool.
        path_length: the non-neighbours that a ``dfs`` search finds before it adds their neighbours.
        max_negatives: a node gets its degree + 1 negatives, but no more than this.
    """

    reads_features = False

    def __init__(
        self,
        pool: PoolKind = "global",
        pool_size: int = 64,
        path_length: int = 5,
        max_negatives: int = 16,
    ) -> None:
        super().__init__(pool, pool_size, path_length, max_negatives)

    def sample(self, graph: Adjacency, features: Features, nodes: Tensor, seed: int) -> Tensor:
        if self.pool != "dfs":
            return global_pools(graph, nodes, self.counts(graph, nodes), seed)
        return uniform_members(*self.pools(graph, nodes, seed), nodes, seed)

    @property
    def is_local(self) -> bool:
        return self.pool == "dfs"

    def sample_local(
        self, graph: Adjacency, features: Features, nodes: Tensor, keys: Tensor, seed: int
    ) -> tuple[Tensor, Tensor]:
        pools, sizes, counts, distant = self.local_pools(graph, nodes, keys, seed)
        return uniform_members(pools, sizes, counts, keys, seed), distant


def uniform_members(
    pools: Tensor, sizes: Tensor, counts: Tensor, nodes: Tensor, seed: int
) -> Tensor:
    """``counts[b]`` of ``pools[b, :sizes[b]]``, as int32 ``[B, max count]`` padded with -1."""
    out = torch.full((len(nodes), int(counts.max())), -1, dtype=torch.int32)
    arrays = [t.numpy() for t in (pools, sizes, counts, nodes, out)]
    run_in_threads(_uniform_members, len(nodes), derive_seed(seed, "uniform"), *arrays, grain=4096)
    return out


@kernel
def _uniform_members(
    start: int,
    stop: int,
    seed: int,
    pools: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
    nodes: np.ndarray,
    out: np.ndarray,
) -> None:
    state, table = np.zeros(1, np.uint64), np.empty(table_size(out.shape[1]), np.int32)
    for b in range(start, stop):
        start_stream(state, seed, nodes[b])
        choose(state, sizes[b], counts[b], table, out[b])
        for j in range(counts[b]):
            out[b, j] = pools[b, out[b, j]]
