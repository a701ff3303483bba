"""Uniform negatives: the RGCN baseline, and a control for the DPP on the same pools."""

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
from d2gcn_pl.negatives.pools import global_pools


class UniformSampler(PooledSampler):
    """Draws each node's negatives uniformly at random (Kim and Oh 2021).

    Args:
        pool: the candidates to draw from. ``all`` and ``global`` both mean every non-neighbour.
            ``dfs`` means nearby non-neighbours, in the same pools that ``DPPSampler`` builds from
            the same seed, so comparing the two shows what the DPP adds.
        pool_size: the maximum number of candidates in a ``dfs`` pool.
        path_length: how many non-neighbours a ``dfs`` search finds. They and their neighbours form
            the pool.
        max_negatives: the maximum number of negatives per node. Up to this limit, a node gets its
            degree + 1.
    """

    reads_features = False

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
    """Draw ``counts[b]`` of ``pools[b, :sizes[b]]`` uniformly, as int32 rows padded with -1."""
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
