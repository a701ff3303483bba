import os
import pickle

import pytest
import torch
from pytorch_lightning import Callback
from scipy import stats
from torch.testing import assert_close

from d2gcn_pl import D2GCN, D2GCNModule, GraphDataModule
from d2gcn_pl.data.store import open_store, write_store
from d2gcn_pl.errors import InputError
from d2gcn_pl.loading import batch as batch_module
from d2gcn_pl.loading.neighbor_sampler import NeighborSampler
from d2gcn_pl.loading.rows import sample_rows
from d2gcn_pl.negatives import DPPSampler
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.runner import last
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
