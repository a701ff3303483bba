"""Numba's compiler, with a disk cache that cannot go stale."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs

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


def kernel(function: Function) -> Function:
    """Compile an entry point on first use, and keep the result on disk. It releases the GIL."""
    compiled = numba.njit(**_OPTIONS)(function)
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        compiled.enable_caching()
    except RuntimeError:
        pass  # no folder is writable, so each process compiles for itself
    finally:
        numba.config.CACHE_DIR = users_folder
    return compiled


def routine(function: Function) -> Function:
    """Compile a function that kernels call. It borrows its arrays and cannot allocate any.

    Without reference counts, passing an array costs no atomic operation in an inner loop.
    """
    return numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True)(function)
