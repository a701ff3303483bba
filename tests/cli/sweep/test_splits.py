"""A sweep repeats over data splits as it does over seeds."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats

from tests.cli.conftest import TINY
from tests.cli.sweep.test_command import rows
from tests.cli.sweep.test_report import report

CONFIGS = Path(__file__).parents[3] / "configs"


def table(text):
    """The headings and rows of a report's tables."""
    lines = [line for line in text.splitlines() if line.startswith("|") and "---" not in line]
    return [[column.strip() for column in line.split("|")[1:-1]] for line in lines]


def pairs(accuracies):
    """Trials with equal validation and test accuracy. The array's last axis is the seed."""
    return [[(a, a) for a in seeds] for seeds in accuracies.reshape(-1, accuracies.shape[-1])]


def save_graph(name, splits):
    """Save a ring of 30 nodes with this many official splits."""
    generator, nodes = np.random.default_rng(splits), np.arange(30)
    roles = np.array([generator.permutation(30) % 3 for _ in range(splits)])
    masks = {f"{role}_masks": roles == at for at, role in enumerate(("train", "val", "test"))}
    edges = np.stack([nodes, np.roll(nodes, 1)], 1)
    np.savez(name, edges=edges, x=generator.random((30, 4)), y=nodes % 2, **masks)


@pytest.mark.parametrize(
    "axis",
    [
        {"data.split.index": [0, 1, 2]},
        {"data.split.seed": [5, 6, 7]},
        {"data.split": [{"seed": seed, "val": 0.1} for seed in range(3)]},
        {"fold": {"a": {}, "b": {"data.split.index": 1}, "c": {"data": {"split": {"index": 2}}}}},
    ],
)
def test_splits_are_pooled_and_the_interval_is_over_their_means(tmp_path, lines, axis):
    old, new = accuracies = np.random.default_rng(0).random((2, 3, 4))
    new += 1
    grid = {"method": ["old", "new"]} | axis
    text = report(tmp_path, pairs(accuracies), grid=grid, seeds=4, control={"method": "old"})
    low, high = stats.ttest_rel(new.mean(1), old.mean(1)).confidence_interval(0.95)
    pooled = [f"{a.mean():.3f} ± {a.std(ddof=1):.3f}" for a in accuracies]
    difference = f"{new.mean() - old.mean():+.3f} ({low:+.3f}, {high:+.3f})"
    assert table(text) == [
        ["method", "trials (splits × seeds)", "val/acc", "test/acc", "Δ"],
        ["old", "12 (3 × 4)", pooled[0], pooled[0], "control"],
        ["new", "12 (3 × 4)", pooled[1], pooled[1], difference],
    ]
    assert "over splits and seeds" in text and "paired by split and seed" in text
    assert text.endswith("Best by validation accuracy: method = new.\n")
    expected = [accuracies.mean((1, 2)), accuracies.std((1, 2), ddof=1)]
    assert lines == [("", np.round(expected, 3).tolist())]


def test_an_unfinished_row_is_paired_on_shared_trials_and_is_not_the_best(tmp_path):
    trials = [
        [(0.1, 0.1), (0.2, 0.2)],
        [(0.5, 0.5), None],
        [(0.3, 0.3), (0.6, 0.6)],
        [None, (1, 1)],
    ]
    grid = {"k": [1, 2], "data.split.index": [0, 1]}
    text = report(tmp_path, trials, grid=grid, seeds=2, control={"k": 1})
    _, count, *_, difference = table(text)[2]
    assert (count, difference) == ("3 of 4 (2 × 2)", "+0.300")  # one split gives no interval
    assert "Best" not in text


def test_an_axis_that_also_changes_another_setting_is_compared(tmp_path):
    axis = {"a": {"data.split.seed": 0}, "b": {"data.split.seed": 1, "data.split.train": 0.1}}
    text = report(tmp_path, [[(0.5, 0.5)], [(0.6, 0.6)]], grid={"data": axis}, seeds=1)
    assert text.endswith("Best by validation accuracy: data = b.\n")


def test_a_sweep_over_splits_alone_has_one_row_and_no_best(tmp_path, lines):
    axis = {"a": {"data.split.index": 0}, "b": {"data.split.index": 1, "seeds": 2}}
    trials = [[(0.5, 0.2)], [(0.5, 0.4), (0.5, 0.6)]]
    text = report(tmp_path, trials, grid={"fold": axis}, seeds=1)
    assert table(text)[1:] == [["3 (2 × 1 to 2)", "0.500 ± 0.000", "0.400 ± 0.200"]]
    assert "Best" not in text and lines == [("", [[0.4], [0.2]])]


def test_split_by_gives_each_split_its_own_table(tmp_path):
    grid = {"data.split.index": [0, 1], "k": [1, 2]}
    trials = pairs(np.array([[0.1], [0.2], [0.4], [0.3]]))
    text = report(tmp_path, trials, grid=grid, seeds=1, split_by="data.split.index")
    first, second = text.split("## 1")
    assert "accuracy: k = 2." in first and "accuracy: k = 1." in second


def test_a_split_in_the_control_is_ignored_with_a_warning(tmp_path, caplog):
    sweep = {"grid": {"data.split.index": [0, 1], "k": [1, 2]}, "seeds": 1}
    trials = pairs(np.array([[0.1], [0.2], [0.4], [0.3]]))
    text = report(tmp_path, trials, **sweep, control={"k": 1, "data.split.index": 0})
    assert "control's data.split.index is ignored" in caplog.text
    assert text == report(tmp_path, trials, **sweep, control={"k": 1})


@pytest.mark.slow
def test_each_graph_repeats_over_its_own_official_splits(cli, forked):
    save_graph("three.npz", 3)
    save_graph("two.npz", 2)
    Path("study.yaml").write_text("""
        settings: {data.negatives: null}
        grid:
          graph:
            three: {data.graph: three.npz, splits: 3}
            two: {data.graph: two.npz}
            drawn: {splits: null}
        splits: 2
        seeds: 1
    """)
    text = cli("sweep", "study.yaml", "--workers=1", *TINY)
    assert [row[1] for row in table(text)[1:]] == ["3 (3 × 1)", "2 (2 × 1)", "1 (1 × 1)"]
    assert [row["data.split.index"] for row in rows()] == ["0", "1", "2", "0", "1", ""]
    assert len({row["test/loss"] for row in rows()}) == 6
    accuracies = [float(row["test/acc"]) for row in rows()[:3]]
    assert table(text)[1][3] == f"{np.mean(accuracies):.3f} ± {np.std(accuracies, ddof=1):.3f}"
    message = cli("sweep", "study.yaml", *TINY, "--data.split.per_class=2", fails=True)
    assert "set only one of them" in message


def test_split_seeds_that_change_nothing_count_as_one_split(cli):
    save_graph("official.npz", 1)
    Path("study.yaml").write_text(
        "{grid: {data.graph: [official.npz, synthetic], data.split.seed: [0, 1, 2]}, seeds: 2}"
    )
    text = cli("sweep", "study.yaml", "--report_only", *TINY)
    assert [row[1] for row in table(text)[1:]] == ["0 of 2 (1 × 2)", "0 of 6 (3 × 2)"]
    assert [row["data.split.seed"] for row in rows()] == list("001122") * 2


def test_more_splits_than_the_graph_has_are_refused_before_training(cli):
    save_graph("two.npz", 2)
    Path("study.yaml").write_text("{grid: {data.graph: [two.npz]}, splits: 3}")
    assert "has 2 splits of its own" in cli("sweep", "study.yaml", fails=True)
    assert not list(Path().rglob("seed-*"))


@pytest.mark.slow
def test_the_few_labels_sweep_pools_its_ten_splits(tmp_path):
    sweep = yaml.safe_load((CONFIGS / "sweeps" / "few_labels.yaml").read_text())
    del sweep["settings"]
    found = table(report(tmp_path, [[(0.5, 0.5)]] * 320, **sweep))
    assert found[0][:2] == ["negatives", "data.split.per_class"]
    assert [row[2] for row in found if row != found[0]] == ["10 (10 × 1)"] * 2 * 16
