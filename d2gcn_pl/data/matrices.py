"""Choosing between dense and sparse feature matrices, and processing them in chunks of rows."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_pl.features.base import SPARSE_MIN_WIDTH

CHUNK_VALUES = 2**22
SPILL_BYTES = 2**31
SPARSE_MAX_DENSITY = 0.12


def as_tensor(array: Any) -> Tensor:
    """A CPU tensor that shares the memory of ``array``, which may be a read-only memory map."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.as_tensor(array).detach().cpu()


def csr_tensor(indptr: Tensor, indices: Tensor, values: Tensor, shape: Iterable[int]) -> Tensor:
    """A CSR tensor that shares the memory of its parts. They are not checked."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        warnings.filterwarnings("ignore", "Sparse invariant checks are implicitly disabled")
        return torch.sparse_csr_tensor(indptr, indices, values, tuple(shape))


def from_scipy(matrix: Any) -> Tensor:
    """A float32 CSR copy of a SciPy matrix, sorted, with 32-bit indices where they fit."""
    matrix = sp.csr_array(matrix, dtype=np.float32, copy=True)
    matrix.check_format()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    index = np.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
    parts = matrix.indptr.astype(index), matrix.indices.astype(index, copy=False), matrix.data
    indptr, indices, values = map(torch.from_numpy, parts)
    return csr_tensor(indptr, indices, values, matrix.shape)


def to_scipy(x: Tensor) -> sp.csr_array:
    """A sparse tensor of any layout as a SciPy matrix, which may share its memory."""
    if x.is_sparse_csr:
        parts = x.values().float(), x.col_indices(), x.crow_indices()
        return sp.csr_array(tuple(part.numpy() for part in parts), shape=x.shape)
    x = x.to_sparse_coo().coalesce()
    return sp.csr_array((x.values().float().numpy(), tuple(x.indices().numpy())), shape=x.shape)


def compact(x: Tensor) -> Tensor:
    """Convert a matrix to CSR if it is wide and mostly zeros, and otherwise to dense floats."""
    room = SPARSE_MAX_DENSITY * x.shape[0] * x.shape[1] if x.shape[1] >= SPARSE_MIN_WIDTH else -1
    if x.layout != torch.strided:
        x = from_scipy(to_scipy(x))
        return x if len(x.values()) <= room else x.to_dense()
    for rows in row_chunks(x):
        if (room := room - int(rows.count_nonzero())) < 0:
            break
    else:
        return from_scipy(sp.vstack([sp.csr_array(rows.float().numpy()) for rows in row_chunks(x)]))
    if x.dtype in (torch.float32, torch.float16) and x.is_contiguous():
        return x
    return join_rows((rows.float() for rows in row_chunks(x)), len(x))


def row_chunks(x: Tensor, rows: Tensor | None = None) -> Iterator[Tensor]:
    """Iterate over the rows of dense ``x``, or those in ``rows``, a few megabytes at a time."""
    step = max(1, CHUNK_VALUES // max(1, x.shape[1:].numel()))
    if rows is None:
        return iter(x.split(step))
    return (x[part] for part in rows.split(step))


def join_rows(chunks: Iterator[Tensor], num_rows: int) -> Tensor:
    """Stack chunks of rows. A large result is kept in a memory-mapped temporary file."""
    first = next(chunks).contiguous()
    shape = num_rows, first.shape[1]
    if num_rows * first[0].nbytes <= SPILL_BYTES:
        joined, start = first.new_empty(shape), 0
        for rows in chain([first], chunks):
            joined[start : start + len(rows)] = rows
            start += len(rows)
        return joined
    with tempfile.TemporaryFile() as file:
        for rows in chain([first], chunks):
            file.write(rows.contiguous().numpy().data)
        file.flush()
        return torch.from_numpy(np.memmap(file, first.numpy().dtype, "r+", shape=shape))
