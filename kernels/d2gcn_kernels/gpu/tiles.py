"""Symmetric matrices that stay in registers, P of them side by side.

A tile is ``[N, P, N]``: row, problem, column. Up to N = 32, a thread holds one column of one
problem, so a row is picked out within threads and a rank-one update needs one exchange between
them. Vectors are ``[P, N]``, and each problem's scalars ``[P, 1]``.
"""

import triton
import triton.language as tl


@triton.jit
def problem_numbers(P: tl.constexpr) -> tl.tensor:
    """The int64 ``[P]`` numbers of this program's problems."""
    return tl.program_id(0).to(tl.int64) * P + tl.arange(0, P)


@triton.jit
def down(vector: tl.tensor) -> tl.tensor:
    """``vector`` as ``[N, P, 1]``: a value for each row of a tile."""
    return tl.trans(vector)[:, :, None]


@triton.jit
def across(vector: tl.tensor) -> tl.tensor:
    """``vector`` as ``[1, P, N]``: a value for each column of a tile."""
    return vector[None, :, :]


@triton.jit
def eye(N: tl.constexpr) -> tl.tensor:
    """Where a tile's diagonals are."""
    return tl.arange(0, N)[:, None, None] == tl.arange(0, N)[None, None, :]


@triton.jit
def load_tile(matrices: tl.tensor, sizes: tl.tensor, n: tl.tensor, N: tl.constexpr) -> tl.tensor:
    """This program's matrices of contiguous ``[B, n, n]``, with zeros past their ``sizes [P]``.

    The load decides the tile's layout. In two dimensions, versions of Triton agree on it.
    """
    P: tl.constexpr = sizes.shape[0]
    rows, lanes = tl.arange(0, N)[:, None], tl.arange(0, P * N)[None, :]
    problems, columns = tl.program_id(0).to(tl.int64) * P + lanes // N, lanes % N
    size = tl.reshape(tl.broadcast_to(sizes[:, None], (P, N)), (1, P * N))
    places = matrices + (problems * n * n + columns) + rows * n
    return tl.reshape(tl.load(places, (rows < size) & (columns < size), 0.0), (N, P, N))


@triton.jit
def pick(vector: tl.tensor, at: tl.tensor) -> tl.tensor:
    """The entry of each vector where the mask ``at`` is set."""
    return tl.sum(tl.where(at, vector, 0), 1, keep_dims=True)


@triton.jit
def pick_rows(tile: tl.tensor, at: tl.tensor) -> tl.tensor:
    """The entry of each column where the mask ``at`` is set: a row, or the diagonal."""
    return tl.sum(tl.where(at, tile, 0.0), 0)


@triton.jit
def eliminate(tile: tl.tensor, row: tl.tensor, pivot: tl.tensor) -> tl.tensor:
    """One step of LDLᵀ: the Schur complement of ``pivot``, which lies in ``row``."""
    return tile - down(row) * across(row / pivot)


@triton.jit
def sweep(tile: tl.tensor, row: tl.tensor, pivot: tl.tensor, index: tl.tensor) -> tl.tensor:
    """Eliminate item ``index [P, 1]``, and keep the inverse in the row and column that it frees.

    Sweeping the items S of A, in any order, leaves ``-inv(A_SS)`` on S, their Schur complement on
    the rest R, and ``inv(A_SS) A_SR`` between the two.
    """
    items = tl.arange(0, tile.shape[0])
    freed = (items[:, None, None] == across(index)) | (items[None, None, :] == across(index))
    row = tl.where(items[None, :] == index, -1.0, row)
    return eliminate(tl.where(freed, 0.0, tile), row, pivot)
