"""Negatives from Metropolis-Hastings chains: the MCGCN baseline."""

import math

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels import Features, derive_seed
from d2gcn_kernels.cosine.cpu import Rows, column_at, reciprocal_length, rows_of, span
from d2gcn_kernels.cpu.compiler import kernel, routine
from d2gcn_kernels.cpu.lanes import as_float32
from d2gcn_kernels.cpu.neighbors import is_non_neighbor, non_neighbors_at
from d2gcn_kernels.cpu.random import below, start_stream, uniform
from d2gcn_kernels.cpu.sets import add, clear, table_size
from d2gcn_kernels.cpu.threads import run_in_threads
from d2gcn_pl.errors import require_range
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives.sampler import Sampler


class MetropolisSampler(Sampler):
    """Draws negatives from a Markov chain that favours similar nodes (Yang et al. 2020).

    Each node i runs a Metropolis-Hastings chain over its non-neighbours j, whose stationary
    distribution is proportional to ``exp(cos(x_i, x_j) - 1) ** exponent``. Half of the proposals
    are uniform. The other half are the end of a non-backtracking random walk from the current
    state. The negatives are the first distinct states after the burn-in.

    Args:
        exponent: how strongly similar nodes are favoured. With 0, the distribution is uniform.
        burn_in: the number of steps before the first negative is taken.
        path_length: the maximum number of edges in a proposal's random walk.
        max_negatives: the maximum number of negatives per node. Up to this limit, a node gets its
            degree + 1.
    """

    def __init__(
        self,
        exponent: float = 0.25,
        burn_in: int = 10,
        path_length: int = 5,
        max_negatives: int = 4,
    ) -> None:
        super().__init__(max_negatives)
        # The exponent is bounded because a chain can stay in one state for e^(2·exponent) steps.
        require_range("exponent", exponent, 0, 4)
        require_range("burn_in", burn_in, 0, 10_000)
        require_range("path_length", path_length, 1, 1000)
        self.exponent = exponent
        self.burn_in = burn_in
        self.path_length = path_length

    def sample(self, graph: Adjacency, features: Features, nodes: Tensor, seed: int) -> Tensor:
        counts, rows = self.counts(graph, nodes), rows_of(Features(features.x.cpu()))
        out = torch.full((len(nodes), int(counts.max())), -1, dtype=torch.int32)
        settings = derive_seed(seed, "chain"), float(self.exponent), self.burn_in, self.path_length
        arrays = [t.numpy() for t in (graph.indptr, graph.indices, nodes, counts, out)]
        run_in_threads(_run_chains, len(nodes), rows, *settings, *arrays)
        return out

    def draw(
        self, graph: Adjacency, features: Features, seed: int, nodes: range | None = None
    ) -> Adjacency:
        # The chains run on the CPU. Copy the features there once, and not for every chunk.
        device = features.x.device
        drawn = super().draw(graph, Features(features.x.cpu()), seed, nodes)
        return Adjacency(drawn.indptr.to(device), drawn.indices.to(device))


@kernel
def _run_chains(
    start: int,
    stop: int,
    rows: Rows,
    seed: int,
    exponent: float,
    burn_in: int,
    path_length: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    nodes: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    state, rank = np.zeros(1, np.uint64), np.zeros(1, np.int32)
    taken = np.empty(table_size(out.shape[1]), np.int32)
    unit = np.zeros(rows.num_features, np.float32)
    for b in range(start, stop):
        node = nodes[b]
        neighbors = indices[indptr[node] : indptr[node + 1]]
        start_stream(state, seed, node)
        clear(taken)
        _scatter_row(rows, node, reciprocal_length(rows, node), unit)
        current, mass, step, found = -1, 0.0, 0, 0  # With mass 0, the first proposal is accepted.
        while found < counts[b]:
            if current < 0 or uniform(state) < 0.5:
                rank[0] = below(state, len(indptr) - 2 - len(neighbors))
                non_neighbors_at(node, neighbors, rank, 1)
                proposal, correction = int(rank[0]), 1.0
            else:
                depth = 1 + below(state, path_length)
                proposal, correction = _random_walk(state, indptr, indices, current, depth)
            if proposal >= 0 and is_non_neighbor(node, neighbors, proposal):
                proposed_mass = math.exp(exponent * _cosine(rows, proposal, unit))
                # The test is negated so that NaN is accepted too, and cannot stall the chain.
                if not uniform(state) * mass > proposed_mass * correction:
                    current, mass = proposal, proposed_mass
            if step >= burn_in and add(taken, current):
                out[b, found] = current
                found += 1
            step += 1
        _scatter_row(rows, node, 0.0, unit)


@routine
def _random_walk(
    state: np.ndarray, indptr: np.ndarray, indices: np.ndarray, origin: int, depth: int
) -> tuple[int, float]:
    """Take a non-backtracking random walk of ``depth`` edges.

    Returns:
        The last node, or -1 at a dead end, and the Hastings correction. That is the probability of
        the reverse walk over that of this walk, in which the inner nodes' degrees cancel.
    """
    before, node = -1, origin
    for _ in range(depth):
        choices = indptr[node + 1] - indptr[node] - (before >= 0)
        if choices == 0:
            return -1, 0.0
        onward = indices[indptr[node] + below(state, choices)]
        before, node = node, indices[indptr[node] + choices] if onward == before else onward
    return node, (indptr[origin + 1] - indptr[origin]) / (indptr[node + 1] - indptr[node])


@routine
def _scatter_row(rows: Rows, node: int, scale: float, dense: np.ndarray) -> None:
    """Write a row's stored values, times ``scale``, into ``dense``."""
    first, last = span(rows, node)
    for at in range(first, last):
        dense[column_at(rows, first, at)] = as_float32(rows.values[at]) * scale


@routine
def _cosine(rows: Rows, node: int, unit: np.ndarray) -> float:
    first, last = span(rows, node)
    dot = 0.0
    for at in range(first, last):
        dot += as_float32(rows.values[at]) * unit[column_at(rows, first, at)]
    return dot * reciprocal_length(rows, node)
