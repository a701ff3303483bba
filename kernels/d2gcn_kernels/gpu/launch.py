"""Compiles Triton kernels, and divides a batch of problems among their programs."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

WARP = 32
ALL_REGISTERS = {"maxnreg": 255}  # Otherwise ptxas spills a few, to fit in more programs.
_INTERPRETED_ENTRIES = 2**18


def kernel(function: Callable[..., None]) -> Any:
    """Make a Triton kernel that is specialised only on its dtypes and compile-time constants.

    By default, Triton compiles again for each integer argument that is 1 or a multiple of 16, and
    for each pointer alignment. Some of those variants also get a different tile layout.
    """
    parameters = inspect.signature(function).parameters.values()
    varying = [each.name for each in parameters if each.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=varying)


def padded(n: int, least: int) -> int:
    """Return the smallest power of two that is at least ``n`` and at least ``least``."""
    return max(least, triton.next_power_of_2(n))


def launch(entry: Any, count: int, group: int, entries: int, *args: Any, **options: Any) -> None:
    """Run ``entry(*args, count, P=group, **options)``, with ``group`` problems per program.

    Triton's interpreter has a fixed cost per program and is vectorised within a program. So under
    the interpreter, a program takes as many problems as fit in its arrays, where one problem needs
    ``entries`` elements. The results do not depend on ``group``.
    """
    if count == 0:
        return
    if os.environ.get("TRITON_INTERPRET") == "1":
        group = min(triton.next_power_of_2(count), _INTERPRETED_ENTRIES // entries)
    # The interpreter computes with NumPy, which would warn about NaNs that a GPU just propagates.
    with torch.cuda.device_of(args[0]), np.errstate(all="ignore"):
        entry[(triton.cdiv(count, group),)](*args, count, P=group, enable_fp_fusion=True, **options)
