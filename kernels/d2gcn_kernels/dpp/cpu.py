"""Exact DPP draws by factorisation, with Numba.

``M = (I + αL)⁻¹`` is the marginal kernel of the items that the DPP of αL leaves out. To draw from
that DPP, M is factorised, and each pivot is the probability of leaving its item out (Poulson 2020).
Conditioned on its size, the draw does not depend on α. So α is chosen to make size k likely, and
the draw is repeated until it has size k.
"""

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.lanes import WIDTH, fma, load, padded, store
from d2gcn_kernels.cpu.ldl import combine, eliminate, factorise, invert
from d2gcn_kernels.cpu.random import start_stream, uniform
from d2gcn_kernels.cpu.threads import run_in_threads

ANY_SIZE = -1  # This value of k asks for the DPP that is not conditioned on its size.
_NEWTON_STEPS = 100
_TRIES = 10_000  # About one try in 10 succeeds, so only an invalid kernel uses them all.


def sample(l: Tensor, counts: Tensor | None, sizes: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    chosen = torch.zeros(l.shape[:2], dtype=torch.bool)
    failed = torch.zeros(len(l), dtype=torch.bool)
    arrays = [t.numpy() for t in (l, counts_or_any_size(counts, sizes), sizes, chosen, failed)]
    run_in_threads(_sample, len(l), seed, torch.finfo(l.dtype).eps, *arrays, grain=32)
    return chosen, failed


def counts_or_any_size(counts: Tensor | None, sizes: Tensor) -> Tensor:
    return torch.full_like(sizes, ANY_SIZE) if counts is None else counts


@kernel
def workspace(width: int) -> np.ndarray:
    """Allocate buffers for :func:`draw`. Rows are padded, to avoid CPU cache conflict misses."""
    return np.zeros((4, max(width, 2), width + 8))


@kernel
def _sample(
    start: int,
    stop: int,
    seed: int,
    eps: float,
    l: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
    chosen: np.ndarray,
    failed: np.ndarray,
) -> None:
    width = padded(l.shape[1])
    matrix, work = np.zeros((width, width)), workspace(width)
    state = np.zeros(1, np.uint64)
    for b in range(start, stop):
        n, total = sizes[b], 0.0
        for i in range(n):
            for j in range(n):
                matrix[i, j] = l[b, i, j]
                total += l[b, i, j]
        start_stream(state, seed, b)
        drawn = np.isfinite(total) and draw(matrix, n, counts[b], eps, state, work, chosen[b])
        failed[b] = not drawn


@routine
def draw(
    l: np.ndarray,
    n: int,
    k: int,
    eps: float,
    state: np.ndarray,
    work: np.ndarray,
    chosen: np.ndarray,
) -> bool:
    """Fill ``chosen[:n]`` with a draw from the k-DPP of ``l``, and return whether that succeeded.

    ``eps`` is the machine epsilon of the caller's dtype, and ``work`` is a :func:`workspace`.
    """
    if k == 0 or k == n:
        for j in range(n):
            chosen[j] = k > 0
        return True
    u, w, m, reciprocals = work[0], work[1], work[2], work[3, 0]
    alpha = 1.0 if k == ANY_SIZE else _first_scale(l, n, k, eps, u, reciprocals, work[3, 1])
    for _ in range(_NEWTON_STEPS):
        for j in range(n):
            for column in range(j - j % WIDTH, n, WIDTH):
                store(u, j, column, fma(alpha, load(l, j, column), 0.0))
            u[j, j] += 1
        if np.isnan(factorise(u, reciprocals, n)):
            return False
        invert(u, reciprocals, w, m, n)
        mean, variance = _size_moments(m, n)
        if k == ANY_SIZE or (mean - k) ** 2 <= max(variance, 0.25):
            break
        alpha *= np.exp(min(max((k - mean) / max(variance, 0.25), -3.0), 3.0))
    for _ in range(_TRIES):  # noqa: SIM110 (Numba has no generator expressions)
        if _draw_once(m, n, k, state, u, reciprocals, chosen):
            return True
    return False


@routine
def _first_scale(
    l: np.ndarray,
    n: int,
    k: int,
    eps: float,
    u: np.ndarray,
    reciprocals: np.ndarray,
    left: np.ndarray,
) -> float:
    """Estimate α from the trace left after k - 1 steps of pivoted Cholesky, or NaN if rank < k."""
    for j in range(n):
        left[j] = l[j, j]
    for step in range(k):
        best, trace = 0, 0.0
        for j in range(n):
            if left[j] <= 4 * k * eps * l[j, j]:  # Only rounding error is left.
                left[j] = 0
            trace += left[j]
            best = j if left[j] > left[best] else best
        if not trace > 0:
            break
        if step == k - 1:
            return k / trace
        for column in range(0, n, WIDTH):
            explained = combine(u, best, reciprocals, u, column, 0, step)
            store(u, step, column, fma(-1.0, explained, load(l, best, column)))
        reciprocals[step] = reciprocal = 1 / left[best]
        for j in range(n):
            left[j] -= u[step, j] * reciprocal * u[step, j]
    return np.nan


@routine
def _size_moments(m: np.ndarray, n: int) -> tuple[float, float]:
    """Return the mean and variance of the draw's size, ``n - tr M`` and ``tr M - ‖M‖²``."""
    trace, squares = 0.0, 0.0
    for i in range(np.uintp(n)):
        trace += m[i, i]
        squares -= m[i, i] ** 2
        for j in range(i, np.uintp(n)):
            squares += 2 * m[i, j] ** 2
    return n - trace, trace - squares


@routine
def _draw_once(
    m: np.ndarray,
    n: int,
    k: int,
    state: np.ndarray,
    u: np.ndarray,
    reciprocals: np.ndarray,
    chosen: np.ndarray,
) -> bool:
    """Draw once from the unconditioned DPP. Return false as soon as the size cannot be k."""
    size = 0
    for j in range(n):
        left_out = eliminate(m, u, reciprocals, j, n)
        chosen[j] = taken = uniform(state) >= left_out
        reciprocals[j] = 1 / (left_out - taken)
        size += taken
        if k != ANY_SIZE and not k - (n - 1 - j) <= size <= k:
            return False
    return True
