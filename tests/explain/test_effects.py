"""Each effect is what ``predict`` gives on the whole graph, once the data has been edited."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.explain import search, surroundings
from d2gcn_pl.inference.predictor import Predictor
from d2gcn_pl.loading.known_labels import without
from d2gcn_pl.nn import STACKS
from d2gcn_pl.nn.network import LayeredNetwork
from tests.ensembles import ensemble_of
from tests.tasks.graphs import KINDS, graph_of

TEST_NODE, TRAINING_NODE = 4, 7
LAYERED = [name for name, kind in STACKS.items() if issubclass(kind, LayeredNetwork)]
MODELS = {name: {"model.stack": name, "model.num_layers": 2} for name in LAYERED}
MODELS |= {
    "deep, without negatives": {"model.num_layers": 5, "data.negatives": None},
    "in chunks": {"data.batch_size": 40, "model.network": "torch_geometric.nn.GCN"},
    "PyG's": {"model.network": "torch_geometric.nn.GraphSAGE"},
}


def predicted(model, graph, label):
    return model.predict(graph)["prediction" if model.task == "regression" else f"p_{label}"]


def edited(graph, node, kind, reason, side=0):
    """The graph without one reason, which is replaced by the mean plus ``side`` deviations."""
    x, y, splits = graph.x.clone(), graph.y, graph.splits
    typical = x.mean(0) + side * x.std(0, correction=0)
    hidden = splits["train"][:0]
    if kind == "neighbour":
        hidden = torch.tensor([int(reason[1:])])
        x[hidden] = typical
    elif reason == "known labels":
        hidden = splits["train"]
    else:
        rows = (torch.arange(len(x)) == node) == (kind == "own column")
        x[rows, int(reason.split()[1])] = typical[int(reason.split()[1])]
    splits = {name: nodes[~torch.isin(nodes, hidden)] for name, nodes in splits.items()}
    return replace(graph, x=x, y=without(y, hidden), splits=splits)


def check_reasons(model, graph, node, top=1):
    table = model.explain([f"n{node}"], top=top)
    close = {"rel": 1e-5, "abs": 1e-5}
    for row in table.itertuples():
        assert row.prediction == pytest.approx(predicted(model, graph, row.label)[node], **close)
        left = predicted(model, edited(graph, node, row.kind, row.reason), row.label)[node]
        assert row.without == pytest.approx(left, **close)
        assert (row.effect > 0) == (row.prediction > row.without)
    return table


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_every_stack(name, fit):
    graph = graph_of("classes", 90)
    table = check_reasons(fit(graph, MODELS[name]), graph, TEST_NODE)
    kinds = {"own column"} if name == "mlp" else {"own column", "neighbours' column", "neighbour"}
    assert set(table["kind"]) == kinds


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_every_task_with_labels_as_inputs(kind, fit):
    graph = graph_of(kind, 120)
    model = fit(graph, {"model.stack": "relational", "model.label_inputs": True})
    for node in (TEST_NODE, TRAINING_NODE):
        table = check_reasons(model, graph, node)
        if labels := model.predict().iloc[node].get("label"):
            assert "|".join(table["label"].unique()) == labels


def test_the_baselines_name_only_what_they_use(fit):
    graph = graph_of("classes", 90)
    table = check_reasons(fit(graph, {"model.stack": "label_propagation"}), graph, TEST_NODE)
    assert set(table.query("kind != 'neighbour'")["reason"]) == {"known labels"}
    assert table.query("kind == 'neighbour'")["value"].str.startswith("labelled ").all()
    (row,) = fit(graph, {"model.stack": "majority"}).explain(["n4"]).itertuples()
    assert row.prediction > 1 / 3 and np.isnan(row.effect)


def test_embeddings_have_nothing_to_explain(fit):
    model = fit("synthetic", {"data.task": "embeddings", "data.synthetic.num_nodes": 90})
    for ask in (lambda: model.explain([0]), model.rank_columns):
        with pytest.raises(InputError, match="no labels"):
            ask()


@pytest.mark.parametrize("stack", ["trees", "ensemble"])
@pytest.mark.slow
def test_with_trees_an_effect_is_the_mean_of_a_low_and_a_high_replacement(stack, fit, tmp_path):
    graph = graph_of("regression", 180)
    if stack == "trees":
        model = fit(graph, {"model.stack": "trees"})
    else:
        model, _ = ensemble_of(graph, str(tmp_path / "run"))
    table = model.explain([f"n{TEST_NODE}"], top=1)
    assert table["kind"].nunique() == 3
    for row in table.itertuples():
        sides = [edited(graph, TEST_NODE, row.kind, row.reason, side) for side in (-1, 1)]
        before, *left = (predicted(model, each, row.label)[TEST_NODE] for each in (graph, *sides))
        assert row.effect == pytest.approx(before - np.mean(left, dtype=float), abs=2)  # of 5e6
    assert {"feature 0", "feature 1"} <= set(model.rank_columns(top=3)["reason"])


@pytest.fixture(scope="module")
def trained(fit):
    graph = graph_of("classes", 90)
    return fit(graph, {"model.stack": "residual", "model.label_inputs": True}), graph


@settings(max_examples=6)
@given(st.integers(0, 89))
def test_any_node_is_explained_without_a_pass_over_the_whole_graph(trained, node):
    model, graph = trained
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Predictor, "runner")
        model.explain([f"n{node}"], top=1)
    check_reasons(model, graph, node)


@pytest.mark.slow
def test_the_strongest_neighbours_are_those_of_a_full_search(trained):
    model, graph = trained
    table = model.explain([f"n{TEST_NODE}"], top=2).query("kind == 'neighbour' and effect > 0")
    label, others = table["label"].iloc[0], [f"n{each}" for each in range(90) if each != TEST_NODE]
    left = {
        other: predicted(model, edited(graph, TEST_NODE, "neighbour", other), label)[TEST_NODE]
        for other in others
    }
    assert list(table["reason"]) == sorted(left, key=left.get)[:2]


@pytest.mark.parametrize("chunks", [None, 40])
def test_beyond_the_limit_of_size_far_nodes_keep_their_messages(chunks, trained, monkeypatch):
    model, _ = trained
    whole = model.explain([f"n{TEST_NODE}"]).set_index(["kind", "reason"])
    monkeypatch.setattr(surroundings, "MAX_NODES", 6)
    monkeypatch.setitem(model.data_settings, "batch_size", chunks)
    cut = model.explain([f"n{TEST_NODE}"]).set_index(["kind", "reason"])
    assert len(cut.loc["neighbour"]) <= 5
    assert cut["prediction"].iloc[0] == pytest.approx(whole["prediction"].iloc[0], abs=1e-6)
    first = whole.loc[["neighbour"]].index[0]
    assert cut["effect"][first] == pytest.approx(whole["effect"][first], rel=0.1)


@pytest.mark.parametrize("option", [{"data.negatives.pool": "dfs"}, {"data.per_layer": True}])
@pytest.mark.slow
def test_other_negatives_leave_the_prediction_exact(option, fit):
    graph = graph_of("classes", 90)
    model = fit(graph, option | {"model.stack": "plain", "model.omega": 0.5})
    row = model.explain([f"n{TEST_NODE}"]).iloc[0]
    expected = predicted(model, graph, row["label"])[TEST_NODE]
    assert row["prediction"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", ["classes", "regression"])
def test_importance_is_the_mean_change_of_the_predictions_outside_training(kind, fit):
    graph = graph_of(kind, 120)
    model = fit(graph, {"model.stack": "sage", "trainer.max_epochs": 20})
    ranking, numbers = model.rank_columns(), "^p_|^prediction"
    before = model.predict().query("split != 'train'").filter(regex=numbers)
    assert set(ranking["reason"][:2]) == {"feature 0", "feature 1"}
    for row in ranking.itertuples():
        x, column = graph.x.clone(), int(row.reason.split()[1])
        x[:, column] = x[:, column].mean()
        after = model.predict(replace(graph, x=x)).loc[before.index].filter(regex=numbers)
        assert row.importance == pytest.approx((after - before).abs().max(axis=1).mean(), rel=1e-3)


@settings(max_examples=15)
@given(st.integers(3, 5000), st.integers(0, 99), st.booleans())
def test_the_search_finds_a_few_strong_inputs_among_many(size, seed, has_gradient):
    weights, calls = torch.zeros(size), []
    strong = np.random.default_rng(seed).choice(size, 3, replace=False).tolist()
    weights[strong] = torch.tensor([5.0, -3.0, 1.0])

    def measure(gates):
        calls.append(1)
        return gates @ weights

    estimates = search.slopes(measure, size) if has_gradient else None
    found = search.strongest(measure, size, estimates, 3)
    assert [found[each] for each in strong] == [5, -3, 1] and len(calls) < 120
