"""Hashes that recognise a node in a later graph. Checkpoints hold them, so they never change."""

import re
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.data.matrices import row_chunks, to_scipy
from d2gcn_pl.graph import Graph
from d2gcn_pl.hashing import hash_ids, mix, sum_segments

_NODES_AT_ONCE = 2**14
_SAMPLED_IDS = 1024
_MAX_SERIAL_GAP = 10


def node_keys(keys: Tensor | None, num_nodes: int) -> np.ndarray:
    """Return the hashes of a graph's ids. A graph without ids counts as having 0 to N - 1."""
    return (hash_ids(np.arange(num_nodes)) if keys is None else keys).numpy(force=True)


def local_keys(graph: Graph) -> Tensor:
    """A hash of each node that no other node sways: of its id or, without ids, its content."""
    if (keys := graph.keys) is not None:
        return keys
    return torch.from_numpy(row_hashes(graph.x)) + graph.adjacency.degree


def has_serial_ids(graph: Graph) -> bool:
    """Whether the ids count up, as 1, 2, 3 or n0, n1, n2 do. Unrelated graphs share such ids."""
    if graph.ids is None:
        return True
    sample = graph.ids.take(np.linspace(0, graph.num_nodes - 1, _SAMPLED_IDS).astype(int))
    matches = [re.fullmatch(r"\D*(\d{1,18})\D*", str(name)) for name in sample.tolist()]
    numbers = [int(match[1]) for match in matches if match]
    if len(numbers) < len(matches):
        return False
    return max(numbers) - min(numbers) < _MAX_SERIAL_GAP * graph.num_nodes


def row_hashes(x: Tensor) -> np.ndarray:
    """An int64 hash of each node's features, the same whether they are dense or sparse."""
    return _hash_rows(x, None, above_mean=False)


def one_hot_hashes(num_features: int) -> np.ndarray:
    """The hashes of the zero row and of every one-hot row."""
    return np.append(_words(np.ones(1)) * _factors(num_features), np.uint64(0)).view(np.int64)


def traits(graph: Graph, rows: np.ndarray, nodes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield three weaker hashes of ``nodes``, each of which survives a different kind of change.

    The first hashes which features lie above the node's own mean, the second hashes its neighbours'
    degrees, and the third hashes its neighbours' entries in ``rows``.
    """
    yield _hash_rows(graph.x, nodes, above_mean=True)
    for values in (graph.adjacency.degree.numpy(), rows):
        yield _hash_neighbourhoods(graph, values.view(np.uint64), nodes)


def _hash_rows(x: Tensor, nodes: np.ndarray | None, above_mean: bool) -> np.ndarray:
    factors, hashes = _factors(x.shape[1]), [np.empty(0, np.uint64)]
    if not x.is_sparse_csr:
        for chunk in row_chunks(x, None if nodes is None else torch.from_numpy(nodes)):
            values = chunk.float().numpy()
            values = values > values.mean(1, keepdims=True) if above_mean else values
            hashes.append(np.einsum("ij,j->i", _words(values), factors))
        return np.concatenate(hashes).view(np.int64)
    matrix = to_scipy(x) if nodes is None else to_scipy(x)[nodes]
    for start in range(0, matrix.shape[0], _NODES_AT_ONCE):
        part = matrix[start : start + _NODES_AT_ONCE]
        values = part.data
        if above_mean:
            values = values > np.repeat(part.sum(1) / x.shape[1], np.diff(part.indptr))
        hashes.append(sum_segments(_words(values) * factors[part.indices], part.indptr))
    return np.concatenate(hashes).view(np.int64)


def _factors(num_features: int) -> np.ndarray:
    return mix(np.arange(num_features, dtype=np.uint64)) | np.uint64(1)


def _words(values: np.ndarray) -> np.ndarray:
    """The bits of each value as a float32, mixed so that the low bits vary. Zero gives 0."""
    bits = np.add(values, 0, dtype=np.float32).view(np.uint32)  # which turns -0 into 0
    bits ^= bits >> 23
    return bits.astype(np.uint64)


def _hash_neighbourhoods(graph: Graph, values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    lists, hashes = graph.adjacency, [np.empty(0, np.uint64)]
    for start in range(0, len(nodes), _NODES_AT_ONCE):
        part = nodes[start : start + _NODES_AT_ONCE]
        degrees = lists.degree.numpy()[part]
        ends = np.append(0, degrees.cumsum())
        entries = np.arange(ends[-1]) + np.repeat(lists.indptr.numpy()[part] - ends[:-1], degrees)
        neighbours = mix(values[lists.indices.numpy()[entries]])
        hashes.append(values[part] + sum_segments(neighbours, ends))
    return np.concatenate(hashes).view(np.int64)
