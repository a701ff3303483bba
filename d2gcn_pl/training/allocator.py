"""Keeping the memory of one mini-batch step for the next."""

import ctypes
import platform
from typing import Any

from pytorch_lightning import Callback, Trainer

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


class ReuseMemory(Callback):
    """glibc gives each large tensor back to the system, which clears it again for the next step.

    This keeps them in the heap while mini-batches train, and releases them for evaluation.
    """

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, step: int) -> None:
        if module.data.batch_size is not None and (libc := _glibc()):
            libc.mallopt(_M_MMAP_MAX, 0)
            libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        if module.data.batch_size is not None and (libc := _glibc()):
            libc.mallopt(_M_MMAP_MAX, 2**16)
            libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
            libc.malloc_trim(0)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.on_validation_start(trainer, module)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
