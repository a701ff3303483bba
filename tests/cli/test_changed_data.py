import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.data.splits import SplitOptions, stratified_split
from d2gcn_pl.data.store import write_store
from d2gcn_pl.errors import InputError
from tests.cli.conftest import TINY, metrics
from tests.small import quiet_trainer

BEST = "--ckpt_path=run/checkpoints/best.ckpt"
FIT = ["fit", *TINY, "--data.graph=shop"]
RUN = "--trainer.default_root_dir=run"


@pytest.fixture
def nodes(tmp_path):
    return (
        shutil.copytree(Path(__file__).parents[2] / "examples/shop", tmp_path / "shop")
        / "nodes.csv"
    )


def add_rows(nodes, label):
    rows = (f"00000{number},{label},new{number},44,139.45,west,1\n" for number in range(5))
    nodes.write_text(nodes.read_text() + "".join(rows))


def untrained_accuracy(cli, trained_ids):
    """From the files that the user has: the labels, and what predict writes."""
    cli("predict", BEST)
    labels, predicted = (
        pd.read_csv(name, dtype=str).pipe(lambda rows: rows.set_index(rows.columns[0])).iloc[:, 0]
        for name in ("shop/nodes.csv", "predictions.csv")
    )
    labels = labels.dropna().drop(trained_ids)
    return len(labels), (predicted[labels.index] == labels).mean()


def test_every_untrained_node_of_a_changed_graph_is_scored(cli, nodes, caplog):
    cli(*FIT, RUN)
    before, graph = metrics(Path("run")), GraphDataModule("shop").graph
    trained = graph.ids.take(graph.splits["train"].numpy()).tolist()
    assert "Wrote run" in cli("test", BEST).replace(f"{Path.cwd()}/", "")
    assert "leaving out" not in caplog.text
    add_rows(nodes, "family")
    count, accuracy = untrained_accuracy(cli, trained)
    cli("test", BEST, "--data.split.seed=1", "--trainer.default_root_dir=scored")
    assert metrics(Path("scored"))["test/acc"] == pytest.approx(accuracy)
    assert f"Scoring {count} labelled nodes, and leaving out {len(trained)} " in caplog.text
    cli("test", BEST)
    assert metrics(Path("run")) == pytest.approx(before)


def save_arrays(graph, nodes):
    """Some nodes of a graph as graph.npz, which numbers them afresh."""
    links = graph.adjacency.edge_index().numpy()
    links = np.searchsorted(nodes, links[:, np.isin(links, nodes).all(0)])
    x, y = graph.x.to_dense().numpy(), graph.y.numpy()
    np.savez("graph.npz", x=x[nodes], y=y[nodes], edge_index=links)


def test_removing_nodes_from_cora_gets_no_trained_node_scored(cli, real_data):
    cora = GraphDataModule("Cora", str(real_data), normalize_features=False).graph
    save_arrays(cora, np.arange(2708))
    cli("fit", *TINY, RUN, "--data.graph=graph.npz", "--data.negatives=null", "--model.lr=0.05")
    trained = GraphDataModule("graph.npz").graph.splits["train"]
    kept = np.flatnonzero(np.random.default_rng(0).random(2708) > 0.15)
    save_arrays(cora, kept)
    cli("test", BEST, "--trainer.default_root_dir=scored")
    cli("predict", BEST)
    right = pd.read_csv("predictions.csv")["label"].to_numpy() == cora.y.numpy()[kept]
    words = [row.tobytes() for row in cora.x.to_dense().numpy()]
    seen = {words[node] for node in trained}  # a few papers have the same words as another
    untrained = [words[node] not in seen for node in kept]
    assert metrics(Path("scored"))["test/acc"] == pytest.approx(right[untrained].mean())


@pytest.fixture
def old_run(cli):
    """A run of format 2, whose graph is the store "graph"."""
    shutil.copytree(Path(__file__).with_name("run_v2"), "run")
    checkpoint = torch.load("run/checkpoints/best.ckpt", weights_only=True)
    settings = checkpoint["datamodule_hyper_parameters"]
    graph = GraphDataModule(**settings).graph
    write_store(graph, "graph")
    settings["graph"] = str(Path("graph").absolute())
    torch.save(checkpoint, "run/checkpoints/best.ckpt")
    return graph


def test_an_older_checkpoint_needs_its_graph_to_score_an_overlapping_one(cli, old_run, caplog):
    splits = stratified_split(old_run.y, SplitOptions(seed=1))
    write_store(replace(old_run, splits=splits), "changed")
    cli("test", BEST, "--data.graph=changed")
    assert f"leaving out {len(old_run.splits['train'])} " in caplog.text
    shutil.rmtree("graph")
    assert "put its own graph back" in cli("test", BEST, "--data.graph=changed", fails=True)
    ids = np.array([f"other {node}" for node in range(old_run.num_nodes)])
    write_store(replace(old_run, x=-old_run.x, ids=ids), "other")
    cli("test", BEST, "--data.graph=other")
    assert f"Scoring {old_run.num_nodes} labelled nodes, and leaving out 0 " in caplog.text


def test_an_older_checkpoint_knows_its_graph_by_schema_and_classes_too(old_run):
    path = "run/checkpoints/best.ckpt"
    checkpoint = torch.load(path, weights_only=True)
    checkpoint["d2gcn"]["provenance"]["schema"] = {"categories": ["west"]}
    torch.save(checkpoint, path)
    known = D2GCNModule.load_from_checkpoint(path, weights_only=True).provenance
    graph = replace(old_run, schema={"categories": ["west"], "added by a later release": 1})
    assert known.is_of(graph)
    assert not known.is_of(replace(graph, class_names=graph.class_names[::-1]))
    assert not known.is_of(replace(graph, schema={"categories": ["West"]}))


@pytest.mark.parametrize(("old", "new"), [(",west,", ",western,"), (",family,", ",families,")])
def test_a_respelled_word_starts_a_new_run(cli, nodes, old, new):
    first = cli(*FIT).splitlines()[-1]
    nodes.write_text(nodes.read_text().replace(old, new))
    assert cli(*FIT).splitlines()[-1] != first
    run = f"--trainer.default_root_dir={first.removeprefix('Run folder: ')}"
    assert "graph has changed" in cli(*FIT, run, fails=True)


def test_a_run_can_resume_on_files_that_an_earlier_release_scaled_otherwise(cli, nodes):
    earlier = GraphDataModule("shop")
    earlier.read_as({k: v for k, v in earlier.graph.schema.items() if k != "weight_scaling"})
    (trainer := quiet_trainer(max_epochs=1)).fit(
        model := D2GCNModule(), GraphDataModule(earlier.graph)
    )
    trainer.save_checkpoint("earlier.ckpt")
    assert not model.provenance.is_of(GraphDataModule("shop").graph)

    def resume():
        trainer = quiet_trainer(max_epochs=2)
        trainer.fit(D2GCNModule(), GraphDataModule("shop"), ckpt_path="earlier.ckpt")
        return trainer.global_step

    assert resume() == 2
    nodes.write_text(nodes.read_text().replace(",west,", ",western,"))
    with pytest.raises(InputError, match="graph has changed"):
        resume()


def test_a_users_folder_with_a_sets_name_is_refused_but_checkpoints_still_work(cli, nodes):
    cli("fit", *TINY, RUN)
    nodes.parent.rename("synthetic")
    message = cli("inspect", "--data.graph=synthetic", fails=True)
    assert "write ./synthetic for yours, or write Synthetic for the generated graph" in message
    assert "240" in cli("inspect", "--data.graph=./synthetic")
    assert "200 predictions" in cli("predict", BEST)
    assert "Wrote" in cli("test", BEST)
    longer = "--trainer.max_epochs=6"
    assert "Best of 6" in cli("fit", *TINY, RUN, "--data.graph=Synthetic", longer)


def test_a_run_may_be_named_after_its_data_set(cli):
    for epochs in (4, 6):
        flags = "--trainer.default_root_dir=synthetic", f"--trainer.max_epochs={epochs}"
        assert f"Best of {epochs}" in cli("fit", *TINY, *flags)


def test_edited_files_start_a_new_run_but_never_continue_an_old_one(cli, nodes):
    cli(*FIT, RUN)
    first = cli(*FIT).splitlines()[-1]
    assert cli(*FIT).splitlines()[-1] == first
    add_rows(nodes, "charity")
    assert cli(*FIT).splitlines()[-1] != first
    assert "graph has changed" in cli(*FIT, RUN, fails=True)


def test_a_graph_may_move(cli, nodes):
    cli(*FIT, RUN)
    nodes.parent.rename("moved")
    assert "give --data.graph" in cli("predict", BEST, fails=True)
    assert "Best of 6" in cli(*FIT, RUN, "--data.graph=moved", "--trainer.max_epochs=6")


def test_the_same_width_is_not_the_same_features(cli, nodes):
    cli(*FIT, RUN)
    width = GraphDataModule("shop").graph.num_features
    plain = ["--data.graph=synthetic", f"--data.synthetic.num_features={width}"]
    assert "named columns" in cli("predict", BEST, *plain, fails=True)
    cli(*FIT, *plain, "--trainer.default_root_dir=plain")
    other = "--ckpt_path=plain/checkpoints/best.ckpt"
    assert "named columns" in cli("predict", other, "--data.graph=shop", fails=True)


def test_predictions_never_replace_the_graphs_files(cli, nodes):
    cli(*FIT, RUN)
    before = nodes.read_bytes()
    assert "graph's own files" in cli("predict", BEST, f"--output={nodes}", fails=True)
    assert nodes.read_bytes() == before


def test_another_graph_is_refused_where_no_checkpoint_knows_the_first(cli, nodes):
    unsaved = [RUN, "--trainer.enable_checkpointing=false"]
    cli(*FIT, *unsaved)
    assert "data.graph was" in cli(*FIT, *unsaved, "--data.graph=synthetic", fails=True)
