"""Candidate pools, each of which holds a bounded number of a node's non-neighbours."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.neighbors import is_non_neighbor, random_pools, uniform_non_neighbors
from d2gcn_kernels.cpu.random import below, start_stream
from d2gcn_kernels.cpu.sets import add, clear, table_size
from d2gcn_kernels.cpu.threads import run_in_threads
from d2gcn_pl.graph import Adjacency

PoolKind = Literal["all", "global", "dfs"]

_STEPS_PER_MEMBER = 4  # A search may examine this many edges for each node that it must find.
_SEARCH_STEPS = 128
_STRIDE = 2_654_435_761  # This prime exceeds any degree, so steps of it visit every neighbour.


def global_pools(graph: Adjacency, nodes: Tensor, sizes: Tensor, seed: int) -> Tensor:
    """Draw ``sizes[b]`` non-neighbours uniformly, as int32 ``[B, max size]`` padded with -1."""
    return random_pools(graph.indptr, graph.indices, nodes, sizes, seed)


def dfs_pools(
    graph: Adjacency,
    nodes: Tensor,
    counts: Tensor,
    pool_size: int,
    path_length: int,
    seed: int,
    keys: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Build each node's pool by a random depth-first search (the paper's Algorithm 2).

    The pool holds the first ``path_length`` non-neighbours that the search finds, and their
    neighbours. If the search finds too few, or the pool holds fewer than ``counts[b]`` nodes,
    uniform non-neighbours top it up to twice that count, so that the draw still has a choice.

    Evaluation gives ``keys``. They then seed the searches, and no pool is topped up.

    Returns:
        The pools as int32 ``[B, pool_size]`` padded with -1, the size of each, and the size to
        which training would top it up.
    """
    top_up = keys is None
    keys = nodes if keys is None else keys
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
        size = _add_neighbors(state, indptr, indices, node, found, members, cursors, pool)
        is_short = found < path_length or size < counts[b]
        full_sizes[b] = max(size, min(2 * counts[b], cap)) if is_short else size
        if is_short and top_up:
            neighbors, others = indices[indptr[node] : indptr[node + 1]], len(indptr) - 2
            target = min(2 * counts[b], cap, others - len(neighbors))
            uniform_non_neighbors(state, node, neighbors, others, target, visited, spare)
            for j in range(target):  # Shuffle while reading, as Floyd's order is not uniform.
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
    """Put the first non-neighbours of a depth-first search in ``pool``, and return their count."""
    neighbors = indices[indptr[node] : indptr[node + 1]]
    clear(visited)
    add(visited, node)
    _start_cursor(state, indptr, node, cursors[0])
    depth, found, steps = 0, 0, len(cursors) - 1
    while depth >= 0 and found < path_length and steps:
        other = _next_neighbor(indices, cursors[depth])
        if other < 0:
            depth -= 1
            continue
        steps -= 1
        if add(visited, other):
            depth += 1
            _start_cursor(state, indptr, other, cursors[depth])
            if is_non_neighbor(node, neighbors, other):
                pool[found] = other
                found += 1
    return found


@routine
def _add_neighbors(
    state: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    node: int,
    found: int,
    members: np.ndarray,
    cursors: np.ndarray,
    pool: np.ndarray,
) -> int:
    """Add the neighbours of ``pool[:found]`` in rotation, so that one hub cannot fill the pool."""
    neighbors = indices[indptr[node] : indptr[node + 1]]
    clear(members)
    for j in range(found):
        add(members, pool[j])
        _start_cursor(state, indptr, pool[j], cursors[j])
    size, steps, before = found, _SEARCH_STEPS + _STEPS_PER_MEMBER * len(pool), -1
    while steps > 0 and steps != before:
        before = steps
        for j in range(found):
            if size == len(pool):
                return size
            other = _next_neighbor(indices, cursors[j])
            steps -= other >= 0
            if other >= 0 and is_non_neighbor(node, neighbors, other) and add(members, other):
                pool[size] = other
                size += 1
    return size


@routine
def _start_cursor(state: np.ndarray, indptr: np.ndarray, node: int, cursor: np.ndarray) -> None:
    """Set ``cursor`` to iterate over a node's neighbours, starting from a random one."""
    degree = indptr[node + 1] - indptr[node]
    cursor[0], cursor[1], cursor[2], cursor[3] = indptr[node], degree, below(state, degree), degree


@routine
def _next_neighbor(indices: np.ndarray, cursor: np.ndarray) -> int:
    """Return the cursor's next neighbour, or -1 if none is left."""
    first, degree, at, left = cursor[0], cursor[1], cursor[2], cursor[3]
    if left == 0:
        return -1
    cursor[2], cursor[3] = np.uint64(at + _STRIDE) % np.uint64(degree), left - 1
    return indices[first + at]
