"""Draws with Numba: rejection while it pays, then factorisation of a pool.

Rejection starts with an allowance of proposals, and each one's chance of acceptance buys more.
"""

import numpy as np
from torch import Tensor

from d2gcn_kernels.cosine.cpu import Rows, fill_by_pairs, fill_kernel, rows_of
from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.lanes import WIDTH, padded
from d2gcn_kernels.cpu.ldl import factorise
from d2gcn_kernels.cpu.neighbors import are_strangers, random_pools, uniform_strangers
from d2gcn_kernels.cpu.random import below, start_stream, uniform
from d2gcn_kernels.cpu.sets import table_size
from d2gcn_kernels.cpu.threads import run_in_threads
from d2gcn_kernels.dpp.cpu import FREE, counts_or_free, draw, workspace
from d2gcn_kernels.seeds import derive_seed
from d2gcn_kernels.selection import NOT_FINITE, Job

_FREE_PROPOSALS = 2
_FACTORISATION_COST = 4  # times n / k proposals
# Only rejection is exact over all strangers, so it is kept up for longer. A proposal is k² entries.
_FREE_ENTRIES = 512
_FALLBACK_ENTRIES = 8192


def from_pools(job: Job, pools: Tensor) -> None:
    """Fill ``job.out``. See :func:`d2gcn_kernels.sample_pools`."""
    counts = counts_or_free(job.counts, job.sizes).long()
    tensors = pools, counts, job.sizes.long(), job.ids, job.out
    arrays = [np.array(job.bounds), *(tensor.numpy() for tensor in tensors)]
    run_in_threads(_from_pools, len(pools), rows_of(job.features), job.seed, *arrays)


def from_strangers(
    job: Job, indptr: Tensor, indices: Tensor, pool_seed: int, fallbacks: Tensor | None
) -> None:
    """Fill ``job.out`` and ``fallbacks``. See :func:`d2gcn_kernels.sample_strangers`."""
    if fallbacks is not None and job.counts is not None:
        tensors = indptr, indices, job.ids, job.counts.long(), job.out, fallbacks
        arrays = [np.array(job.bounds), *(tensor.numpy() for tensor in tensors)]
        seed = derive_seed(job.seed, "all")  # a fallback must not meet the coins that sent it there
        run_in_threads(_from_strangers, len(job.ids), rows_of(job.features), seed, *arrays)
        if not fallbacks.any():
            return
        job = job._replace(counts=job.counts * fallbacks, sizes=job.sizes * fallbacks)
    from_pools(job, random_pools(indptr, indices, job.ids, job.sizes, pool_seed))


@kernel
def _from_pools(
    start: int,
    stop: int,
    rows: Rows,
    seed: int,
    bounds: np.ndarray,
    pools: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
    ids: np.ndarray,
    out: np.ndarray,
) -> None:
    width = padded(pools.shape[1])
    l, work = np.zeros((width, width)), workspace(width)
    panel, scratch = np.zeros((rows.num_features, WIDTH), np.float32), np.zeros(width)
    pool, chosen = np.zeros(width, np.int32), np.zeros(width, np.bool_)
    state = np.zeros(1, np.uint64)
    for b in range(start, stop):
        n, k = sizes[b], counts[b]
        start_stream(state, seed, ids[b])
        for j in range(n):
            pool[j] = pools[b, j]

        accepted = k == 0 or k == n
        allowance = 0.0 if k == FREE else _FREE_PROPOSALS
        while not accepted and allowance >= 1:
            for j in range(k):
                other = j + below(state, n - j)
                pool[j], pool[other] = pool[other], pool[j]
            fill_kernel(rows, pool, k, panel, l, whole=np.False_)
            chance = _chance(l, k, bounds, scratch)
            accepted = uniform(state) < chance
            allowance += chance * _FACTORISATION_COST * n / k - 1

        if not accepted:
            fill_kernel(rows, pool, n, panel, l, whole=np.True_)
            if not draw(l, n, k, 0.0, state, work, chosen):
                raise ValueError(NOT_FINITE)
            k = 0
            for j in range(n):
                pool[k] = pool[j]
                k += chosen[j]
        for j in range(k):
            out[b, j] = pool[j]


@kernel
def _from_strangers(
    start: int,
    stop: int,
    rows: Rows,
    seed: int,
    bounds: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    nodes: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
    fallbacks: np.ndarray,
) -> None:
    others, width, sparse = len(indptr) - 2, padded(out.shape[1]), len(rows.indptr) > 0
    shape = (rows.num_features, WIDTH) if sparse else (width, padded(rows.num_features))
    units, l, scratch = np.zeros(shape, np.float32), np.zeros((width, width)), np.zeros(width)
    members, table = np.zeros(width, np.int32), np.zeros(table_size(out.shape[1]), np.int32)
    state = np.zeros(1, np.uint64)
    for b in range(start, stop):
        node, k = nodes[b], counts[b]
        neighbors = indices[indptr[node] : indptr[node + 1]]
        # Where proposals seldom hold a neighbour, it is cheaper to look only in those that pass.
        avoided = neighbors[: 0 if 8 * k * len(neighbors) < others else len(neighbors)]
        start_stream(state, seed, node)
        accepted, allowance = False, 1 + _FREE_ENTRIES / (k * k)
        while not accepted and allowance >= 1:
            uniform_strangers(state, node, avoided, others, k, table, members)
            chance = 1.0
            if 1 < k < others - len(avoided):
                if sparse:
                    fill_kernel(rows, members, k, units, l, whole=np.False_)
                else:
                    fill_by_pairs(rows, members, k, units, l)
                chance = _chance(l, k, bounds, scratch)
            accepted = uniform(state) < chance and are_strangers(node, neighbors, members, k)
            allowance += chance * _FALLBACK_ENTRIES / (k * k) - 1
        fallbacks[b] = not accepted
        for j in range(k * accepted):
            out[b, j] = members[j]


@routine
def _chance(l: np.ndarray, k: int, bounds: np.ndarray, scratch: np.ndarray) -> float:
    """The probability with which a proposal whose kernel is ``l`` is accepted."""
    return np.exp(factorise(l, scratch, k) - bounds[k])
