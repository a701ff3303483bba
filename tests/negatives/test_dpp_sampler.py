import numpy as np
import pytest
import torch

from d2gcn_kernels import Features
from d2gcn_pl import draw_negatives
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives import DPPSampler, sampler
from d2gcn_pl.negatives.diversity import diversity
from tests.kernels.reference import assert_follows, dense_kernel, subset_law
from tests.small import dense, random_data


@pytest.mark.parametrize("fixed_size", [True, False])
def test_a_nodes_negatives_follow_the_dpp_on_its_non_neighbours(fixed_size):
    x = torch.randn(9, 2, generator=torch.Generator().manual_seed(0))
    graph = Adjacency.from_edges(torch.tensor([[0, 0], [1, 2]]), 9)
    dpp, features, chosen = DPPSampler(fixed_size=fixed_size), Features(x), torch.zeros(2000, 9)
    for seed in range(len(chosen)):
        chosen[seed, dpp.draw(graph, features, seed, range(1)).indices] = 1
    k = 3 if fixed_size else None
    assert_follows(chosen[:, 3:].bool(), subset_law(dense_kernel(x[3:]), k), k)


@pytest.mark.parametrize("pool", ["global", "dfs"])
def test_the_draw_depends_on_the_seed_but_not_on_threads_chunks_or_layout(pool, monkeypatch):
    data, threads = random_data(nodes=1500, edges=4000, sparse=True), torch.get_num_threads()

    def draw(seed=3, x=data.x):
        return draw_negatives(data.edge_index, x, seed, DPPSampler(pool))

    expected = draw()
    try:
        for count in (1, 2, 5):
            torch.set_num_threads(count)
            assert torch.equal(draw(), expected)
    finally:
        torch.set_num_threads(threads)
    monkeypatch.setattr(sampler, "CHUNK_NODES", 77)
    assert torch.equal(draw(), expected)
    assert torch.equal(draw(x=data.x.to_sparse()), expected)
    assert (draw(seed=4)[0] != expected[0]).float().mean() > 0.5


def test_negatives_stay_on_the_device_and_point_at_their_node(accelerator):
    data = random_data()
    negatives = draw_negatives(data.edge_index.to(accelerator), data.x.to(accelerator))
    assert negatives.device.type == accelerator
    adjacency, drawn = dense(data.edge_index, 60), dense(negatives.cpu(), 60)
    assert torch.equal(drawn.sum(1), (adjacency.sum(1) + 1).clamp(max=16))
    assert (drawn + adjacency + torch.eye(60)).max() == 1


def test_nan_features_are_refused():
    x = torch.ones(4, 2).index_put((torch.tensor(2), torch.tensor(1)), torch.tensor(torch.nan))
    with pytest.raises(InputError, match="Feature 1 of node 2 is nan"):
        draw_negatives(torch.tensor([[0], [1]]), x)


def test_diversity_is_the_mean_log_determinant_and_beats_a_uniform_draw():
    data = random_data(nodes=300, edges=600, features=3)
    graph, features = Adjacency.from_edges(data.edge_index, 300), Features(data.x)
    negatives = DPPSampler().draw(graph, features, 0)
    drawn, uniform = diversity(graph, features, negatives)
    lists = negatives.indices.split(negatives.degree.tolist())
    expected = np.mean([dense_kernel(data.x[nodes]).logdet() for nodes in lists])
    assert drawn == pytest.approx(expected, rel=1e-4)
    assert drawn > uniform + 0.5
