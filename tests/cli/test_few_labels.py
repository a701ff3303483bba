"""Runs with few labels, and with none."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from torch.testing import assert_close

import d2gcn_pl
from d2gcn_pl.data.splits import SplitOptions, stratified_split
from tests.cli.conftest import TINY, metrics, weights
from tests.cli.jobs import Job

GROUP = np.arange(300) % 3
BEST = "--ckpt_path=run/checkpoints/best.ckpt"


def write_graph(labelled=0):
    """Three groups that show in the edges, and only faintly in the features."""
    Path("graph").mkdir(exist_ok=True)
    rng, ids = np.random.default_rng(0), np.array([f"n{at:03}" for at in range(300)])
    x = rng.normal(size=(300, 9)) + 0.7 * np.eye(3).repeat(3, 1)[GROUP]
    nodes = pd.DataFrame(x).add_prefix("x").assign(id=ids)
    if labelled:
        nodes["label"] = pd.Series(np.array(list("abc"))[GROUP[:labelled]])
    nodes.to_csv("graph/nodes.csv", index=False)
    source = np.arange(1200) % 300
    target = (source + 3 * rng.integers(1, 100, 1200)) % 300
    edges = pd.DataFrame({"source": ids[source], "target": ids[target]})
    edges.to_csv("graph/edges.csv", index=False)


def embed(cli, folder, epochs, *flags):
    settings = "--data.graph=graph", "--data.task=embeddings", "--model.hidden_channels=8"
    where = f"--trainer.default_root_dir={folder}", "--trainer.logger=false"
    cli("fit", *settings, *where, f"--trainer.max_epochs={epochs}", *flags)


@pytest.mark.parametrize(("flags", "epochs"), [([], 30), (["--data.batch_size=64"], 15)])
def test_embeddings_find_the_groups_without_labels(cli, flags, epochs):
    write_graph()
    embed(cli, "run", epochs, *flags)
    cli("predict", BEST, "--output=vectors.csv")
    table = pd.read_csv("vectors.csv")
    assert list(table) == ["id", *(f"embedding_{at}" for at in range(8))]
    vectors = table.drop(columns="id").to_numpy()
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert np.linalg.norm(vectors.mean(0)) < 0.2  # they have not collapsed
    clusters = KMeans(3, n_init=3, random_state=0).fit_predict(vectors)
    assert adjusted_rand_score(GROUP, clusters) > 0.85
    loaded = d2gcn_pl.load("run").predict()
    pd.testing.assert_frame_equal(loaded, table, check_dtype=False, atol=1e-5)
    assert "use predict" in cli("test", BEST, fails=True)


def test_embeddings_resume_exactly_and_no_label_reaches_them(cli):
    write_graph()
    embed(cli, "whole", 4)
    write_graph(labelled=30)
    for epochs in (2, 4):
        embed(cli, "run", epochs)
    assert_close(weights(Path("run")), weights(Path("whole")), rtol=0, atol=0)
    suggested = d2gcn_pl.suggest("graph", 270, model=d2gcn_pl.load("run"))
    assert suggested["id"].min() == "n030"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="starts ranks as Linux does")
def test_two_ranks_learn_the_embeddings_of_one_process(cli, tmp_path):
    fit = ["fit", *TINY, "--data.task=embeddings", "--data.batch_size=64", "--model.optimizer=sgd"]
    fit += ["--model.dropout=0", "--model.input_dropout=0", "--trainer.logger=false"]
    cli(*fit, "--trainer.default_root_dir=one")
    Job(tmp_path / "two", *fit, ranks=2).succeeds()
    one, two = (weights(tmp_path / name, "best") for name in ("one", "two"))
    assert "fitted.labels.centre" in one
    assert_close(two, one, rtol=0, atol=1e-5)


def test_embeddings_are_learned_only_on_request_and_with_negatives(cli):
    write_graph()
    assert "--data.task embeddings" in cli("fit", "--data.graph=graph", fails=True)
    flags = "--data.graph=graph", "--data.task=embeddings"
    assert "needs negatives" in cli("fit", *flags, "--data.negatives=null", fails=True)
    assert "model.contrast" in cli("fit", *flags, "--model.contrast=0", fails=True)


@pytest.mark.parametrize(
    ("nodes", "per_class", "given", "expected"),
    [
        (1000, 4, {}, [4, 0, 0]),
        (1000, 10, {}, [8, 0, 2]),
        (1000, 20, {}, [12, 4, 4]),
        (40, 10, {}, [6, 2, 2]),  # a small graph that is mostly labelled
        (1000, 10, {"train": 0.6}, [6, 2, 2]),
        (1000, 10, {"per_class": 3}, [3, 2, 5]),
    ],
)
def test_the_default_split_holds_back_less_of_few_labels(nodes, per_class, given, expected):
    y = (torch.arange(nodes) % 3).masked_fill(torch.arange(nodes) >= 3 * per_class, -1)
    splits = stratified_split(y, SplitOptions(**given))
    assert [len(part) / 3 for part in splits.values()] == expected


def test_test_scores_come_with_their_intervals(cli):
    output, found = cli("fit", *TINY, "--trainer.default_root_dir=run"), metrics(Path("run"))
    for name in ("acc", "macro_f1"):
        low, high = found[f"test/{name}_low"], found[f"test/{name}_high"]
        assert low < found[f"test/{name}"] <= high
        assert f"{name} {low:.3f} to {high:.3f}" in output
