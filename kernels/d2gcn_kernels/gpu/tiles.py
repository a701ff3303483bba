"""Operations on tiles: P small symmetric matrices that are held in registers together.

A tile has shape ``[N, P, N]``, and its axes are row, problem and column. Up to N = 32, a thread
holds one column of one problem. Selecting a row then needs no communication between threads, and a
rank-one update needs one exchange. Vectors are ``[P, N]``, and per-problem scalars ``[P, 1]``.
"""

import triton
import triton.language as tl


@triton.jit
def problem_numbers(P: tl.constexpr) -> tl.tensor:
    """Return the int64 ``[P]`` positions in the batch of this program's problems."""
    return tl.program_id(0).to(tl.int64) * P + tl.arange(0, P)


@triton.jit
def down(vector: tl.tensor) -> tl.tensor:
    """Reshape ``vector`` to ``[N, P, 1]``, which gives one value for each row of a tile."""
    return tl.trans(vector)[:, :, None]


@triton.jit
def across(vector: tl.tensor) -> tl.tensor:
    """Reshape ``vector`` to ``[1, P, N]``, which gives one value for each column of a tile."""
    return vector[None, :, :]


@triton.jit
def eye(N: tl.constexpr) -> tl.tensor:
    """Return a mask of the diagonal entries of a tile."""
    return tl.arange(0, N)[:, None, None] == tl.arange(0, N)[None, None, :]


@triton.jit
def load_tile(matrices: tl.tensor, sizes: tl.tensor, n: tl.tensor, N: tl.constexpr) -> tl.tensor:
    """Load this program's matrices from contiguous ``[B, n, n]``, zeroed beyond ``sizes [P]``.

    The load determines the tile's layout. It is two-dimensional because different versions of
    Triton then choose the same layout.
    """
    P: tl.constexpr = sizes.shape[0]
    rows, lanes = tl.arange(0, N)[:, None], tl.arange(0, P * N)[None, :]
    problems, columns = tl.program_id(0).to(tl.int64) * P + lanes // N, lanes % N
    size = tl.reshape(tl.broadcast_to(sizes[:, None], (P, N)), (1, P * N))
    places = matrices + (problems * n * n + columns) + rows * n
    return tl.reshape(tl.load(places, (rows < size) & (columns < size), 0.0), (N, P, N))


@triton.jit
def pick(vector: tl.tensor, at: tl.tensor) -> tl.tensor:
    """Select the entry of each vector where the mask ``at`` is set."""
    return tl.sum(tl.where(at, vector, 0), 1, keep_dims=True)


@triton.jit
def pick_rows(tile: tl.tensor, at: tl.tensor) -> tl.tensor:
    """Select the entry of each column where the mask ``at`` is set: a row, or the diagonal."""
    return tl.sum(tl.where(at, tile, 0.0), 0)


@triton.jit
def eliminate(tile: tl.tensor, row: tl.tensor, pivot: tl.tensor) -> tl.tensor:
    """Do one step of LDLᵀ: return the Schur complement of ``pivot``, which lies in ``row``."""
    return tile - down(row) * across(row / pivot)


@triton.jit
def sweep(tile: tl.tensor, row: tl.tensor, pivot: tl.tensor, index: tl.tensor) -> tl.tensor:
    """Apply the sweep operator to item ``index [P, 1]``.

    This eliminates the item, and stores the inverse in the row and column that become free.
    Sweeping the items S of A, in any order, leaves ``-inv(A_SS)`` on S, the Schur complement on the
    remaining items R, and ``inv(A_SS) A_SR`` between the two.
    """
    items = tl.arange(0, tile.shape[0])
    freed = (items[:, None, None] == across(index)) | (items[None, None, :] == across(index))
    row = tl.where(items[None, :] == index, -1.0, row)
    return eliminate(tl.where(freed, 0.0, tile), row, pivot)
