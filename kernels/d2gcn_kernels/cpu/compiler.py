"""Decorators that compile with Numba, and a disk cache that follows changes to the sources."""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
import torch
from numba.core import event


def _cache_folder() -> str:
    """Return a cache folder that is named after a hash of all the Numba sources in this package.

    Numba itself notices a change only in a function's own file, and not in the functions that it
    calls. The folder lies outside the package, which may be read-only.
    """
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("cpu/*.py"), *package.glob("*/cpu.py")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("d2gcn_kernels")
    return str(Path(root, digest[:16]))


_CACHE_FOLDER = _cache_folder()
# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


class _Notice(event.Listener):
    """Logs one message when Numba first compiles one of our kernels, to explain the delay.

    ``is_cached`` maps each kernel to whether its compiled code can be saved on disk.
    """

    def __init__(self) -> None:
        self.is_cached: dict[Callable[..., Any], bool] = {}
        self._is_given = False

    def on_start(self, compilation: event.Event) -> None:
        is_cached = self.is_cached.get(compilation.data["dispatcher"])
        if is_cached is None or self._is_given or not _is_logging_process():
            return
        self._is_given = True
        logging.getLogger(__name__).warning(
            "Compiling CPU kernels, which takes some seconds; %s.",
            "later runs reuse them"
            if is_cached
            else "set NUMBA_CACHE_DIR to a writable folder to keep them",
        )

    def on_end(self, compilation: event.Event) -> None:
        pass


def _is_logging_process() -> bool:
    """Return whether this is rank 0 or its first data loader worker, which do the logging."""
    worker, ranks = torch.utils.data.get_worker_info(), torch.distributed
    rank = ranks.get_rank() if ranks.is_available() and ranks.is_initialized() else 0
    return rank == 0 and (worker is None or worker.id == 0)


_NOTICE = _Notice()
event.register("numba:compile", _NOTICE)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It is compiled on first use and cached on disk.

    The compiled function releases the GIL.
    """
    compiled = numba.njit(**_OPTIONS)(function)
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        compiled.enable_caching()
        _NOTICE.is_cached[compiled] = True
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        _NOTICE.is_cached[compiled] = False
    finally:
        numba.config.CACHE_DIR = users_folder
    return compiled


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. It may use arrays but cannot allocate any.

    Its arrays are not reference-counted, so passing one in an inner loop costs no atomic operation.
    It is inlined, as each array would otherwise be passed as seven or more numbers.
    """
    return numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True, forceinline=True)(function)
