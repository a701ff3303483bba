"""Draws on the device: rounds of rejection, then factorisation of a pool for the problems left.

The host never waits to learn which problems are left. Every step is launched for all of them, and
those that are done go through it with size 0.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from d2gcn_kernels.cosine.gpu import cosine_kernel
from d2gcn_kernels.determinant.gpu import logdet
from d2gcn_kernels.dpp import gpu as dpp
from d2gcn_kernels.seeds import derive_seed
from d2gcn_kernels.selection import NOT_FINITE, Job
from d2gcn_kernels.selection.proposals import Candidates, propose
from d2gcn_kernels.transfer import send

ROUNDS = (range(4), range(4, 20), range(20, 68))  # the proposals that each round makes at once
HOPELESS = 0.002  # a problem leaves the rounds when its rejected proposals' mean chance is below
CHUNK_ENTRIES = 2**25  # kernel entries held at a time


def from_pools(job: Job, pools: Tensor) -> None:
    """Fill ``job.out``. See :func:`d2gcn_kernels.sample_pools`."""
    _draw(_on_device(job), send(pools, job.out.device))


def from_strangers(
    job: Job, indptr: Tensor, indices: Tensor, pool_seed: int, fallbacks: Tensor | None
) -> None:
    """Fill ``job.out`` and ``fallbacks``. See :func:`d2gcn_kernels.sample_strangers`."""
    num_nodes, pool_size = len(indptr) - 1, int(job.sizes.max())
    starts, ends = indptr[job.ids], indptr[job.ids + 1]
    first, totals = int(starts.min()), (num_nodes - 1 - (ends - starts)).int()
    lists = indices[first : int(ends.max())], starts - first, totals
    job = _on_device(job)
    strangers = Candidates._make([*(send(t, job.out.device) for t in lists), job.ids, num_nodes])

    def pools(sizes: Tensor) -> Tensor:
        return propose(strangers, sizes, derive_seed(pool_seed), range(1), pool_size)[0][:, 0]

    if fallbacks is None:
        _draw(job, pools(job.sizes))
    else:
        fallbacks.copy_(_reject(job, strangers))
        _factorise(job, pools(job.sizes * fallbacks), fallbacks)


def _on_device(job: Job) -> Job:
    if not job.features.finite:
        raise ValueError(NOT_FINITE)
    device = job.out.device
    counts = None if job.counts is None else send(job.counts, device)
    return job._replace(counts=counts, sizes=send(job.sizes, device), ids=send(job.ids, device))


def _draw(job: Job, pools: Tensor) -> None:
    starts = torch.arange(len(pools), device=pools.device) * pools.shape[1]
    _factorise(job, pools, _reject(job, Candidates(pools, starts, job.sizes, job.ids)))


def _reject(job: Job, candidates: Candidates) -> Tensor:
    """Write each problem's first accepted proposal. Returns which had none."""
    if job.counts is None:
        return torch.ones_like(job.sizes, dtype=torch.bool)
    bounds = send(torch.tensor(job.bounds, dtype=torch.float32), job.out.device)
    width, left, going = job.out.shape[1], job.counts > 0, job.counts > 0
    for attempts in ROUNDS:
        for rows in _chunks(going, len(attempts) * max(width, 4) ** 2):
            live, among = going[rows], candidates.take(rows)
            k = job.counts[rows] * live
            members, coins = propose(among, k, job.seed, attempts, width)
            lengths = k[:, None].expand_as(coins).contiguous().view(-1)
            logs = logdet(cosine_kernel(job.features, members.flatten(0, 1), lengths), lengths)
            chance = (logs.view_as(coins) - bounds[k, None]).exp()
            any_passed, first = ((coins < chance) | (k == among.sizes)[:, None]).byte().max(1)
            accepted = live & any_passed.bool()
            drawn = members.take_along_dim(first[:, None, None], 1)[:, 0]
            job.out[rows] = drawn.where(accepted[:, None], job.out[rows])
            left[rows] &= ~accepted
            going[rows] = live & ~accepted & (chance.mean(1) >= HOPELESS)
    return left


def _factorise(job: Job, pools: Tensor, left: Tensor) -> None:
    """Write a draw from the whole kernel of each pool that is left."""
    for rows in _chunks(left, max(pools.shape[1], 4) ** 2):
        live, members = left[rows], pools[rows]
        sizes = job.sizes[rows] * live
        counts = None if job.counts is None else job.counts[rows] * live
        kernels = cosine_kernel(job.features, members, sizes)  # definite, so each has a draw
        chosen, _ = dpp.sample(kernels, counts, sizes, job.seed, job.ids[rows])
        order = chosen.byte().argsort(dim=1, descending=True, stable=True)
        drawn = members.masked_fill(~chosen, -1).gather(1, order[:, : job.out.shape[1]])
        job.out[rows] = drawn.where(live[:, None], job.out[rows])


def _chunks(live: Tensor, entries_each: int) -> Sequence[Tensor]:
    rows = _to_launch(live)
    return rows.split(max(1, CHUNK_ENTRIES // entries_each)) if len(rows) else ()


def _to_launch(live: Tensor) -> Tensor:
    """All problems, or in the interpreter, where looking costs nothing, only the live ones."""
    return live.nonzero()[:, 0] if live.is_cpu else torch.arange(len(live), device=live.device)
