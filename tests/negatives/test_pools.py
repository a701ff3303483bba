import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from d2gcn_kernels import Features
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives import DPPSampler
from d2gcn_pl.negatives.pools import dfs_pools, global_pools


def adjacency(graph):
    edges = torch.tensor(list(graph.edges), dtype=torch.int64).view(-1, 2).T
    return Adjacency.from_edges(edges, len(graph))


def dfs_pool(graph, node, path_length, seed=0, count=1, pool_size=64):
    arguments = torch.tensor([node]), torch.tensor([count]), pool_size, path_length, seed
    pools, sizes, _ = dfs_pools(adjacency(graph), *arguments)
    return pools[0, : sizes[0]].tolist()


@given(
    nodes=st.integers(1, 90),
    density=st.sampled_from([0, 0.02, 0.1, 0.5, 0.95, 1]),
    pool=st.sampled_from(["all", "global", "dfs"]),
    pool_size=st.integers(1, 64),
    path_length=st.integers(1, 70),
    cap=st.integers(1, 40),
    seed=st.integers(0, 99),
)
def test_every_node_gets_k_distinct_non_neighbours(
    nodes, density, pool, pool_size, path_length, cap, seed
):
    graph = nx.gnp_random_graph(nodes, density, seed=seed)
    x = torch.randn(nodes, 3, generator=torch.Generator().manual_seed(seed))
    drawn = DPPSampler(pool, pool_size, path_length, cap).draw(adjacency(graph), Features(x), seed)
    for node, negatives in enumerate(drawn.indices.split(drawn.degree.tolist())):
        others, chosen = set(nx.non_neighbors(graph, node)), set(negatives.tolist())
        assert chosen <= others
        k = min(graph.degree[node] + 1, cap, pool_size, len(others))
        assert len(negatives) == len(chosen) == k


def test_a_global_pool_is_a_uniform_subset_of_the_non_neighbours():
    graph = adjacency(nx.Graph([(4, 0), (4, 5), (4, 8), *[(n, n) for n in range(9)]]))
    pools = [global_pools(graph, torch.tensor([4]), torch.tensor([2]), s) for s in range(3000)]
    subsets, counts = torch.cat(pools).sort(1).values.unique(dim=0, return_counts=True)
    assert subsets.tolist() == torch.combinations(torch.tensor([1, 2, 3, 6, 7])).tolist()
    assert stats.chisquare(counts).pvalue > 1e-3


def test_a_dfs_pool_is_the_path_and_its_neighbours():
    assert dfs_pool(nx.path_graph(30), 0, path_length=4) == [2, 3, 4, 5, 6]


def test_the_search_backtracks_from_dead_ends_and_goes_either_way():
    pools = {frozenset(dfs_pool(nx.path_graph(30), 3, 4, seed)) for seed in range(30)}
    assert pools == {frozenset({1, 0, 5, 6, 7}), frozenset({5, 6, 7, 8, 9})}


@pytest.mark.parametrize("node", [0, 1, 3])
def test_isolated_nodes_and_tiny_components_are_topped_up_from_everywhere(node):
    graph = nx.disjoint_union_all([nx.empty_graph(1), nx.path_graph(2), nx.path_graph(3)])
    graph = nx.disjoint_union(graph, nx.cycle_graph(20))
    pools = [dfs_pool(graph, node, 5, seed, count=2) for seed in range(100)]
    assert {len(set(pool)) for pool in pools} == {4}
    assert set().union(*pools) == set(nx.non_neighbors(graph, node))


def test_a_hub_cannot_fill_a_pool_with_its_first_neighbours():
    pools = [dfs_pool(nx.star_graph(500), 1, 5, seed, pool_size=8) for seed in range(40)]
    assert {len(pool) for pool in pools} == {5}
    assert len(set().union(*pools)) > 120
