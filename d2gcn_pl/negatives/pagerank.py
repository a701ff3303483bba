"""Negatives from a window of ranks in personalised PageRank: the PGCN baseline."""

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels import Features
from d2gcn_kernels.cpu.compiler import kernel
from d2gcn_kernels.cpu.lanes import prefetch
from d2gcn_kernels.cpu.sets import EMPTY, clear, slot, table_size
from d2gcn_kernels.cpu.threads import run_in_threads
from d2gcn_pl.errors import require_range
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives.pools import global_pools
from d2gcn_pl.negatives.sampler import Sampler
from d2gcn_pl.negatives.uniform import uniform_members

_SCORES_AT_ONCE = 2**18
_TOLERANCE = 1e-9  # A residual per edge below this would not change a float32 score.


class PageRankSampler(Sampler):
    """Draws nodes that are moderately related to the node by PageRank (Ying et al. 2018).

    A node's non-neighbours are ranked by its personalised PageRank, and its negatives are drawn
    uniformly from a window of ranks. If the ranking is too short, the window moves towards the top.
    A node that has fewer ranked nodes than it needs negatives draws from all its non-neighbours.
    Each window is computed at the node's first draw, and cached.

    Args:
        skip: the number of top ranks to skip before the window starts.
        window: the number of ranks to draw from.
        restart: the probability that the random walk returns to the node, at each step.
        budget: the maximum number of edges that are followed to rank one node's non-neighbours. A
            larger budget gives more accurate ranks.
        max_negatives: the maximum number of negatives per node. Up to this limit, a node gets its
            degree + 1.
    """

    reads_features = False

    def __init__(
        self,
        skip: int = 40,
        window: int = 60,
        restart: float = 0.15,
        budget: int = 2048,
        max_negatives: int = 4,
    ) -> None:
        super().__init__(max_negatives)
        require_range("skip", skip, 0)
        require_range("window", window, max_negatives)
        require_range("restart", restart, 0.01, 0.99)
        require_range("budget", budget, skip + window, _SCORES_AT_ONCE)
        self.skip = skip
        self.window = window
        self.restart = restart
        self.budget = budget
        self._graph: Adjacency | None = None

    def sample(self, graph: Adjacency, features: Features, nodes: Tensor, seed: int) -> Tensor:
        windows, sizes = self.windows(graph, nodes)
        counts = self.counts(graph, nodes)
        short = sizes < counts
        if short.any():
            uniform = global_pools(graph, nodes[short], counts[short], seed)
            windows[short, : uniform.shape[1]] = uniform
        return uniform_members(windows, sizes.maximum(counts), counts, nodes, seed)

    def sample_local(
        self, graph: Adjacency, features: Features, nodes: Tensor, keys: Tensor, seed: int
    ) -> tuple[Tensor, Tensor]:
        windows, sizes = self.windows(graph, nodes)
        wanted = self.wanted(graph.degree[nodes])
        counts = wanted * (sizes >= wanted)
        return uniform_members(windows, sizes, counts, keys, seed), wanted - counts

    def windows(self, graph: Adjacency, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the nodes' windows as int32 ``[B, window]``, and the number of nodes in each."""
        if graph is not self._graph:
            self._graph = graph
            self._windows = torch.empty(graph.num_nodes, self.window, dtype=torch.int32)
            self._sizes = torch.full((graph.num_nodes,), -1)
        windows, sizes = self._windows, self._sizes
        # We write through NumPy, as torch refuses to change tensors made in inference mode.
        for new in nodes[sizes[nodes] < 0].split(_SCORES_AT_ONCE // self.budget):
            windows.numpy()[new.numpy()], sizes.numpy()[new.numpy()] = self._rank(graph, new)
        return windows.index_select(0, nodes), sizes[nodes]

    def _rank(self, graph: Adjacency, nodes: Tensor) -> tuple[Tensor, Tensor]:
        reached, scores = personalised_pagerank(graph, nodes, self.restart, self.budget)
        scores.masked_fill_(torch.arange(self.budget + 1) <= graph.degree[nodes, None], 0)
        top, places = scores.topk(self.skip + self.window)
        ranked = top.count_nonzero(1)
        ranks = (ranked - self.window).clamp(min=0)[:, None] + torch.arange(self.window)
        return reached.gather(1, places.gather(1, ranks)), ranked.clamp(max=self.window)


def personalised_pagerank(
    graph: Adjacency, nodes: Tensor, restart: float, budget: int
) -> tuple[Tensor, Tensor]:
    """Approximate each node's personalised PageRank by local pushes (Andersen et al. 2006).

    The pushes for one node follow at most ``budget`` edges.

    Returns:
        The nodes that were reached and lower bounds on their scores, both ``[B, budget + 1]``. The
        node itself comes first, followed by its neighbours. Padding has score 0.
    """
    reached = torch.zeros(len(nodes), budget + 1, dtype=torch.int32)
    scores = torch.zeros(len(nodes), budget + 1, dtype=torch.float32)
    arrays = [t.numpy() for t in (graph.indptr, graph.indices, nodes, reached, scores)]
    run_in_threads(_push, len(nodes), restart, budget, *arrays, grain=16)
    return reached, scores


@kernel
def _push(
    start: int,
    stop: int,
    restart: float,
    budget: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    nodes: np.ndarray,
    all_reached: np.ndarray,
    scores: np.ndarray,
) -> None:
    table, places = np.empty((2, table_size(budget)), np.int32)
    # A node's score is `restart` times all the mass that has arrived at it. That includes its
    # residual, which is the mass that it has not yet pushed on to its neighbours.
    arrived, residual, degrees = np.empty((3, budget + 1))
    for b in range(start, stop):
        node, reached = nodes[b], all_reached[b]
        clear(table)
        at = slot(table, node)
        table[at], places[at], reached[0] = node, 0, node
        arrived[0], residual[0], degrees[0] = 1, 1, indptr[node + 1] - indptr[node]
        size, left, most = 1, budget, 1 / degrees[0] if degrees[0] else 0.0
        while most > _TOLERANCE:
            known = size
            for j in range(known):
                if residual[j] >= degrees[j] * most / 2:
                    prefetch(indices, indptr[reached[j]])
            for j in range(known):  # Push only from the nodes with the largest residual per edge.
                if residual[j] < degrees[j] * most / 2:
                    continue
                left -= int(degrees[j])
                if left < 0:
                    break
                share, residual[j] = (1 - restart) * residual[j] / degrees[j], 0
                for other in indices[indptr[reached[j]] : indptr[reached[j] + 1]]:
                    at = slot(table, other)
                    if table[at] == EMPTY:
                        table[at], places[at], reached[size] = other, size, other
                        arrived[size], residual[size] = 0, 0
                        size += 1
                    arrived[places[at]] += share
                    residual[places[at]] += share
            if left < 0:
                break
            for j in range(known, size):  # In a separate loop, the cache misses overlap.
                degrees[j] = indptr[reached[j] + 1] - indptr[reached[j]]
            most = 0.0
            for j in range(size):
                most = max(most, residual[j] / degrees[j])
        for j in range(size):
            scores[b, j] = restart * arrived[j]
