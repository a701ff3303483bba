"""The contract, for the networks that are fitted without epochs."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch.testing import assert_close

import d2gcn_pl
from d2gcn_pl.data.store import write_store
from d2gcn_pl.errors import InputError
from d2gcn_pl.nn.trees import DEPTH, Trees
from d2gcn_pl.training.boosting import Booster, adopt
from tests.contract.contract import check_checkpoint, check_contract, on_two_ranks
from tests.contract.test_networks import DIRECT, GRAPH
from tests.ensembles import QUIET, ensemble_of
from tests.small import dense, normalised, random_data
from tests.tasks.graphs import KINDS, graph_of

FITTED = [name for name in DIRECT if name != "ensemble"]
LEARNED = {"classes": "acc", "regression": "r2", "counts": "r2"}


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    """A run's folder, and its members."""
    folder = tmp_path_factory.mktemp("ensemble")
    write_store(graph_of("classes"), folder / "store")
    return folder / "run", ensemble_of(folder / "store", folder / "run")[1]


@pytest.mark.parametrize("mode", ["full batch", "mini-batches"])
@pytest.mark.parametrize("name", FITTED)
@pytest.mark.slow
def test_the_contract(name, mode, tmp_path):
    reported = check_contract([*GRAPH, f"--model.stack={name}"], mode, tmp_path)
    assert reported["test/acc"] < 0.5 if name == "majority" else reported["test/acc"] > 0.8


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("name", FITTED)
def test_every_task_is_learned(name, kind, tmp_path):
    write_store(graph_of(kind), tmp_path / "store")
    settings = QUIET | {"model.stack": name, "trainer.default_root_dir": tmp_path / "run"}
    score = d2gcn_pl.fit(tmp_path / "store", settings).metrics[
        f"test/{LEARNED.get(kind, 'roc_auc')}"
    ]
    chance = 0 if kind in LEARNED else 0.5
    assert score <= chance if name == "majority" else score > chance + 0.3


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=on_two_ranks)])
def test_an_ensemble_is_used_like_any_checkpoint(ensemble, ranks, tmp_path):
    folder = ensemble[0]
    if ranks > 1:
        ensemble_of(folder.with_name("store"), folder := tmp_path / "run", {"data.batch_size": 50})
    check_checkpoint(folder, tmp_path, ranks)


def test_an_ensemble_averages_its_members_outputs(ensemble):
    def logits(model):
        logs = torch.tensor(model.predict().filter(like="p_").to_numpy()).log()
        return logs - logs.mean(1, keepdim=True)

    folder, members = ensemble
    expected = torch.stack([logits(each) for each in members]).mean(0)
    assert_close(logits(d2gcn_pl.load(folder)), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_stored_trees_predict_as_scikit_learn_does(classes):
    generator = torch.Generator().manual_seed(classes)
    h, trees = torch.randn(400, 7, generator=generator), Trees(3, 8, classes, 1)
    y, levels = h[:, :classes].argmax(1).numpy(), trees.levels(h).numpy()
    model = HistGradientBoostingClassifier(max_iter=8, max_depth=DEPTH, min_samples_leaf=3)
    adopt(trees, [Booster(model.fit(levels[:300], y[:300]), y, list(range(classes)))])
    assert np.allclose(trees.classify(h).softmax(1), model.predict_proba(levels), atol=1e-5)


def test_label_propagation_follows_its_equation(tmp_path):
    data, settings = random_data(), {"model.stack": "label_propagation", "model.calibrate": False}
    model = d2gcn_pl.fit(data, QUIET | settings | {"trainer.default_root_dir": tmp_path})
    spread = normalised(dense(data.edge_index, 60), torch.zeros(60, 60))[0]
    h = known = torch.cat([torch.eye(3)[data.y], torch.ones(60, 1)], 1) * data.train_mask[:, None]
    for _ in range(10):
        h = 0.75 * spread @ h + 0.25 * known
    found = torch.tensor(model.predict().filter(like="p_").to_numpy())
    assert_close(found[~data.train_mask], model.network.classify(h).softmax(1)[~data.train_mask])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.stack": "ensemble"}, "run tune"),
        ({"model.members": [{"stack": "mlp"}]}, "only for the ensembles"),
        ({"model.stack": "trees", "trainer.devices": 2, "data.batch_size": 9}, "in one process"),
    ],
)
def test_what_cannot_be_fitted_is_refused(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        d2gcn_pl.fit("synthetic", QUIET | settings | {"trainer.default_root_dir": tmp_path})
