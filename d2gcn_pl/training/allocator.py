"""Keeping the memory of one step for the next."""

import ctypes
import platform
from functools import cache
from typing import Any

from pytorch_lightning import Callback, Trainer

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h


class ReuseMemory(Callback):
    """glibc gives each large tensor back to the system, which clears it again for the next step.

    Mini-batches keep them all in the heap while they train, and release them for evaluation. A full
    batch keeps those of up to 32 MB, as larger ones fragment the heap to over twice its size.
    """

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, step: int) -> None:
        if libc := _glibc():
            libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
            if not module.batches.in_chunks:
                libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
            else:
                libc.mallopt(_M_MMAP_MAX, 0)

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        if module.batches.in_chunks:
            _release()

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        _release()


def _release() -> None:
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 2**16)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
