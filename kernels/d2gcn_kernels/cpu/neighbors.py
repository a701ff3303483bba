"""A node's strangers (non-neighbours), found from its sorted neighbours in logarithmic time."""

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.random import start_stream
from d2gcn_kernels.cpu.sets import choose, table_size
from d2gcn_kernels.cpu.threads import run_in_threads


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
def are_strangers(node: int, neighbors: np.ndarray, members: np.ndarray, count: int) -> bool:
    for j in range(count):  # noqa: SIM110 (Numba has no generator expressions)
        if not is_stranger(node, neighbors, members[j]):
            return False
    return True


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


@routine
def uniform_strangers(
    state: np.ndarray,
    node: int,
    neighbors: np.ndarray,
    others: int,
    count: int,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill ``out[:count]`` with a uniform subset of the strangers among N - 1 ``others``."""
    choose(state, others - len(neighbors), count, table, out)
    strangers_at(node, neighbors, out, count)


def random_pools(
    indptr: Tensor, indices: Tensor, nodes: Tensor, sizes: Tensor, seed: int
) -> Tensor:
    """``sizes[b]`` uniform strangers to each node, as int32 ``[B, max size]`` padded with -1."""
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
        uniform_strangers(state, node, neighbors, len(indptr) - 2, sizes[b], table, pools[b])
        pools[b, sizes[b] :] = -1
