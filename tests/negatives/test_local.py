"""The draws that evaluation uses, from the samplers whose negatives lie near each node."""

from functools import partial

import networkx as nx
import pytest
import torch

from d2gcn_kernels import Features
from d2gcn_pl.negatives import DPPSampler, MetropolisSampler, PageRankSampler, UniformSampler
from examples.hub_sampler import HubSampler
from tests.kernels.reference import assert_follows, dense_kernel, subset_distribution
from tests.kernels.test_selection import as_mask
from tests.negatives.test_pools import adjacency

LOCAL = {
    "dpp": partial(DPPSampler, "dfs", max_negatives=6),
    "uniform": partial(UniformSampler, "dfs", max_negatives=6),
    "pagerank": partial(PageRankSampler, skip=4, window=10, budget=256, max_negatives=6),
}
each_local_sampler = pytest.mark.parametrize("make", LOCAL.values(), ids=LOCAL)
X = torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
DRAWS = 4000


def components():
    """Components that are large, small, complete and a single node, so pools of every size."""
    parts = nx.gnm_random_graph(60, 130, 0), nx.path_graph(5), nx.complete_graph(4)
    return nx.disjoint_union_all([*parts, nx.empty_graph(1)])


def draw(sampler, graph, nodes, keys, x=X, seed=0):
    """Return a mask of each node's negatives, and how many more it wants from far away."""
    features = Features(x[: len(graph)])
    drawn, distant = sampler.sample_local(adjacency(graph), features, nodes, keys, seed)
    return as_mask(drawn, len(graph)), distant


@each_local_sampler
def test_negatives_are_reachable_non_neighbours_and_the_counts_add_up(make):
    graph, nodes = components(), torch.arange(70)
    chosen, distant = draw(make(), graph, nodes, nodes)
    for node, degree in graph.degree:
        negatives = set(chosen[node].nonzero()[:, 0].tolist())
        assert negatives <= nx.node_connected_component(graph, node) - {node, *graph[node]}
        assert len(negatives) + distant[node] == min(degree + 1, 6)
    assert distant.min() == 0 and distant[65:].tolist() == [4, 4, 4, 4, 1]  # with empty pools


@each_local_sampler
def test_a_draw_follows_the_keys_and_not_the_node_numbers(make):
    graph, keys = components(), 7919 * torch.arange(70)
    expected, distant = draw(make(), graph, torch.arange(70), keys, X[30:])
    larger = nx.disjoint_union(nx.cycle_graph(30), graph)
    chosen, same_distant = draw(make(), larger, torch.arange(30, 100), keys)
    assert torch.equal(chosen[:, 30:], expected) and torch.equal(same_distant, distant)
    assert not torch.equal(draw(make(), graph, torch.arange(70), keys + 1, X[30:])[0], expected)


@pytest.mark.parametrize(
    ("sampler", "kernel", "k"),
    [
        (DPPSampler("dfs"), dense_kernel(X[2:8]), 2),
        (DPPSampler("dfs", fixed_size=False), dense_kernel(X[2:8]), None),
        (UniformSampler("dfs"), torch.eye(6).double(), 2),
        (PageRankSampler(skip=0, window=6), torch.eye(6).double(), 2),
    ],
    ids=["dpp", "dpp of any size", "uniform", "pagerank"],
)
def test_subsets_of_a_small_pool_have_their_enumerated_probabilities(sampler, kernel, k):
    """At the end of a path, the pool is the six nodes after the only neighbour."""
    nodes = torch.zeros(DRAWS, dtype=torch.int64)
    chosen, distant = draw(sampler, nx.path_graph(20), nodes, torch.arange(DRAWS))
    assert not distant.any() and chosen[:, 2:8].sum() == chosen.sum()
    assert_follows(chosen[:, 2:8], subset_distribution(kernel, k), k)


def test_a_sampler_is_local_if_it_implements_a_local_draw():
    class Nearby(HubSampler):
        def sample_local(self, graph, features, nodes, keys, seed): ...

    assert all(make().is_local for make in [*LOCAL.values(), Nearby])
    distant = DPPSampler, partial(DPPSampler, "global"), UniformSampler, MetropolisSampler
    assert not any(make().is_local for make in [*distant, HubSampler])
