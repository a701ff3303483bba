"""What samplers that draw from a pool share."""

from typing import get_args

from torch import Tensor

from d2gcn_kernels.dispatch import MAX_TRITON_SIZE
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives.pools import PoolKind, dfs_pools, global_pools, local_dfs_pools
from d2gcn_pl.negatives.sampler import Sampler


class PooledSampler(Sampler):
    """A sampler that first narrows each node's non-neighbours to a pool of candidates."""

    def __init__(
        self, pool: PoolKind, pool_size: int, path_length: int, max_negatives: int
    ) -> None:
        super().__init__(max_negatives)
        if pool not in get_args(PoolKind):
            raise InputError(f"pool is {pool!r}; choose one of {get_args(PoolKind)}.")
        require_range("pool_size", pool_size, 1, MAX_TRITON_SIZE)
        require_range("path_length", path_length, 1)
        self.pool = pool
        self.pool_size = pool_size
        self.path_length = path_length

    def pool_counts(self, graph: Adjacency, nodes: Tensor) -> Tensor:
        """k for each of ``nodes``, within the size of a pool."""
        return self.counts(graph, nodes).clamp(max=self.pool_size)

    def pools(self, graph: Adjacency, nodes: Tensor, seed: int) -> tuple[Tensor, Tensor, Tensor]:
        """The pools of ``nodes`` as ``[B, n]`` padded with -1, their sizes, and each one's k."""
        counts = self.pool_counts(graph, nodes)
        if self.pool == "dfs":
            return *dfs_pools(graph, nodes, counts, self.pool_size, self.path_length, seed), counts
        sizes = (graph.num_nodes - 1 - graph.degree[nodes]).clamp(max=self.pool_size)
        return global_pools(graph, nodes, sizes, seed), sizes, counts

    def local_pools(
        self, graph: Adjacency, nodes: Tensor, keys: Tensor, seed: int
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """As :meth:`pools`, for :meth:`sample_local`: ``dfs`` pools that are not topped up.

        Each k is split in proportion between the pool and the nodes that would have topped it up.
        The fourth result is the latter's part.
        """
        wanted = self.wanted(graph.degree[nodes]).clamp(max=self.pool_size)
        pools, sizes, full_sizes = local_dfs_pools(
            graph, nodes, keys, wanted, self.pool_size, self.path_length, seed
        )
        counts = (2 * wanted * sizes + full_sizes) // (2 * full_sizes)  # rounded
        return pools, sizes, counts, wanted - counts
