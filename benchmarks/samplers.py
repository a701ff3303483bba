"""Every sampler on a generated graph, and how Algorithm 1's cost depends on the graph's size."""

from collections.abc import Callable
from functools import partial

import torch

from benchmarks.harness import Row, Setup, generated, seconds, timed
from d2gcn_kernels import Features
from d2gcn_pl.graph import Adjacency, Graph
from d2gcn_pl.negatives import (
    DPPSampler,
    MetropolisSampler,
    PageRankSampler,
    Sampler,
    UniformSampler,
)

MAX_NEGATIVES = 16  # This is the cap of the paper's configs, and costs more than the default.
_KINDS = {
    "DPP, global pool": partial(DPPSampler, "global"),
    "DPP, DFS pool": partial(DPPSampler, "dfs"),
    "DPP, all non-neighbours": partial(DPPSampler, "all"),
    "uniform": partial(UniformSampler, "global"),
    "uniform, DFS pool": partial(UniformSampler, "dfs"),
    "Metropolis-Hastings": MetropolisSampler,
    "PageRank": PageRankSampler,
}
SAMPLERS: dict[str, Callable[[], Sampler]] = {
    name: partial(kind, max_negatives=MAX_NEGATIVES) for name, kind in _KINDS.items()
}
_CHECKED_NODES = 500


def every_sampler(setup: Setup) -> list[Row]:
    graph, rows = generated(setup.size(100_000, 2000)), []
    for name, make in SAMPLERS.items():
        first, later = _draw_times(make, graph)
        rows.append({"sampler": name, "first draw (ms)": 1e3 * first, "later (ms)": 1e3 * later})
    return [row | {"over the first row": row["later (ms)"] / rows[0]["later (ms)"]} for row in rows]


def algorithm_1(setup: Setup) -> list[Row]:
    sizes = setup.size((10_000, 1_000_000), (1000, 10_000))
    make = SAMPLERS["DPP, all non-neighbours"]
    small, large = (_draw_times(make, generated(n))[1] / n for n in sizes)
    row = {f"µs a node, of {n:,}": 1e6 * t for n, t in zip(sizes, (small, large), strict=True)}
    return [row | {"ratio": large / small}]


def _draw_times(make: Callable[[], Sampler], graph: Graph) -> tuple[float, float]:
    """Seconds for a new sampler's first draw, which may set up tables, and for a later one."""
    tiny, sampler = generated(_CHECKED_NODES), make()
    make().draw(tiny.adjacency, Features(tiny.x), 0)  # loads its kernels
    draw = partial(sampler.draw, graph.adjacency, Features(graph.x))
    first, negatives = timed(partial(draw, 0))
    _check(sampler, graph.adjacency, negatives)
    return first, seconds(partial(draw, 1), repeats=1, warmups=0)


def _check(sampler: Sampler, graph: Adjacency, negatives: Adjacency) -> None:
    """Nodes have the right number of distinct non-neighbours."""
    assert torch.equal(negatives.degree, sampler.counts(graph, torch.arange(graph.num_nodes)))
    for node in range(0, graph.num_nodes, graph.num_nodes // _CHECKED_NODES):
        near, drawn = (
            lists.indices[lists.indptr[node] : lists.indptr[node + 1]].tolist()
            for lists in (graph, negatives)
        )
        assert len(set(drawn) - {node, *near}) == len(drawn)
