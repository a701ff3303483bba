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
_SETTLED = 1e-9  # a residual for each edge that no float32 score would show


class PageRankSampler(Sampler):
    """Draws nodes that are related to the node, but not closely, as in Ying et al. 2018.

    A node's non-neighbours are ranked by its personalised PageRank, and its negatives are uniform
    in a window of ranks. The window moves up if the ranking ends early. A node whose ranking is
    shorter than its number of negatives draws from all non-neighbours. Windows are computed on a
    node's first draw, and kept.

    Args:
        skip: the top ranks that lie before the window.
        window: the number of ranks to draw from.
        restart: the chance that the walk returns to the node, at each step.
        budget: the edges followed for each node. More makes the ranks more exact.
        max_negatives: a node gets its degree + 1 negatives, but no more than this.
    """

    reads_features = False

    def __init__(
        self,
        skip: int = 40,
        window: int = 60,
        restart: float = 0.15,
        budget: int = 2048,
        max_negatives: int = 16,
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
            strangers = global_pools(graph, nodes[short], counts[short], seed)
            windows[short, : strangers.shape[1]] = strangers
        return uniform_members(windows, sizes.maximum(counts), counts, nodes, seed)

    @property
    def is_local(self) -> bool:
        return True

    def sample_local(
        self, graph: Adjacency, features: Features, nodes: Tensor, keys: Tensor, seed: int
    ) -> tuple[Tensor, Tensor]:
        windows, sizes = self.windows(graph, nodes)
        wanted = self.wanted(graph.degree[nodes])
        counts = wanted * (sizes >= wanted)
        return uniform_members(windows, sizes, counts, keys, seed), wanted - counts

    def windows(self, graph: Adjacency, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The windows of ``nodes`` as int32 ``[B, window]``, and how much of each is filled."""
        if graph is not self._graph:
            self._graph = graph
            self._windows = torch.empty(graph.num_nodes, self.window, dtype=torch.int32)
            self._sizes = torch.full((graph.num_nodes,), -1)
        windows, sizes = self._windows, self._sizes
        # Through NumPy, since torch refuses to write to tensors that were made during validation.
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
    """Each node's PageRank by local pushes (Andersen et al. 2006) along at most ``budget`` edges.

    Returns:
        The nodes reached and lower bounds on their scores, both ``[B, budget + 1]``. The node
        comes first and its neighbours next. Padding has score 0.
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
    # A node's score is `restart` times all the mass that has arrived at it, pushed on or not.
    arrived, waiting, degrees = np.empty((3, budget + 1))
    for b in range(start, stop):
        node, reached = nodes[b], all_reached[b]
        clear(table)
        at = slot(table, node)
        table[at], places[at], reached[0] = node, 0, node
        arrived[0], waiting[0], degrees[0] = 1, 1, indptr[node + 1] - indptr[node]
        size, left, most = 1, budget, 1 / degrees[0] if degrees[0] else 0.0
        while most > _SETTLED:
            known = size
            for j in range(known):
                if waiting[j] >= degrees[j] * most / 2:
                    prefetch(indices, indptr[reached[j]])
            for j in range(known):  # those with the most mass for each edge go first
                if waiting[j] < degrees[j] * most / 2:
                    continue
                left -= int(degrees[j])
                if left < 0:
                    break
                share, waiting[j] = (1 - restart) * waiting[j] / degrees[j], 0
                for other in indices[indptr[reached[j]] : indptr[reached[j] + 1]]:
                    at = slot(table, other)
                    if table[at] == EMPTY:
                        table[at], places[at], reached[size] = other, size, other
                        arrived[size], waiting[size] = 0, 0
                        size += 1
                    arrived[places[at]] += share
                    waiting[places[at]] += share
            if left < 0:
                break
            for j in range(known, size):  # apart, so that cache misses overlap
                degrees[j] = indptr[reached[j] + 1] - indptr[reached[j]]
            most = 0.0
            for j in range(size):
                most = max(most, waiting[j] / degrees[j])
        for j in range(size):
            scores[b, j] = restart * arrived[j]
