"""The base class of samplers that draw from a pool of candidates."""

from typing import get_args

from torch import Tensor

from d2gcn_kernels.dispatch import MAX_TRITON_SIZE
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives.pools import PoolKind, dfs_pools, global_pools
from d2gcn_pl.negatives.sampler import Sampler


class PooledSampler(Sampler):
    """A sampler that first narrows each node's non-neighbours down to a pool of candidates.

    Args:
        pool: ``dfs`` for nearby non-neighbours, found by a depth-first search. With ``global`` or
            ``all``, :meth:`pools` gives a random subset of the non-neighbours.
        pool_size: the maximum number of candidates in a pool.
        path_length: how many non-neighbours a ``dfs`` search finds. They and their neighbours form
            the pool.
        max_negatives: the maximum number of negatives per node.
    """

    def __init__(
        self,
        pool: PoolKind = "all",
        pool_size: int = 64,
        path_length: int = 5,
        max_negatives: int = 4,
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
        """Return how many negatives each of ``nodes`` gets, which is at most the pool size."""
        return self.counts(graph, nodes).clamp(max=self.pool_size)

    def pools(self, graph: Adjacency, nodes: Tensor, seed: int) -> tuple[Tensor, Tensor, Tensor]:
        """Build a pool of candidates for each of ``nodes``.

        Returns:
            The pools as ``[B, n]`` node numbers padded with -1, the size of each pool, and the
            number of negatives to draw from it.
        """
        counts = self.pool_counts(graph, nodes)
        if self.pool == "dfs":
            found = dfs_pools(graph, nodes, counts, self.pool_size, self.path_length, seed)
            return *found[:2], counts
        sizes = (graph.num_nodes - 1 - graph.degree[nodes]).clamp(max=self.pool_size)
        return global_pools(graph, nodes, sizes, seed), sizes, counts

    def local_pools(
        self, graph: Adjacency, nodes: Tensor, keys: Tensor, seed: int
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Build ``dfs`` pools for :meth:`sample_local`, which hold nearby nodes only.

        In training, a pool that is too small is topped up with random nodes from the whole graph.
        Here it is not. A node's number of negatives is instead divided between the pool and the
        nodes that would have been added, in proportion to how many there are of each.

        Returns:
            The three results of :meth:`pools`, and the number of negatives that each node would
            have drawn from the added nodes.
        """
        wanted = self.wanted(graph.degree[nodes]).clamp(max=self.pool_size)
        pools, sizes, full_sizes = dfs_pools(
            graph, nodes, wanted, self.pool_size, self.path_length, seed, keys
        )
        counts = (2 * wanted * sizes + full_sizes) // (2 * full_sizes)  # This rounds to nearest.
        return pools, sizes, counts, wanted - counts
