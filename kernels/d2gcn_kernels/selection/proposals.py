"""Draws uniform subsets in Triton, from a pool or from all the non-neighbours of a node."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from d2gcn_kernels.gpu.launch import WARP, kernel, launch, padded
from d2gcn_kernels.gpu.random import below, random_bits, uniform
from d2gcn_kernels.gpu.tiles import pick, problem_numbers


class Candidates(NamedTuple):
    """The ``sizes[b]`` nodes from which problem b draws, given by ``lists`` from ``starts[b]`` on.

    If ``num_nodes`` is 0, the list is a pool of candidates. Otherwise it holds the sorted
    neighbours of node ``ids[b]``, and the candidates are that node's non-neighbours.
    """

    lists: Tensor  # int32
    starts: Tensor  # int64 [B]
    sizes: Tensor  # int32 [B]
    ids: Tensor  # int64 [B], which also identify the random streams
    num_nodes: int = 0

    def take(self, rows: Tensor) -> "Candidates":
        return self._replace(starts=self.starts[rows], sizes=self.sizes[rows], ids=self.ids[rows])


def propose(
    candidates: Candidates, k: Tensor, seed: int, attempts: range, width: int
) -> tuple[Tensor, Tensor]:
    """Return uniform subsets ``[B, attempts, width]`` padded with -1, and a U(0, 1) for each."""
    members = k.new_empty((len(k), len(attempts), width))
    uniforms = torch.empty(members.shape[:2], dtype=torch.float32, device=k.device)
    side = padded(width, 16)
    arguments = (*candidates, k, members, uniforms, seed, attempts.start, len(attempts), width)
    options = {"K": side, "NON_NEIGHBORS": candidates.num_nodes > 0, "num_warps": 4}
    launch(_propose, uniforms.numel(), 8 * WARP // side, side, *arguments, **options)
    return members, uniforms


@kernel
def _propose(
    lists: tl.tensor,
    starts: tl.tensor,
    sizes: tl.tensor,
    ids: tl.tensor,
    num_nodes: tl.tensor,
    counts: tl.tensor,
    members: tl.tensor,
    uniforms: tl.tensor,
    seed: tl.int64,
    first_attempt: tl.tensor,
    attempts: tl.tensor,
    width: tl.tensor,
    count: tl.tensor,
    P: tl.constexpr,
    K: tl.constexpr,
    NON_NEIGHBORS: tl.constexpr,
) -> None:
    """Draw subsets by Floyd's algorithm.

    Slot s draws one of the first size - k + s + 1 positions. If an earlier slot has that position,
    it takes the last of those positions instead.
    """
    proposals = problem_numbers(P)
    present = proposals < count
    problem = proposals // attempts
    k = tl.load(counts + problem, present, 0)[:, None]
    size = tl.load(sizes + problem, present, 0)[:, None]
    slots = tl.arange(0, K)[None, :]
    last = size - k + slots
    streams = tl.load(ids + problem, present, 0)
    bits = random_bits(seed, streams, first_attempt + proposals % attempts, tl.arange(0, K))
    places = below(bits[1], bits[3], last + 1)
    for s in range(1, tl.max(k)):
        repeats = (slots < s) & (places == pick(places, slots == s))
        taken = tl.max(repeats.to(tl.int32), 1, keep_dims=True) > 0
        places = tl.where((slots == s) & taken, last, places)
    own = lists + tl.load(starts + problem, present, 0)[:, None]
    if NON_NEIGHBORS:
        degree = tl.where(slots < k, num_nodes - 1 - size, 0)
        past_itself = _unlisted(own, degree, places) >= streams[:, None]
        nodes = tl.where(slots < k, _unlisted(own, degree, places + past_itself.to(tl.int32)), -1)
    else:
        nodes = tl.load(own + places, slots < k, -1)
    tl.store(
        members + proposals[:, None] * width + slots, nodes, present[:, None] & (slots < width)
    )
    tl.store(uniforms + proposals[:, None], pick(uniform(bits[2]), slots == 0), present[:, None])


@triton.jit
def _unlisted(neighbors: tl.tensor, degree: tl.tensor, rank: tl.tensor) -> tl.tensor:
    """Find the node of this rank among those that are not in ``neighbors``, by binary search."""
    low, high = tl.zeros_like(degree), degree
    while tl.max(high - low) > 0:
        active = low < high
        middle = low + (high - low) // 2
        passed = active & (tl.load(neighbors + middle, active, 0) - middle <= rank)
        low, high = tl.where(passed, middle + 1, low), tl.where(passed, high, middle)
    return rank + low
