"""Exact DPP draws in Triton, in one launch that reads each matrix once into registers.

For any α, the DPP of αL conditioned on size k is the k-DPP of L. So α is tuned until size k is
likely. Items are then drawn one by one along an LDLᵀ factorisation of the marginal kernel, and this
is repeated until the draw has size k.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from d2gcn_kernels.gpu.launch import ALL_REGISTERS, WARP, kernel, launch, padded
from d2gcn_kernels.gpu.random import random_bits, uniform
from d2gcn_kernels.gpu.tiles import (
    across,
    down,
    eliminate,
    eye,
    load_tile,
    pick,
    pick_rows,
    problem_numbers,
    sweep,
)

_ANY_SIZE = tl.constexpr(-1)
_NEWTON_STEPS = tl.constexpr(24)
_ATTEMPTS = tl.constexpr(1024)  # At least about one attempt in 10 succeeds.


def sample(
    l: Tensor, counts: Tensor | None, sizes: Tensor, seed: int, ids: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return a mask of each draw's members, and which draws failed. ``ids`` seed the streams."""
    count, n, _ = l.shape
    chosen = torch.empty((count, n), dtype=torch.bool, device=l.device)
    failed = torch.empty(count, dtype=torch.bool, device=l.device)
    counts = torch.full_like(sizes, _ANY_SIZE.value) if counts is None else counts
    ids = torch.arange(count, device=l.device) if ids is None else ids
    side = padded(n, 8)
    # A program runs until its slowest problem is done, so it is as small as its registers allow.
    warps = max(1, side * side * l.element_size() // (WARP * 128))
    arguments = (l, counts, sizes, ids, chosen, failed, seed, n)
    options = {"N": side, "ROUNDING": 4 * torch.finfo(l.dtype).eps, "num_warps": warps}
    launch(
        _sample, count, max(1, WARP // side), side * side, *arguments, **options, **ALL_REGISTERS
    )
    return chosen, failed


@kernel
def _sample(
    l: tl.tensor,
    counts: tl.tensor,
    sizes: tl.tensor,
    ids: tl.tensor,
    chosen: tl.tensor,
    failed: tl.tensor,
    seed: tl.int64,
    n: tl.tensor,
    count: tl.tensor,
    P: tl.constexpr,
    N: tl.constexpr,
    ROUNDING: tl.constexpr,
) -> None:
    problems = problem_numbers(P)
    present = problems < count
    size = tl.load(sizes + problems, present, 0)
    k = tl.load(counts + problems, present, 0)[:, None]
    items = tl.arange(0, N)[None, :]
    tile = load_tile(l, size, n, N)
    finite = tl.sum(tl.sum(tile * 0, 0), 1, keep_dims=True) == 0
    everything = k == size[:, None]
    needs_draw = finite & (k != 0) & ~everything

    tile, core, alpha, valid = _sweep_core(tile, k, needs_draw, ROUNDING)
    marginal = _tuned_marginal(tile, core, alpha, k, valid, size)
    streams = tl.load(ids + problems, present, 0)
    members, drawn = _draw_until_size(marginal, k, valid, size, seed, streams)

    members = (members | everything) & (items < size[:, None])
    tl.store(chosen + problems[:, None] * n + items, members, present[:, None] & (items < n))
    tl.store(failed + problems[:, None], ~finite | (needs_draw & ~drawn), present[:, None])


@triton.jit
def _sweep_core(
    tile: tl.tensor, k: tl.tensor, live: tl.tensor, ROUNDING: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Sweep the core: the k largest pivots, or all pivots above 1 if the size is not fixed.

    Forming I + αL would lose the I to rounding beside large entries. In the swept form, the large
    part of L is already inverted, and the remainder of a singular L can be set to exactly zero.

    Returns:
        The swept matrix, a mask of the core, an initial α, and whether L is positive semi-definite
        with rank k or more.
    """
    N: tl.constexpr = tile.shape[0]
    items = tl.arange(0, N)[None, :]
    free = k == _ANY_SIZE
    largest = tl.max(pick_rows(tile, eye(N)), 1, keep_dims=True)
    tile = tile / across(tl.where(free | (largest <= 0), 1.0, largest))
    residual = pick_rows(tile, eye(N))
    noise = ROUNDING * tl.abs(residual)  # This tracks each residual's rounding error.
    core = tl.zeros(residual.shape, tl.int1)
    alpha = tl.full(k.shape, 1, tile.dtype)
    rank = tl.zeros_like(k)
    active = live
    while tl.max(active.to(tl.int32)) > 0:
        candidates = tl.where(~core & (residual > noise), residual, 0.0)
        pivot, index = tl.max(candidates, 1, return_indices=True, keep_dims=True)
        active &= pivot > free.to(tile.dtype)
        alpha = tl.where(active & ~free, k / tl.sum(candidates, 1, keep_dims=True), alpha)
        # Finished problems sweep index N, which is out of range and changes nothing.
        pivot, index = tl.where(active, pivot, 1.0), tl.where(active, index, N)
        row = pick_rows(tile, tl.arange(0, N)[:, None, None] == across(index))
        tile = sweep(tile, row, pivot, index)
        ratio = row / pivot
        residual -= row * ratio
        noise += ratio * (ratio * pick(noise, items == index))
        core |= items == index
        rank += active.to(tl.int32)
        active &= (rank != k) & (rank < N)
    negative = tl.max((~core & (residual < -64 * noise)).to(tl.int32), 1, keep_dims=True) > 0
    spent = ~core & (residual <= noise)
    tile = tl.where((down(spent) & across(~core)) | (down(~core) & across(spent)), 0.0, tile)
    return tile, core, alpha, live & ~negative & (free | (rank == k))


@triton.jit
def _tuned_marginal(
    swept: tl.tensor,
    core: tl.tensor,
    alpha: tl.tensor,
    k: tl.tensor,
    live: tl.tensor,
    size: tl.tensor,
) -> tl.tensor:
    """Return αL's marginal kernel, after Newton steps on log α bring the mean size near k."""
    marginal = swept
    active = live
    step = 0
    while (step < _NEWTON_STEPS) & (tl.max(active.to(tl.int32)) > 0):
        marginal = _marginal(swept, core, alpha, size)
        mean = tl.sum(pick_rows(marginal, eye(swept.shape[0])), 1, keep_dims=True)
        variance = mean - tl.sum(tl.sum(marginal * marginal, 0), 1, keep_dims=True)
        gap = k - mean
        active &= (k != _ANY_SIZE) & (2 * gap * gap > 1 + variance)
        # A step of at most 1 changes the variance by a factor of at most e, so it converges.
        alpha = tl.where(active, alpha * tl.exp(gap / tl.maximum(variance, tl.abs(gap))), alpha)
        step += 1
    return marginal


@triton.jit
def _marginal(swept: tl.tensor, core: tl.tensor, alpha: tl.tensor, size: tl.tensor) -> tl.tensor:
    """Compute ``I - inv(I + αL)`` from the swept L, up to signs that change no principal minor.

    We add -1 to the diagonal of the core and +1 to the other diagonal entries. Every pivot then has
    magnitude 1 or more. Sweeping them all gives the result, except that the diagonal entries
    outside the core are too small by 1.
    """
    N: tl.constexpr = swept.shape[0]
    items = tl.arange(0, N)
    scale = tl.where(core, tl.rsqrt(alpha), tl.sqrt(alpha))
    tile = swept * down(scale) * across(scale)
    tile += tl.where(eye(N), across(tl.where(core, -1.0, 1.0)), 0.0)
    for j in range(tl.max(size)):
        row = pick_rows(tile, items[:, None, None] == j)
        tile = sweep(tile, row, pick(row, items[None, :] == j), tl.full((1, 1), j, tl.int32))
    tile += tl.where(eye(N) & across(~core), 1.0, 0.0)
    return tl.where(items[None, None, :] < size[None, :, None], tile, 0.0)


@triton.jit
def _draw_until_size(
    marginal: tl.tensor,
    k: tl.tensor,
    live: tl.tensor,
    size: tl.tensor,
    seed: tl.tensor,
    ids: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """Repeat the draw until its size is k. Return the members, and whether that succeeded.

    Each pivot is the probability of its item, given the decisions so far. It is lowered by 1 if the
    item is left out (Poulson 2020).
    """
    items = tl.arange(0, marginal.shape[0])
    members = tl.zeros((marginal.shape[1], marginal.shape[0]), tl.int1)
    active = live
    attempt = 0
    while (attempt < _ATTEMPTS) & (tl.max(active.to(tl.int32)) > 0):
        uniforms = uniform(random_bits(seed, ids, tl.zeros_like(size) + attempt, items)[0])
        tile = marginal
        pivots = tl.zeros(members.shape, tile.dtype)
        for j in range(tl.max(size)):
            row = pick_rows(tile, items[:, None, None] == j)
            pivots = tl.where(items[None, :] == j, tl.where(uniforms < row, row, row - 1), pivots)
            tile = eliminate(tile, row, pick(pivots, items[None, :] == j))
        taken = tl.sum((pivots > 0).to(tl.int32), 1, keep_dims=True)
        done = active & ((taken == k) | (k == _ANY_SIZE))
        members |= done & (pivots > 0)
        active &= ~done
        attempt += 1
    return members, live & ~active
