"""Samplers of negatives. Each has its own file, and implements :class:`Sampler`."""

import torch
from torch import Tensor

from d2gcn_kernels import Features
from d2gcn_pl.graph import Adjacency, check_features
from d2gcn_pl.negatives.device import drawing_device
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

    They are drawn on the GPU that holds ``x`` if Triton runs there, and otherwise on the CPU.

    Args:
        edge_index: the ``[2, E]`` edges. An edge in either direction makes two nodes neighbours.
        x: the ``[N, F]`` features or hidden states, dense or sparse.
        seed: the random seed. The same seed gives the same draw, with any number of threads.
        sampler: the sampler to use. The default is ``DPPSampler()``, as in training.

    Returns:
        A ``[2, M]`` tensor on the device of ``x``. Row 0 holds the negatives, and row 1 the nodes
        that drew them.
    """
    rows = x.detach().to(drawing_device(x.device))
    rows = rows if rows.layout == torch.strided else rows.to_sparse_csr()
    check_features(rows, len(rows))
    graph = Adjacency.from_edges(edge_index, len(rows))
    return (sampler or DPPSampler()).draw(graph, Features(rows), seed).edge_index().to(x.device)
