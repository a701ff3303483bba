"""Finds a node's non-neighbours in logarithmic time, from its sorted list of neighbours.

A node's non-neighbours are all nodes except itself and its neighbours.
"""

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.random import start_stream
from d2gcn_kernels.cpu.sets import choose, table_size
from d2gcn_kernels.cpu.threads import run_in_threads


@routine
def count_below(neighbors: np.ndarray, node: int) -> int:
    """Count the neighbours whose node number is below ``node``."""
    low, high = 0, len(neighbors)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if neighbors[middle] < node else (low, middle)
    return low


@routine
def is_non_neighbor(node: int, neighbors: np.ndarray, other: int) -> bool:
    """Return whether ``other`` is neither ``node`` nor one of its neighbours."""
    at = count_below(neighbors, other)
    return other != node and (at == len(neighbors) or neighbors[at] != other)


@routine
def are_non_neighbors(node: int, neighbors: np.ndarray, members: np.ndarray, count: int) -> bool:
    for j in range(count):  # noqa: SIM110 (Numba has no generator expressions)
        if not is_non_neighbor(node, neighbors, members[j]):
            return False
    return True


@routine
def non_neighbors_at(node: int, neighbors: np.ndarray, ranks: np.ndarray, count: int) -> None:
    """Replace each rank r in ``ranks[:count]`` by the r-th non-neighbour of ``node``."""
    own_rank = node - count_below(neighbors, node)
    for j in range(count):
        rank = ranks[j] + (ranks[j] >= own_rank)
        # Binary search: the number of unlisted nodes before neighbour t is neighbors[t] - t.
        passed, span = 0, len(neighbors)
        while span > 1:
            half = span >> 1
            at = passed + half - 1
            passed += half * (neighbors[np.uintp(at)] - at <= rank)
            span -= half
        if span:
            passed += neighbors[np.uintp(passed)] - passed <= rank
        ranks[j] = rank + passed


@routine
def uniform_non_neighbors(
    state: np.ndarray,
    node: int,
    neighbors: np.ndarray,
    others: int,
    count: int,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill ``out[:count]`` with a uniform subset of the non-neighbours. ``others`` is N - 1."""
    choose(state, others - len(neighbors), count, table, out)
    non_neighbors_at(node, neighbors, out, count)


def random_pools(
    indptr: Tensor, indices: Tensor, nodes: Tensor, sizes: Tensor, seed: int
) -> Tensor:
    """Draw ``sizes[b]`` distinct non-neighbours of each node uniformly.

    The result is int32 ``[B, max size]``, padded with -1.
    """
    pools = torch.empty(len(nodes), int(sizes.max()), dtype=torch.int32)
    arrays = [t.numpy() for t in (indptr, indices, nodes, sizes.long(), pools)]
    run_in_threads(_random_pools, len(nodes), np.uint64(int(seed) % 2**64), *arrays)
    return pools


@kernel
def _random_pools(
    start: int,
    stop: int,
    seed: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    nodes: np.ndarray,
    sizes: np.ndarray,
    pools: np.ndarray,
) -> None:
    state, table = np.zeros(1, np.uint64), np.empty(table_size(4 * pools.shape[1]), np.int32)
    for b in range(start, stop):
        node = nodes[b]
        neighbors = indices[indptr[node] : indptr[node + 1]]
        start_stream(state, seed, node)
        uniform_non_neighbors(state, node, neighbors, len(indptr) - 2, sizes[b], table, pools[b])
        pools[b, sizes[b] :] = -1
