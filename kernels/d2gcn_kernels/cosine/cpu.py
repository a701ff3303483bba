"""Entries of the cosine kernel with Numba, from dense or sparse rows.

Sixteen rows at a time are scaled to unit length and written into the columns of an ``[F, 16]``
panel. One pass over another row's stored values then gives its cosine with all sixteen.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels.cosine import DIAGONAL, Features
from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.lanes import WIDTH, as_float32, fma, load, padded, prefetch, store, zeros
from d2gcn_kernels.cpu.threads import run_in_threads

# exp(c - 1) as a series in c, highest power first: exact in float32 for |c| ≤ 1.
_SERIES = tuple(np.float32(1 / (math.e * math.factorial(power))) for power in range(11, -1, -1))
_PREFETCHED_VALUES = 128


class Rows(NamedTuple):
    """The features as flat arrays. Dense rows have an empty ``indptr`` and ``columns``."""

    values: np.ndarray
    indptr: np.ndarray
    columns: np.ndarray
    num_features: int


def rows_of(features: Features) -> Rows:
    x = features.x
    if x.is_sparse_csr:
        return Rows(
            x.values().numpy(), x.crow_indices().numpy(), x.col_indices().numpy(), x.size(1)
        )
    values = x.view(torch.int16) if x.dtype == torch.float16 else x
    nothing = np.zeros(0, np.int32)
    return Rows(values.numpy().reshape(-1), nothing, nothing, x.size(1))


def cosine_kernel(features: Features, members: Tensor, sizes: Tensor) -> Tensor:
    out = torch.eye(members.shape[1], dtype=torch.float32).repeat(len(members), 1, 1)
    arrays = members.numpy(), sizes.numpy(), out.numpy()
    run_in_threads(_cosine_kernel, len(members), rows_of(features), *arrays)
    return out


@kernel
def _cosine_kernel(
    start: int, stop: int, rows: Rows, members: np.ndarray, sizes: np.ndarray, out: np.ndarray
) -> None:
    width = padded(members.shape[1])
    l, scales = np.zeros((width, width)), np.zeros(width)
    panel = np.zeros((rows.num_features, WIDTH), np.float32)
    for b in range(start, stop):
        fill_kernel(rows, members[b], sizes[b], panel, scales, l)
        for i in range(sizes[b]):
            for j in range(sizes[b]):
                out[b, i, j] = l[i, j]


@routine
def fill_kernel(
    rows: Rows, members: np.ndarray, n: int, panel: np.ndarray, scales: np.ndarray, l: np.ndarray
) -> None:
    """Write the kernel of ``members[:n]`` into ``l``. The panel starts out all zero."""
    for j in range(n):
        first, last = span(rows, members[j])
        for at in range(first, min(last, first + np.uintp(_PREFETCHED_VALUES)), WIDTH):
            prefetch(rows.values, at)
    for block in range(0, n, WIDTH):
        end = min(block + WIDTH, n)
        for j in range(block, end):
            scales[j] = reciprocal_length(rows, members[j])
            _write_column(rows, members[j], scales[j], panel, j - block)
        for j in range(end):
            cosines = fma(scales[j], _dots(rows, members[j], panel), 0.0)
            entries = zeros(panel)
            for coefficient in _SERIES:
                entries = fma(cosines, entries, coefficient)
            store(l, j, block, entries)
        if len(rows.indptr):  # a dense row overwrites its whole column
            for j in range(block, end):
                _write_column(rows, members[j], 0.0, panel, j - block)
        for j in range(block, end):
            l[j, j] = DIAGONAL
            for i in range(block):
                l[j, i] = l[i, j]


@routine
def span(rows: Rows, node: int) -> tuple[Any, Any]:
    """Where a row's values lie. Unsigned indices spare Numba its check for negative ones."""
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
def _dots(rows: Rows, node: int, panel: np.ndarray) -> Any:
    """A row's products with the panel's columns, in two sums so that neither waits."""
    first, last = span(rows, node)
    one = np.uintp(1)
    even = odd = zeros(panel)
    at = first
    while at + one < last:
        even = _add_value(rows, first, at, panel, even)
        odd = _add_value(rows, first, at + one, panel, odd)
        at += one + one
    if at < last:
        even = _add_value(rows, first, at, panel, even)
    return fma(1.0, even, odd)


@routine
def _add_value(rows: Rows, first: Any, at: Any, panel: np.ndarray, total: Any) -> Any:
    return fma(as_float32(rows.values[at]), load(panel, column_at(rows, first, at), 0), total)
