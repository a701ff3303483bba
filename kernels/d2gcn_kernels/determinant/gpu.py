"""Log-determinants in Triton, by an LDLᵀ factorisation that stays in registers."""

import torch
import triton.language as tl
from torch import Tensor

from d2gcn_kernels.gpu.launch import ALL_REGISTERS, WARP, kernel, launch, padded
from d2gcn_kernels.gpu.tiles import eliminate, eye, load_tile, pick, pick_rows, problem_numbers


def logdet(a: Tensor, sizes: Tensor) -> Tensor:
    """See :func:`d2gcn_kernels.logdet`."""
    count, n, _ = a.shape
    out = torch.empty(count, dtype=a.dtype, device=a.device)
    side = padded(n, 4)
    # In an unrolled loop, each row is selected at compile time and finished rows cost nothing.
    if side < WARP:
        group, options = 2 * WARP // side, {"num_warps": 2, "UNROLL": side, **ALL_REGISTERS}
    elif side == WARP:  # Allowed every register, ptxas would hoist loads until it spilled.
        group, options = 2, {"num_warps": 2, "UNROLL": side}
    else:
        group, options = 1, {"num_warps": a.element_size(), "UNROLL": 1}
    launch(_logdet, count, group, side * side, a, sizes, out, n, N=side, **options)
    return out


@kernel
def _logdet(
    a: tl.tensor,
    sizes: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    count: tl.tensor,
    P: tl.constexpr,
    N: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    problems = problem_numbers(P)
    size = tl.load(sizes + problems, problems < count, 0)
    items = tl.arange(0, N)
    tile = load_tile(a, size, n, N)
    tile = tl.where(eye(N) & (items[None, None, :] >= size[None, :, None]), 1.0, tile)
    pivots = tl.zeros((P, N), tile.dtype)
    for j in tl.range(N, loop_unroll_factor=UNROLL):
        row = pick_rows(tile, items[:, None, None] == j)
        pivots = tl.where(items[None, :] == j, row, pivots)
        tile = eliminate(tile, row, pick(row, items[None, :] == j))
    logs = tl.where(pivots > 0, tl.log(pivots), float("nan"))
    tl.store(out + problems, tl.sum(logs, 1), problems < count)
