"""Runs kernels, which release the GIL, on as many threads as torch uses.

Numba's OpenMP threading layer kills forked data loader workers and resets torch's thread count. A
separate thread pool would compete with torch's threads, which busy-wait for milliseconds after each
operation. So kernels run on torch's own threads wherever its OpenMP runtime is accessible.
"""

import ctypes
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

_PIECES_PER_THREAD = 4
_TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_GOMP_PARALLEL = (
    getattr(ctypes.CDLL(None), "GOMP_parallel", None) if sys.platform == "linux" else None
)


def run_in_threads(kernel: Callable[..., None], count: int, *args: Any, grain: int = 256) -> None:
    """Call ``kernel(start, stop, *args)`` in parallel on chunks of ``range(count)``.

    Every chunk but the last has at least ``grain`` items.
    """
    threads = torch.get_num_threads()
    if threads < 2 or count < 2 * grain:
        kernel(0, count, *args)
        return
    step = max(grain, -(-count // (threads * _PIECES_PER_THREAD)))
    starts = iter(range(0, count, step))
    errors: list[BaseException] = []

    def work(_: object) -> None:
        try:
            for start in starts:
                kernel(start, min(start + step, count), *args)
        except BaseException as error:
            errors.append(error)

    if _GOMP_PARALLEL is not None:
        _GOMP_PARALLEL(_TASK(work), None, threads, 0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            pool.map(work, range(threads))
    if errors:
        raise errors[0]
