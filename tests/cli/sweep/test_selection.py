"""A sweep chooses its best setting by the metric that its runs monitor."""

from pathlib import Path

import pytest

from d2gcn_pl.data.store import write_store
from tests.cli.conftest import TINY
from tests.cli.sweep.test_command import rows
from tests.cli.sweep.test_report import report
from tests.tasks.graphs import graph_of

# Each of these trials wins on one metric.
TRIALS = [
    [{"val/acc": a, "val/macro_f1": f, "val/roc_auc": r, "val/loss": loss, "test/acc": test}]
    for a, f, r, loss, test in [
        (0.9, 0.5, 0.5, 0.5, 0.5),
        (0.5, 0.9, 0.5, 0.5, 0.5),
        (0.5, 0.5, 0.9, 0.5, 0.5),
        (0.5, 0.5, 0.5, 0.1, 0.5),
        (0.5, 0.5, 0.5, 0.9, 0.9),
    ]
]


@pytest.mark.parametrize(
    ("monitor", "column", "conclusion"),
    [
        ("acc", "val/acc", "accuracy: k = 0"),
        ("last", "val/acc", "accuracy: k = 0"),
        ("macro_f1", "val/macro_f1", "macro-F1: k = 1"),
        ("roc_auc", "val/roc_auc", "ROC-AUC: k = 2"),
        ("loss", "val/loss", "loss: k = 3"),
    ],
)
def test_the_monitor_chooses_the_best(tmp_path, monitor, column, conclusion):
    settings = {"model.monitor": monitor}
    text = report(tmp_path, TRIALS, grid={"k": [*range(5)]}, seeds=1, settings=settings)
    assert f"| k | seeds | {column} | test/acc |" in text
    assert text.endswith(f"Best by validation {conclusion}.\n")


@pytest.mark.parametrize(("monitor", "conclusion"), [("mae", "MAE: k = 0"), ("last", "R²: k = 1")])
def test_regression_has_its_own_metrics(tmp_path, monitor, conclusion):
    trials = [[{"val/mae": value, "val/r2": value, "test/r2": 0}] for value in (0.1, 0.2)]
    text = report(
        tmp_path, trials, grid={"k": [0, 1]}, seeds=1, settings={"model.monitor": monitor}
    )
    assert "| test/r2 |" in text and text.endswith(f"{conclusion}.\n")


@pytest.mark.slow
def test_an_automatic_monitor_is_the_one_that_the_runs_chose(cli, forked):
    write_store(graph_of("rare class"), Path("store"))
    Path("study.yaml").write_text("{grid: {model.lr: [0.001, 0.02]}, seeds: 1}")
    text = cli("sweep", "study.yaml", "--workers=1", "--data.graph=store", *TINY[2:])
    highest = max(rows(), key=lambda row: float(row["val/average_precision"]))
    assert f"Best by validation average precision: model.lr = {highest['model.lr']}." in text


def test_rows_with_different_monitors_are_compared_on_accuracy(tmp_path):
    text = report(tmp_path, TRIALS[:2], grid={"model.monitor": ["loss", "macro_f1"]}, seeds=1)
    assert "accuracy: model.monitor = loss. The rows monitor different metrics" in text


def test_each_table_has_its_own_monitor(tmp_path):
    grid = {"model.monitor": ["acc", "macro_f1"], "k": [0, 1]}
    text = report(tmp_path, TRIALS[:2] * 2, grid=grid, seeds=1, split_by="model.monitor")
    assert "accuracy: k = 0.\n" in text and "macro-F1: k = 1.\n" in text


def test_rows_without_validation_data_are_never_the_best(tmp_path):
    sweep, unvalidated = {"grid": {"k": [0, 1]}, "seeds": 1}, [{"test/acc": 1}]
    text = report(tmp_path, [unvalidated, [(0.1, 0.1)]], **sweep)
    assert text.endswith("k = 1. Rows without validation data are not considered.\n")
    text = report(tmp_path, [unvalidated] * 2, **sweep)
    assert "Best" not in text and text.endswith("these trials have no validation data.\n")


def test_a_monitor_from_a_config_file_chooses_the_best(cli, forked):
    Path("base.yaml").write_text("{model: {monitor: loss}, data: {negatives: null}}")
    Path("study.yaml").write_text(
        "{settings: {config: base.yaml}, grid: {model.lr: [0.001, 0.02]}, seeds: 1}"
    )
    text = cli("sweep", "study.yaml", "--workers=1", *TINY)
    lowest = min(rows(), key=lambda row: float(row["val/loss"]))
    assert f"Best by validation loss: model.lr = {lowest['model.lr']}." in text
