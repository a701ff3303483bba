from collections import Counter

import pytest
import torch
from scipy.stats import chisquare

from d2gcn_kernels import Features
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives import DPPSampler, UniformSampler
from tests.small import random_data


@pytest.mark.parametrize(("pool", "candidates"), [("all", 8), ("global", 8), ("dfs", 5)])
def test_every_pair_of_candidates_is_equally_likely(pool, candidates):
    path = Adjacency.from_edges(torch.stack([torch.arange(9), torch.arange(1, 10)]), 10)
    sampler, features = UniformSampler(pool, path_length=4), Features(torch.ones(10, 1))
    pairs = Counter(
        frozenset(sampler.sample(path, features, torch.tensor([0]), seed)[0].tolist())
        for seed in range(1000)
    )
    assert frozenset.union(*pairs) == set(range(2, 2 + candidates))
    assert len(pairs) == candidates * (candidates - 1) // 2
    assert chisquare(list(pairs.values())).pvalue > 0.001


def test_it_draws_from_the_pools_that_the_dpp_has():
    data, nodes = random_data(nodes=400, edges=500), torch.arange(400)
    graph = Adjacency.from_edges(data.edge_index, 400)
    pools, _, _ = DPPSampler("dfs").pools(graph, nodes, 7)
    drawn = UniformSampler("dfs").sample(graph, Features(data.x), nodes, 7)
    assert (drawn[:, :, None] == pools[:, None]).any(2)[drawn >= 0].all()
