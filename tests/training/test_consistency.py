import copy

import pytest
import torch
from pytorch_lightning import seed_everything
from torch.testing import assert_close
from torch_geometric.data import Data

from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.training.checkpoints import Resumable
from d2gcn_pl.training.consistency import class_factors, consistency_loss
from tests.small import data_module, quiet_trainer, random_data


@pytest.mark.parametrize("confidence", [1, 4, 1e9])
def test_the_loss_equals_its_definition(confidence):
    torch.manual_seed(0)
    logits, targets = 2 * torch.randn(2, 50, 5)
    total = 0.0
    for p, q in zip(logits.softmax(1), targets.softmax(1), strict=True):
        best, second = q.topk(2).values
        if best >= confidence * second:
            total += float((p - q**3 / (q**3).sum()).square().sum())
    assert consistency_loss(logits, targets, confidence, 70) == pytest.approx(total / 50, rel=1e-5)
    assert consistency_loss(logits, targets, confidence, 10) == pytest.approx(total / 250, rel=1e-5)


def weights(data, trainer=None, **settings):
    seed_everything(0)
    model = D2GCNModule(num_layers=2, confidence=1, **settings)
    quiet_trainer(max_epochs=6, **trainer or {}).fit(model, datamodule=data)
    return model.model.state_dict()


def same(first, second):
    return all(torch.equal(first[key], second[key]) for key in first)


@pytest.mark.parametrize("stack", ["residual", "decoupled"])
def test_the_targets_are_the_same_with_or_without_validation(stack):
    settings = {"stack": stack, "lr": 0.05}  # fast enough for some nodes to become confident
    with_it = weights(data_module(), consistency=5, **settings)
    unvalidated = weights(data_module(), {"limit_val_batches": 0}, consistency=5, **settings)
    assert_close(unvalidated, with_it)
    without = weights(data_module(), consistency=0, **settings)
    assert not torch.allclose(with_it["encoder.weight"], without["encoder.weight"], atol=1e-4)


def test_no_validation_or_test_label_reaches_the_weights():
    data = random_data()
    other = copy.copy(data)
    other.y = data.y.where(data.train_mask, (data.y + 1) % 3)
    assert same(*(weights(data_module(d), consistency=5) for d in (data, other)))


@pytest.mark.parametrize(
    ("train", "stack", "expected"),
    [(0.05, "residual", 2), (0.5, "residual", 0), (0.05, "plain", 0)],
)
def test_the_default_weight_goes_by_the_share_of_labels(train, stack, expected):
    def trained(consistency):
        options = {"synthetic": SyntheticOptions(300), "split": SplitOptions(train)}
        return weights(
            GraphDataModule("synthetic", **options), stack=stack, consistency=consistency
        )

    assert same(trained(None), trained(expected))


def test_the_default_input_dropout_follows_each_fits_consistency():
    model = D2GCNModule(num_layers=1)
    for train, expected in [(0.05, 0.7), (0.5, 0.5)]:
        options = {
            "synthetic": SyntheticOptions(300, num_features=256),
            "split": SplitOptions(train),
        }
        quiet_trainer(max_epochs=1).fit(model, datamodule=GraphDataModule("synthetic", **options))
        assert model.model.input_dropout == expected


def test_a_resumed_run_reaches_the_same_weights(tmp_path):
    def run(epochs, folder, start=None):
        seed_everything(0)
        model = D2GCNModule(num_layers=2, confidence=1, consistency=5)
        settings = {"callbacks": [Resumable(tmp_path / folder)], "enable_checkpointing": True}
        quiet_trainer(max_epochs=epochs, **settings).fit(model, data_module(), ckpt_path=start)
        return model.model.state_dict()

    run(33, "cut")  # past the epoch at which the classes' shares are fixed
    assert same(run(36, "cut", tmp_path / "cut" / "last.ckpt"), run(36, "whole"))


def test_the_factors_give_each_class_its_share():
    torch.manual_seed(0)
    probabilities = (torch.randn(4, 500) + torch.tensor([3.0, 0, 0, -3])[:, None]).softmax(0)
    shares = torch.tensor([0.1, 0.2, 0.3, 0.4])
    scaled = class_factors(probabilities, shares)[:, None] * probabilities
    assert_close((scaled / scaled.sum(0)).mean(1), shares, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("name", "per_class"), [("Cora", 3), ("CiteSeer", 10)])
@pytest.mark.slow
def test_few_labels_and_no_validation_do_not_make_it_collapse(real_data, name, per_class):
    """The split is given as masks, as a user's own would be."""
    graph = GraphDataModule(name, str(real_data)).graph
    rank = torch.nn.functional.one_hot(graph.y).cumsum(0).gather(1, graph.y[:, None])[:, 0]
    masks = {"train_mask": rank <= per_class, "test_mask": rank > per_class}
    given = Data(graph.x, graph.adjacency.edge_index(), y=graph.y, **masks)

    def accuracy(**settings):
        seed_everything(0)
        model, data = D2GCNModule(**settings), GraphDataModule(given)
        (trainer := quiet_trainer(max_epochs=200)).fit(model, data)
        return trainer.test(model, data, verbose=False)[0]["test/acc"]

    assert accuracy() > accuracy(consistency=0, contrast=0)
