"""Questions about a node's sorted list of neighbours, answered in logarithmic time."""

import numpy as np

from d2gcn_kernels.cpu.compiler import routine


@routine
def count_below(neighbors: np.ndarray, node: int) -> int:
    """How many of the neighbours have a number below ``node``."""
    low, high = 0, len(neighbors)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if neighbors[middle] < node else (low, middle)
    return low


@routine
def is_stranger(node: int, neighbors: np.ndarray, other: int) -> bool:
    """Whether ``other`` is neither ``node`` nor one of its neighbours."""
    at = count_below(neighbors, other)
    return other != node and (at == len(neighbors) or neighbors[at] != other)


@routine
def strangers_at(node: int, neighbors: np.ndarray, ranks: np.ndarray, count: int) -> None:
    """Replace each of ``ranks[:count]``, r, by the r-th node that is a stranger to ``node``."""
    own_rank = node - count_below(neighbors, node)
    for j in range(count):
        rank = ranks[j] + (ranks[j] >= own_rank)
        # neighbors[t] - t nodes that are not neighbours come before neighbour t.
        passed, span = 0, len(neighbors)
        while span > 1:
            half = span >> 1
            at = passed + half - 1
            passed += half * (neighbors[np.uintp(at)] - at <= rank)
            span -= half
        if span:
            passed += neighbors[np.uintp(passed)] - passed <= rank
        ranks[j] = rank + passed
