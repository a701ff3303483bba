"""Measures how diverse the drawn negatives are."""

import torch
from torch import Tensor

from d2gcn_kernels import Features, cosine_kernel, logdet
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives.pools import global_pools

MAX_NODES = 2048


def diversity(
    graph: Adjacency, features: Features, negatives: Adjacency, seed: int = 0
) -> tuple[float, float]:
    """Return the mean ``log det(L_S)`` of the nodes' negatives, and of uniform ones to compare.

    For the second value, each node gets the same number of non-neighbours, drawn uniformly. A large
    graph is measured on ``MAX_NODES`` evenly spaced nodes. The features must be on the CPU.
    """
    nodes = torch.arange(0, graph.num_nodes, -(-graph.num_nodes // MAX_NODES))
    indptr, device = negatives.indptr.cpu(), negatives.indices.device
    sizes = indptr[nodes + 1] - indptr[nodes]
    places = indptr[nodes, None] + torch.arange(int(sizes.max()))
    drawn = negatives.indices[places.clamp(max=len(negatives.indices) - 1).to(device)].cpu()

    def mean_logdet(members: Tensor) -> float:
        return float(logdet(cosine_kernel(features, members, sizes), sizes).mean())

    return mean_logdet(drawn), mean_logdet(global_pools(graph, nodes, sizes, seed))
