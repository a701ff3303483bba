"""A fit that starts from an earlier model, on a graph that has changed."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import d2gcn_pl
from d2gcn_pl.data.splits import SplitOptions, stratified_split
from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.trained_nodes.splits import without_scoring
from d2gcn_pl.nn import STACKS
from d2gcn_pl.nn.direct import DirectNetwork
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.search.combine import CombinedRun
from tests.cli.conftest import TINY, metrics, weights
from tests.cli.jobs import Job
from tests.tasks.graphs import labelled

QUICK = {"trainer.logger": False, "trainer.enable_progress_bar": False, "trainer.max_epochs": 3}
SMALL = {"model.hidden_channels": 8, "model.num_layers": 2, "model.calibrate": False}
STILL = {"model.lr": 0, "trainer.max_epochs": 1}
NEURAL = [name for name, kind in STACKS.items() if not issubclass(kind, DirectNetwork)]
pytestmark = pytest.mark.usefixtures("cli")


def tables(first, count, task="classes"):
    """Nodes from the number ``first`` on, with edges only among themselves."""
    rng = np.random.default_rng(first)
    ids = np.array([f"u{number * 7919:x}" for number in range(first, first + count)])
    age = rng.normal(40 + first / 20, 10, count)
    labels = {
        "classes": rng.choice(["b", "c", "d"], count),
        "multilabel": rng.choice(["b", "b|c", "c|d", "d", "c"], count),
        "regression": 3.5 * age + first,
    }
    nodes = {"id": ids, "label": labels[task], "age": age, "spend": rng.lognormal(0, 2, count)}
    nodes["region"] = rng.choice(["north", "west"], count)
    ends = rng.choice(ids, (2, 3 * count))
    edges = {"source": ends[0], "target": ends[1], "amount": rng.gamma(2, 5 + first, 3 * count)}
    edges["type"] = rng.choice(["pays", "refers"], 3 * count)
    return pd.DataFrame(nodes), pd.DataFrame(edges)


def grown(graph, task="classes"):
    """With an island that brings a class, a category and a type of edge, and with a new column."""
    nodes, edges = tables(len(graph[0]), 30, task)
    nodes["region"], edges["type"] = "east", "calls"
    if task != "regression":
        nodes.loc[:14, "label"] = "a"
    nodes = pd.concat([graph[0], nodes], ignore_index=True)
    nodes["account"] = np.random.default_rng(0).normal(size=len(nodes))
    return nodes, pd.concat([graph[1], edges], ignore_index=True)


def fit(graph, folder, *settings, init_from=None):
    given = QUICK | {"trainer.default_root_dir": folder, "init_from": init_from}
    return d2gcn_pl.fit(graph, given | {k: v for each in settings for k, v in each.items()})


def split_of(model, graph=None):
    return model.predict(graph).set_index("id")["split"]


@pytest.mark.parametrize(
    ("task", "network"),
    [("classes", {"model.stack": stack}) for stack in NEURAL]
    + [(task, {"model.stack": "relational"}) for task in ("multilabel", "regression")]
    + [("classes", {"model.network": "torch_geometric.nn.GraphSAGE"})],
    ids=str,
)
def test_before_its_first_step_it_predicts_as_the_earlier_model_did(task, network):
    graph = tables(0, 120, task)
    graph[0]["split"] = np.resize(["train", "train", "val", "test"], 120)
    changed = grown(graph, task)
    changed[0]["split"] = np.resize(["train", "train", "val", "test"], 150)
    old = fit(graph, "old", SMALL, network, {"data.negatives": None, "data.task": task})
    new = fit(changed, "new", STILL, init_from="old")
    assert new.settings.in_channels > old.settings.in_channels
    before = old.predict().set_index("id").filter(regex="^p_|prediction")
    after = new.predict().set_index("id").loc[before.index, before.columns]
    if task == "classes":
        assert new.class_names == ["a", "b", "c", "d"]
        after = after.div(after.sum(axis=1), axis=0)
    np.testing.assert_allclose(after, before, rtol=1e-4, atol=1e-5)


def test_a_text_column_keeps_its_words():
    rng, graph = np.random.default_rng(0), tables(0, 120)
    words = [f"word{letter}" for letter in "bcdefghijklmnopqrstu"]
    graph[0]["about"] = [" ".join(rng.choice(words, 6)) for _ in range(120)]
    changed = grown(graph)
    changed[0].loc[120:, "about"] = [f"apple {word} wordb wordc" for word in rng.choice(words, 30)]
    old = fit(graph, "old", SMALL, {"model.stack": "mlp", "data.negatives": None})
    new = fit(changed, "new", STILL, init_from="old")
    before, after = (model.predict(nodes=graph[0]["id"]) for model in (old, new))
    np.testing.assert_allclose(after.p_b / after.p_c, before.p_b / before.p_c, rtol=1e-4)


def test_a_chain_of_runs_never_scores_a_node_that_was_trained_on():
    first = tables(0, 120)
    gone = first[0]["id"][:40]
    second = first[0][40:], first[1][~first[1][["source", "target"]].isin(set(gone)).any(axis=1)]
    trained, earlier = set(), None
    for run, graph in enumerate([first, second, grown(first)]):
        settings = {"data.split.seed": run, "data.split.train": 0.4}
        model = fit(graph, f"run{run}", SMALL, settings, init_from=earlier)
        earlier = f"run{run}"
        splits = split_of(d2gcn_pl.load(earlier), graph)
        assert splits.equals(split_of(model))
        assert set(splits[splits.index.isin(trained)]) <= {"train"}
        assert set(splits) == {"train", "val", "test"}
        trained |= set(splits.index[splits == "train"])


def test_a_graphs_own_split_loses_the_nodes_that_were_trained_on():
    nodes, edges = tables(0, 120)
    fit((nodes.assign(split=["train"] * 40 + ["val", "test"] * 40), edges), "old", SMALL)
    moved = nodes.assign(split=["val", "test"] * 40 + ["train"] * 40)
    model = fit((moved, edges), "new", init_from="old")
    found = model.predict(nodes=nodes["id"])
    assert found["split"][:40].isna().all()
    for part in ("val", "test"):
        scored = found[40:][moved["split"][40:] == part]
        accuracy = (scored["label"] == scored["known_label"]).mean()
        assert model.metrics[f"{part}/acc"] == pytest.approx(accuracy)


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=1, max_size=60))
def test_a_random_split_takes_the_trained_nodes_and_keeps_its_sizes_where_it_can(nodes):
    y, trained = map(torch.tensor, zip(*nodes, strict=True))
    graph = replace(labelled("classes", y), splits=stratified_split(y, SplitOptions()))
    splits = without_scoring(graph, trained)
    assert sorted(torch.cat(list(splits.values())).tolist()) == list(range(len(y)))
    assert not trained[splits["val"]].any() and not trained[splits["test"]].any()
    drawn, seen, now = (
        y[each].bincount(minlength=4) for each in (graph.splits["train"], trained, splits["train"])
    )
    assert now.tolist() == drawn.maximum(seen).tolist()


def write(graph, folder):
    Path(folder).mkdir(exist_ok=True)
    for name, table in zip(("nodes", "edges"), graph, strict=True):
        table.to_csv(Path(folder, f"{name}.csv"), index=False)


@pytest.mark.parametrize("batches", [[], ["--data.batch_size=32"]], ids=["full", "mini"])
@pytest.mark.slow
def test_it_resumes_without_the_earlier_run_and_test_gives_its_metrics(cli, batches):
    write(graph := tables(0, 120), "graph")
    old = "--data.graph=graph", "--model.hidden_channels=8", "--trainer.max_epochs=2", *batches
    cli("fit", *old, "--trainer.default_root_dir=old")
    write(grown(graph), "graph")
    assert "--init_from" in cli("fit", *old, "--trainer.default_root_dir=old", fails=True)

    def go_on(folder, epochs, **expected):
        flags = f"--trainer.default_root_dir={folder}", f"--trainer.max_epochs={epochs}"
        return cli("fit", "--init_from=old", *flags, **expected)

    go_on("whole", 4)
    go_on("parts", 2)
    shutil.copy("whole/checkpoints/best.ckpt", "old/checkpoints")
    assert "another checkpoint" in go_on("parts", 4, fails=True)
    shutil.rmtree("old")
    go_on("parts", 4)
    assert_close(weights(Path("parts")), weights(Path("whole")))
    cli("test", "--ckpt_path=parts/checkpoints/best.ckpt", "--trainer.default_root_dir=scored")
    assert metrics(Path("scored"))["test/loss"] == metrics(Path("whole"))["test/loss"]


@pytest.mark.parametrize("name", ["run_v1", "run_v2", "run_v1_many_labels"])
def test_it_starts_from_a_checkpoint_of_an_older_format(name):
    stored = Path(__file__).with_name(name)
    old, new = (
        d2gcn_pl.load(stored),
        fit(None, "new", STILL, {"data.split.seed": 5}, init_from=stored),
    )
    assert_close(new.network.state_dict(), old.network.state_dict())
    assert (split_of(new)[split_of(old) == "train"] == "train").all()


def test_it_takes_more_layers_but_refuses_what_no_weight_fits():
    graph = tables(0, 120)
    old = fit(graph, "old", SMALL)
    deeper = fit(graph, "deeper", STILL, {"model.num_layers": 3}, init_from="old")
    assert_close(deeper.network.convs[1].state_dict(), old.network.convs[1].state_dict())
    for setting in ({"model.hidden_channels": 16}, {"model.stack": "gat"}):
        with pytest.raises(InputError, match="without --init_from"):
            fit(graph, "other", setting, init_from="old")
    with pytest.raises(InputError, match="none of the features"):
        fit("synthetic", "other", init_from="old")


def test_an_ensemble_gives_its_heaviest_neural_member_and_trees_are_refused():
    graph = tables(0, 120, "regression")
    task = {"data.task": "regression"}
    fit(graph, "trees", task, {"model.stack": "trees"})
    fit(graph, "light", SMALL, task)
    heavy = fit(graph, "heavy", SMALL, task, {"model.stack": "sage", "data.negatives": None})
    config = {"data.graph": graph, "trainer.default_root_dir": "ensemble"}
    shares = {"trees": 0.5, "light": 0.2, "heavy": 0.3}
    shares = {Path(name, "checkpoints/best.ckpt"): share for name, share in shares.items()}
    CombinedRun(RunConfig.from_settings(QUICK | task | config), shares).finish()
    new = fit(graph, "new", STILL, init_from="ensemble")
    np.testing.assert_allclose(new.predict()["prediction"], heavy.predict()["prediction"], 1e-5)
    with pytest.raises(InputError, match=r"trees.*run fit on the new graph without --init_from"):
        fit(graph, "other", init_from="trees")


def test_the_task_may_change_and_the_trained_nodes_outlast_a_run_without_labels():
    graph, unlabelled = tables(0, 120), {"data.task": "embeddings"}
    first = fit(graph, "first", SMALL)
    second = fit(graph, "second", unlabelled, {"model.out_channels": 5}, init_from="first")
    third = fit(graph, "third", STILL, init_from="second")
    assert_close(third.network.state_dict(), second.network.state_dict())
    last = fit(graph, "last", STILL, {"data.task": "auto", "data.split.seed": 1}, init_from="third")
    assert_close(last.network.convs.state_dict(), second.network.convs.state_dict())
    assert split_of(last).eq("train").equals(split_of(first).eq("train"))


def test_the_checkpoint_alone_imports_no_network(cli):
    cli("fit", *TINY, "--trainer.default_root_dir=old")
    checkpoint = torch.load("old/checkpoints/best.ckpt", weights_only=True)
    checkpoint["hyper_parameters"] |= {"stack": None, "label_inputs": None, "network": "mine.Net"}
    torch.save(checkpoint, "edited.ckpt")
    assert "never imports" in cli("fit", "--init_from=edited.ckpt", fails=True)


@pytest.mark.slow
def test_two_ranks_reach_the_weights_of_one(cli, tmp_path):
    exact = "--model.optimizer=sgd", "--model.dropout=0", "--model.input_dropout=0"
    cli("fit", *TINY, *exact, "--data.batch_size=40", "--trainer.default_root_dir=old")
    flags = f"--init_from={tmp_path}/old", "--data.split.seed=1", *TINY
    cli("fit", *flags, "--trainer.default_root_dir=one")
    Job(tmp_path / "two", "fit", *flags, ranks=2).succeeds()
    assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), rtol=0, atol=1e-4)


def test_columns_are_ranked_outside_the_split_that_the_run_inherited():
    graph = tables(0, 120)
    fit(graph, "old", SMALL, {"model.stack": "relational", "model.label_inputs": True})
    write(grown(graph), "graph")
    new = fit("graph", "new", STILL, init_from="old")
    ranking = d2gcn_pl.load("new").rank_columns().set_index("reason").importance
    assert ranking["known labels"] > 0
    pd.testing.assert_series_equal(ranking, new.rank_columns().set_index("reason").importance)


def test_the_first_step_of_a_full_batch_is_small_unless_the_user_says_otherwise():
    graph, once = tables(0, 120), {"trainer.max_epochs": 1, "model.lr": 0.01}
    before = fit(graph, "old", SMALL).network.encoder.weight

    def moved(folder, *settings):
        after = fit(graph, folder, once, *settings, init_from="old").network.encoder.weight
        return (after - before).abs().max().item()

    assert moved("gentle") == pytest.approx(0.01 / 11, rel=0.01)
    assert moved("abrupt", {"model.warmup_epochs": 0}) == pytest.approx(0.01, rel=0.01)
    batched = fit(graph, "batched", once, {"data.batch_size": 32}, init_from="gentle")
    assert batched.settings.warmup_epochs == 0
