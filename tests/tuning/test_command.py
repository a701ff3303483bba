import json
import re
import shutil
import signal
import sys
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import networkx as nx
import numpy as np
import optuna
import pandas as pd
import pytest
import torch

import d2gcn_pl
from d2gcn_pl.cli.main import main
from d2gcn_pl.data.store import write_store
from d2gcn_pl.runs.folder import RunFolder
from d2gcn_pl.search.tuning import trial
from d2gcn_pl.search.tuning.journal import Entry, Journal
from d2gcn_pl.search.tuning.recipes import RIVALS
from d2gcn_pl.search.tuning.schedule import Budget
from tests.cli.conftest import cli, metrics  # noqa: F401
from tests.cli.jobs import Job, wait_until
from tests.cli.sweep.conftest import forked  # noqa: F401
from tests.contract.contract import check_checkpoint
from tests.ensembles import QUIET
from tests.tasks.graphs import graph_of

NAMES = ["<script>alert(1)</script>", '"><img src=//x.invalid/a>', "{{ 7 * 7 }} & é"]
SHORT = ["--workers=1", "--minutes=600", "--trainer.accelerator=cpu", "--trainer.max_epochs=6"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="starts jobs as Linux does")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.texts.append(data.strip())


def entries(run):
    return Journal(run / "trials").entries()


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """The arguments of a short search, without its folder."""
    store = tmp_path_factory.mktemp("graph") / "store"
    write_store(replace(graph_of("classes", 600), class_names=NAMES), store)
    return ["tune", f"--data.graph={store}", *SHORT, "--trials=7"]


@pytest.fixture(scope="module")
def tuned(command, tmp_path_factory):
    run = tmp_path_factory.mktemp("tuned") / "run"
    assert main([*command, f"--trainer.default_root_dir={run}"]) == 0
    return run


def test_the_rivals_race_and_only_the_winner_is_tested(tuned):
    names = [each.recipe.name for each in entries(tuned)]
    assert names[:-1] == ["fit", *(each.name for each in RIVALS), "fit, without negatives"]
    assert names[-1].endswith(", without edges")
    assert not any("test/" in file.read_text() for file in tuned.glob("trials/*/metrics.json"))
    assert metrics(tuned)["test/acc"] > 0.85


def test_the_result_is_used_like_any_checkpoint(tuned, tmp_path):
    check_checkpoint(tuned, tmp_path)


def test_the_report_is_one_file_in_which_names_stay_text(tuned):
    page = Page(tuned / "report.html")
    assert page.tags.isdisjoint({"script", "img", "link", "iframe", "a"})
    assert page.attributes.isdisjoint({"src", "href"})
    assert {*NAMES, *(each.name for each in RIVALS)} <= set(page.texts)
    reported = metrics(tuned)
    assert {f"{reported[key]:.4f}" for key in ("test/acc", f"test/f1/{NAMES[0]}")} <= set(
        page.texts
    )
    found = {each.recipe.name: each.score for each in entries(tuned)}
    added = re.search(r"The negatives [\w ]+: val/acc (\S+)", " ".join(page.texts))[1]
    assert float(added) == pytest.approx(found["fit"] - found["fit, without negatives"], abs=1e-4)


def test_a_search_goes_on_where_it_stopped(command, tuned, cli, tmp_path):  # noqa: F811
    shutil.copytree(tuned, run := tmp_path / "run")
    journal = Journal(run / "trials")  # and a trial whose process has died
    lost = journal.study.ask()
    journal.write(lost, Entry(lost.number, entries(run)[0].recipe, 1, "repeat"))
    assert "Best of 10 trials" in cli(*command, "--trials=10", f"--trainer.default_root_dir={run}")
    assert entries(run)[:8] == entries(tuned)
    assert [each.status for each in entries(run)[8:]] == ["failed", "finished"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--minutes=0", "positive number"),
        ("--workers=0", "workers is 0"),
        ("--data.task=embeddings", "use fit for embeddings"),
        ("--model.network=torch_geometric.nn.GCN", "cannot follow model.network"),
        ("--trainer.max_time=00:00:01:00", "--minutes"),
        ("--trainer.min_epochs=600", "cannot follow trainer.min_epochs"),
        ("--trainer.limit_val_batches=0", "cannot follow trainer.limit_val_batches"),
        ("--model.monitor=r2", "model.monitor is r2"),
        ("--model.class_weights=balanced", "another model.class_weights"),
        ("--data.normalize_features=true", "holds a search with another"),
    ],
)
def test_bad_settings_are_refused_and_nothing_is_lost(flag, message, command, tuned, cli):  # noqa: F811
    before = (tuned / "checkpoints/best.ckpt").read_bytes()
    assert message in cli(*command, flag, f"--trainer.default_root_dir={tuned}", fails=True)
    assert (tuned / "checkpoints/best.ckpt").read_bytes() == before


def test_a_run_of_fit_is_never_replaced(command, cli):  # noqa: F811
    cli("fit", command[1], "--model.stack=majority", "--trainer.default_root_dir=run")
    assert "tune did not make" in cli(*command, "--trainer.default_root_dir=run", fails=True)


def test_a_graph_without_validation_nodes_is_refused(tmp_path):
    graph = graph_of("classes")
    graph = graph.with_splits(graph.splits | {"val": torch.arange(0)})
    with pytest.raises(ValueError, match="validation nodes"):
        d2gcn_pl.tune(graph, {"trainer.default_root_dir": tmp_path})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rare class", "multilabel", "counts"])
def test_every_task_beats_its_rivals(kind, tmp_path):
    settings = QUIET | {"trainer.max_epochs": 10, "trainer.default_root_dir": tmp_path}
    model = d2gcn_pl.tune(graph := graph_of(kind, 900), settings, minutes=600, workers=1, trials=7)
    monitor = "r2" if graph.task == "regression" else "average_precision"
    assert model.metrics[f"val/{monitor}"] > max(each.score for each in entries(tmp_path)) - 0.05
    assert model.predict().equals(d2gcn_pl.load(tmp_path).predict(graph))
    assert "svg" in Page(tmp_path / "report.html").tags


@pytest.mark.slow
def test_if_trees_win_the_user_gets_the_trees(tmp_path):
    graph = graph_of("classes", 1200)
    stripes = (graph.x[:, 3] * 3).floor().long() % 3  # of a feature that the edges ignore
    graph = replace(graph, y=stripes.where(graph.y >= 0, graph.y))
    settings = QUIET | {"trainer.max_epochs": 4, "trainer.default_root_dir": tmp_path}
    assert (
        d2gcn_pl.tune(graph, settings, minutes=600, workers=1, trials=7).metrics["test/acc"] > 0.8
    )
    assert d2gcn_pl.load(tmp_path).settings.stack == "trees"
    assert "The edges helped" not in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_features_that_are_made_from_the_edges_count_as_theirs(tmp_path):
    communities = nx.planted_partition_graph(3, 100, 0.15, 0.005, seed=0)
    nodes = pd.DataFrame({"id": range(300), "label": np.repeat(["a", "b", "c"], 100)})
    settings = QUIET | {"trainer.max_epochs": 10, "trainer.default_root_dir": tmp_path}
    graph, settings["model.out_channels"] = (nodes, nx.to_pandas_edgelist(communities)), 4
    d2gcn_pl.tune(graph, settings, minutes=600, workers=1, trials=7)
    assert entries(tmp_path)[-1].score == pytest.approx(1 / 3)
    assert "The edges helped" in (tmp_path / "report.html").read_text()


def test_a_free_worker_waits_for_what_the_running_trials_lead_to(tmp_path, monkeypatch):
    steps, journal = iter([None, None, "the next"]), Journal(tmp_path)
    running, problem = journal.study.ask(), SimpleNamespace(folder=tmp_path)
    journal.write(running, Entry(0, RIVALS[0], 0, "rival"))
    monkeypatch.setattr(trial, "next_step", lambda *_: next(steps, None))
    monkeypatch.setattr(trial, "_SECONDS_BETWEEN_LOOKS", 0)
    with (
        RunFolder(journal.folder_of(0)).locked(),
        trial._turn(problem, Budget(1, 1, 1), np.inf) as (_, step),
    ):
        assert step == "the next"
    with trial._turn(problem, Budget(1, 1, 1), np.inf) as (_, step):  # its process has ended
        assert step is None


@pytest.mark.slow
def test_a_poor_trial_is_pruned(command, cli, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.setattr(trial, "_FIRST_RUNG", 3)
    for _ in range(2):  # trials that were perfect by then
        done = optuna.create_trial(value=1.0, intermediate_values={3: 1.0})
        Journal(tmp_path / "run/trials").study.add_trial(done)
    cli(*command, "--trials=10", "--trainer.default_root_dir=run")
    found = {each.role: (each.status, each.epochs) for each in entries(tmp_path / "run")}
    assert (found["recipe"], found["default"]) == (("pruned", 3), ("finished", 6))


@pytest.mark.slow
def test_the_rivals_still_race_when_time_is_short(command, cli, tmp_path):  # noqa: F811
    endless = "--trainer.max_epochs=1000000", "--model.patience=null"
    cli(*command, *endless, "--minutes=0.001", "--trainer.default_root_dir=run")
    first, *others = entries(tmp_path / "run")
    assert 0 < others[-2].steps <= first.steps
    assert (first.status, [each.role for each in others]) == (
        "out of time",
        [*["rival"] * 5, "control", "control"],
    )


@on_linux
@pytest.mark.slow
def test_workers_find_what_one_process_does(command, tuned, cli, forked, tmp_path):  # noqa: F811
    cli(*command, "--workers=2", "--trainer.default_root_dir=run")
    assert metrics(tmp_path / "run") == pytest.approx(metrics(tuned), rel=1e-3, abs=1e-4)


@on_linux
@pytest.mark.slow
def test_jobs_share_a_search_and_one_that_is_stopped_resumes(command, tuned, tmp_path):
    run = tmp_path / "run"
    job = Job(run, *command, "--shard=0/2")
    wait_until((run / "trials/003").exists, job.log)
    assert job.send(signal.SIGTERM).statuses() == [143]
    for job in [Job(run, *command, f"--shard={at}/2") for at in range(2)]:
        job.succeeds()
    done = [each.recipe for each in entries(run) if each.has_model]
    assert sorted(map(repr, done)) == sorted(repr(each.recipe) for each in entries(tuned))
    assert json.loads((run / "metrics.json").read_text())["test/acc"] > 0.85
