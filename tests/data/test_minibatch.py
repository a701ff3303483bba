import os
import pickle
from dataclasses import replace

import pytest
import torch
from pytorch_lightning import Callback
from scipy import stats
from torch.testing import assert_close
from torch_geometric.utils import k_hop_subgraph

from d2gcn_pl import D2GCN, D2GCNModule, GraphDataModule
from d2gcn_pl.data.store import open_store, write_store
from d2gcn_pl.errors import InputError
from d2gcn_pl.inference import layerwise
from d2gcn_pl.loading import batch as batch_module
from d2gcn_pl.loading import draws as draws_module
from d2gcn_pl.loading.narrow_shard import NarrowShard
from d2gcn_pl.loading.neighbor_sampler import NeighborSampler
from d2gcn_pl.loading.rows import sample_rows
from d2gcn_pl.negatives import DPPSampler
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.runner import last
from d2gcn_pl.ranks import Ranks
from tests.small import data_module, dense, normalised, quiet_trainer, random_data, states

CASES = pytest.mark.parametrize(
    ("stack", "shared", "sparse", "weighted", "negatives"),
    [
        ("residual", True, False, False, DPPSampler()),
        ("residual", False, True, True, DPPSampler("dfs")),
        ("plain", True, True, False, DPPSampler(fixed_size=False)),
        ("plain", False, False, True, DPPSampler("global", max_negatives=16)),
        ("authors", False, False, False, None),
    ],
)


def first(loader):
    return next(iter(loader))


@CASES
def test_at_full_fan_out_logits_and_gradients_equal_full_batch(
    stack, shared, sparse, weighted, negatives
):
    graph = random_data(300, 400, sparse=sparse, weighted=weighted)
    model = D2GCN(graph.num_features, 8, 3, 3, stack, 0, 0, 0.5, negatives is not None, shared)
    settings = {"batch_size": 5, "num_neighbors": [-1] * 3, "num_negatives": -1}
    mini = first(data_module(graph, negatives=negatives, **settings).train_dataloader())
    full = first(data_module(graph, negatives=negatives).train_dataloader())

    heights = [block.neighbors.pattern.height for block in mini.blocks]
    assert heights[-1] == 5 < heights[1] < heights[0]  # a layer computes only what the next needs
    actual = model.classify(last(states(model, mini)))
    expected = model.classify(last(states(model, full)))[mini.n_id[:5]]
    assert_close(actual, expected, rtol=0, atol=1e-5)
    losses = (torch.nn.functional.cross_entropy(out, mini.y) for out in (actual, expected))
    leaves = list(model.parameters())
    gradients = (torch.autograd.grad(loss, leaves, materialize_grads=True) for loss in losses)
    assert_close(*gradients, rtol=0, atol=1e-5)


@CASES
@torch.no_grad()
def test_layerwise_evaluation_equals_full_batch(
    monkeypatch, stack, shared, sparse, weighted, negatives
):
    monkeypatch.setattr(batch_module, "CHUNK_NODES", 13)
    graph = random_data(sparse=sparse, weighted=weighted)
    model = D2GCN(graph.num_features, 8, 3, 3, stack, omega=0.5, shared_weights=shared).eval()
    nodes = graph.test_mask.nonzero()[:, 0]

    def evaluate(batch_size):
        data, means = (
            data_module(graph, negatives=negatives, batch_size=batch_size),
            NegativeMeans(model.mean_widths),
        )
        batches = [data.batches.for_evaluation(nodes, measure) for measure in (True, False)]
        assert torch.equal(batches[0].rows, nodes)
        return [list(states(model, batch, means)) for batch in batches], means.values

    assert_close(evaluate(4), evaluate(None), rtol=0, atol=1e-5)


@CASES
@pytest.mark.parametrize("scored", [0, 3])
@torch.no_grad()
def test_a_narrow_shard_computes_what_the_scored_nodes_reach_and_gives_the_same(
    monkeypatch, stack, shared, sparse, weighted, negatives, scored
):
    monkeypatch.setattr(batch_module, "CHUNK_NODES", 13)
    monkeypatch.setattr(draws_module, "MOST_IN_MEANS", 0)
    monkeypatch.setattr(draws_module, "SAMPLED_FOR_MEANS", 2)
    graph, nodes = random_data(900, 900, sparse=sparse, weighted=weighted), 7 * torch.arange(scored)
    model = D2GCN(graph.num_features, 8, 3, 3, stack, omega=0.5, shared_weights=shared).eval()
    data = data_module(graph, negatives=negatives, batch_size=4)
    whole = data.batches.for_evaluation(nodes, measure=True)
    narrow, means = NarrowShard(whole, 3), [NegativeMeans(model.mean_widths) for _ in range(2)]
    assert_close(last(states(model, narrow, means[0])), last(states(model, whole, means[1]))[nodes])
    assert_close(means[0].values, means[1].values)
    assert len(narrow.numbers) < 800
    if negatives is None and scored:
        reached = [len(k_hop_subgraph(nodes, hops, graph.edge_index)[0]) for hops in (3, 2, 1, 0)]
        assert [narrow.height(layer) for layer in range(-1, 3)] == reached


@pytest.mark.parametrize("values", [0, 2**28])
@torch.no_grad()
def test_messages_may_be_exchanged_a_few_channels_at_a_time(monkeypatch, values):
    monkeypatch.setattr(layerwise, "EXCHANGED_VALUES", values)
    graph = random_data()
    model, batches = (
        D2GCN(graph.num_features, 40, 3, 2).eval(),
        data_module(graph, batch_size=4).batches,
    )
    elsewhere = replace(batches, ranks=Ranks(device=torch.device("cpu", 0)))  # as on a GPU

    def outputs(batches):
        shard = batches.for_evaluation(torch.arange(5), measure=True)
        return last(states(model, NarrowShard(shard, 2), NegativeMeans(model.mean_widths)))

    assert_close(outputs(elsewhere), outputs(batches))


@pytest.mark.parametrize("pool", ["all", "dfs"])
def test_a_large_graph_measures_nearly_the_same_means_on_a_sample(monkeypatch, pool):
    graph = random_data(20_000, 30_000)
    values = torch.rand(20_000) + torch.linspace(0, 1, 20_000)

    def weights():
        return data_module(graph, negatives=DPPSampler(pool)).draws.for_evaluation(True)[1].weights

    exact = weights()
    monkeypatch.setattr(draws_module, "MOST_IN_MEANS", 10_000)
    sampled = weights()
    assert sampled.count_nonzero() <= draws_module.SAMPLED_FOR_MEANS
    assert_close(sampled.sum(), exact.sum())
    assert_close(sampled @ values, exact @ values, rtol=0.02, atol=0)


@pytest.mark.parametrize("kind", ["neighbours", "negatives"])
def test_sampled_sums_are_unbiased(kind):
    graph = random_data(weighted=True)
    data = data_module(graph)
    adjacency, negatives = data.graph.adjacency, data.draws.for_epoch(0)
    exact = normalised(
        dense(graph.edge_index, 60, graph.edge_weight), dense(negatives.edge_index(), 60)
    )
    lists, loops = (adjacency, True) if kind == "neighbours" else (negatives, False)
    x, nodes = 1 + graph.x[:, :1], (lists.degree > 2).nonzero()[:, 0]
    sums = torch.cat(
        [
            sample_rows(lists, adjacency.scale, nodes, loops, 2, seed)[0].times(x)
            for seed in range(1500)
        ],
        1,
    )
    expected = (exact[not loops] @ x)[nodes].numpy()

    def p_value(samples):
        return stats.ttest_1samp(samples, expected, axis=1).pvalue.min() * len(nodes)

    assert p_value(sums) > 0.01
    assert p_value(sums * 1.05) < 1e-6  # so the test would notice a bias of 5%


class Seen(Callback):
    def __init__(self):
        self.steps = []

    def on_train_batch_start(self, trainer, module, batch, step):
        pattern = batch.blocks[0].negatives.pattern
        pairs = set(zip(*(batch.n_id[t].tolist() for t in (pattern.columns, pattern.rows()))))  # noqa: B905
        seeds = batch.n_id[: len(batch.y)].tolist()
        drawn = trainer.datamodule.draws.for_epoch(trainer.current_epoch).edge_index().T.tolist()
        assert pairs == {(negative, node) for negative, node in drawn if node in seeds}
        self.steps.append((seeds, pairs))


def steps_seen(limit=1.0, **settings):
    seen, sampler = Seen(), DPPSampler(fixed_size=False)
    data = data_module(batch_size=8, num_negatives=-1, negatives=sampler, **settings)
    trainer = quiet_trainer(max_epochs=3, limit_train_batches=limit, callbacks=[seen])
    trainer.fit(D2GCNModule(label_inputs=False, num_layers=1), datamodule=data)
    return seen.steps


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("persistent", [True, False])
@pytest.mark.parametrize("limit", [1.0, 2])
@pytest.mark.slow
def test_workers_see_each_epochs_negatives(persistent, limit):
    assert steps_seen(limit, num_workers=2, persistent_workers=persistent) == steps_seen(limit)


def test_each_epoch_takes_every_training_node_once_in_a_new_order():
    seeds = [node for step, _ in steps_seen() for node in step]
    epochs = [seeds[:36], seeds[36:72], seeds[72:]]
    assert all(sorted(epoch) == [n for n in range(60) if n % 5 < 3] for epoch in epochs)
    assert epochs[0] != epochs[1] != epochs[2]


def test_a_spawned_worker_maps_the_store_and_does_not_copy_it(tmp_path):
    write_store(data_module(random_data(features=2000)).graph, tmp_path / "store")
    sampler = NeighborSampler(open_store(tmp_path / "store"), [(2, 2)], 0, 0, shared=False)
    content = pickle.dumps(sampler)
    assert len(content) < sampler.graph.x.nbytes / 20
    assert torch.equal(pickle.loads(content).graph.x, sampler.graph.x)


@pytest.mark.parametrize("batch_size", [None, 16])
def test_half_precision_features_train_as_their_float_values_do(tmp_path, batch_size):
    def weights(graph):
        torch.manual_seed(0)
        model = D2GCNModule(num_layers=2)
        quiet_trainer(max_epochs=2).fit(model, GraphDataModule(graph, batch_size=batch_size))
        return model.state_dict()

    graph = random_data()
    graph.x = graph.x.half().float()
    write_store(data_module(graph).graph, tmp_path / "store", half=True)
    assert_close(weights(os.fspath(tmp_path / "store")), weights(graph))


def test_a_fan_out_is_needed_for_each_layer():
    with pytest.raises(InputError, match="list a number for each of the 3 layers"):
        quiet_trainer(max_epochs=1).fit(
            D2GCNModule(num_layers=3), data_module(batch_size=4, num_neighbors=[5, 5])
        )
