"""How kernels are compiled, and how problems are dealt out to their programs."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

WARP = 32
ALL_REGISTERS = {"maxnreg": 255}  # or ptxas spills a few, to fit in more programs
_INTERPRETED_ENTRIES = 2**18


def kernel(function: Callable[..., None]) -> Any:
    """An entry point that is compiled for its dtypes and constants alone.

    Triton would otherwise compile again for each integer that is 1 or a multiple of 16, and for
    each alignment of a pointer, and lay its tiles out differently for some of them.
    """
    parameters = inspect.signature(function).parameters.values()
    varying = [each.name for each in parameters if each.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=varying)


def padded(n: int, least: int) -> int:
    """The power of two, ``least`` or more, that holds ``n`` items."""
    return max(least, triton.next_power_of_2(n))


def launch(entry: Any, count: int, group: int, entries: int, *args: Any, **options: Any) -> None:
    """Run ``entry(*args, count, P=group, **options)`` on ``count`` problems, ``group`` a program.

    The interpreter pays by the program and is vectorised within one, so there a program takes as
    many problems as fit in its arrays, at ``entries`` a problem. No result depends on the group.
    """
    if count == 0:
        return
    if os.environ.get("TRITON_INTERPRET") == "1":
        group = min(triton.next_power_of_2(count), _INTERPRETED_ENTRIES // entries)
    # Interpreted arithmetic is NumPy's, which would warn of the NaN that a GPU passes on.
    with torch.cuda.device_of(args[0]), np.errstate(all="ignore"):
        entry[(triton.cdiv(count, group),)](*args, count, P=group, enable_fp_fusion=True, **options)
