"""LDLᵀ factorisation, one row at a time, which every CPU kernel builds on.

Matrices are float64, and their rows are padded to a multiple of the vector width. A factor ``u``
holds DLᵀ in its upper triangle, and ``reciprocals`` holds 1 / D. The padding and the lower
triangles hold arbitrary values.
"""

from typing import Any

import numpy as np

from d2gcn_kernels.cpu.compiler import routine
from d2gcn_kernels.cpu.lanes import WIDTH, fma, load, store, zeros


@routine
def combine(
    weights: np.ndarray,
    j: int,
    reciprocals: np.ndarray,
    rows: np.ndarray,
    column: int,
    first: int,
    last: int,
) -> Any:
    """Return ``Σ_t weights[t, j] · reciprocals[t] · rows[t]`` over first ≤ t < last.

    Only the one SIMD vector that starts at ``column`` is computed.
    """
    total = zeros(rows)
    for t in range(np.uintp(first), np.uintp(last)):
        total = fma(weights[t, np.uintp(j)] * reciprocals[t], load(rows, t, column), total)
    return total


@routine
def eliminate(a: np.ndarray, u: np.ndarray, reciprocals: np.ndarray, j: int, n: int) -> float:
    """Write row j of the factor of ``a``, which may be ``u`` itself, and return its pivot."""
    for column in range(j - j % WIDTH, n, WIDTH):
        explained = combine(u, j, reciprocals, u, column, 0, j)
        store(u, j, column, fma(-1.0, explained, load(a, j, column)))
    return u[j, j]


@routine
def factorise(a: np.ndarray, reciprocals: np.ndarray, n: int) -> float:
    """Replace ``a`` by its factor. Return its log-determinant, or NaN if it is not definite."""
    total, product = 0.0, 1.0
    for j in range(n):
        pivot = eliminate(a, a, reciprocals, j, n)
        if not pivot > 0:
            return np.nan
        reciprocals[j] = 1 / pivot
        if 1e-100 < product * pivot < 1e100:  # A logarithm costs as much as a small row.
            product *= pivot
        else:
            total += np.log(pivot)
    return total + np.log(product)


@routine
def invert(u: np.ndarray, reciprocals: np.ndarray, w: np.ndarray, out: np.ndarray, n: int) -> None:
    """Write the upper triangle of the factorised matrix's inverse, ``WᵀD⁻¹W`` with W = L⁻¹."""
    for j in range(n):
        for column in range(0, n, WIDTH):
            store(w, j, column, fma(-1.0, combine(u, j, reciprocals, w, column, column, j), 0.0))
        w[j, j] = 1
    for j in range(n):
        for column in range(j - j % WIDTH, n, WIDTH):
            store(out, j, column, combine(w, j, reciprocals, w, column, max(j, column), n))
