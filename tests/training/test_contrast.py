"""The contrastive loss, and both losses without labels in mini-batches and on several ranks."""

import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from pytorch_lightning import seed_everything
from torch.testing import assert_close

from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.cli.main import main
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.errors import InputError
from d2gcn_pl.few_labels import likeness
from d2gcn_pl.negatives import DPPSampler
from d2gcn_pl.nn.block import Block
from d2gcn_pl.training.contrast import TEMPERATURE, contrastive_losses
from tests.cli import conftest as runs
from tests.cli.conftest import TINY, cli  # noqa: F401
from tests.cli.jobs import Job
from tests.small import data_module, dense, quiet_trainer, random_data

BOTH = {"num_layers": 2, "consistency": 5, "confidence": 1, "contrast": 1}


def dense_losses(states, targets, neighbors, negatives, classes):
    """InfoNCE as a cross-entropy, a node at a time."""
    losses, targets = [], F.normalize(targets)
    for i, state in enumerate(states):
        drawn = [
            j for j in negatives[i].nonzero()[:, 0] if classes is None or classes[j] != classes[i]
        ]
        others = torch.stack([targets[neighbors[i] > 0].sum(0), *targets[drawn, None][:, 0]])
        logits = F.cosine_similarity(state[None], others) / TEMPERATURE
        losses.append(F.cross_entropy(logits, torch.tensor(0)) * neighbors[i].any())
    return torch.stack(losses)


@pytest.mark.parametrize("with_classes", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_loss_and_its_gradient_equal_the_dense_equation(seed, with_classes):
    torch.manual_seed(seed)
    data = random_data(30, 40, seed=seed)
    neighbors = dense(data.edge_index, 30)
    negatives = (torch.rand(30, 30) < 0.1) & (neighbors + torch.eye(30) == 0)
    pairs = Block.from_edges(data.x, data.edge_index, negatives.T.nonzero().T, None, None)
    states, targets = torch.randn(30, 5, requires_grad=True), torch.randn(30, 5)
    classes = data.y if with_classes else None
    found = contrastive_losses(states, targets, pairs, classes)
    expected = dense_losses(states, targets, neighbors, negatives, classes)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(each.sum(), states) for each in (found, expected)))


def fitted(data, epochs=4, **settings):
    seed_everything(0)
    model = D2GCNModule(**settings)
    quiet_trainer(max_epochs=epochs).fit(model, data)
    return model


def test_a_step_takes_the_loss_on_its_own_epochs_negatives():
    settings = {"lr": 0, "omega": 0, "dropout": 0, "input_dropout": 0, "contrast": 1}
    given, seen = random_data(), set()
    for epochs in (1, 3):
        model = fitted(data := data_module(given), epochs, stack="residual", **settings)
        logged = float(model.trainer.callback_metrics["train/contrast"])
        (found,) = quiet_trainer().predict(model, data)
        h = found["embeddings"] - found["embeddings"].mean(0)
        negatives = dense(data.draws.for_epoch(epochs - 1).edge_index(), 60)
        losses = dense_losses(h, h, dense(given.edge_index, 60), negatives, found["labels"])
        assert logged == pytest.approx(float(losses.mean()), rel=1e-4)
        seen.add(logged)
    assert len(seen) == 2


def test_a_mini_batch_that_holds_the_whole_graph_trains_as_a_full_batch_does(monkeypatch):
    monkeypatch.setattr("d2gcn_pl.training.consistency.SETTLING_EPOCHS", 1)
    given, ring = random_data(), torch.arange(60)
    given.edge_index = torch.cat([torch.stack([ring, ring.roll(hop)]) for hop in (1, -1, 7, -7)], 1)
    noiseless = {"omega": 0, "dropout": 0, "input_dropout": 0, "optimizer": "sgd", "lr": 0.2}

    def weights(batching, **changes):
        settings = BOTH | noiseless | {"consistency": 200} | changes
        return fitted(data_module(given, **batching), **settings).model.state_dict()

    whole, mini = weights({}), weights({"batch_size": 60, "num_neighbors": -1})
    assert_close(mini, whole, rtol=0, atol=1e-5)
    for loss in ("contrast", "consistency"):
        without = weights({}, **{loss: 0})["encoder.weight"]
        assert not torch.allclose(without, whole["encoder.weight"], rtol=0, atol=1e-4)


FEW = [
    *TINY,
    *("--data.synthetic.num_nodes=601", "--data.synthetic.num_classes=3"),
    *("--data.split.per_class=3", "--model.consistency=20", "--model.contrast=1"),
    *("--trainer.logger=false", "--trainer.max_epochs=6"),
]
MINI = ["--data.batch_size=4", "--data.num_neighbors=3"]


@pytest.mark.parametrize("batching", [[], MINI], ids=["full batch", "within an epoch"])
def test_a_resumed_run_reaches_the_same_weights(cli, monkeypatch, batching):  # noqa: F811
    fit = ["fit", *FEW, *batching, "--trainer.callbacks+=tests.cli.jobs.Terminate"]
    cli(*fit, "--model.lr=0.1", "--trainer.default_root_dir=whole")
    monkeypatch.setenv("AT", "5")
    assert main([*fit, "--model.lr=0.1", "--trainer.default_root_dir=cut"]) == 143
    monkeypatch.delenv("AT")
    cli(*fit, "--model.lr=0.1", "--trainer.default_root_dir=cut")
    assert_close(runs.weights(Path("cut")), runs.weights(Path("whole")), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="starts ranks as Linux does")
def test_two_ranks_with_workers_reach_the_weights_of_one_process(cli, tmp_path):  # noqa: F811
    """Nine labels leave a last batch of one, and so a rank with anchors but no label."""
    fit = ["fit", *FEW, *MINI, "--model.dropout=0", "--model.input_dropout=0"]
    fit += ["--model.optimizer=sgd", "--model.lr=0.2"]
    cli(*fit, "--trainer.default_root_dir=one")
    cli(*fit, "--model.consistency=0", "--trainer.default_root_dir=less")
    Job(tmp_path / "two", *fit, "--data.num_workers=1", ranks=2).succeeds()
    one, two, less = (runs.weights(tmp_path / name) for name in ("one", "two", "less"))
    assert_close(two, one, rtol=0, atol=1e-4)
    assert (less["model.encoder.weight"] - one["model.encoder.weight"]).abs().max() > 1e-3


def few_labels(per_class=3, val=0.0, homophily=0.8, classes=4, **data):
    options = SyntheticOptions(1000, num_classes=classes, homophily=homophily, noise=0.2)
    split = SplitOptions(per_class=per_class, val=val)
    return GraphDataModule("synthetic", synthetic=options, split=split, **data)


@pytest.mark.parametrize(
    ("data", "consistency", "contrast", "monitor"),
    [
        ({"val": 0.02}, 2, 1, "last"),
        ({"val": 0.2, "batch_size": 64}, 2, 1, "acc"),
        ({"homophily": 0.2}, 2, 0, "last"),
        ({"classes": 3}, 2, 0, "last"),
        ({"negatives": None}, 2, 0, "last"),
        ({"negatives": DPPSampler(pool="dfs")}, 2, 0, "last"),
        ({"per_class": 20, "val": 0.02}, 2, 0, "acc"),
        ({"per_class": 20, "batch_size": 64}, 0, 0, "acc"),
    ],
)
def test_the_defaults_follow_the_graph_and_the_labels(data, consistency, contrast, monitor):
    resolved = fitted(few_labels(**data), 0, num_layers=2).state.resolved
    found = resolved["consistency"], resolved["contrast"], resolved["monitor"]
    assert found == (consistency, contrast, monitor)


def unevenly_labelled(counts):
    data = random_data(2000, 4000)
    chosen = [(data.y == label).nonzero()[:count, 0] for label, count in enumerate(counts)]
    data.train_mask = torch.isin(torch.arange(2000), torch.cat(chosen))
    data.val_mask, data.test_mask = torch.zeros(2000, dtype=torch.bool), ~data.train_mask
    return data


@pytest.mark.parametrize(
    ("counts", "given", "weights"),
    [
        ((1, 3, 8), {}, "balanced"),
        ((1, 3, 8), {"class_weights": "equal"}, "equal"),
        ((1, 3, 8), {"consistency": 0}, "equal"),
        ((2, 2, 20), {}, "equal"),
        ((30, 50, 70), {}, "equal"),
    ],
)
def test_few_labels_count_by_class_unless_one_class_dominates(counts, given, weights):
    data = unevenly_labelled(counts)
    model = D2GCNModule(64, 1, "residual", 0, 0, lr=0, omega=0, **given)
    (trainer := quiet_trainer(max_epochs=1)).fit(model, data_module(data))
    logits, y = model(data.x, data.edge_index)[data.train_mask], data.y[data.train_mask]
    expected = F.cross_entropy(logits, y, 1 / y.bincount() if weights == "balanced" else None)
    assert model.state.resolved["class_weights"] == weights
    assert_close(trainer.callback_metrics["train/loss"], expected)


@pytest.mark.parametrize("sparse", [False, True])
def test_likeness_tells_neighbours_with_like_features_from_chance(sparse):
    data = random_data(400, 1500, sparse=sparse)
    assert likeness(data_module(data).graph) == pytest.approx(0.5, abs=0.06)
    data.x = data.x[data.y]
    data.edge_index = data.edge_index[:, data.y[data.edge_index].diff(dim=0)[0] == 0]
    graph = data_module(data).graph  # a third of the other ends tie, as they have the same class
    assert likeness(graph) == pytest.approx(5 / 6, abs=0.03)


def test_the_loss_is_refused_without_negatives():
    with pytest.raises(InputError, match="needs negatives"):
        fitted(data_module(negatives=None), contrast=1)


@pytest.mark.parametrize(
    ("batch_size", "given", "consistency"), [(None, None, 2), (8, None, 0), (8, 3.0, 0)]
)
def test_a_run_of_format_2_goes_on_without_the_losses_that_it_lacked(
    monkeypatch, tmp_path, batch_size, given, consistency
):
    """The stored run's graph counts as one with few labels, where today's defaults take both."""
    for name in ("has_few_labels", "has_scarce_labels"):
        monkeypatch.setattr(f"d2gcn_pl.few_labels.{name}", lambda graph: True)
    monkeypatch.setattr("d2gcn_pl.settings.choose_contrast", lambda *_: 1.0)
    stored = Path(runs.__file__).with_name("run_v2") / "checkpoints/last.ckpt"
    checkpoint = torch.load(stored, weights_only=True)
    checkpoint["hyper_parameters"]["consistency"] = given
    checkpoint["datamodule_hyper_parameters"]["batch_size"] = batch_size
    torch.save(checkpoint, path := tmp_path / "last.ckpt")
    model = D2GCNModule.load_from_checkpoint(path, weights_only=True)
    data = GraphDataModule.load_from_checkpoint(path, weights_only=True)
    quiet_trainer(max_epochs=checkpoint["epoch"] + 2).fit(model, data, ckpt_path=path)
    resolved = model.state.resolved
    assert (resolved["consistency"], resolved["contrast"]) == (consistency, 0)
    assert resolved["class_weights"] == "equal"
    quiet_trainer(max_epochs=0).fit(model, data)
    assert model.state.resolved["contrast"] == 1  # in a new fit
