"""Which edge columns become features, and that a node's features depend on its surroundings."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from d2gcn_pl.data.feature_names import feature_names
from d2gcn_pl.data.files import edge_columns
from tests.data.files.sample import read_object

COUNT = 300
NODES = pd.DataFrame({"id": range(60), "label": ["a", "b", "b"] * 20, "size": 1.5})


def payments():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "source": rng.integers(30, size=COUNT),
            "target": rng.integers(30, size=COUNT),
            "amount": np.where(rng.random(COUNT) < 0.1, np.nan, rng.lognormal(3, 2, COUNT)),
            "channel": rng.choice(["card", "wire"], COUNT),
            "sent": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(999, size=COUNT), "h"),
        }
    )


def used(graph):
    return [state["name"] for state in graph.schema.get("edge_columns", ())]


def test_each_kind_of_column_has_its_summaries():
    edges = payments()
    graph = read_object((NODES, edges))
    names = list(graph.schema["edge_summaries"])
    wanted = ["total amount", "mean sent: hour (sine)", "shortest gap in sent", "reciprocity"]
    assert {f"{name} of outgoing edges" for name in wanted} <= set(names)
    shares = (edges.channel == "wire")[edges.source != edges.target].groupby(edges.target).mean()
    feature = graph.x[:30, names.index("mean channel = wire of incoming edges") - len(names)]
    assert np.corrcoef(feature, shares)[0, 1] == pytest.approx(1)


def test_amounts_are_averaged_for_each_type():
    edges = payments().assign(amount=np.linspace(1, 2, COUNT)).query("source != target")
    graph = read_object((NODES, edges), edge_type_column="channel")
    names = list(graph.schema["edge_summaries"])
    place = names.index("mean amount where channel = wire of outgoing edges") - len(names)
    means = edges.query("channel == 'wire'").groupby("source").amount.mean()
    assert np.corrcoef(graph.x[means.index, place], means)[0, 1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("row", lambda edges: np.arange(COUNT) + 7),
        ("payment_id", lambda edges: np.arange(COUNT) ** 2),
        ("memo", lambda edges: [f"paid for thing {i}" for i in range(COUNT)]),
        ("payer", lambda edges: edges.source * 3 + 1000),
        ("payee", lambda edges: "user " + edges.target.astype(str)),
        ("source_label", lambda edges: edges.source % 3 == 0),
        ("currency", lambda edges: "EUR"),
    ],
)
def test_columns_that_say_nothing_of_the_edges_are_left_out(name, make):
    graph = read_object((NODES, payments().assign(**{name: make})))
    assert torch.equal(graph.x, read_object((NODES, payments())).x)
    assert f"made no features of {name} (" in " ".join(graph.notes)


def test_a_counter_that_is_called_a_time_is_one():
    graph = read_object((NODES, payments().assign(step=range(COUNT))), ignore_columns=["sent"])
    assert used(graph) == ["amount", "channel", "step"]


def test_encoders_that_saw_a_sample_take_every_row(monkeypatch):
    monkeypatch.setattr(edge_columns, "_SAMPLE", 20)
    edges = payments().assign(flag=[0, 1] * 149 + [5, 0])
    assert "greatest flag of incoming edges" in read_object((NODES, edges)).schema["edge_summaries"]


def test_neither_the_order_of_rows_nor_distant_edges_change_a_node():
    edges = payments()
    trained = read_object((NODES, edges))
    schema = json.loads(json.dumps(trained.schema, allow_nan=False, sort_keys=True))
    distant = edges.assign(source=edges.source + 30, target=edges.target + 30, amount=1e9)
    graph = read_object((NODES, pd.concat([distant, edges[::-1]])), schema)
    torch.testing.assert_close(graph.x[:30], trained.x[:30])
    assert torch.equal(read_object((NODES, edges[:0]), schema).x[30:], trained.x[30:])


def test_an_undirected_edge_counts_once_however_it_is_listed():
    edges = payments().query("source < target").drop_duplicates(["source", "target"])
    mirrored = pd.concat([edges, edges.rename(columns={"source": "target", "target": "source"})])
    once = read_object((NODES, edges))
    assert not read_object((NODES, mirrored)).directed
    torch.testing.assert_close(read_object((NODES, mirrored), once.schema).x, once.x)


@pytest.mark.parametrize(
    "make",
    [
        lambda edges: np.where(edges.source % 3, "good", "bad"),
        lambda edges: (edges.source % 3 == 0) & (edges.target % 3 == 0),
    ],
)
def test_a_column_that_gives_the_label_away_is_left_out_unless_named(make):
    ends = np.random.default_rng(0).integers(60, size=(1500, 2))
    edges = pd.DataFrame(ends, columns=["source", "target"]).assign(verdict=make)
    graph = read_object((NODES, edges))
    assert not used(graph)
    assert "verdict (gives the label away" in " ".join(graph.notes)
    assert used(read_object((NODES, edges), keep_columns=["verdict"])) == ["verdict"]


def rings():
    """Three classes. Only a third of the nodes have edges, and those of class a pay each other."""
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(450), "label": [*"abc"] * 150, "size": rng.normal(size=450)})
    ends = np.r_[rng.integers(150, size=(900, 2)), 3 * rng.integers(50, size=(200, 2))]
    return nodes, pd.DataFrame(ends, columns=["source", "target"]), (ends % 3 == 0).all(1)


@pytest.mark.parametrize(
    ("marked", "other"), [(1, 0), ("fraud", "ok"), (1, np.nan), (np.arange(1100) % 4 + 2, -1)]
)
def test_a_flag_on_the_edges_of_one_class_is_found_however_it_is_written(marked, other):
    nodes, edges, in_ring = rings()
    assert not used(read_object((nodes, edges.assign(alert=np.where(in_ring, marked, other)))))
    shuffled = np.where(np.random.default_rng(0).permutation(in_ring), marked, other)
    assert used(read_object((nodes, edges.assign(alert=shuffled)))) == ["alert"]


@pytest.mark.parametrize("label", ["label", "size"])
def test_a_copy_of_the_label_is_found_though_most_nodes_have_no_edge(label):
    nodes, edges, _ = rings()
    edges["payer"] = nodes[label].to_numpy()[edges.source]
    assert not used(read_object((nodes, edges), label_column=label))


def test_types_of_edge_that_tell_the_label_are_pointed_out():
    nodes, edges, in_ring = rings()
    graph = read_object((nodes, edges.assign(type=np.where(in_ring, "ring", "plain"))))
    assert "ring in" in graph.relations
    assert "Column type alone tells" in " ".join(graph.notes)


def test_a_type_of_node_that_marks_a_class_reaches_no_relation():
    nodes, edges, _ = rings()
    graph = read_object((nodes.assign(type=np.where(nodes.label == "a", "mule", "user")), edges))
    assert "type (gives the label away)" in " ".join(graph.notes)
    assert graph.relations == ["in", "out"]


def test_held_out_labels_do_not_decide_whether_a_column_holds_types():
    nodes, edges, _ = rings()
    is_train, kinds = nodes.id < 20, np.where(nodes.id % 2, "odd", "even")
    nodes = nodes.assign(type=kinds, split=np.where(is_train, "train", "test"))
    told = nodes.assign(label=nodes.label.where(is_train, np.where(nodes.id % 2, "a", "b")))
    relations = [read_object((each, edges)).relations for each in (nodes, told)]
    assert relations == [["even in", "even out", "odd in", "odd out"]] * 2


def test_numbers_can_be_named_as_categories():
    edges = payments().assign(code=[7, 30, 100] * 100)
    graph = read_object((NODES, edges), categorical_columns=["code"])
    assert "total code of incoming edges" not in graph.schema["edge_summaries"]
    assert "mean code = 30 of incoming edges" in feature_names(graph.schema, graph.num_features)
