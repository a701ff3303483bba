"""Calibrated probabilities, and conformal sets and intervals."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from torch.testing import assert_close
from torchmetrics.functional.classification import multiclass_calibration_error

from d2gcn_pl import ModelSettings
from d2gcn_pl.errors import InputError
from d2gcn_pl.tasks import Classes
from d2gcn_pl.tasks.calibration import BINS, Reliability, fit_sigmoids, fit_temperature
from tests.tasks.graphs import KINDS, labelled, prepared


def drawn(kind, nodes=6000, **settings):
    """A task that was tuned on some overconfident outputs, and further outputs and labels."""
    torch.manual_seed(0)
    z = 2 * torch.randn(nodes, 4)
    if kind == "classes":
        name, outputs, y = kind, 3 * z, torch.multinomial(z.softmax(1), 1)[:, 0]
    elif kind == "rare class":
        name, outputs, y = (
            "classes",
            3 * z[:, :2],
            (z[:, 1] - z[:, 0] - 4).sigmoid().bernoulli().long(),
        )
    elif kind == "multilabel":
        name, outputs, y = kind, 3 * z, (z - 1).sigmoid().bernoulli().char()
    else:
        y = z[:, 0] / 2 + z[:, 1] / 8
        name, outputs, y = "regression", z[:, :1] / 2, y.exp() if kind == "counts" else y
    task = prepared(labelled(name, y), **settings)
    task.score(outputs[::2], y[::2], tuning=True)
    return task, outputs[1::2], y[1::2]


@pytest.mark.parametrize("kind", KINDS[:3])
def test_calibration_mends_the_probabilities_and_changes_no_decision(kind):
    (task, outputs, y), (raw, *_) = drawn(kind), drawn(kind, calibrate=False)
    after, before = (each.score(outputs, y).summary for each in (task, raw))
    assert after.pop("ece") < 0.03 < 0.08 < before.pop("ece")
    assert after == before


def test_the_temperature_undoes_a_known_one():
    torch.manual_seed(0)
    logits = torch.randn(20_000, 5).double()
    y = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(logits / 4, y) == pytest.approx(4, rel=0.03)


@given(positives=st.integers(5, 95), signal=st.floats(1, 30), seed=st.integers(0, 999))
def test_the_sigmoids_are_logistic_regressions_on_smoothed_labels(positives, signal, seed):
    truth = np.arange(200) < positives
    scores = 7 + signal * (truth + np.random.default_rng(seed).uniform(0, 2 / signal, 200))
    target = np.where(truth, (positives + 1) / (positives + 2), 1 / (202 - positives))
    theirs = LogisticRegression(alpha=1e-12, tol=1e-10, solver="newton-cholesky")
    theirs.fit(np.tile(scores, 2)[:, None], np.arange(400) < 200, np.r_[target, 1 - target])
    slope, bias = fit_sigmoids(torch.tensor(scores)[:, None], torch.tensor(truth)[:, None])
    found = (slope * torch.tensor(scores) + bias).sigmoid()
    assert found.numpy() == pytest.approx(theirs.predict_proba(scores[:, None])[:, 1], abs=1e-3)


@pytest.mark.parametrize("direction", [-1, 0, 1])
def test_the_slope_stays_positive_and_finite(direction):
    y = torch.arange(60) % 2
    scores = direction * y[:, None].double()
    slope, bias = fit_sigmoids(scores, y[:, None] > 0)
    assert 0 < slope < torch.inf and bias.isfinite()
    assert 0 < fit_temperature(torch.cat([-scores, scores], 1), y) < 100


def test_the_curve_and_the_error_equal_the_libraries():
    torch.manual_seed(0)
    p, truth = torch.rand(500).double() ** 2, torch.rand(500) < 0.3
    frequency, probability = map(
        torch.from_numpy, calibration_curve(truth, p, n_bins=BINS, strategy="uniform")
    )
    assert_close(Reliability.of(p, truth)[:2], (probability, frequency))
    logits, y = torch.randn(500, 4), torch.randint(4, (500,))
    expected = multiclass_calibration_error(logits.softmax(1), y, 4, BINS)
    found = Classes(ModelSettings()).score(logits, y).summary["ece"]
    assert found == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
@pytest.mark.parametrize("kind", KINDS)
def test_sets_and_intervals_cover_as_asked(kind, coverage):
    (task, outputs, y), names = drawn(kind), list("abcd")
    found = task.covering(outputs, names, task.conformal_limit(coverage))
    truths = task.written(y, names)
    if "label_set" in found:
        pairs = zip(truths, found["label_set"], strict=True)
        covered = [set(truth) - {"|"} <= set(given) for truth, given in pairs]
    else:
        covered = (found["lower"] <= truths) & (truths <= found["upper"])
    assert np.mean(covered) == pytest.approx(coverage, abs=0.03)


@pytest.mark.parametrize(("coverage", "message"), [(90, "between 0 and 1"), (0.95, "at most 9/10")])
def test_a_coverage_that_cannot_be_kept_is_refused(coverage, message):
    task, *_ = drawn("classes", nodes=18)
    assert task.conformal_limit(0.9) > 0
    with pytest.raises(InputError, match=message):
        task.conformal_limit(coverage)
