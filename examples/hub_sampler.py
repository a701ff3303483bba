"""A custom sampler. Use it with --data.negatives examples.hub_sampler.HubSampler"""

import torch
from torch import Tensor

from d2gcn_kernels import Features
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives.pooled import PooledSampler


class HubSampler(PooledSampler):
    def __init__(self, pool_size: int = 64) -> None:
        super().__init__("global", pool_size, path_length=1, max_negatives=16)

    def sample(self, graph: Adjacency, features: Features, nodes: Tensor, seed: int) -> Tensor:
        """Take the nodes of highest degree from each node's random pool."""
        pools, _, counts = self.pools(graph, nodes, seed)  # [B, n], padded with -1
        degree = graph.degree[pools].masked_fill(pools < 0, -1)
        ranked = pools.gather(1, degree.argsort(dim=1, descending=True, stable=True))
        return ranked.masked_fill(torch.arange(pools.shape[1]) >= counts[:, None], -1)
