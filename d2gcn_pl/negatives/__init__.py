"""Samplers of negatives, one a file, behind :class:`Sampler`."""

import torch
from torch import Tensor

from d2gcn_kernels import Features
from d2gcn_pl.graph import Adjacency, check_features
from d2gcn_pl.negatives.dpp import DPPSampler
from d2gcn_pl.negatives.metropolis import MetropolisSampler
from d2gcn_pl.negatives.pagerank import PageRankSampler
from d2gcn_pl.negatives.sampler import Sampler
from d2gcn_pl.negatives.uniform import UniformSampler

__all__ = [
    "DPPSampler",
    "MetropolisSampler",
    "PageRankSampler",
    "Sampler",
    "UniformSampler",
    "draw_negatives",
]


def draw_negatives(
    edge_index: Tensor, x: Tensor, seed: int = 0, sampler: Sampler | None = None
) -> Tensor:
    """Draw negatives for every node of a graph.

    Args:
        edge_index: ``[2, E]``. An edge in either direction makes two nodes neighbours.
        x: ``[N, F]`` features or hidden states, dense or sparse.
        seed: the same seed gives the same draw, at any thread count.
        sampler: by default, :class:`DPPSampler` with its own defaults.

    Returns:
        ``[2, M]`` on the device of ``x``: row 0 is the negative, and row 1 the node that drew it.
    """
    x = x if x.layout == torch.strided else x.to_sparse_csr()
    check_features(x.detach(), len(x))
    graph = Adjacency.from_edges(edge_index, len(x))
    return (sampler or DPPSampler()).draw(graph, Features(x), seed).edge_index()
