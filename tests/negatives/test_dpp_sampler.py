from unittest.mock import Mock

import numpy as np
import pytest
import torch

from d2gcn_kernels import Features
from d2gcn_pl import draw_negatives
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives import DPPSampler, sampler
from d2gcn_pl.negatives.diversity import diversity
from tests.kernels.reference import assert_follows, dense_kernel, subset_distribution
from tests.small import data_module, dense, random_data


@pytest.mark.parametrize(
    "settings", [{"pool": "global"}, {"fixed_size": False}, {"pool_size": 3}], ids=str
)
def test_a_nodes_negatives_follow_the_dpp_on_its_non_neighbours(settings):
    x = torch.randn(9, 2, generator=torch.Generator().manual_seed(0))
    graph = Adjacency.from_edges(torch.tensor([[0, 0], [1, 2]]), 9)
    dpp, features, chosen = DPPSampler(**settings), Features(x), torch.zeros(2000, 9)
    for seed in range(len(chosen)):
        chosen[seed, dpp.draw(graph, features, seed, range(1)).indices] = 1
    k = 3 if dpp.fixed_size else None
    assert_follows(chosen[:, 3:].bool(), subset_distribution(dense_kernel(x[3:]), k), k)


@pytest.mark.parametrize("pool", ["all", "global", "dfs"])
def test_the_draw_depends_on_the_seed_but_not_on_threads_chunks_or_layout(pool, monkeypatch):
    data, threads = random_data(nodes=1500, edges=4000, sparse=True), torch.get_num_threads()

    def draw(seed=3, x=data.x):
        return draw_negatives(data.edge_index, x, seed, DPPSampler(pool, max_negatives=16))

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
    assert torch.equal(drawn.sum(1), (adjacency.sum(1) + 1).clamp(max=4))
    assert (drawn + adjacency + torch.eye(60)).max() == 1


def test_the_class_and_the_function_draw_what_training_does_by_default():
    data = random_data()
    stated = DPPSampler(pool="all", max_negatives=4)
    expected = draw_negatives(data.edge_index, data.x, 0, stated)
    for default in (None, DPPSampler(), data_module(data).sampler):
        assert torch.equal(draw_negatives(data.edge_index, data.x, 0, default), expected)


def test_nan_features_are_refused():
    x = torch.ones(4, 2).index_put((torch.tensor(2), torch.tensor(1)), torch.tensor(torch.nan))
    with pytest.raises(InputError, match="Feature 1 of node 2 is nan"):
        draw_negatives(torch.tensor([[0], [1]]), x)


def test_diversity_is_the_mean_log_determinant_and_beats_a_uniform_draw():
    data = random_data(nodes=300, edges=600, features=3)
    graph, features = Adjacency.from_edges(data.edge_index, 300), Features(data.x)
    negatives = DPPSampler("global", max_negatives=16).draw(graph, features, 0)
    drawn, uniform = diversity(graph, features, negatives)
    lists = negatives.indices.split(negatives.degree.tolist())
    expected = np.mean([dense_kernel(data.x[nodes]).logdet() for nodes in lists])
    assert drawn == pytest.approx(expected, rel=1e-4)
    assert drawn > uniform + 0.5


def test_a_free_size_draws_from_a_global_pool():
    data = random_data()
    first, second = (
        draw_negatives(data.edge_index, data.x, sampler=DPPSampler(pool, 8, fixed_size=False))
        for pool in ("all", "global")
    )
    assert torch.equal(first, second)


def test_fallbacks_are_counted_for_each_epoch(monkeypatch):
    """All rows are equal, so a proposal of 8 is almost never accepted, and one of 1 always is."""
    monkeypatch.setattr(sampler, "CHUNK_NODES", 30)
    data = random_data(nodes=100, edges=0)
    data.x, data.edge_index = torch.ones(100, 3), torch.combinations(torch.arange(40)).T
    for pool, expected in (("all", 40), ("global", 0)):
        draws = data_module(data, negatives=DPPSampler(pool, max_negatives=8)).draws
        for epoch in range(2):
            draws.for_epoch(epoch)
            draws.for_evaluation(measure=True)
            assert draws.fallbacks == expected
        draws.for_layer(1, 1, data.x)
        assert draws.fallbacks == 2 * expected


@pytest.mark.parametrize("pool", ["all", "global", "dfs"])
def test_a_draw_on_a_device_never_reads_its_values(pool, monkeypatch):
    """Meta tensors have no values, so whatever would make the host wait for a GPU raises."""
    pytest.importorskip("triton")
    from d2gcn_kernels import selection
    from d2gcn_kernels.selection import gpu, proposals

    data = random_data()
    graph, features = Adjacency.from_edges(data.edge_index, 60), Features(data.x)
    assert features.finite  # which is looked up once
    features.x = data.x.to("meta")
    monkeypatch.setattr(selection, "implementation", lambda *_: gpu)
    monkeypatch.setattr(type(proposals._propose), "__getitem__", lambda *_: Mock())
    negatives = DPPSampler(pool, max_negatives=16).draw(graph, features, 0)
    assert negatives.indices.is_meta
    assert len(negatives.indices) == (graph.degree + 1).clamp(max=16).sum()


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("pool", ["all", "global", "dfs"])
def test_later_draws_do_not_wait_for_the_device(accelerator, pool):
    data, dpp = random_data(), DPPSampler(pool, max_negatives=16)
    graph, features = Adjacency.from_edges(data.edge_index, 60), Features(data.x.to(accelerator))
    first = dpp.draw(graph, features, 0)
    set_mode = torch.cuda.set_sync_debug_mode if accelerator == "cuda" else Mock()
    set_mode("error")
    try:
        second = dpp.draw(graph, features, 0)
    finally:
        set_mode("default")
    assert torch.equal(first.indices, second.indices)
