import numpy as np
import pytest
import torch
from scipy import stats

from d2gcn_pl.settings import ModelSettings
from d2gcn_pl.tasks import TASKS, intervals


def scored(task, outputs, y):
    scores = TASKS[task](ModelSettings(out_channels=outputs.shape[1])).score(outputs, y)
    return scores.summary | scores.intervals()


def two_classes(count):
    y = (torch.rand(count) < 0.3).long()
    return torch.stack([torch.zeros(count), torch.randn(count) + 1.5 * y - 1], 1), y


def amounts(count):
    y = torch.randn(count)
    return (y + 0.7 * torch.randn(count))[:, None], y


@pytest.mark.parametrize(("right", "count"), [(0, 1), (6, 6), (5, 7), (81, 100)])
def test_accuracy_has_wilsons_interval(right, count):
    y = torch.arange(count) % 3
    found = scored("classes", torch.eye(3)[(y + (torch.arange(count) >= right)) % 3], y)
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert (found["acc_low"], found["acc_high"]) == pytest.approx(expected, abs=1e-9)


def test_a_perfect_score_on_few_nodes_is_not_certain():
    y = torch.tensor([0] * 30 + [1] * 3)
    found = scored("classes", torch.eye(2)[y], y)
    assert found["roc_auc"] == found["roc_auc_high"] == 1
    assert found["roc_auc_low"] < 0.7


@pytest.mark.parametrize(
    ("task", "draw", "metrics"),
    [
        ("classes", two_classes, ["macro_f1", "roc_auc", "average_precision"]),
        ("regression", amounts, ["r2", "mae", "rmse"]),
    ],
)
def test_the_intervals_hold_the_truth_and_are_no_wider_than_that_needs(task, draw, metrics):
    torch.manual_seed(0)
    truth = TASKS[task](ModelSettings()).score(*draw(100_000)).summary
    samples = [scored(task, *draw(150)) for _ in range(60)]
    for name in metrics:
        low, value, high = (
            np.array([each[name + end] for each in samples]) for end in ("_low", "", "_high")
        )
        assert np.mean((low <= truth[name]) & (truth[name] <= high)) > 0.85
        assert np.mean(high - low) == pytest.approx(2 * 1.96 * value.std(), rel=0.35)


def test_a_large_split_is_sampled_without_widening_its_interval(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(intervals, "_MOST_NODES", 500)
    outputs, y = amounts(8000)
    found, error = scored("regression", outputs, y), stats.sem((outputs[:, 0] - y).abs())
    assert found["mae_high"] - found["mae"] == pytest.approx(2 * error, rel=0.35)
