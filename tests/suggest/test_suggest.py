"""``suggest`` from Python and from the command line, and the file that it writes."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import d2gcn_pl
from d2gcn_pl.cli.main import main
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.errors import InputError

QUICK = {"trainer.max_epochs": 5, "trainer.enable_progress_bar": False, "data.negatives": None}
GROUP = np.arange(60) // 20
IDS = np.array([f"={node}x" if node % 2 else f"{node:03}" for node in range(60)])


def frames(**columns):
    """Three cliques of 20 nodes, and a feature that tells them apart."""
    ends = np.nonzero(np.triu(GROUP[:, None] == GROUP, 1))
    noise = np.random.default_rng(0).normal(size=(2, 60))
    features = {"a": np.cos(2 * GROUP) + noise[0] / 4, "b": np.sin(2 * GROUP) + noise[1] / 4}
    nodes = pd.DataFrame({"id": IDS, **features, **columns})
    return nodes, pd.DataFrame({"source": IDS[ends[0]], "target": IDS[ends[1]]})


def known(values, nodes=slice(0, 60, 2)):
    column = np.full(60, None)
    column[nodes] = np.asarray(values)[nodes]
    return column


def groups_of(table):
    return GROUP[pd.Index(IDS).get_indexer(table["id"])].tolist()


def run(*args):
    return main([str(arg) for arg in args])


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "graph").mkdir()
    for name, frame in zip(["nodes.csv", "edges.csv"], frames(), strict=True):
        frame.to_csv(folder / name, index=False)
    return folder


@pytest.mark.parametrize("source", ["graph", "graph/edges.csv"])
def test_without_labels_each_community_gets_a_node(source):
    table = d2gcn_pl.suggest(source, 3)
    assert sorted(groups_of(table)) == [0, 1, 2]
    assert table["label"].isna().all() and table["rank"].tolist() == [1, 2, 3]
    assert table["gain"].is_monotonic_decreasing
    np.testing.assert_allclose(table["gain"], table["typicality"] * table["novelty"])
    torch.manual_seed(1)
    pd.testing.assert_frame_equal(d2gcn_pl.suggest(source, 3), table)


def test_labelled_nodes_are_skipped_and_their_communities_wait(caplog):
    labelled = [0, 1, 2, 40, 41, 42]
    graph = frames(label=known(np.array(["x", "y", "z"])[GROUP], labelled))
    table = d2gcn_pl.suggest(graph, 60)
    assert groups_of(table)[0] == 1
    assert sorted(table["id"]) == sorted(np.delete(IDS, labelled))
    assert "Only 54 nodes" in caplog.text


def test_only_target_nodes_are_suggested():
    graph = load_graph(Source(frames()))
    table = d2gcn_pl.suggest(replace(graph, target_nodes=torch.arange(60) < 7), 10)
    assert sorted(table["id"]) == sorted(graph.ids[:7].to_pylist())


@pytest.mark.parametrize("task", ["classes", "multilabel"])
def test_the_uncertainty_is_that_of_the_models_predictions(task):
    names = ["x", "y", "z"] if task == "classes" else ["x;y", "y", "y;z"]
    graph = frames(label=known(np.array(names)[GROUP]))
    model = d2gcn_pl.fit(graph, QUICK | {"data.task": task})
    table = d2gcn_pl.suggest(graph, 8, model)
    predicted = model.predict(nodes=table["id"])[["p_x", "p_y", "p_z"]]
    p = np.sort(predicted.to_numpy())
    margin = p[:, 2] - p[:, 1] if task == "classes" else np.abs(p - (1 - p)).mean(1)
    np.testing.assert_allclose(table["uncertainty"], (1 - margin).clip(1e-3), atol=1e-6)
    named = (
        predicted.idxmax(axis=1) if task == "classes" else (predicted - 0.5).abs().idxmin(axis=1)
    )
    lead = "are" if task == "classes" else "of"
    assert all(
        f"{lead} {name[2:]} (" in text for name, text in zip(named, table["reason"], strict=True)
    )


def test_a_regression_model_leaves_the_choice_to_novelty(caplog):
    graph = frames(label=known(np.random.default_rng(1).normal(size=60)))
    table = d2gcn_pl.suggest(graph, 4, d2gcn_pl.fit(graph, QUICK))
    pd.testing.assert_frame_equal(table, d2gcn_pl.suggest(graph, 4))
    assert "gives no uncertainty" in caplog.text


def test_a_checkpoint_brings_its_graph_and_settings_and_a_new_class_counts_as_labelled(folder):
    nodes = frames(answer=known(np.array(["x", "y", "y"])[GROUP]))[0]
    nodes.to_csv(folder / "nodes.csv", index=False)
    model = d2gcn_pl.fit(folder, QUICK | {"data.files.label_column": "answer"})
    nodes.loc[[41, 43], "answer"] = "new"
    nodes.to_csv(folder / "nodes.csv", index=False)
    assert run("suggest", "--ckpt_path", model.folder / "checkpoints/best.ckpt", "--count=60") == 0
    written = read("to_label.csv")["id"].str.removeprefix("'").tolist()
    assert sorted(written) == sorted(nodes["id"][nodes["answer"].isna()])
    assert written == d2gcn_pl.suggest(folder, 60, model)["id"].tolist()


def test_the_file_has_empty_labels_and_no_formula():
    assert run("suggest", "--data.graph=graph", "--count=60") == 0
    table = read("to_label.csv")
    assert sorted(table["id"]) == sorted(f"'{id}" if id[0] == "=" else id for id in IDS)
    assert set(table["label"]) == {""}


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(",,2,", ",NA,2,"),
        lambda text: text.replace(",,2,", ",x,y,2,"),
        lambda text: text.replace('"uncertainty"', '"uncertainty","notes"'),
        lambda text: "id,label\n7,x\n",
    ],
)
def test_only_an_untouched_file_is_replaced(edit, tmp_path, capsys):
    path = tmp_path / "to_label.csv"
    assert [run("suggest", "--data.graph=graph", f"--count={n}") for n in (5, 3)] == [0, 0]
    assert len(read(path)) == 3
    path.write_text(edited := edit(path.read_text()))
    assert run("suggest", "--data.graph=graph") == 1
    assert path.read_text() == edited
    assert "such as to_label_2.csv" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--count=0", "ask for 1 to 5,000"),
        ("--count=5001", "ask for 1 to 5,000"),
        ("--output=graph", "ends in .csv"),
        ("--output=graph/nodes.csv", "is not replaced"),
        ("--data.graph=synthetic", "none to suggest"),
        ("--ckpt_path=absent.ckpt", "no checkpoint"),
    ],
)
def test_refusals(flag, message, tmp_path, capsys):
    assert run("suggest", "--data.graph=graph", flag) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "to_label.csv").exists()


def test_a_count_is_a_whole_number():
    with pytest.raises(InputError, match=r"count is 2\.5"):
        d2gcn_pl.suggest("graph", 2.5)


@pytest.mark.slow
def test_python_needs_no_lightning(folder, request):
    code = f"import sys, d2gcn_pl; d2gcn_pl.suggest({str(folder)!r}, 2); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=request.config.rootpath)
    assert b"pytorch_lightning" not in loaded.split()
