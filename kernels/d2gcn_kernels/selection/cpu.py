"""DPP draws of nodes with Numba: rejection sampling first, then factorisation of a pool.

Rejection sampling starts with a budget of proposals. Each proposal costs 1, and adds to the budget
in proportion to its acceptance probability. When the budget runs out, the pool is factorised.

Over all non-neighbours, a node that has budget to spare first screens each proposal by a cheap
ceiling on its determinant. That rejects only what the determinant itself would reject.
"""

import numpy as np
from torch import Tensor

from d2gcn_kernels.cosine.cpu import (
    Rows,
    det_ceiling,
    fill_by_pairs,
    fill_kernel,
    rows_of,
    typical_direction,
)
from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.lanes import WIDTH, padded
from d2gcn_kernels.cpu.ldl import factorise
from d2gcn_kernels.cpu.neighbors import are_non_neighbors, random_pools, uniform_non_neighbors
from d2gcn_kernels.cpu.random import below, start_stream, uniform
from d2gcn_kernels.cpu.sets import table_size
from d2gcn_kernels.cpu.threads import run_in_threads
from d2gcn_kernels.dpp.cpu import ANY_SIZE, counts_or_any_size, draw, workspace
from d2gcn_kernels.seeds import derive_seed
from d2gcn_kernels.selection import NOT_FINITE, Job

_INITIAL_PROPOSALS = 2
_FACTORISATION_COST = 4  # A factorisation costs this many times n / k proposals.
# Over all non-neighbours, only rejection sampling is exact, so it gets a larger budget. These two
# constants count kernel entries, of which a proposal needs k².
_INITIAL_ENTRIES = 512
_FALLBACK_ENTRIES = 8192
_UNSCREENED_PROPOSALS = 6  # Screening gains nothing for a node whose proposals are often accepted.


def from_pools(job: Job, pools: Tensor) -> None:
    """Fill ``job.out``. See :func:`d2gcn_kernels.sample_pools`."""
    counts = counts_or_any_size(job.counts, job.sizes).long()
    tensors = pools, counts, job.sizes.long(), job.ids, job.out
    arrays = [np.array(job.bounds), *(tensor.numpy() for tensor in tensors)]
    run_in_threads(_from_pools, len(pools), rows_of(job.features), job.seed, *arrays)


def from_non_neighbors(
    job: Job, indptr: Tensor, indices: Tensor, pool_seed: int, fallbacks: Tensor | None
) -> None:
    """Fill ``job.out`` and ``fallbacks``. See :func:`d2gcn_kernels.sample_strangers`."""
    if fallbacks is not None and job.counts is not None:
        tensors = indptr, indices, job.ids, job.counts.long(), job.out, fallbacks
        arrays = [np.array(job.bounds), *(tensor.numpy() for tensor in tensors)]
        # A fallback must not reuse the random numbers that caused it, so the seeds differ.
        seed, rows = derive_seed(job.seed, "all"), rows_of(job.features)
        screen = typical_direction(rows), np.zeros(len(rows.scales), np.float32)
        run_in_threads(_from_non_neighbors, len(job.ids), rows, seed, *screen, *arrays)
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
        budget = 0.0 if k == ANY_SIZE else _INITIAL_PROPOSALS
        while not accepted and budget >= 1:
            for j in range(k):
                other = j + below(state, n - j)
                pool[j], pool[other] = pool[other], pool[j]
            fill_kernel(rows, pool, k, panel, l, whole=np.False_)
            acceptance = _acceptance_probability(l, k, bounds, scratch)
            accepted = uniform(state) < acceptance
            budget += acceptance * _FACTORISATION_COST * n / k - 1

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
def _from_non_neighbors(
    start: int,
    stop: int,
    rows: Rows,
    seed: int,
    centre: np.ndarray,
    cotangents: np.ndarray,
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
    state, limits = np.zeros(1, np.uint64), np.exp(bounds)
    for b in range(start, stop):
        node, k = nodes[b], counts[b]
        neighbors = indices[indptr[node] : indptr[node + 1]]
        # If proposals rarely contain a neighbour, it is cheaper to check only the accepted ones.
        avoided = neighbors[: 0 if 8 * k * len(neighbors) < others else len(neighbors)]
        start_stream(state, seed, node)
        budget = initial = 1 + _INITIAL_ENTRIES / (k * k)
        accepted, tries = False, 0
        while not accepted and budget >= 1:
            uniform_non_neighbors(state, node, avoided, others, k, table, members)
            level, acceptance, ceiling = uniform(state), 1.0, 1.0
            if tries >= _UNSCREENED_PROPOSALS and budget > 2 * initial:
                ceiling = min(1.0, det_ceiling(rows, members, k, centre, cotangents) / limits[k])
            tries, budget = tries + 1, budget - 1
            if level >= ceiling:
                continue
            if 1 < k < others - len(avoided):
                if sparse:
                    fill_kernel(rows, members, k, units, l, whole=np.False_)
                else:
                    fill_by_pairs(rows, members, k, units, l)
                acceptance = _acceptance_probability(l, k, bounds, scratch)
            accepted = level < acceptance and are_non_neighbors(node, neighbors, members, k)
            # Dividing by the chance of passing the screen makes up for the proposals that did not.
            budget += acceptance / ceiling * _FALLBACK_ENTRIES / (k * k)
        fallbacks[b] = not accepted
        for j in range(k * accepted):
            out[b, j] = members[j]


@routine
def _acceptance_probability(
    l: np.ndarray, k: int, bounds: np.ndarray, scratch: np.ndarray
) -> float:
    """Return the acceptance probability of a proposal whose kernel matrix is ``l``."""
    return np.exp(factorise(l, scratch, k) - bounds[k])
