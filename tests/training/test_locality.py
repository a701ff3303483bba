"""A prediction depends on the model and on the node's own surroundings, and on nothing else."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.data import Batch

from d2gcn_pl import D2GCNModule, GraphDataModule, draw_negatives
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.negatives import DPPSampler, MetropolisSampler, PageRankSampler, UniformSampler
from tests.small import quiet_trainer, random_data

CASES = {
    "default": {},
    "dfs": {"negatives": DPPSampler("dfs")},
    "dfs in mini-batches": {"negatives": DPPSampler("dfs"), "batch_size": 32},
    "dfs of free size": {"negatives": DPPSampler("dfs", fixed_size=False)},
    "dfs by layer": {"negatives": DPPSampler("dfs"), "per_layer": True},
    "default by layer": {"per_layer": True},
    "uniform dfs": {"negatives": UniformSampler("dfs")},
    "pagerank": {"negatives": PageRankSampler(skip=2, window=16)},
    "metropolis": {"negatives": MetropolisSampler()},
}


def component(names, seed):
    """Node and edge frames. Edges are few, so some nodes have a small component or none."""
    rng, size = np.random.default_rng(seed), len(names)
    nodes = pd.DataFrame(rng.normal(size=(size, 4)), columns=list("abcd"))
    nodes = nodes.assign(id=names, label=rng.choice(["x", "y", "z"], size))
    return nodes, pd.DataFrame(rng.choice(names, (size, 2)), columns=["source", "target"])


def joined(*parts):
    return tuple(pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True))


KEPT = component([f"m{number}" for number in range(50)], 0)
OTHERS = component([f"a{number}" for number in range(30)], 1)


def probabilities(model, data):
    (result,) = quiet_trainer().predict(model, datamodule=data)
    return result["probabilities"]


def of_kept_nodes(model, graph, case):
    data = GraphDataModule(graph, **CASES[case])
    found = probabilities(model, data)
    return found[[data.graph.ids.index(name).as_py() for name in KEPT[0]["id"]]]


@functools.cache
def trained(case):
    torch.manual_seed(0)
    model, graph = D2GCNModule(num_layers=2, omega=1), joined(KEPT, OTHERS)
    quiet_trainer(max_epochs=3).fit(model, GraphDataModule(graph, **CASES[case]))
    return model, of_kept_nodes(model, graph, case)


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=6)
@given(
    removed=st.integers(0, 30),
    prefix=st.sampled_from(["", "a", "zzzz"]),
    added=st.integers(1, 60),
    seed=st.integers(2, 99),
)
def test_adding_removing_or_renaming_other_nodes_changes_nothing(
    case, removed, prefix, added, seed
):
    model, expected = trained(case)
    nodes, edges = OTHERS[0][removed:], OTHERS[1]
    edges = edges[edges.isin(set(nodes["id"])).all(axis=1)]
    renamed = nodes.assign(id=prefix + nodes["id"]), prefix + edges
    new = component([f"{prefix}{number}n" for number in range(added)], seed)
    assert_close(
        of_kept_nodes(model, joined(new, KEPT, renamed), case), expected, rtol=0, atol=1e-5
    )


@pytest.mark.parametrize("case", ["default", "dfs"])
def test_nodes_without_ids_may_be_renumbered(case):
    graph, model = random_data(), D2GCNModule(num_layers=2, omega=1)
    graph.x.abs_()  # and the other graph brings the first negative feature
    quiet_trainer(max_epochs=3).fit(model, data := GraphDataModule(graph, **CASES[case]))
    grown = GraphDataModule(Batch.from_data_list([random_data(seed=1), graph]), **CASES[case])
    assert_close(probabilities(model, grown)[60:], probabilities(model, data), rtol=0, atol=1e-5)


@pytest.mark.parametrize("fixed_size", [True, False])
@pytest.mark.parametrize("validates", [True, False])
def test_evaluation_gives_the_mean_over_draws(tmp_path, fixed_size, validates):
    """One plain layer is linear in its negatives, so its logits can be averaged over draws."""
    torch.manual_seed(0)
    graph, sampler = random_data(600, 900), DPPSampler(pool_size=8, fixed_size=fixed_size)
    graph.x += 2
    model = D2GCNModule(num_layers=1, stack="plain", omega=1, shared_weights=False, lr=0.3)
    trainer = quiet_trainer(max_epochs=2, limit_val_batches=int(validates))
    trainer.fit(model, data := GraphDataModule(graph, negatives=sampler))
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    model = D2GCNModule.load_from_checkpoint(tmp_path / "model.ckpt", weights_only=True).eval()
    (result,) = quiet_trainer().predict(model, datamodule=data)
    draws = (draw_negatives(graph.edge_index, graph.x, seed, sampler) for seed in range(100))
    logits = torch.stack([model(graph.x, graph.edge_index, drawn) for drawn in draws])
    errors = [(one - logits.mean(0)).abs().mean() for one in (result["embeddings"], logits[0])]
    assert errors[0] < 0.2 * errors[1]


def test_the_best_epoch_keeps_its_own_means():
    torch.manual_seed(0)
    model, data = D2GCNModule(num_layers=2, omega=1, monitor="loss"), GraphDataModule(random_data())
    (trainer := quiet_trainer(max_epochs=40)).fit(model, data)
    assert model.best.epoch < 39
    model.load_best()
    loss = trainer.validate(model, data, verbose=False)[0]["val/loss"]
    assert loss == pytest.approx(-model.best.score[1])


@pytest.mark.parametrize("version", [1, 2])
def test_older_checkpoints_measure_the_means_on_their_own_graph(version):
    path = Path(__file__).parents[1] / "cli" / f"run_v{version}" / "checkpoints" / "best.ckpt"
    data = GraphDataModule.load_from_checkpoint(path, weights_only=True)
    options = SyntheticOptions(**data.hparams["synthetic"] | {"seed": 9})
    other = GraphDataModule.load_from_checkpoint(path, weights_only=True, synthetic=options)
    models = [D2GCNModule.load_from_checkpoint(path, weights_only=True) for _ in range(2)]
    for model, first in zip(models, (data, other), strict=True):
        probabilities(model, first)
    assert_close(probabilities(models[1], data), probabilities(models[0], data))
