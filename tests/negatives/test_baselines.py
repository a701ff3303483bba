"""The contract of a sampler, checked on the baselines and on the example."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from d2gcn_kernels import Features
from d2gcn_pl import D2GCNModule, draw_negatives
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.negatives import MetropolisSampler, PageRankSampler, UniformSampler, sampler
from d2gcn_pl.negatives.spec import from_spec, to_spec
from examples.hub_sampler import HubSampler
from tests.small import data_module, dense, quiet_trainer, random_data

SAMPLERS = {
    "uniform": partial(UniformSampler, max_negatives=16),
    "uniform-dfs": partial(UniformSampler, "dfs", max_negatives=16),
    "metropolis": partial(MetropolisSampler, max_negatives=16),
    "pagerank": partial(PageRankSampler, skip=4, window=20, budget=256, max_negatives=16),
    "example": HubSampler,
}
each_sampler = pytest.mark.parametrize("make", SAMPLERS.values(), ids=SAMPLERS)


@each_sampler
@given(
    nodes=st.integers(1, 40), density=st.sampled_from([0, 0.03, 0.2, 0.8, 1]), seed=st.integers()
)
def test_each_node_gets_its_number_of_distinct_non_neighbours(make, nodes, density, seed):
    generator = torch.Generator().manual_seed(seed % 2**32)
    linked = (torch.rand(nodes, nodes, generator=generator) < density).triu(1)
    near = (linked | linked.T | torch.eye(nodes, dtype=torch.bool)).float()
    x = torch.randint(-1, 2, (nodes, 2), generator=generator).float()  # with zero and equal rows
    drawn = dense(draw_negatives(linked.nonzero().T, x, seed % 2**63, make()), nodes)
    assert (drawn + near).max() == 1
    assert torch.equal(drawn.sum(1), near.sum(1).minimum(nodes - near.sum(1)).clamp(max=16))


@each_sampler
def test_a_draw_depends_on_the_seed_but_not_on_threads_chunks_or_ranks(make, monkeypatch):
    data, threads = random_data(nodes=1200, edges=3000), torch.get_num_threads()
    graph, features = Adjacency.from_edges(data.edge_index, 1200), Features(data.x)
    expected = make().draw(graph, features, 3).indices
    try:
        torch.set_num_threads(3)
        assert torch.equal(make().draw(graph, features, 3).indices, expected)
    finally:
        torch.set_num_threads(threads)
    monkeypatch.setattr(sampler, "CHUNK_NODES", 77)
    shards = [make().draw(graph, features, 3, shard) for shard in (range(501), range(501, 1200))]
    assert torch.equal(torch.cat([shard.indices for shard in shards]), expected)
    assert (make().draw(graph, features, 4).indices != expected).float().mean() > 0.5


@each_sampler
def test_a_checkpoints_record_rebuilds_the_sampler(make):
    data = random_data()
    rebuilt = from_spec(to_spec(make()))
    assert torch.equal(*(draw_negatives(data.edge_index, data.x, 0, s) for s in (make(), rebuilt)))


@each_sampler
def test_negatives_are_on_the_device_of_the_features(make, accelerator):
    data = random_data()
    negatives = draw_negatives(data.edge_index, data.x.to(accelerator), 0, make())
    assert negatives.device.type == accelerator
    assert torch.equal(negatives.cpu(), draw_negatives(data.edge_index, data.x, 0, make()))


@each_sampler
def test_mini_batches_train_on_its_negatives(make):
    data, model = data_module(negatives=make(), batch_size=16), D2GCNModule(8, 2, learn_omega=True)
    quiet_trainer(max_epochs=2).fit(model, datamodule=data)
    assert all(conv.omega.item() != pytest.approx(conv.initial_omega) for conv in model.model.convs)
    assert all(conv.omega.grad != 0 for conv in model.model.convs)


@pytest.mark.parametrize("kind", [UniformSampler, MetropolisSampler, PageRankSampler])
def test_a_baseline_draws_as_many_negatives_as_the_dpp_by_default(kind):
    data = random_data()
    drawn = draw_negatives(data.edge_index, data.x, 0, kind())
    wanted = (dense(data.edge_index, 60).sum(1) + 1).clamp(max=4)
    assert torch.equal(dense(drawn, 60).sum(1), wanted)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(UniformSampler, "near"), "pool is 'near'"),
        (partial(MetropolisSampler, exponent=50), "exponent is 50"),
        (partial(MetropolisSampler, path_length=0), "path_length is 0"),
        (partial(PageRankSampler, window=3), "window is 3; it must be at least 4"),
        (
            partial(PageRankSampler, skip=2000, window=3000),
            "budget is 2048; it must be between 5000",
        ),
        (partial(PageRankSampler, restart=0), "restart is 0"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_example_takes_the_best_connected_non_neighbours():
    edges = torch.tensor([[0, 2, 2, 2, 3, 3], [1, 3, 4, 5, 6, 7]])
    negatives = draw_negatives(edges, torch.ones(8, 1), sampler=HubSampler())
    assert set(negatives[0, negatives[1] == 0].tolist()) == {2, 3}
