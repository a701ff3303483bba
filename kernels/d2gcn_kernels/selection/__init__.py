"""Exact DPP draws among nodes, straight from their features.

Rejection goes first: k candidates are proposed uniformly and accepted with probability
``det(L_S) / bound``, which reads k² kernel entries however many candidates there are. Where that is
not paying, a pool's whole kernel is factorised instead. The switch depends only on proposals that
were rejected, so it biases neither kind of draw.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from d2gcn_kernels.cosine import DIAGONAL, Features, set_sizes
from d2gcn_kernels.dispatch import Backend, implementation, per_problem
from d2gcn_kernels.seeds import derive_seed

NOT_FINITE = "The features hold NaN or infinity; replace them."


def sample_pools(
    features: Features,
    pools: Tensor,
    k: int | Tensor | None,
    sizes: Tensor | None = None,
    seed: int = 0,
    ids: Tensor | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """Draw from each pool's k-DPP under :func:`cosine_kernel`.

    Args:
        features: the rows that the pools name.
        pools: ``[B, n]`` row numbers. Beside features on a GPU, the pools, k and sizes may stay on
            the CPU, where checking them does not wait for the device.
        k: one size for all, ``[B]``, or ``None`` for the unconditioned DPP.
        sizes: ``[B]``. Pool b is ``pools[b, :sizes[b]]``.
        seed: any integer.
        ids: ``[B]``, by default 0 to B - 1. Draw b is a pure function of the seed, ``ids[b]`` and
            its pool, so a batch can be cut up in any way.
        backend: ``auto`` goes by the device of the features.

    Returns:
        int32 ``[B, max k]`` (``[B, n]`` if k is ``None``): the drawn row numbers, then -1.
    """
    pools = features.check_members(pools)
    kernels = implementation(__name__, backend, features.x.device, pools.shape[1])
    ids = torch.arange(len(pools), device=pools.device) if ids is None else ids.long().contiguous()
    if ids.shape != (len(pools),):
        raise ValueError(f"ids has shape {list(ids.shape)}; it must be [{len(pools)}].")
    job = _job(features, k, set_sizes(sizes, pools), pools.shape[1], seed, ids)
    if job.out.numel():
        kernels.from_pools(job, pools)
    return job.out


def sample_strangers(
    features: Features,
    indptr: Tensor,
    indices: Tensor,
    nodes: Tensor,
    k: int | Tensor | None,
    pool_size: int = 64,
    pooled: bool = False,
    seed: int = 0,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """Draw from each node's k-DPP over its strangers: all nodes but itself and its neighbours.

    The cost does not grow with the graph. A node whose proposals stand little chance falls back on
    the k-DPP of a random pool of strangers, which is the same law only if the pool holds them all.

    Args:
        features: a row for each of the graph's N nodes.
        indptr: ``[N + 1]``, on the CPU. Node i's neighbours are ``indices[indptr[i]:indptr[i+1]]``.
        indices: on the CPU. Each list must be sorted, with no repeat and no self-loop.
        nodes: ``[B]``, on the CPU. A draw is a pure function of the seed and its node.
        k: one size for all or ``[B]``, at most ``pool_size``. If ``pooled``, also ``None``.
        pool_size: the most strangers in a pool.
        pooled: every node draws from its pool, and none is counted as falling back.
        seed: any integer.
        backend: ``auto`` goes by the device of the features.

    Returns:
        The draws as :func:`sample_pools` gives them, and bool ``[B]``: which nodes fell back.
    """
    kernels = implementation(__name__, backend, features.x.device, pool_size)
    if k is None and not pooled:
        raise ValueError("A DPP over all strangers needs a size; give k, or pooled=True.")
    if len(indptr) != len(features.x) + 1:
        raise ValueError(f"The graph has {len(indptr) - 1} nodes, the features {len(features.x)}.")
    if nodes.dim() != 1 or not (indptr.is_cpu and indices.is_cpu and nodes.is_cpu):
        raise ValueError("The graph and the nodes must be vectors on the CPU.")
    per_problem("nodes", nodes, len(indptr) - 2, nodes)
    indptr, indices, nodes = indptr.long(), indices.int().contiguous(), nodes.long().contiguous()
    degree = indptr.index_select(0, nodes + 1) - indptr.index_select(0, nodes)
    sizes = (len(indptr) - 2 - degree).clamp(0, pool_size).int()
    n = int(sizes.max()) if len(nodes) else 0
    job = _job(features, k, sizes, n, derive_seed(seed, "dpp"), nodes)
    fallbacks = torch.zeros(len(nodes), dtype=torch.bool, device=job.out.device)
    if job.out.numel():
        kernels.from_strangers(job, indptr, indices, seed, None if pooled else fallbacks)
    return job.out, fallbacks


class Job(NamedTuple):
    """The checked arguments that a back end gets."""

    features: Features
    counts: Tensor | None  # int32 [B]: k
    sizes: Tensor  # int32 [B]: of the pools
    seed: int
    ids: Tensor  # int64 [B]
    bounds: list[float]  # log_det_bound of each k
    out: Tensor  # int32 [B, max k], all -1, on the device of the features


def _job(
    features: Features, k: int | Tensor | None, sizes: Tensor, n: int, seed: int, ids: Tensor
) -> Job:
    counts = None if k is None else per_problem("k", k, sizes, sizes)
    width = n if counts is None or len(ids) == 0 else int(counts.max())
    out = torch.full((len(ids), width), -1, dtype=torch.int32, device=features.x.device)
    bounds = [log_det_bound(size, features.nonnegative) for size in range(width + 1)]
    return Job(features, counts, sizes, derive_seed(seed), ids, bounds, out)


def log_det_bound(k: int, nonnegative: bool) -> float:
    """An upper bound on ``log det(L_S)`` for any k rows, far tighter than Hadamard's.

    log det is concave, so averaging L_S over all orders of its rows can only raise it. The average
    has one value ρ off its diagonal, and its determinant falls as ρ grows. The mean cosine of k
    vectors is at least -1 / (k - 1), or 0 if none has a negative entry, and by Jensen's inequality
    ρ is at least the kernel's value there.
    """
    if k < 2:
        return k * math.log(DIAGONAL)
    rho = math.exp(-1 if nonnegative else -1 - 1 / (k - 1))
    return (k - 1) * math.log(DIAGONAL - rho) + math.log(DIAGONAL + (k - 1) * rho)
