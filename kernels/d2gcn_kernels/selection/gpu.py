"""Draws from pools on the device: rounds of rejection, then factorisation for the pools left.

The host waits for the device once a round, to learn how many pools are left, and twice at the end.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import triton.language as tl
from torch import Tensor

from d2gcn_kernels.cosine import Features
from d2gcn_kernels.cosine.gpu import cosine_kernel
from d2gcn_kernels.determinant.gpu import logdet
from d2gcn_kernels.dpp import gpu as dpp
from d2gcn_kernels.gpu.launch import WARP, kernel, launch, padded
from d2gcn_kernels.gpu.random import random_bits, uniform
from d2gcn_kernels.gpu.tiles import pick, problem_numbers

ROUNDS = (range(4), range(4, 20), range(20, 68))  # the proposals that each round makes at once
HOPELESS = 0.01  # a pool leaves the rounds when its rejected proposals' mean chance is below this
CHUNK_ENTRIES = 2**25  # kernel entries held at a time


def sample(
    features: Features,
    pools: Tensor,
    counts: Tensor | None,
    sizes: Tensor,
    seed: int,
    ids: Tensor,
    bounds: Sequence[float],
    out: Tensor,
) -> None:
    """Fill ``out``. See :func:`d2gcn_kernels.sample_pools`."""
    if out.numel() == 0:
        return
    draw = _Draw(features, pools, counts, sizes, seed, ids, out)
    left = torch.arange(len(pools), device=pools.device)
    if counts is not None:
        bound = torch.tensor(bounds, dtype=torch.float32).to(pools.device, non_blocking=True)
        settled = torch.zeros_like(left, dtype=torch.bool)
        for attempts in ROUNDS:
            hopeful = torch.zeros_like(settled)
            for rows in _chunks(left, len(attempts) * max(out.shape[1], 4) ** 2):
                settled[rows], hopeful[rows] = draw.reject(rows, counts[rows], attempts, bound)
            left = (hopeful & ~settled).nonzero()[:, 0]
        left = (~settled).nonzero()[:, 0]
    failed = [draw.factorise(rows) for rows in _chunks(left, max(pools.shape[1], 4) ** 2)]
    if failed and torch.cat(failed).any():
        raise ValueError("The features hold NaN or infinity; replace them.")


def _chunks(rows: Tensor, entries_each: int) -> Sequence[Tensor]:
    return rows.split(max(1, CHUNK_ENTRIES // entries_each)) if len(rows) else ()


@dataclass(frozen=True)
class _Draw:
    """The arguments of one call. Each method works on the pools numbered ``rows``."""

    features: Features
    pools: Tensor
    counts: Tensor | None
    sizes: Tensor
    seed: int
    ids: Tensor
    out: Tensor

    def reject(
        self, rows: Tensor, k: Tensor, attempts: range, bounds: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Write each pool's first accepted proposal. Returns which had one, and which might yet."""
        sizes = self.sizes[rows]
        members, coins = propose(
            self.pools[rows], k, sizes, self.seed, self.ids[rows], attempts, self.out.shape[1]
        )
        lengths = k[:, None].expand_as(coins).contiguous().view(-1)
        logs = logdet(cosine_kernel(self.features, members.flatten(0, 1), lengths), lengths)
        chance = (logs.view_as(coins) - bounds[k, None]).exp()
        accepted, first = ((coins < chance) | (k == sizes)[:, None]).byte().max(1)
        self.out[rows] = members.take_along_dim(first[:, None, None], 1)[:, 0]
        return accepted.bool(), chance.mean(1) >= HOPELESS

    def factorise(self, rows: Tensor) -> Tensor:
        """Write a draw from each pool's whole kernel. Returns which had none."""
        pools, sizes = self.pools[rows], self.sizes[rows]
        counts = None if self.counts is None else self.counts[rows]
        kernels = cosine_kernel(self.features, pools, sizes)
        chosen, failed = dpp.sample(kernels, counts, sizes, self.seed, self.ids[rows])
        order = chosen.byte().argsort(dim=1, descending=True, stable=True)
        self.out[rows] = pools.where(chosen, -1).gather(1, order[:, : self.out.shape[1]])
        return failed


def propose(
    pools: Tensor, k: Tensor, sizes: Tensor, seed: int, ids: Tensor, attempts: range, width: int
) -> tuple[Tensor, Tensor]:
    """Uniform subsets ``[B, attempts, width]`` padded with -1, and a uniform number for each."""
    members = pools.new_empty((len(pools), len(attempts), width))
    coins = torch.empty(members.shape[:2], dtype=torch.float32, device=pools.device)
    side = padded(width, 16)
    tensors = (pools, k, sizes, ids, members, coins)
    numbers = (seed, attempts.start, len(attempts), pools.shape[1], width)
    launch(_propose, coins.numel(), 8 * WARP // side, side, *tensors, *numbers, K=side, num_warps=4)
    return members, coins


@kernel
def _propose(
    pools: tl.tensor,
    counts: tl.tensor,
    sizes: tl.tensor,
    ids: tl.tensor,
    members: tl.tensor,
    coins: tl.tensor,
    seed: tl.int64,
    first_attempt: tl.tensor,
    attempts: tl.tensor,
    n: tl.tensor,
    width: tl.tensor,
    count: tl.tensor,
    P: tl.constexpr,
    K: tl.constexpr,
) -> None:
    """Floyd's algorithm: slot s draws one of size - k + s + 1 places, or if taken the last."""
    proposals = problem_numbers(P)
    present = proposals < count
    pool = proposals // attempts
    k = tl.load(counts + pool, present, 0)[:, None]
    slots = tl.arange(0, K)[None, :]
    last = tl.load(sizes + pool, present, 0)[:, None] - k + slots
    streams = tl.load(ids + pool, present, 0)
    bits = random_bits(seed, streams, first_attempt + proposals % attempts, tl.arange(0, K))
    places = ((bits[1].to(tl.int64) * (last + 1)) >> 32).to(tl.int32)
    for s in range(1, tl.max(k)):
        repeats = (slots < s) & (places == pick(places, slots == s))
        taken = tl.max(repeats.to(tl.int32), 1, keep_dims=True) > 0
        places = tl.where((slots == s) & taken, last, places)
    nodes = tl.load(pools + pool[:, None] * n + places, slots < k, -1)
    tl.store(
        members + proposals[:, None] * width + slots, nodes, present[:, None] & (slots < width)
    )
    tl.store(coins + proposals[:, None], pick(uniform(bits[2]), slots == 0), present[:, None])
