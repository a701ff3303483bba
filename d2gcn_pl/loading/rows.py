"""Rows of a graph's normalised matrices and features, whole or sampled."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_kernels.cpu.compiler import kernel
from d2gcn_kernels.cpu.lanes import prefetch
from d2gcn_kernels.cpu.random import start_stream
from d2gcn_kernels.cpu.sets import choose, table_size
from d2gcn_kernels.cpu.threads import run_in_threads
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.sparse import Pattern, Rows, SparseMatrix

ALL = -1  # as a fan-out


def neighbor_block(
    adjacency: Adjacency, nodes: Tensor, fanout: int = ALL, seed: int = 0, first: int = 0
) -> Block:
    """The block of the neighbours of ``nodes``, without negatives. See :func:`sample_rows`."""
    neighbors, relations = sample_rows(adjacency, adjacency.scale, nodes, True, fanout, seed)
    return Block(neighbors, first=first, relations=relations)


def sample_rows(
    lists: Adjacency, scale: Tensor, nodes: Tensor, loops: bool, fanout: int = ALL, seed: int = 0
) -> tuple[SparseMatrix, Tensor | None]:
    """A row of ``1 / √(d_i d_j)`` for each of ``nodes``, with a column for every node of the graph.

    A list longer than ``fanout`` is sampled without replacement, as a pure function of the seed and
    the node, and scaled up so that the row is unbiased. With ``loops``, a row also holds its node.
    If the lists have relations, those of the entries are returned too.
    """
    taken = lists.indptr[nodes + 1] - lists.indptr[nodes]
    if fanout != ALL:
        taken.clamp_(max=fanout)
    indptr = torch.nn.functional.pad((taken + loops).cumsum(0), (1, 0))
    columns = torch.empty(int(indptr[-1]), dtype=torch.int32)
    values = torch.empty(len(columns), dtype=torch.float32)
    weight = values[:0] if lists.weight is None else lists.weight
    has_relations = lists.relations is not None
    masks = torch.zeros(len(columns) * has_relations, dtype=torch.int16)
    relations = masks if lists.relations is None else lists.relations
    inputs = lists.indptr, lists.indices, weight, relations, scale, nodes
    arrays = [tensor.numpy() for tensor in (*inputs, indptr, columns, values, masks)]
    run_in_threads(_sample_rows, len(nodes), seed, fanout, loops, *arrays, grain=4096)
    return SparseMatrix(
        Pattern(indptr, columns, len(scale)), values
    ), masks if has_relations else None


def negative_rows(negatives: Adjacency, scale: Tensor) -> SparseMatrix:
    """The same, unsampled and on any device, for every node's negatives."""
    pattern = Pattern(negatives.indptr, negatives.indices, len(scale))
    own = scale.index_select(0, pattern.rows())
    return SparseMatrix(pattern, own * scale.index_select(0, pattern.columns))


def feature_rows(x: Tensor, nodes: Tensor) -> Rows:
    """The features of ``nodes``, read from memory or from a mapped store."""
    if not x.is_sparse_csr:
        return x.index_select(0, nodes)
    parts = x.values().numpy(), x.col_indices().numpy(), x.crow_indices().numpy()
    rows = sp.csr_array(parts, shape=tuple(x.shape))[nodes.numpy()]
    pattern = Pattern(torch.from_numpy(rows.indptr), torch.from_numpy(rows.indices), x.shape[1])
    return SparseMatrix(pattern, torch.from_numpy(rows.data))


@kernel
def _sample_rows(
    start: int,
    stop: int,
    seed: int,
    fanout: int,
    loops: bool,
    indptr: np.ndarray,
    indices: np.ndarray,
    weight: np.ndarray,
    relations: np.ndarray,
    scale: np.ndarray,
    nodes: np.ndarray,
    out_indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    masks: np.ndarray,
) -> None:
    most = min(max(fanout, 0), out_indptr[stop] - out_indptr[start])
    state, picks = np.zeros(1, np.uint64), np.empty(most, np.int64)
    table = np.empty(table_size(most), np.int64)
    for b in range(start, stop):
        if b + 8 < stop:
            prefetch(indices, indptr[nodes[b + 8]])
        node, at = nodes[b], out_indptr[b]
        if loops:
            columns[at], values[at] = node, scale[node]
            at += 1
        first, length = indptr[node], indptr[node + 1] - indptr[node]
        taken = out_indptr[b + 1] - at
        if taken < length:
            start_stream(state, seed, node)
            choose(state, length, taken, table, picks)
        factor = scale[node] * length / max(taken, 1)
        for j in range(taken):
            edge = first + (picks[j] if taken < length else j)
            columns[at + j] = indices[edge]
            values[at + j] = factor * weight[edge] if len(weight) else factor
            if len(relations):
                masks[at + j] = relations[edge]
    for at in range(out_indptr[start], out_indptr[stop]):  # apart, so that cache misses overlap
        values[at] *= scale[columns[at]]
