"""What the tasks learn from the labels, and what they refuse."""

import pytest
import torch
from torch.testing import assert_close

from d2gcn_pl import ModelSettings
from d2gcn_pl.errors import InputError
from d2gcn_pl.tasks import TASKS
from tests.tasks.graphs import KINDS, graph_of, labelled, prepared


def classes(*counts):
    return torch.repeat_interleave(torch.tensor(counts))


@pytest.mark.parametrize(
    ("task", "train", "val", "monitor"),
    [
        ("classes", classes(60, 40), classes(6, 4), "acc"),
        ("classes", classes(50, 30, 1), classes(5, 3, 0), "acc"),
        ("classes", classes(80, 20), classes(8, 2), "average_precision"),
        ("classes", classes(10, 10), classes(4, 96), "average_precision"),
        ("classes", classes(90, 5, 5), classes(9, 1, 0), "macro_f1"),
        ("classes", classes(98, 2), classes(9, 0), "loss"),
        ("multilabel", torch.eye(2).char(), torch.eye(2).char(), "average_precision"),
        ("multilabel", torch.eye(2).char(), torch.zeros(2, 2).char(), "loss"),
        ("regression", torch.arange(3.0), torch.ones(2), "r2"),
    ],
)
def test_the_automatic_monitor_is_one_that_can_be_measured(task, train, val, monitor):
    graph = labelled(task, train, val)
    task = TASKS[task](ModelSettings().sized_for(graph))
    assert task.prepare(graph) == monitor
    assert monitor in task.score(torch.randn(len(val), graph.num_classes), val, True).summary


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        ("classes", {"monitor": "r2"}),
        ("multilabel", {"monitor": "acc"}),
        ("multilabel", {"class_weights": "balanced"}),
        ("multilabel", {"consistency": 1.0}),
        ("regression", {"loss": "focal"}),
        ("regression", {"label_smoothing": 0.1}),
    ],
)
def test_settings_that_mean_nothing_are_refused(kind, setting):
    with pytest.raises(InputError, match=f"model.{next(iter(setting))} is "):
        prepared(graph_of(kind), **setting)


@pytest.mark.parametrize(
    ("task", "y"), [("regression", torch.ones(3)), ("multilabel", torch.ones(3, 2).char())]
)
def test_labels_that_are_all_alike_are_refused(task, y):
    with pytest.raises(InputError, match="Every training node has"):
        prepared(labelled(task, y))


@pytest.mark.parametrize("kind", KINDS)
def test_labels_as_inputs(kind):
    graph = graph_of(kind)
    inputs, train = prepared(graph).as_inputs(graph.y), graph.splits["train"]
    assert inputs.shape == (graph.num_nodes, graph.num_classes) and inputs.dtype == torch.float32
    assert not inputs[~graph.labelled].any()
    inputs, y = inputs[train], graph.y[train]
    if graph.task == "regression":
        assert torch.std_mean(inputs, correction=0) == pytest.approx((1, 0), abs=1e-4)
        assert (inputs[y.argsort(), 0].diff() >= 0).all()
    else:
        assert_close(inputs, y.float() if y.dim() == 2 else torch.eye(graph.num_classes)[y])


@pytest.mark.parametrize("kind", ["multilabel", "regression", "counts"])
def test_outputs_of_zero_predict_the_training_mean(kind):
    graph = graph_of(kind)
    found = next(iter(prepared(graph).decode(torch.zeros(1, graph.num_classes)).values()))
    assert_close(found[0], graph.y[graph.splits["train"]].float().mean(0), rtol=0.01, atol=0)


@pytest.mark.parametrize(
    ("positives", "monitor", "flagged"), [(10, None, 10), (10, "acc", 0), (4, None, 0)]
)
def test_a_threshold_needs_positives_enough_and_another_aim_than_accuracy(
    positives, monitor, flagged
):
    y = classes(90, positives)
    task = prepared(labelled("classes", y, y), monitor=monitor)
    logits = torch.stack(
        [torch.full_like(y, 5), y], 1
    ).float()  # right in order, but never over 0.5
    tuned = task.score(logits, y, tuning=True).summary
    assert task.decode(logits)["labels"].sum() == flagged
    assert tuned["rare_f1"] == task.score(logits, y).summary["rare_f1"] == bool(flagged)


@pytest.mark.parametrize("kind", KINDS)
def test_evidence_stands_for_the_prediction_and_does_not_saturate(kind):
    graph = graph_of(kind)
    task, outputs = prepared(graph), torch.randn(9, graph.num_classes)
    decoded = task.decode(outputs)
    expected = decoded.get("probabilities", decoded.get("predictions")).view(9, -1)
    torch.testing.assert_close(task.from_evidence(task.evidence(outputs)).float(), expected)
    sure = torch.zeros(2, graph.num_classes)
    sure[:, 0] = torch.tensor([900, 901])
    evidence = task.evidence(sure)
    assert evidence.isfinite().all() and evidence[1, 0] > evidence[0, 0]
