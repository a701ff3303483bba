"""Node embeddings that need neither labels nor a model: features, smoothed over the graph."""

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.data.matrices import row_chunks, to_scipy
from d2gcn_pl.graph import Adjacency, Graph

WIDTH = 128
STEPS = 10
RESTART = 0.15
_FITTED_ROWS = 10_000
_COLUMNS_AT_ONCE = 32


def embed(graph: Graph) -> Tensor:
    """The centred features after personalised PageRank (as in APPNP), in rows of unit length."""
    h = _narrowed(graph.x)
    h -= h.mean(0)
    for columns in h.split(_COLUMNS_AT_ONCE, 1):
        columns.copy_(_propagated(columns, graph.adjacency))
    return h.div_(h.norm(dim=1, keepdim=True).clamp(min=1e-12))


def _narrowed(x: Tensor) -> Tensor:
    """A dense copy of ``x``, projected on its first singular vectors if it is over ``WIDTH``."""
    if x.shape[1] <= WIDTH:
        return x.to_dense().to(torch.float32, copy=True)
    from sklearn.utils.extmath import randomized_svd

    rows = np.sort(np.random.default_rng(0).permutation(len(x))[:_FITTED_ROWS])
    sample = to_scipy(x)[rows] if x.is_sparse_csr else x[rows].float().numpy()
    basis = randomized_svd(sample, WIDTH, n_iter=3, random_state=0)[2].T
    if x.is_sparse_csr:
        return torch.from_numpy(to_scipy(x) @ basis)
    return torch.cat([chunk.float() @ torch.from_numpy(basis) for chunk in row_chunks(x)])


def _propagated(x: Tensor, adjacency: Adjacency) -> Tensor:
    weight = torch.ones(len(adjacency.indices)) if adjacency.weight is None else adjacency.weight
    edges, scale = adjacency.to_scipy(weight.numpy()), adjacency.scale[:, None]
    h = x.contiguous()
    for _ in range(STEPS):
        sent = scale * h
        h = torch.from_numpy(edges @ sent.numpy()).add_(sent).mul_(scale).lerp_(x, RESTART)
    return h
