"""Computes the cosine kernel with Numba, from dense or sparse feature rows.

Sixteen rows at a time are normalised to unit length and written into the columns of an ``[F, 16]``
buffer, the panel. One pass over another row's stored values then gives its cosine with all sixteen.

Do not change the order of the sums in :func:`fill_kernel`. The draws with which saved checkpoints
are evaluated depend on how it rounds.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels.cosine import DIAGONAL, Features
from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.lanes import (
    WIDTH,
    as_float32,
    fma,
    load,
    padded,
    prefetch,
    store,
    total,
    zeros,
)
from d2gcn_kernels.cpu.threads import run_in_threads

# The Taylor coefficients of exp(c - 1), highest power first. They are exact in float32 for |c| ≤ 1.
_SERIES = tuple(np.float32(1 / (math.e * math.factorial(power))) for power in range(11, -1, -1))
_PREFETCHED_VALUES = 128
_CENTRE_ROWS = 64


class Rows(NamedTuple):
    """The features as flat arrays. Dense rows have an empty ``indptr`` and ``columns``."""

    values: np.ndarray
    indptr: np.ndarray
    columns: np.ndarray
    num_features: int
    scales: np.ndarray


def rows_of(features: Features) -> Rows:
    x = features.x
    if x.is_sparse_csr:
        csr = x.values().numpy(), x.crow_indices().numpy(), x.col_indices().numpy()
        return Rows(*csr, x.size(1), features.scales)
    values = x.view(torch.int16) if x.dtype == torch.float16 else x
    nothing = np.zeros(0, np.int32)
    return Rows(values.numpy().reshape(-1), nothing, nothing, x.size(1), features.scales)


def cosine_kernel(features: Features, members: Tensor, sizes: Tensor) -> Tensor:
    out = torch.eye(members.shape[1], dtype=torch.float32).repeat(len(members), 1, 1)
    arrays = members.numpy(), sizes.long().numpy(), out.numpy()
    run_in_threads(_cosine_kernel, len(members), rows_of(features), *arrays)
    return out


@kernel
def _cosine_kernel(
    start: int, stop: int, rows: Rows, members: np.ndarray, sizes: np.ndarray, out: np.ndarray
) -> None:
    width = padded(members.shape[1])
    l, panel = np.zeros((width, width)), np.zeros((rows.num_features, WIDTH), np.float32)
    for b in range(start, stop):
        fill_kernel(rows, members[b], sizes[b], panel, l, whole=np.True_)
        for i in range(sizes[b]):
            for j in range(sizes[b]):
                out[b, i, j] = l[i, j]


@routine
def fill_kernel(
    rows: Rows, members: np.ndarray, n: int, panel: np.ndarray, l: np.ndarray, whole: np.bool_
) -> None:
    """Write the kernel matrix of ``members[:n]`` into ``l``, whole or as its upper triangle.

    The panel must start out all zero. ``whole`` is a NumPy bool, because Numba would compile this
    function separately for Python's ``True`` and ``False``.
    """
    _prefetch(rows, members, n)
    spare = 0 if whole else 1  # A triangle needs neither the first column nor the last row.
    for block in range(0, n, WIDTH):
        first, end = max(block, spare), min(block + WIDTH, n)
        for j in range(first, end):
            _write_column(rows, members[j], _scale(rows, members[j]), panel, j - block)
        if len(rows.indptr):
            for j in range(end - spare):
                _store_entries(rows, members[j], _sparse_dots(rows, members[j], panel), l, j, block)
            for j in range(first, end):
                _write_column(rows, members[j], 0.0, panel, j - block)
        else:
            for j in range(0, end - spare, 4):
                last = n - 1  # The last row is repeated to make up a group of four.
                four = (
                    members[j],
                    members[min(j + 1, last)],
                    members[min(j + 2, last)],
                    members[min(j + 3, last)],
                )
                even = _dense_dots(rows, four, panel, np.uintp(0))
                odd = _dense_dots(rows, four, panel, np.uintp(1))
                for i in range(4):
                    _store_entries(rows, four[i], fma(1.0, even[i], odd[i]), l, j + i, block)
        for j in range(block, end):
            l[j, j] = DIAGONAL
            for i in range(block):
                l[j, i] = l[i, j]


@routine
def _prefetch(rows: Rows, members: np.ndarray, n: int) -> None:
    for j in range(n):
        prefetch(rows.scales, members[j])
        first, last = span(rows, members[j])
        for at in range(first, min(last, first + np.uintp(_PREFETCHED_VALUES)), WIDTH):
            prefetch(rows.values, at)
            if len(rows.indptr):
                prefetch(rows.columns, at)


@routine
def _store_entries(rows: Rows, node: int, dots: Any, l: np.ndarray, j: int, block: int) -> None:
    store(l, j, block, _entries(fma(_scale(rows, node), dots, 0.0)))


@routine
def _dense_dots(rows: Rows, four: Any, panel: np.ndarray, parity: Any) -> Any:
    """Multiply four rows with the panel's columns, over the even or the odd features."""
    a = b = c = d = zeros(panel)
    values, width = rows.values, np.uintp(rows.num_features)
    for at in range(parity, width, np.uintp(2)):
        units = load(panel, at, 0)
        a = fma(as_float32(values[np.uintp(four[0]) * width + at]), units, a)
        b = fma(as_float32(values[np.uintp(four[1]) * width + at]), units, b)
        c = fma(as_float32(values[np.uintp(four[2]) * width + at]), units, c)
        d = fma(as_float32(values[np.uintp(four[3]) * width + at]), units, d)
    return a, b, c, d


@routine
def fill_by_pairs(
    rows: Rows, members: np.ndarray, n: int, units: np.ndarray, l: np.ndarray
) -> None:
    """Write the kernel's upper triangle in 2 × 2 blocks, which is faster for a few dense rows.

    ``units`` is a buffer for the normalised rows, zero-padded to a multiple of the vector width.
    """
    _prefetch(rows, members, n)
    for j in range(n):
        (first, last), scale = span(rows, members[j]), _scale(rows, members[j])
        for at in range(last - first):
            units[j, at] = as_float32(rows.values[first + at]) * scale
    for i in range(0, n, 2):
        for j in range(i, n, 2):
            a = b = c = d = zeros(units)
            for at in range(0, units.shape[1], WIDTH):
                upper, lower = load(units, i, at), load(units, i + 1, at)
                left, right = load(units, j, at), load(units, j + 1, at)
                a, b = fma(upper, left, a), fma(upper, right, b)
                c, d = fma(lower, left, c), fma(lower, right, d)
            l[i, j], l[i, j + 1] = total(a), total(b)
            l[i + 1, j], l[i + 1, j + 1] = total(c), total(d)
    for j in range(n - 1):
        for block in range(j - j % WIDTH, n, WIDTH):
            store(l, j, block, _entries(fma(0.0, zeros(units), load(l, j, block))))
    for j in range(n):
        l[j, j] = DIAGONAL


@kernel
def typical_direction(rows: Rows) -> np.ndarray:
    """Return the mean direction of a few evenly spaced rows, as a vector no longer than 1."""
    centre, count = np.zeros(rows.num_features), len(rows.scales)
    for node in range(0, count, count // _CENTRE_ROWS + 1):
        (first, last), scale = span(rows, node), _scale(rows, node)
        for at in range(first, last):
            centre[column_at(rows, first, at)] += as_float32(rows.values[at]) * scale
    squares = 1e-30
    for value in centre:
        squares += value**2
    for column in range(len(centre)):
        centre[column] /= math.sqrt(squares)
    return centre


@routine
def det_ceiling(
    rows: Rows, members: np.ndarray, n: int, centre: np.ndarray, cotangents: np.ndarray
) -> float:
    """Bound the kernel's determinant on ``members[:n]`` by how near each is to ``centre``.

    L holds the inner products of vectors. Split each into its part along the centre's vector and
    the rest, whose lengths have the ratio t. The Cauchy-Binet formula and Hadamard's inequality
    then give ``det L ≤ (1 + (Σ t)²) · Π L_ii / (1 + t_i²)``. ``cotangents`` caches t, or holds 0.
    """
    summed, product = 0.0, 1.0
    for node in members[:n]:
        if cotangents[node] == 0:
            (first, last), cosine = span(rows, node), 0.0
            for at in range(first, last):
                cosine += as_float32(rows.values[at]) * centre[column_at(rows, first, at)]
            along = math.exp(cosine * _scale(rows, node) - 1)
            cotangents[node] = along / math.sqrt(DIAGONAL - along**2)
        summed += cotangents[node]
        product *= (1 + cotangents[node] ** 2) * (1 / DIAGONAL)
    return (1 + summed**2) / product


@routine
def _entries(cosines: Any) -> Any:
    entries = fma(0.0, cosines, _SERIES[0])
    for coefficient in _SERIES[1:]:
        entries = fma(cosines, entries, coefficient)
    return entries


@routine
def _scale(rows: Rows, node: int) -> float:
    """Return the row's reciprocal norm, which is cached. Racing threads write the same value."""
    if rows.scales[node] == 0:
        rows.scales[node] = reciprocal_length(rows, node)
    return rows.scales[node]


@routine
def span(rows: Rows, node: int) -> tuple[Any, Any]:
    """Return where a row's values start and end. Unsigned, they need no check for negatives."""
    if len(rows.indptr):
        return np.uintp(rows.indptr[node]), np.uintp(rows.indptr[node + 1])
    return np.uintp(node * rows.num_features), np.uintp((node + 1) * rows.num_features)


@routine
def column_at(rows: Rows, first: Any, at: Any) -> Any:
    return np.uintp(rows.columns[at]) if len(rows.indptr) else at - first


@routine
def reciprocal_length(rows: Rows, node: int) -> float:
    first, last = span(rows, node)
    squares = 0.0
    for at in range(first, last):
        squares += np.float64(as_float32(rows.values[at])) ** 2
    return 1 / math.sqrt(squares) if squares > 1e-74 else 0.0


@routine
def _write_column(rows: Rows, node: int, scale: float, panel: np.ndarray, lane: int) -> None:
    first, last = span(rows, node)
    for at in range(first, last):
        unit = as_float32(rows.values[at]) * np.float32(scale)
        panel[column_at(rows, first, at), np.uintp(lane)] = unit


@routine
def _sparse_dots(rows: Rows, node: int, panel: np.ndarray) -> Any:
    """Multiply a row with the panel's columns. Two separate sums let the additions overlap."""
    first, last = span(rows, node)
    one = np.uintp(1)
    even = odd = zeros(panel)
    at = first
    while at + one < last:
        even = _add_value(rows, at, panel, even)
        odd = _add_value(rows, at + one, panel, odd)
        at += one + one
    if at < last:
        even = _add_value(rows, at, panel, even)
    return fma(1.0, even, odd)


@routine
def _add_value(rows: Rows, at: Any, panel: np.ndarray, dots: Any) -> Any:
    return fma(as_float32(rows.values[at]), load(panel, np.uintp(rows.columns[at]), 0), dots)
