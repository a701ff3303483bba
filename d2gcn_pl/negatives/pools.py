"""Candidate pools: a bounded number of strangers (non-neighbours) for each node."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.neighbors import is_stranger, random_pools, uniform_strangers
from d2gcn_kernels.cpu.random import below, start_stream
from d2gcn_kernels.cpu.sets import add, clear, table_size
from d2gcn_kernels.cpu.threads import run_in_threads
from d2gcn_pl.graph import Adjacency

PoolKind = Literal["all", "global", "dfs"]

_STEPS_PER_MEMBER = 4  # edges that a search may look at, for each node that it is to find
_SEARCH_STEPS = 128
_STRIDE = 2_654_435_761  # a prime above any degree, so stepping by it visits a list in full


def global_pools(graph: Adjacency, nodes: Tensor, sizes: Tensor, seed: int) -> Tensor:
    """``sizes[b]`` uniform strangers to each node, as int32 ``[B, max size]`` padded with -1."""
    return random_pools(graph.indptr, graph.indices, nodes, sizes, seed)


def dfs_pools(
    graph: Adjacency, nodes: Tensor, counts: Tensor, pool_size: int, path_length: int, seed: int
) -> tuple[Tensor, Tensor]:
    """Algorithm 2: the first ``path_length`` strangers of a random depth-first search, and their
    neighbours, as int32 ``[B, pool_size]`` padded with -1, and the size of each pool.

    If the search comes up short or the pool holds fewer than ``counts[b]``, uniform strangers top
    it up to twice that count, which leaves the draw a choice.
    """
    return _search_pools(graph, nodes, nodes, counts, pool_size, path_length, seed, True)[:2]


def local_dfs_pools(
    graph: Adjacency,
    nodes: Tensor,
    keys: Tensor,
    counts: Tensor,
    pool_size: int,
    path_length: int,
    seed: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """As :func:`dfs_pools`, but with random streams named by ``keys``, and never topped up.

    The third result is the size that each pool would have been topped up to.
    """
    return _search_pools(graph, nodes, keys, counts, pool_size, path_length, seed, False)


def _search_pools(
    graph: Adjacency,
    nodes: Tensor,
    keys: Tensor,
    counts: Tensor,
    pool_size: int,
    path_length: int,
    seed: int,
    top_up: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    pools = torch.full((len(nodes), pool_size), -1, dtype=torch.int32)
    sizes, full_sizes = torch.empty(2, len(nodes), dtype=torch.int64)
    tensors = graph.indptr, graph.indices, nodes, keys, counts, pools, sizes, full_sizes
    arrays = [tensor.numpy() for tensor in tensors]
    run_in_threads(_dfs_pools, len(nodes), seed, min(path_length, pool_size), top_up, *arrays)
    return pools, sizes, full_sizes


@kernel
def _dfs_pools(
    start: int,
    stop: int,
    seed: int,
    path_length: int,
    top_up: bool,
    indptr: np.ndarray,
    indices: np.ndarray,
    nodes: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    pools: np.ndarray,
    sizes: np.ndarray,
    full_sizes: np.ndarray,
) -> None:
    cap = pools.shape[1]
    steps = _SEARCH_STEPS + _STEPS_PER_MEMBER * path_length
    state, spare = np.zeros(1, np.uint64), np.empty(cap, np.int32)
    visited, members = np.empty(table_size(steps), np.int32), np.empty(table_size(cap), np.int32)
    cursors = np.empty((steps + 1, 4), np.int64)
    for b in range(start, stop):
        node, pool = nodes[b], pools[b]
        start_stream(state, seed, keys[b])
        found = _search(state, indptr, indices, node, path_length, visited, cursors, pool)
        size = _widen(state, indptr, indices, node, found, members, cursors, pool)
        is_short = found < path_length or size < counts[b]
        full_sizes[b] = max(size, min(2 * counts[b], cap)) if is_short else size
        if is_short and top_up:
            neighbors, others = indices[indptr[node] : indptr[node + 1]], len(indptr) - 2
            target = min(2 * counts[b], cap, others - len(neighbors))
            uniform_strangers(state, node, neighbors, others, target, visited, spare)
            for j in range(target):  # shuffled as it is read, since Floyd's order is not uniform
                other = j + below(state, target - j)
                spare[j], spare[other] = spare[other], spare[j]
                if size < target and add(members, spare[j]):
                    pool[size] = spare[j]
                    size += 1
        sizes[b] = size


@routine
def _search(
    state: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    node: int,
    path_length: int,
    visited: np.ndarray,
    cursors: np.ndarray,
    pool: np.ndarray,
) -> int:
    """Put the first strangers of a depth-first search in ``pool``, and return how many."""
    neighbors = indices[indptr[node] : indptr[node + 1]]
    clear(visited)
    add(visited, node)
    _open(state, indptr, node, cursors[0])
    depth, found, steps = 0, 0, len(cursors) - 1
    while depth >= 0 and found < path_length and steps:
        other = _advance(indices, cursors[depth])
        if other < 0:
            depth -= 1
            continue
        steps -= 1
        if add(visited, other):
            depth += 1
            _open(state, indptr, other, cursors[depth])
            if is_stranger(node, neighbors, other):
                pool[found] = other
                found += 1
    return found


@routine
def _widen(
    state: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    node: int,
    found: int,
    members: np.ndarray,
    cursors: np.ndarray,
    pool: np.ndarray,
) -> int:
    """Add the neighbours of ``pool[:found]``, taking turns so that no hub fills the pool alone."""
    neighbors = indices[indptr[node] : indptr[node + 1]]
    clear(members)
    for j in range(found):
        add(members, pool[j])
        _open(state, indptr, pool[j], cursors[j])
    size, steps, before = found, _SEARCH_STEPS + _STEPS_PER_MEMBER * len(pool), -1
    while steps > 0 and steps != before:
        before = steps
        for j in range(found):
            if size == len(pool):
                return size
            other = _advance(indices, cursors[j])
            steps -= other >= 0
            if other >= 0 and is_stranger(node, neighbors, other) and add(members, other):
                pool[size] = other
                size += 1
    return size


@routine
def _open(state: np.ndarray, indptr: np.ndarray, node: int, cursor: np.ndarray) -> None:
    """Start a tour of a node's neighbours at a random one."""
    degree = indptr[node + 1] - indptr[node]
    cursor[0], cursor[1], cursor[2], cursor[3] = indptr[node], degree, below(state, degree), degree


@routine
def _advance(indices: np.ndarray, cursor: np.ndarray) -> int:
    """The tour's next neighbour, or -1 at its end."""
    first, degree, at, left = cursor[0], cursor[1], cursor[2], cursor[3]
    if left == 0:
        return -1
    cursor[2], cursor[3] = np.uint64(at + _STRIDE) % np.uint64(degree), left - 1
    return indices[first + at]
