"""Diverse negatives: an exact DPP draw from each node's pool."""

from torch import Tensor

from d2gcn_kernels import Features, derive_seed, sample_pools
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives.pooled import PooledSampler
from d2gcn_pl.negatives.pools import PoolKind


class DPPSampler(PooledSampler):
    """Draws each node's negatives from a DPP over its pool, so that they differ from each other.

    A subset S has probability ∝ ``det(L_S)``, with ``L = exp(cos - 1) + 0.01·I`` on the features
    (Duan et al. 2022, eq. 5 and 6).

    Args:
        pool: ``global`` is random non-neighbours; ``dfs`` is the paper's Algorithm 2.
        pool_size: the most candidates that a node has.
        path_length: the non-neighbours that a ``dfs`` search finds before it adds their neighbours.
        max_negatives: a node gets its degree + 1 negatives, but no more than this.
        fixed_size: false leaves the number to the DPP (eq. 6), and ignores ``max_negatives``.
    """

    def __init__(
        self,
        pool: PoolKind = "global",
        pool_size: int = 64,
        path_length: int = 5,
        max_negatives: int = 16,
        fixed_size: bool = True,
    ) -> None:
        super().__init__(pool, pool_size, path_length, max_negatives)
        self.fixed_size = fixed_size

    @property
    def capacity(self) -> int:
        return self.max_negatives if self.fixed_size else self.pool_size

    def sample(self, graph: Adjacency, features: Features, nodes: Tensor, seed: int) -> Tensor:
        pools, sizes, counts, ids = (
            tensor.to(features.x.device) for tensor in (*self.pools(graph, nodes, seed), nodes)
        )
        k = counts if self.fixed_size else None
        return sample_pools(features, pools, k, sizes, derive_seed(seed, "dpp"), ids)
