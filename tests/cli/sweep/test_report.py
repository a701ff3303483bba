import csv
import json

import matplotlib.image
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from d2gcn_pl.atomic import write_text
from d2gcn_pl.errors import InputError
from d2gcn_pl.search.comparison import Repeat, Result
from d2gcn_pl.search.grid import Sweep
from d2gcn_pl.search.report import write_report
from d2gcn_pl.search.trials import Trial


def report(folder, accuracies, **sweep):
    """Report made-up trials, which are given for each seed of each cell.

    A trial is a pair of validation and test accuracy, a mapping of metrics, or None if unfinished.
    """
    write_text(folder / "study.yaml", yaml.safe_dump(sweep, sort_keys=False))
    sweep, plan = Sweep.read(folder / "study.yaml"), []
    for number, (cell, seeds) in enumerate(zip(sweep.cells, accuracies, strict=True)):
        config = folder / "trials" / str(number) / "config.yaml"
        monitor = dict(flag.split("=", 1) for flag in cell.flags).get("--model.monitor", "acc")
        write_text(config, yaml.safe_dump({"model": {"monitor": monitor}}))
        for seed, metrics in enumerate(seeds, sweep.first_seed):
            trial = Trial(config, seed, fingerprint=number)
            plan.append((cell, trial))
            if isinstance(metrics, tuple):
                metrics = dict(zip(("val/acc", "test/acc"), metrics, strict=True))
            if metrics:
                write_text(trial.folder / "metrics.json", json.dumps(metrics | {"epochs": 1}))
                write_text(trial.folder / "inputs.json", json.dumps({"graph": number}))
    return write_report(sweep, plan, folder)


@given(st.integers(0, 999), st.integers(4, 12))
def test_the_interval_is_that_of_a_paired_t_test_on_the_shared_seeds(seed, seeds):
    own, theirs = np.random.default_rng(seed).random((2, seeds))
    control = Result({}, "acc", {Repeat((), s): {"acc": theirs[s]} for s in range(1, seeds)})
    trials = {Repeat((), s): {"acc": own[s]} for s in range(seeds - 1)}
    found = Result({}, "acc", trials, control).difference("acc")
    expected = stats.ttest_rel(own[1:-1], theirs[1:-1]).confidence_interval(0.95)
    assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(expected)


def test_the_best_is_chosen_on_validation_among_complete_cells(tmp_path):
    accuracies = [
        [(0.5, 0.8), (0.5, 0.9)],
        [(0.6, 0.6), (0.8, 0.8)],
        [(0.9, 0.9), None],
        [None] * 2,
    ]
    text = report(tmp_path, accuracies, grid={"k": [1, 2, 3, 4]}, seeds=2, control={"k": 1})
    assert text.splitlines()[-8:] == [
        "| k | seeds | val/acc | test/acc | Δ |",
        "| --- | --- | --- | --- | --- |",
        "| 1 | 2 | 0.500 ± 0.000 | 0.850 ± 0.071 | control |",
        "| 2 | 2 | 0.700 ± 0.141 | 0.700 ± 0.141 | -0.150 (-0.785, +0.485) |",
        "| 3 | 1 of 2 | 0.900 | 0.900 | +0.100 |",
        "| 4 | 0 of 2 |  |  |  |",
        "",
        "Best by validation accuracy: k = 2.",
    ]
    rows = list(csv.DictReader((tmp_path / "study.csv").read_text().splitlines()))
    assert [row["test/acc"] for row in rows] == ["0.8", "0.9", "0.6", "0.8", "0.9", "", "", ""]
    assert (rows[5]["status"], rows[5]["folder"]) == ("waiting", "trials/2/seed-1")


def test_each_panel_has_its_own_control_and_lines(tmp_path, lines):
    accuracies = [[(0.5, mean - 0.05), (0.5, mean + 0.05)] for mean in (0.1, 0.2, 0.5, 0.8)]
    grid = {"graph": ["A", "B"], "method": ["old", "new"], "k": [1]}
    text = report(
        tmp_path, accuracies, grid=grid, seeds=2, control={"method": "old"}, split_by="graph"
    )
    first, second = text.split("## B")
    assert "+0.100 (" in first and "+0.300 (" in second
    assert lines[2:] == [("old", [[0.5], [0.071]]), ("new", [[0.8], [0.071]])]
    assert matplotlib.image.imread(tmp_path / "study.png").std() > 0


def test_tensorboard_has_each_cells_mean_once(tmp_path):
    for _ in range(2):
        report(tmp_path, [[(0.5, 0.25), (0.5, 0.75)]], grid={"k": [7]}, seeds=2, first_seed=3)
    events = EventAccumulator(str(tmp_path / "tensorboard" / "study" / "cell-0")).Reload()
    assert [event.value for event in events.Scalars("test/acc")] == [0.5]
    start = events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert parse_session_start_info_plugin_data(start).hparams["k"].string_value == "7"


def test_labels_stay_text(tmp_path):
    text = report(tmp_path, [[(1, 1)]] * 3, grid={"@k": ["=1+1", "a|<b>\n$\\x$", -1]}, seeds=1)
    assert r"| a\|\<b\> \$\\x\$ |" in text
    with (tmp_path / "study.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'@k", "'=1+1", "a|<b>\n$\\x$", "-1"]


def test_an_unknown_metric_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(InputError, match=r"measured test/accuracy; .*'test/acc'"):
        report(tmp_path, [[(1, 1)]], grid={"k": [1]}, seeds=1, metrics=["test/accuracy"])
