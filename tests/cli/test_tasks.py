"""The tasks in whole runs: from the command line, from Python and under a trainer of one's own."""

from dataclasses import replace

import pandas as pd
import pytest
import torch
import yaml
from sklearn.metrics import average_precision_score, f1_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

import d2gcn_pl
from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.data.store import write_store
from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.trained_nodes.record import label_codes
from d2gcn_pl.training import consistency
from tests.cli.conftest import metrics
from tests.small import quiet_trainer
from tests.tasks.graphs import KINDS, graph_of

BEST = "--ckpt_path=run/checkpoints/best.ckpt"


def stored(graph, path):
    write_store(graph, path)
    return path


def fitted(graph, path, epochs=5, precision="32-true", **settings):
    torch.manual_seed(0)
    model, data = D2GCNModule(16, 1, **settings), GraphDataModule(stored(graph, path), seed=0)
    (trainer := quiet_trainer(max_epochs=epochs, precision=precision)).fit(model, data)
    return model, data, trainer


def fit_command(cli, kind, folder, *more):
    graph = stored(graph_of(kind), folder / "store")
    flags = "--trainer.max_epochs=12", "--model.num_layers=1", "--trainer.accelerator=cpu"
    return cli("fit", f"--data.graph={graph}", "--trainer.default_root_dir=run", *flags, *more)


@pytest.mark.parametrize(
    ("kind", "monitor", "charts"),
    [
        ("classes", "acc", {"reliability"}),
        ("rare class", "average_precision", {"reliability", "precision_recall"}),
        ("multilabel", "average_precision", {"reliability", "precision_recall"}),
        ("counts", "r2", set()),
    ],
)
def test_a_run_reports_what_suits_its_task(cli, tmp_path, kind, monitor, charts):
    printed = fit_command(cli, kind, tmp_path)
    assert f"\nval   {monitor} " in printed and f"\ntest  {monitor} " in printed
    assert ("rare class 'fraud': precision" in printed) == (kind == "rare class")
    assert (
        yaml.safe_load((tmp_path / "run/resolved.yaml").read_text())["model"]["monitor"] == monitor
    )
    tags = EventAccumulator("run").Reload().Tags()
    logged = {tag.removeprefix("test/") for tag in tags["scalars"] + tags["tensors"]}
    assert logged & {"reliability", "precision_recall"} == charts


def test_the_predictions_of_a_rare_class_have_the_reported_metrics(cli, tmp_path):
    fit_command(cli, "rare class", tmp_path)
    model, reported = d2gcn_pl.load("run"), metrics(tmp_path / "run")
    table = model.predict()
    test = table[table.split == "test"]
    truth, flagged = test.known_label == "fraud", test.label == "fraud"
    assert reported["test/rare_f1"] == pytest.approx(f1_score(truth, flagged))
    expected = average_precision_score(truth, test.p_fraud)
    assert reported["test/average_precision"] == pytest.approx(expected)
    assert "Wrote 7 predictions" in cli("predict", BEST, "--top=7", "--coverage=0.8")
    top = pd.read_csv("predictions.csv")
    assert list(top.id) == list(table.nlargest(7, "p_fraud").id) == list(model.predict(top=7).id)
    assert list(top)[-1] == "label_set"


def test_a_run_that_monitored_accuracy_resumes_so_under_the_automatic_default(cli, tmp_path):
    fit_command(cli, "rare class", tmp_path, "--model.monitor=acc")
    for epochs in (13, 14):
        flags = "--model.monitor=null", f"--trainer.max_epochs={epochs}"
        assert "\nval   acc " in cli("fit", "--config=run/config.yaml", *flags)
    table = d2gcn_pl.load("run").predict()
    assert ((table.p_fraud > 0.5) == (table.label == "fraud")).all()


@pytest.mark.parametrize("kind", KINDS[1:])
def test_no_test_label_reaches_the_model(tmp_path, kind):
    graph = graph_of(kind)
    y, test = graph.y.clone(), graph.splits["test"]
    y[test] = y[test[0]].clone()
    first, second = fitted(graph, tmp_path / "a"), fitted(replace(graph, y=y), tmp_path / "b")
    assert_close(first[0].state_dict(), second[0].state_dict(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("kind", "monitor"), [("rare class", "macro_f1"), ("multilabel", "micro_f1"), ("counts", "mae")]
)
def test_what_was_fitted_travels_with_the_best_weights(tmp_path, kind, monitor):
    model, data, trainer = fitted(graph_of(kind), tmp_path / "store", 12, lr=0.3, monitor=monitor)
    trainer.save_checkpoint(path := tmp_path / "last.ckpt")
    last = trainer.validate(model, data, verbose=False)[0][f"val/{monitor}"]
    model = D2GCNModule.load_from_checkpoint(path, weights_only=True)
    assert quiet_trainer().validate(model, data, verbose=False)[0][f"val/{monitor}"] == last
    model.load_best()
    best = quiet_trainer().validate(model, data, verbose=False)[0][f"val/{monitor}"]
    assert best == pytest.approx(abs(model.best.score[0]))
    assert best <= last if monitor == "mae" else best >= last


def test_consistency_takes_only_the_target_nodes(tmp_path, monkeypatch):
    graph, sizes = graph_of("classes"), set()
    few = graph.with_splits(graph.splits | {"train": graph.splits["train"][:20]})
    assert fitted(few, tmp_path / "all", 1)[0].state.resolved["consistency"] > 0
    typed = replace(few, target_nodes=torch.arange(360) < 150)
    assert fitted(typed, tmp_path / "typed", 1)[0].state.resolved["consistency"] == 0

    def loss(logits, targets, *_):
        sizes.update([len(logits), len(targets)])
        return logits.mean()

    monkeypatch.setattr(consistency, "consistency_loss", loss)
    fitted(typed, tmp_path / "asked", 1, consistency=1)
    assert sizes == {150}


def test_another_tasks_labels_are_not_scored(tmp_path):
    model, _, trainer = fitted(graph_of("classes"), tmp_path / "classes", 1)
    other = GraphDataModule(stored(graph_of("multilabel"), tmp_path / "other"))
    with pytest.raises(InputError, match="task is multilabel, but the model's is classes"):
        trainer.test(model, other)


def test_a_precision_that_would_round_the_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="round the labels"):
        fitted(graph_of("regression"), tmp_path / "store", precision="bf16-true")


@pytest.mark.parametrize("kind", KINDS)
def test_recorded_labels_are_equal_where_the_labels_are(kind):
    graph = graph_of(kind, nodes=60)
    codes, y = label_codes(graph), graph.y[graph.labelled].view(50, -1)
    assert torch.equal(codes >= 0, graph.labelled)
    codes = codes[graph.labelled]
    assert torch.equal(codes[:, None] == codes, (y[:, None] == y).all(2))
