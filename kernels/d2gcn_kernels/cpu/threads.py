"""Kernels on as many threads as torch uses.

These are Python threads around kernels that release the GIL. Numba's own OpenMP layer kills forked
data loader workers and resets torch's thread count.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

_PIECES_PER_THREAD = 4


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """One pool a process: threads do not survive a fork."""
    return ThreadPoolExecutor(workers, thread_name_prefix="d2gcn")


def run_in_threads(kernel: Callable[..., None], count: int, *args: Any, grain: int = 256) -> None:
    """Call ``kernel(start, stop, *args)`` on pieces of ``range(count)``, each ``grain`` or more."""
    threads = min(torch.get_num_threads(), count // grain)
    if threads < 2:
        kernel(0, count, *args)
        return
    step = max(grain, -(-count // (threads * _PIECES_PER_THREAD)))
    starts = iter(range(0, count, step))

    def work() -> None:
        for start in starts:
            kernel(start, min(start + step, count), *args)

    pool = _pool(os.getpid(), torch.get_num_threads() - 1)
    helpers = [pool.submit(work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        helper.result()
