"""Every metric and threshold, against scikit-learn's."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from d2gcn_pl import ModelSettings
from d2gcn_pl.tasks import Classes, MultiLabel
from d2gcn_pl.tasks.ranking import Ranking
from tests.tasks.graphs import graph_of, labelled, prepared

SEEDS = st.integers(0, 999)


def assert_details(scores, y, guess, labels):
    theirs = metrics.precision_recall_fscore_support(
        y, guess, labels=labels, average=None, zero_division=0
    )
    ours = scores.details(labels)
    for name, values in zip(("precision", "recall", "f1", "support"), theirs, strict=True):
        assert [ours[f"{name}/{label}"] for label in labels] == pytest.approx(values)


@given(classes=st.integers(2, 9), nodes=st.integers(2, 60), seed=SEEDS)
def test_classes(classes, nodes, seed):
    torch.manual_seed(seed)
    logits, y = torch.randn(nodes, classes), torch.randint(classes, (nodes,))
    scores = Classes(ModelSettings()).score(logits, y)
    summary, guess, labels = scores.summary, logits.argmax(1), list(range(classes))
    assert summary["acc"] == pytest.approx(metrics.accuracy_score(y, guess))
    for mean in ("macro", "micro"):
        assert summary[f"{mean}_f1"] == pytest.approx(metrics.f1_score(y, guess, average=mean))
    expected = metrics.log_loss(y, logits.double().softmax(1), labels=labels)
    assert summary["loss"] == pytest.approx(expected)
    assert_details(scores, y, guess, labels)


@pytest.mark.parametrize("scale", [0.01, 1, 300])
@pytest.mark.parametrize("rare", [0, 1])
def test_ranking_metrics_are_of_the_rarer_class_and_hold_with_ties(scale, rare):
    torch.manual_seed(0)
    is_rare = torch.rand(300) < 0.2
    margins = (is_rare + torch.randn(300)).round(decimals=1) * scale
    logits = margins[:, None] * (torch.arange(2) == rare)
    summary = Classes(ModelSettings()).score(logits, torch.where(is_rare, rare, 1 - rare)).summary
    assert summary["roc_auc"] == pytest.approx(metrics.roc_auc_score(is_rare, margins))
    expected = metrics.average_precision_score(is_rare, margins)
    assert summary["average_precision"] == pytest.approx(expected)


@given(positives=st.integers(5, 40), signal=st.floats(-2, 9), seed=SEEDS)
def test_the_threshold_has_the_best_f1(positives, signal, seed):
    truth = np.arange(50) < positives
    scores = (signal * truth + np.random.default_rng(seed).normal(size=50)).round(1)
    precision, recall, _ = metrics.precision_recall_curve(truth, scores)
    best = np.max(2 * precision * recall / (precision + recall).clip(min=1e-12))
    flagged = scores > Ranking(scores, truth).threshold()
    assert metrics.f1_score(truth, flagged) == pytest.approx(best)


@given(labels=st.integers(2, 6), nodes=st.integers(8, 60), seed=SEEDS, tuning=st.booleans())
def test_multilabel(labels, nodes, seed, tuning):
    torch.manual_seed(seed)
    y = (torch.rand(nodes, labels) < torch.rand(labels) / 2).char()
    y[0], y[1, 0] = 0, 1
    logits, task = (y + torch.randn(nodes, labels)).round(decimals=1), MultiLabel(ModelSettings())
    scores, guess = task.score(logits, y, tuning), task.decode(logits)["labels"]
    occurs, seen = y.any(0).bool(), (y.any(0) | guess.any(0)).nonzero()[:, 0].tolist()
    ranked = y[:, occurs], logits[:, occurs]
    losses = map(metrics.log_loss, *(each.T for each in (ranked[0], ranked[1].double().sigmoid())))
    absent = -(-logits[:, ~occurs].double()).sigmoid().log().sum() / nodes
    expected = {
        "loss": sum(losses) + float(absent),
        "average_precision": metrics.average_precision_score(*ranked),
        "roc_auc": metrics.roc_auc_score(*ranked),
        "micro_f1": metrics.f1_score(y, guess, average="micro"),
        "macro_f1": metrics.f1_score(y, guess, average="macro", labels=seen),
    }
    assert {key: scores.summary[key] for key in expected} == pytest.approx(expected)
    assert_details(scores, y, guess, list(range(labels)))


@pytest.mark.parametrize("kind", ["regression", "counts"])
@pytest.mark.parametrize("nodes", [slice(0, 5), [0, 0]], ids=["varied", "constant"])
def test_regression_is_scored_in_the_labels_units(kind, nodes):
    graph = graph_of(kind)
    task, y = prepared(graph), graph.y[nodes]
    outputs = torch.randn(len(y), 1)
    summary, pair = task.score(outputs, y).summary, (y, task.decode(outputs)["predictions"])
    assert summary["r2"] == pytest.approx(metrics.r2_score(*pair), rel=1e-4)
    assert summary["mae"] == pytest.approx(metrics.mean_absolute_error(*pair), rel=1e-4)
    assert summary["rmse"] == pytest.approx(metrics.root_mean_squared_error(*pair), rel=1e-4)


def test_counts_get_the_poisson_deviance_and_never_explode():
    y = torch.tensor([0.0] * 20 + [1, 2, 3, 50, 900])
    task, outputs = prepared(labelled("regression", y)), torch.linspace(-4, 2, 25)[:, None]
    deviance = metrics.mean_poisson_deviance(y, task.decode(outputs)["predictions"])
    loss = task.score(outputs, y).summary["loss"]
    assert loss == pytest.approx(deviance / float(y.mean()), rel=1e-5)
    wild = torch.tensor([[-200.0], [200.0]])
    assert task.losses(wild, y[-2:]).isfinite().all()
    assert 0 <= (found := task.decode(wild)["predictions"])[0] < 900 < found[1] < 200 * 900
