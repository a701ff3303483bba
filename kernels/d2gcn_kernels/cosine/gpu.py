"""Computes the cosine kernel in Triton, reading only the feature rows of each set's members."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from d2gcn_kernels.cosine import DIAGONAL, Features
from d2gcn_kernels.gpu.launch import ALL_REGISTERS, WARP, kernel, launch, padded
from d2gcn_kernels.gpu.tiles import problem_numbers

_DIAGONAL = tl.constexpr(DIAGONAL)
_COLUMNS = 16  # This many features are read at a time.
_EXHAUSTED = tl.constexpr(2**31 - 1)  # This is larger than any column index.


def cosine_kernel(features: Features, members: Tensor, sizes: Tensor) -> Tensor:
    """See :func:`d2gcn_kernels.cosine_kernel`."""
    x = features.x
    count, n = members.shape
    out = torch.empty((count, n, n), dtype=torch.float32, device=members.device)
    if x.is_sparse_csr:
        csr = [part.contiguous() for part in (x.crow_indices(), x.col_indices(), x.values())]
        options = {"num_warps": 2, **ALL_REGISTERS}
        launch(_from_sparse, out.numel(), 2 * WARP, 1, *csr, members, sizes, out, n, **options)
    else:
        side = padded(n, 16)  # tl.dot takes no smaller size.
        warps = max(1, side * side // (16 * WARP))
        options = {"N": side, "COLUMNS": _COLUMNS, "num_warps": warps, **ALL_REGISTERS}
        launch(_from_dense, count, 1, side * side, x, members, sizes, out, x.shape[1], n, **options)
    return out


@triton.jit
def _entries(cosine: tl.tensor, diagonal: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """Return the kernel's entries ``inside`` a set, and those of the identity beyond its size."""
    return tl.where(inside, tl.where(diagonal, _DIAGONAL, tl.exp(cosine - 1)), diagonal)


@triton.jit
def _inverse_norm(squares: tl.tensor) -> tl.tensor:
    return tl.where(squares == 0, 0.0, 1 / tl.sqrt(squares))


@kernel
def _from_dense(
    x: tl.tensor,
    members: tl.tensor,
    sizes: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    n: tl.tensor,
    count: tl.tensor,
    P: tl.constexpr,
    N: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Compute Gram matrices in full float32, dividing each row by its largest entry so far.

    The division keeps squares from overflowing or underflowing, whatever the features' scale.
    """
    sets = problem_numbers(P)[:, None]
    items = tl.arange(0, N)[None, :]
    used = items < tl.load(sizes + sets, sets < count, 0)
    nodes = tl.load(members + sets * n + items, used, -1).to(tl.int64)[:, :, None]
    gram = tl.zeros((P, N, N), tl.float32)
    squares = tl.zeros((P, N), tl.float32)
    largest = tl.full((P, N), 1e-30, tl.float32)
    for start in range(0, width * tl.max(used.to(tl.int32)), COLUMNS):  # Empty sets read nothing.
        columns = start + tl.arange(0, COLUMNS)[None, None, :]
        block = tl.load(x + nodes * width + columns, (nodes >= 0) & (columns < width), 0.0)
        block = block.to(tl.float32)
        grown = tl.maximum(largest, tl.max(tl.abs(block), 2))
        shrink = tl.where(grown == largest, 1.0, largest / grown)
        largest = grown
        block /= largest[:, :, None]
        squares = squares * shrink * shrink + tl.sum(block * block, 2)
        gram *= shrink[:, :, None] * shrink[:, None, :]
        gram = tl.dot(block, tl.permute(block, (0, 2, 1)), gram, input_precision="ieee")
    scale = _inverse_norm(squares)
    cosine = gram * (scale[:, :, None] * scale[:, None, :])
    i, j, sets = items[:, :, None], items[:, None, :], sets[:, :, None]
    entries = _entries(cosine, i == j, used[:, :, None] & used[:, None, :])
    tl.store(out + sets * n * n + (i * n + j), entries, (sets < count) & (i < n) & (j < n))


@kernel
def _from_sparse(
    starts: tl.tensor,
    columns: tl.tensor,
    values: tl.tensor,
    members: tl.tensor,
    sizes: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    count: tl.int64,
    P: tl.constexpr,
) -> None:
    """Compute each entry above the diagonal in one thread, by merging its two sorted CSR rows.

    The thread also writes the symmetric entry. Sums are in float64, where the square of a float32
    can neither overflow nor underflow.
    """
    entry = problem_numbers(P)
    sets, i, j = entry // n // n, entry // n % n, entry % n
    mine = (entry < count) & (i <= j)
    inside = j < tl.load(sizes + sets, mine, 0)
    a, a_end = _extent(starts, tl.load(members + sets * n + i, inside & (i < j), -1))
    b, b_end = _extent(starts, tl.load(members + sets * n + j, inside & (i < j), -1))
    dot = tl.zeros((P,), tl.float64)
    a_squares = tl.zeros((P,), tl.float64)
    b_squares = tl.zeros((P,), tl.float64)
    while tl.max(((a < a_end) | (b < b_end)).to(tl.int32)) > 0:
        for _ in range(4):  # Threads synchronise to test for the end only every four steps.
            a_column = tl.load(columns + a, a < a_end, _EXHAUSTED)
            b_column = tl.load(columns + b, b < b_end, _EXHAUSTED)
            a_next = (a < a_end) & (a_column <= b_column)
            b_next = (b < b_end) & (b_column <= a_column)
            a_value = tl.load(values + a, a_next, 0.0).to(tl.float64)
            b_value = tl.load(values + b, b_next, 0.0).to(tl.float64)
            dot += a_value * b_value
            a_squares += a_value * a_value
            b_squares += b_value * b_value
            a += a_next.to(tl.int64)
            b += b_next.to(tl.int64)
    cosine = dot * _inverse_norm(a_squares * b_squares)
    entries = _entries(cosine.to(tl.float32), i == j, inside)
    tl.store(out + entry, entries, mine)
    tl.store(out + (sets * n + j) * n + i, entries, mine & (i < j))


@triton.jit
def _extent(starts: tl.tensor, nodes: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return where each node's CSR entries start and end. The range is empty for padding (-1)."""
    first = tl.load(starts + nodes, nodes >= 0, 0)
    return first.to(tl.int64), tl.load(starts + nodes + 1, nodes >= 0, 0).to(tl.int64)
