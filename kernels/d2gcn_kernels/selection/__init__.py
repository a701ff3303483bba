"""Exact DPP draws of nodes, computed directly from their features.

Rejection sampling is tried first. It proposes k candidates uniformly and accepts them with
probability ``det(L_S) / bound``, which needs k² kernel entries however many candidates there are.
If proposals are rarely accepted, the whole kernel of a candidate pool is factorised instead. That
switch depends only on rejected proposals, so it biases neither kind of draw.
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
    """Draw k nodes from each pool of candidates, by the k-DPP of its :func:`cosine_kernel`.

    Args:
        features: the features of all nodes.
        pools: the ``[B, n]`` node numbers of each pool. If the features are on a GPU, ``pools``,
            ``k`` and ``sizes`` may stay on the CPU, so that checking them does not wait for the
            GPU.
        k: one subset size for all pools, or ``[B]`` sizes. With ``None`` the size is random too.
        sizes: the ``[B]`` sizes of the pools, by default all n. Pool b is ``pools[b, :sizes[b]]``.
        seed: any integer.
        ids: ``[B]`` ids for the random streams, by default 0 to B - 1. Draw b depends only on the
            seed, ``ids[b]`` and its pool, so a batch can be split in any way.
        backend: ``auto`` chooses by the device of the features.

    Returns:
        The drawn node numbers as int32 ``[B, max k]``, padded with -1. If k is ``None``, the shape
        is ``[B, n]``.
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
    """Draw k non-neighbours of each node, by the k-DPP over all of its non-neighbours.

    The "strangers" of the name are those non-neighbours: all nodes except the node itself and its
    neighbours. The cost does not grow with the graph. If a node's proposals are rarely accepted, it
    falls back to the k-DPP of a random pool of non-neighbours. That is the same distribution only
    if the pool holds all of them.

    Args:
        features: the features of the graph's N nodes.
        indptr: the graph's ``[N + 1]`` CSR row pointers, on the CPU. The neighbours of node i are
            ``indices[indptr[i]:indptr[i+1]]``.
        indices: the neighbour lists, on the CPU. Each must be sorted, and have no duplicate and no
            self-loop.
        nodes: the ``[B]`` nodes to draw for, on the CPU. A node's draw does not depend on the other
            nodes in the batch.
        k: one subset size for all nodes or ``[B]`` sizes, at most ``pool_size``. If ``pooled`` is
            true, ``None`` makes the size random.
        pool_size: the maximum number of non-neighbours in a pool.
        pooled: draw every node's subset from a random pool. This does not count as a fallback.
        seed: any integer.
        backend: ``auto`` chooses by the device of the features.

    Returns:
        The draws in the format of :func:`sample_pools`, and a bool ``[B]`` mask of the nodes that
        fell back.
    """
    kernels = implementation(__name__, backend, features.x.device, pool_size)
    if k is None and not pooled:
        raise ValueError("A DPP over all non-neighbours needs a size; give k, or pooled=True.")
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
        kernels.from_non_neighbors(job, indptr, indices, seed, None if pooled else fallbacks)
    return job.out, fallbacks


class Job(NamedTuple):
    """The checked arguments that a back end gets."""

    features: Features
    counts: Tensor | None  # int32 [B]: each problem's k
    sizes: Tensor  # int32 [B]: the size of each pool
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
    """Return an upper bound on ``log det(L_S)`` for any k rows, far tighter than Hadamard's.

    log det is concave, so averaging L_S over all permutations of its items can only raise it. All
    off-diagonal entries of the average have one value ρ, and its determinant falls as ρ grows. The
    mean cosine of k vectors is at least -1 / (k - 1), or 0 if none has a negative entry. By
    Jensen's inequality, ρ is at least the kernel's value at that cosine.
    """
    if k < 2:
        return k * math.log(DIAGONAL)
    rho = math.exp(-1 if nonnegative else -1 - 1 / (k - 1))
    return (k - 1) * math.log(DIAGONAL - rho) + math.log(DIAGONAL + (k - 1) * rho)
