"""Exact DPP draws from pools of nodes, straight from their features.

Rejection goes first: k members are proposed uniformly and accepted with probability
``det(L_S) / bound``, which reads k² kernel entries whatever the pool's size. Where that is not
paying, the pool's whole kernel is factorised instead. Both are exact, and the switch depends only
on proposals that were rejected, so the mixture is exact too.
"""

import math

import torch
from torch import Tensor

from d2gcn_kernels.cosine import DIAGONAL, Features, set_sizes
from d2gcn_kernels.dispatch import Backend, implementation, per_problem
from d2gcn_kernels.seeds import derive_seed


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
        pools: ``[B, n]`` row numbers.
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
    kernel = implementation(__name__, backend, pools.device, pools.shape[1]).sample
    sizes = set_sizes(sizes, pools)
    counts = None if k is None else per_problem("k", k, sizes, pools)
    ids = torch.arange(len(pools), device=pools.device) if ids is None else ids.long().contiguous()
    if ids.shape != (len(pools),):
        raise ValueError(f"ids has shape {list(ids.shape)}; it must be [{len(pools)}].")
    width = pools.shape[1] if counts is None or len(pools) == 0 else int(counts.max())
    out = torch.full((len(pools), width), -1, dtype=torch.int32, device=pools.device)
    bounds = [log_det_bound(size, features.nonnegative) for size in range(width + 1)]
    kernel(features, pools, counts, sizes, derive_seed(seed), ids, bounds, out)
    return out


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
