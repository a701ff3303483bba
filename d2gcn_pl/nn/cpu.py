"""A layer's passes over memory with Numba, for float32 on the CPU.

There, torch's sort, masks and element-wise operations take longer than the layer's products.
Every other device and precision uses torch's.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.lanes import WIDTH, fma, load, prefetch, store, zeros
from d2gcn_kernels.cpu.threads import run_in_threads

CHANNELS_AT_ONCE = 4 * WIDTH  # whose sums stay in registers during a sparse product
_VALUES_AT_ONCE = 2**15
_ENTRIES_AT_ONCE = 2**14
_ENTRIES_AHEAD = 16  # how early a sparse product starts to fetch a dense row


def can_take(*tensors: Tensor) -> bool:
    """Whether these kernels apply. ``torch.compile`` is given torch's operations, to fuse."""
    return not torch.compiler.is_compiling() and all(
        t.is_cpu and t.dtype == torch.float32 for t in tensors
    )


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def counting_sort(keys: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    """Where each of the keys 0 to ``bound`` starts once they are sorted, and the stable order."""
    dtype = torch.int32 if len(keys) < 2**31 else torch.int64
    starts, order = keys.new_zeros(bound + 2, dtype=dtype), keys.new_empty(len(keys), dtype=dtype)
    _counting_sort(_array(keys), starts.numpy(), order.numpy())
    return starts[:-1], order


@kernel
def _counting_sort(keys: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    """Each key's cursor lies one place on, and ends as the next key's start."""
    for key in keys:
        starts[key + 2] += 1
    for key in range(2, len(starts)):
        starts[key] += starts[key - 1]
    for at, key in enumerate(keys):
        order[starts[key + 1]] = at
        starts[key + 1] += 1


def multiply(matrices: Sequence[Sequence[Tensor]], dense: Tensor, onto: Tensor | None) -> Tensor:
    """The sum of CSR matrices, each ``(indptr, columns, values)``, times ``dense``.

    The width must be a multiple of ``CHANNELS_AT_ONCE``. With ``onto``, the result is added to it.
    """
    out = dense.new_empty(len(matrices[0][0]) - 1, dense.shape[1]) if onto is None else onto
    parts, rows = tuple(tuple(map(_array, matrix)) for matrix in matrices), _array(dense)
    grain = 1 + _ENTRIES_AT_ONCE * len(out) // max(len(matrices[0][1]), 1)
    run_in_threads(_multiply, len(out), parts, rows, _array(out), onto is not None, grain=grain)
    return out


@kernel
def _multiply(
    start: int, stop: int, matrices: Any, dense: np.ndarray, out: np.ndarray, adds: bool
) -> None:
    for first in range(0, dense.shape[1], CHANNELS_AT_ONCE):
        _multiply_channels(start, stop, matrices, dense, out, adds, first)


@routine
def _multiply_channels(
    start: int, stop: int, matrices: Any, dense: np.ndarray, out: np.ndarray, adds: bool, first: int
) -> None:
    places = first, first + WIDTH, first + 2 * WIDTH, first + 3 * WIDTH
    for row in range(np.uintp(start), np.uintp(stop)):
        a = b = c = d = zeros(out)
        if adds:
            a, b, c, d = _load_four(out, row, places)
        for indptr, columns, values in matrices:
            last = np.uintp(len(columns) - 1)
            for at in range(np.uintp(indptr[row]), np.uintp(indptr[row + np.uintp(1)])):
                coming = dense[np.uintp(columns[min(at + np.uintp(_ENTRIES_AHEAD), last)])]
                for place in places:
                    prefetch(coming, place)
                value, (e, f, g, h) = values[at], _load_four(dense, columns[at], places)
                a, b, c, d = fma(value, e, a), fma(value, f, b), fma(value, g, c), fma(value, h, d)
        for place, sums in zip(places, (a, b, c, d)):  # noqa: B905 (Numba has no strict)
            store(out, row, place, sums)


@routine
def _load_four(x: np.ndarray, row: int, at: Any) -> Any:
    return load(x, row, at[0]), load(x, row, at[1]), load(x, row, at[2]), load(x, row, at[3])


def activate(x: Tensor, anchor: Tensor, alpha: float, relu: bool, p: float, seed: int) -> Tensor:
    """``x.lerp(anchor, alpha)``, then ReLU, then dropout with the mask that ``seed`` names."""
    out = x.new_empty(x.shape)
    arrays = [_array(t).reshape(-1) for t in (x, anchor, out)]
    numbers = np.float32(alpha), np.float32(0 if relu else -np.inf), p, seed
    run_in_threads(_activate, out.numel(), *numbers, *arrays, grain=_VALUES_AT_ONCE)
    return out


@kernel
def _activate(
    start: int,
    stop: int,
    alpha: np.float32,
    floor: np.float32,
    p: float,
    seed: int,
    x: np.ndarray,
    anchor: np.ndarray,
    out: np.ndarray,
) -> None:
    threshold, scale = np.uint32(p * 2**32), np.float32(1 / (1 - p))
    for at in range(np.uintp(start), np.uintp(stop)):
        value = x[at] + alpha * (anchor[at] - x[at])
        value = floor if value < floor else value  # keeps a NaN
        out[at] = value * (scale if _coin(seed, at) >= threshold else np.float32(0))


@intrinsic
def _coin(_: Any, seed: Any, place: Any) -> Any:
    """A hash in 32-bit arithmetic, eight to a vector. Numba's own would widen to 64 bits."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = context.get_value_type(types.uint32)
        bits = builder.add(*(builder.trunc(number, word) for number in args))
        for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):  # Wellons's lowbias32
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, word(shift))), word(factor))
        return bits

    return types.uint32(seed, place), build


def gate(grad: Tensor, out: Tensor, factors: tuple[float, ...]) -> list[Tensor]:
    """``grad`` where ``out`` is positive and zero elsewhere, times each of one or two factors."""
    results = [out.new_empty(out.shape) for _ in factors]
    arrays = [_array(t).reshape(-1) for t in (grad, out, results[0], results[-1])]
    numbers = np.float32(factors[0]), np.float32(factors[-1]), len(factors) > 1
    run_in_threads(_gate, out.numel(), *numbers, *arrays, grain=_VALUES_AT_ONCE)
    return results


@kernel
def _gate(
    start: int,
    stop: int,
    first: np.float32,
    second: np.float32,
    both: bool,
    grad: np.ndarray,
    out: np.ndarray,
    by_first: np.ndarray,
    by_second: np.ndarray,
) -> None:
    for at in range(np.uintp(start), np.uintp(stop)):
        value = grad[at]
        value = value if out[at] > 0 else np.float32(0)
        by_first[at] = first * value
        if both:
            by_second[at] = second * value
