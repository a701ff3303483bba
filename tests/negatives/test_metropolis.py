import pytest
import torch
import torch.nn.functional as F
from scipy.stats import chisquare

from d2gcn_kernels import Features
from d2gcn_pl import draw_negatives
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives import MetropolisSampler
from tests.small import random_data

# Node 0 has one neighbour. The others hold a hub, leaves, a triangle and an isolated node, 11.
EDGES = torch.tensor([[0, 1, 2, 2, 2, 2, 2, 7, 7, 8, 9], [1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 10]])


def first_states(sampler, x, chains=10_000):
    """How often each of node 0's non-neighbours is its chain's first state after the burn-in."""
    graph, features, node = Adjacency.from_edges(EDGES, 12), Features(x), torch.tensor([0])
    states = [sampler.sample(graph, features, node, seed)[0, 0] for seed in range(chains)]
    return torch.stack(states).bincount(minlength=12)[2:].double()


def target(x, exponent):
    mass = (F.cosine_similarity(x[:1].double(), x[2:].double()) - 1).exp() ** exponent
    return mass / mass.sum()


@pytest.mark.parametrize(("exponent", "burn_in"), [(0.25, 10), (1.5, 100)])
def test_the_chain_reaches_its_target(exponent, burn_in):
    x = torch.randn(12, 2, generator=torch.Generator().manual_seed(0))
    x[5] = 0
    counts = first_states(MetropolisSampler(exponent, burn_in, path_length=3), x)
    assert chisquare(counts, target(x, exponent) * counts.sum()).pvalue > 0.001
    assert chisquare(counts).pvalue < 1e-6  # so a uniform sampler would fail


@pytest.mark.parametrize("convert", [torch.Tensor.to_sparse, torch.Tensor.half])
def test_the_storage_of_the_features_does_not_matter(convert):
    data, sampler = random_data(sparse=True), MetropolisSampler(exponent=4, max_negatives=16)
    x = data.x.half().float()
    expected = draw_negatives(data.edge_index, x, 0, sampler)
    assert torch.equal(draw_negatives(data.edge_index, convert(x), 0, sampler), expected)


def test_features_that_are_not_numbers_cannot_stall_a_chain():
    graph, x = Adjacency.from_edges(EDGES, 12), torch.full((12, 2), torch.inf)
    sampler = MetropolisSampler(max_negatives=16)
    assert sampler.draw(graph, Features(x), 0).degree.tolist()[:3] == [2, 3, 5]
