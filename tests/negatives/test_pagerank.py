from collections import Counter

import networkx as nx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from d2gcn_kernels import Features
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives import PageRankSampler
from d2gcn_pl.negatives.pagerank import personalised_pagerank


def adjacency(graph):
    return Adjacency.from_edges(torch.tensor(list(graph.edges)).T, len(graph))


def exact_scores(graph, node, restart=0.15):
    scores = nx.pagerank(graph, 1 - restart, {node: 1}, max_iter=1000, tol=1e-13, weight=None)
    return torch.tensor([scores[other] for other in range(len(graph))])


def exact_ranking(graph, node):
    ranking = exact_scores(graph, node).argsort(descending=True).tolist()
    return [other for other in ranking if other != node and other not in graph[node]]


def pushed_scores(graph, node, restart, budget):
    reached, scores = personalised_pagerank(adjacency(graph), torch.tensor([node]), restart, budget)
    return torch.zeros(len(graph)).index_add(0, reached[0], scores[0])


@settings(max_examples=15)
@given(seed=st.integers(0, 999), restart=st.floats(0.1, 0.9))
def test_scores_rise_to_those_of_networkx(seed, restart):
    graph = nx.gnm_random_graph(30, 45, seed)
    graph.add_edge(0, 1)
    exact = exact_scores(graph, 0, restart)
    torch.testing.assert_close(pushed_scores(graph, 0, restart, 30_000), exact, rtol=0, atol=1e-6)
    assert (pushed_scores(graph, 0, restart, 40) <= exact + 1e-6).all()


def test_negatives_are_uniform_in_the_window_of_ranks():
    graph = nx.barabasi_albert_graph(80, 2, seed=0)
    sampler = PageRankSampler(skip=10, window=12, budget=50_000, max_negatives=3)
    lists, features, node = adjacency(graph), Features(torch.ones(80, 1)), torch.tensor([5])
    counts = Counter()
    for seed in range(400):
        counts.update(sampler.sample(lists, features, node, seed)[0].tolist())
    assert set(counts) == set(exact_ranking(graph, 5)[10:22])
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_the_window_moves_up_in_a_small_component():
    graph = nx.disjoint_union(nx.path_graph(9), nx.path_graph(30))
    sampler = PageRankSampler(skip=40, window=4, max_negatives=4)
    windows, sizes = sampler.windows(adjacency(graph), torch.tensor([0]))
    assert (windows.tolist(), sizes.tolist()) == ([[5, 6, 7, 8]], [4])


def test_a_hub_past_the_budget_draws_from_all_non_neighbours():
    graph = adjacency(nx.disjoint_union(nx.star_graph(300), nx.path_graph(30)))
    sampler = PageRankSampler(budget=100, max_negatives=16)
    drawn = sampler.draw(graph, Features(torch.ones(331, 1)), 0, range(1))
    assert len(drawn.indices.unique()) == 16 and drawn.indices.min() > 300


def test_kept_windows_outlast_validation_but_not_their_graph():
    first, second = (adjacency(nx.gnm_random_graph(200, 500, seed)) for seed in (0, 1))
    sampler, features = PageRankSampler(), Features(torch.ones(200, 1))
    with torch.inference_mode():
        sampler.draw(first, features, 0, range(50))
    for graph in (first, second):
        expected = PageRankSampler().draw(graph, features, 0).indices
        assert torch.equal(sampler.draw(graph, features, 0).indices, expected)


@pytest.mark.parametrize(("budget", "share"), [(2048, 0.7), (32_768, 0.9)])
def test_windows_on_cora_are_near_the_exact_ones(real_data, budget, share):
    lists = load_graph(Source("Cora", str(real_data), largest_component=True)).adjacency
    graph, nodes = nx.Graph(lists.edge_index().T.tolist()), torch.arange(0, lists.num_nodes, 250)
    windows, _ = PageRankSampler(budget=budget).windows(lists, nodes)
    inside = [
        torch.isin(window, torch.tensor(exact_ranking(graph, node)[40:100]))
        for node, window in zip(nodes.tolist(), windows, strict=True)
    ]
    assert torch.cat(inside).float().mean() > share
