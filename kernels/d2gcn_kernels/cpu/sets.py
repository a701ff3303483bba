"""Small hash sets of integers, and uniform sampling without replacement."""

import numpy as np

from d2gcn_kernels.cpu.compiler import routine
from d2gcn_kernels.cpu.random import below

EMPTY = -1


@routine
def table_size(most: int) -> int:
    """Return a hash table length for ``most`` keys: a power of two, at least 4 times as large."""
    size = 4
    while size < 4 * most:
        size *= 2
    return size


@routine
def clear(table: np.ndarray) -> None:
    for at in range(len(table)):
        table[at] = EMPTY


@routine
def slot(table: np.ndarray, key: int) -> np.uint64:
    """Return the position of ``key`` in the table, or the empty position where it belongs."""
    mask = np.uint64(len(table) - 1)
    at = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
    while table[at] != EMPTY and table[at] != key:
        at = (at + np.uint64(1)) & mask
    return at


@routine
def add(table: np.ndarray, key: int) -> bool:
    """Put ``key`` in the table, and return whether it is new."""
    at = slot(table, key)
    new = table[at] == EMPTY
    table[at] = key
    return new


@routine
def choose(state: np.ndarray, total: int, count: int, table: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out[:count]`` with a uniform subset of ``range(total)``, by Floyd's method."""
    clear(table)
    for j in range(count):
        top = total - count + j
        pick = below(state, top + 1)
        if not add(table, pick):
            pick = top
            add(table, top)
        out[j] = pick
