"""Draws from pools with Numba: rejection while it pays, then factorisation."""

import numpy as np
from torch import Tensor

from d2gcn_kernels.cosine import Features
from d2gcn_kernels.cosine.cpu import Rows, fill_kernel, rows_of
from d2gcn_kernels.cpu.compiler import kernel
from d2gcn_kernels.cpu.lanes import WIDTH, padded
from d2gcn_kernels.cpu.ldl import factorise
from d2gcn_kernels.cpu.random import below, start_stream, uniform
from d2gcn_kernels.cpu.threads import run_in_threads
from d2gcn_kernels.dpp.cpu import FREE, counts_or_free, draw

_FREE_PROPOSALS = 2
_FACTORISATION_COST = 4  # times n / k proposals


def sample(
    features: Features,
    pools: Tensor,
    counts: Tensor | None,
    sizes: Tensor,
    seed: int,
    ids: Tensor,
    bounds: list[float],
    out: Tensor,
) -> None:
    arrays = [t.numpy() for t in (pools, counts_or_free(counts, sizes), sizes, ids, out)]
    run_in_threads(_sample, len(pools), rows_of(features), seed, np.array(bounds), *arrays)


@kernel
def _sample(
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
    l, work = np.zeros((width, width)), np.zeros((4, width, width))
    panel, scratch = np.zeros((rows.num_features, WIDTH), np.float32), np.zeros(width)
    pool, chosen = np.zeros(width, np.int32), np.zeros(width, np.bool_)
    state = np.zeros(1, np.uint64)
    for b in range(start, stop):
        n, k = sizes[b], counts[b]
        start_stream(state, seed, ids[b])
        for j in range(n):
            pool[j] = pools[b, j]

        # Each proposal's chance of acceptance buys further proposals, so rejection goes on for as
        # long as it looks cheaper than a factorisation.
        accepted = k == 0 or k == n
        allowance = 0.0 if k == FREE else _FREE_PROPOSALS
        while not accepted and allowance >= 1:
            for j in range(k):
                other = j + below(state, n - j)
                pool[j], pool[other] = pool[other], pool[j]
            fill_kernel(rows, pool, k, panel, scratch, l)
            chance = np.exp(factorise(l, scratch, k) - bounds[k])
            accepted = uniform(state) < chance
            allowance += chance * _FACTORISATION_COST * n / k - 1

        if not accepted:
            fill_kernel(rows, pool, n, panel, scratch, l)
            if not draw(l, n, k, 0.0, state, work, chosen):
                raise ValueError("The features hold NaN or infinity; replace them.")
            k = 0
            for j in range(n):
                pool[k] = pool[j]
                k += chosen[j]
        for j in range(k):
            out[b, j] = pool[j]
