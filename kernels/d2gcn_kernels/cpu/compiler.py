"""Numba's compiler, with a disk cache that cannot go stale."""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
import torch
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def _cache_folder() -> str:
    """A folder named after the Numba sources here, as Numba watches only a function's own file.

    It lies outside the package, which may be read-only.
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
    """Explains the wait, once, when Numba compiles one of the kernels in ``is_cached``."""

    def __init__(self) -> None:
        self.is_cached: dict[Callable[..., Any], bool] = {}
        self._is_given = False

    def on_start(self, compilation: event.Event) -> None:
        is_cached = self.is_cached.get(compilation.data["dispatcher"])
        if is_cached is None or self._is_given or not _speaks_for_the_job():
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


def _speaks_for_the_job() -> bool:
    worker, ranks = torch.utils.data.get_worker_info(), torch.distributed
    rank = ranks.get_rank() if ranks.is_available() and ranks.is_initialized() else 0
    return rank == 0 and (worker is None or worker.id == 0)


_NOTICE = _Notice()
event.register("numba:compile", _NOTICE)


def kernel(function: Function) -> Function:
    """Compile an entry point on first use, and keep the result on disk. It releases the GIL."""
    compiled = numba.njit(**_OPTIONS)(function)
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        compiled.enable_caching()
        _NOTICE.is_cached[compiled] = True
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        _NOTICE.is_cached[compiled] = False
    finally:
        numba.config.CACHE_DIR = users_folder
    return compiled


def routine(function: Function) -> Function:
    """Compile a function that kernels call. It borrows its arrays and cannot allocate any.

    Without reference counts, passing an array costs no atomic operation in an inner loop.
    """
    return numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True)(function)
