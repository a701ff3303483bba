"""DPP draws of nodes on a GPU: rounds of rejection sampling, then factorisation of a pool.

The host never waits to learn which problems are unfinished. Every step is launched for all
problems, and the finished ones pass through it with size 0.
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

ROUNDS = (range(4), range(4, 20), range(20, 68))  # A round makes these proposals in parallel.
# A problem stops proposing after a round whose mean acceptance probability is below this.
MIN_ACCEPTANCE = 0.002
CHUNK_ENTRIES = 2**25  # This many kernel entries are held in memory at a time.


def from_pools(job: Job, pools: Tensor) -> None:
    """Fill ``job.out``. See :func:`d2gcn_kernels.sample_pools`."""
    _draw(_on_device(job), send(pools, job.out.device))


def from_non_neighbors(
    job: Job, indptr: Tensor, indices: Tensor, pool_seed: int, fallbacks: Tensor | None
) -> None:
    """Fill ``job.out`` and ``fallbacks``. See :func:`d2gcn_kernels.sample_strangers`."""
    num_nodes, pool_size = len(indptr) - 1, int(job.sizes.max())
    starts, ends = indptr[job.ids], indptr[job.ids + 1]
    first, totals = int(starts.min()), (num_nodes - 1 - (ends - starts)).int()
    lists = indices[first : int(ends.max())], starts - first, totals
    job = _on_device(job)
    non_neighbors = Candidates._make(
        [*(send(t, job.out.device) for t in lists), job.ids, num_nodes]
    )

    def pools(sizes: Tensor) -> Tensor:
        return propose(non_neighbors, sizes, derive_seed(pool_seed), range(1), pool_size)[0][:, 0]

    if fallbacks is None:
        _draw(job, pools(job.sizes))
    else:
        fallbacks.copy_(_reject(job, non_neighbors))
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
    """Write each problem's first accepted proposal, and return a mask of those that had none."""
    if job.counts is None:
        return torch.ones_like(job.sizes, dtype=torch.bool)
    bounds = send(torch.tensor(job.bounds, dtype=torch.float32), job.out.device)
    width, left, active = job.out.shape[1], job.counts > 0, job.counts > 0
    for attempts in ROUNDS:
        for rows in _chunks(active, len(attempts) * max(width, 4) ** 2):
            live, among = active[rows], candidates.take(rows)
            k = job.counts[rows] * live
            members, uniforms = propose(among, k, job.seed, attempts, width)
            lengths = k[:, None].expand_as(uniforms).contiguous().view(-1)
            logs = logdet(cosine_kernel(job.features, members.flatten(0, 1), lengths), lengths)
            acceptance = (logs.view_as(uniforms) - bounds[k, None]).exp()
            any_passed, first = (
                ((uniforms < acceptance) | (k == among.sizes)[:, None]).byte().max(1)
            )
            accepted = live & any_passed.bool()
            drawn = members.take_along_dim(first[:, None, None], 1)[:, 0]
            job.out[rows] = drawn.where(accepted[:, None], job.out[rows])
            left[rows] &= ~accepted
            active[rows] = live & ~accepted & (acceptance.mean(1) >= MIN_ACCEPTANCE)
    return left


def _factorise(job: Job, pools: Tensor, left: Tensor) -> None:
    """Draw by factorising the whole kernel of each pool that is marked in ``left``."""
    for rows in _chunks(left, max(pools.shape[1], 4) ** 2):
        live, members = left[rows], pools[rows]
        sizes = job.sizes[rows] * live
        counts = None if job.counts is None else job.counts[rows] * live
        kernels = cosine_kernel(job.features, members, sizes)  # These are positive definite.
        chosen, _ = dpp.sample(kernels, counts, sizes, job.seed, job.ids[rows])
        order = chosen.byte().argsort(dim=1, descending=True, stable=True)
        drawn = members.masked_fill(~chosen, -1).gather(1, order[:, : job.out.shape[1]])
        job.out[rows] = drawn.where(live[:, None], job.out[rows])


def _chunks(live: Tensor, entries_each: int) -> Sequence[Tensor]:
    rows = _to_launch(live)
    return rows.split(max(1, CHUNK_ENTRIES // entries_each)) if len(rows) else ()


def _to_launch(live: Tensor) -> Tensor:
    """Return all problems, or only unfinished ones in the interpreter, where that needs no wait."""
    return live.nonzero()[:, 0] if live.is_cpu else torch.arange(len(live), device=live.device)
