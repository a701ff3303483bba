"""What becomes of edges, columns and labels, in training and in prediction."""

import json
from datetime import date, timedelta
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.neighbors import KNeighborsClassifier

from d2gcn_pl.errors import InputError
from tests.data.files.sample import assert_same, edge_weights, frames, read_object, read_text

NODES, EDGES = frames()


def features_of(values, **options):
    nodes = pd.DataFrame({"id": range(len(values)), "label": "x", "column": values})
    return read_object((nodes, pd.DataFrame({"source": [0], "target": [1]})), **options)


def test_edges_are_merged_and_every_row_is_accounted_for(tmp_path):
    rows = "source,target,weight\na,b,1\na,b,2\nb,a,2\nb,c,9\nc,c,5\na,c,0\n"
    graph = read_text(tmp_path, edges=rows)
    assert edge_weights(graph) == pytest.approx({("a", "b"): 0.5, ("b", "c"): 1.5})
    for said in ("6 listed edges join 2", "Merged 2", "1 self-loops", "1 edges of weight 0"):
        assert said in " ".join(graph.notes)


@given(st.lists(st.tuples(*[st.text("07aé =", min_size=1, max_size=3).map(repr)] * 2), min_size=1))
def test_edges_agree_with_networkx(pairs):
    graph, network = read_object(pd.DataFrame(pairs)), nx.Graph(pairs)
    assert set(graph.ids.to_pylist()) == set(network)
    expected = {frozenset(edge) for edge in network.edges if edge[0] != edge[1]}
    assert set(map(frozenset, edge_weights(graph))) == expected


def test_numbers_are_standardised_and_gaps_flagged():
    expected = torch.tensor([[-1.0, 0], [0, 1], [1, 0]])
    torch.testing.assert_close(features_of([1e30, np.nan, 3e30]).x, expected)


@pytest.mark.parametrize("kind", [Decimal, timedelta, date.fromordinal, str])
def test_other_types_of_numbers(kind):
    assert features_of([kind(730_000), kind(730_002)]).x.flatten().tolist() == [-1, 1]


@pytest.mark.parametrize("smallest", [0, 1])  # 1 ties half of the values
def test_heavy_tails_become_normal_scores(smallest):
    values = np.random.default_rng(0).lognormal(0, 1.5, 300).clip(smallest)
    scores = stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
    errors = np.abs(features_of(values).x[:, 0].numpy() - scores)
    assert errors.mean() < 0.01
    assert errors[values.argsort()[-10:]].max() < 0.06


def test_mostly_zero_columns_keep_their_zeros():
    x = features_of([0] * 6 + [9, 99]).x
    assert x.flatten().tolist() == pytest.approx([0] * 6 + [0.5, 1])


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["b", "a", None, "a", "b"], {}),
        (["b", "a", "once", "a", "b"], {}),
        (["02", "01", "", "01", "02"], {}),
        ([7, 3, None, 3, 7], {"categorical_columns": ["Column"]}),
    ],
)
def test_categories(values, options):
    assert features_of(values, **options).x.tolist() == [[0, 1], [1, 0], [0, 0], [1, 0], [0, 1]]


def test_unique_text_and_unwanted_columns_are_left_out():
    graph = read_object((NODES, EDGES), ignore_columns=["city", "weight"])
    assert "made no features of name (unique text), city." in " ".join(graph.notes)
    assert (graph.num_features, graph.adjacency.weight) == (4, None)
    assert read_object((NODES, EDGES), feature_columns=["member"]).num_features == 1


def test_named_columns():
    nodes = NODES.rename(columns={"id": "Customer No", "label": "drink"})
    edges = EDGES.set_axis(["p", "q", "calls"], axis=1).assign(when=1)
    options = {"source_column": "p", "target_column": "q", "weight_column": "calls"}
    graph = read_object((nodes, edges), id_column="customer no", label_column="Drink", **options)
    assert_same(graph, read_object((NODES, EDGES)))


def test_split_column(tmp_path):
    graph = read_text(tmp_path, "id,label,split\na,x,Train\nb,y,validation\nc,,test\nd,x,\n")
    splits = {name: nodes.tolist() for name, nodes in graph.splits.items()}
    assert splits == {"train": [0], "val": [1], "test": []}


@pytest.mark.parametrize("structural", [False, True])
def test_features_do_not_depend_on_labels(structural):
    relabelled = NODES.assign(label=NODES["label"].to_numpy()[::-1])
    one, other = (read_object((n, EDGES), structural=structural) for n in (NODES, relabelled))
    assert torch.equal(one.x, other.x)


@pytest.fixture(scope="module")
def trained():
    return read_object((NODES, EDGES))


def test_schema_is_plain_data_that_remakes_the_graph(trained):
    schema = json.loads(json.dumps(trained.schema, allow_nan=False))
    assert repr(schema) == repr(trained.schema)
    assert_same(read_object((NODES, EDGES), schema), trained)


def test_a_grown_graph_reuses_what_was_fitted(trained):
    new = {
        "id": "z-new",
        "label": "wine",
        "age": 900,
        "income": 1e9,
        "city": "Rome",
        "member": None,
    }
    nodes = pd.DataFrame([*NODES.to_dict("records"), new]).assign(extra=1).iloc[::-1, ::-1]
    edges = pd.DataFrame([*EDGES.to_numpy(), ("z-new", "7", 20)], columns=EDGES.columns)
    graph = read_object((nodes, edges), trained.schema)
    assert torch.equal(graph.x[:-1], trained.x)
    assert graph.y.tolist() == [*trained.y.tolist(), -1]
    assert float(graph.x[-1, 0]) == pytest.approx((900 - NODES.age.mean()) / NODES.age.std(ddof=0))
    assert edge_weights(graph) == pytest.approx(
        edge_weights(trained) | {("7", "z-new"): 20 / EDGES.weight.mean()}, rel=1e-5
    )
    assert "'Rome'" in " ".join(graph.notes)


def test_prediction_needs_no_labels(trained):
    graph = read_object((NODES.drop(columns="label"), EDGES), trained.schema, label_column="label")
    assert graph.class_names == trained.class_names
    assert torch.equal(graph.x, trained.x)
    assert (graph.y == -1).all()


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES.drop(columns="age"), EDGES, "lacks the columns age"),
        (NODES.assign(age="old"), EDGES, "column age.*'old' is not a number"),
        (NODES.assign(member=5), EDGES, "column member.*is not 0 or 1"),
        (NODES, EDGES.drop(columns="weight"), "trained with edge weights"),
    ],
)
def test_a_graph_that_does_not_fit_is_refused(trained, nodes, edges, message):
    with pytest.raises(InputError, match=message):
        read_object((nodes, edges), trained.schema)


def test_other_schemas_and_widths_are_refused():
    arrays = {"edge_index": [[0], [1]], "x": np.eye(2)}
    schema = read_object(arrays).schema
    with pytest.raises(InputError, match="has 3 features, but the model was trained with 2"):
        read_object(arrays | {"x": np.eye(2, 3)}, schema)
    with pytest.raises(InputError, match="train again"):
        read_object(arrays, schema | {"version": 0})


def test_structural_features_place_new_nodes_in_their_community():
    whole = nx.Graph(nx.planted_partition_graph(4, 60, 0.2, 0.005, seed=0).edges)
    old = np.flatnonzero(np.arange(240) % 6)
    before = read_object(whole.subgraph(old.tolist()))
    after = read_object(whole, before.schema)
    nearest = KNeighborsClassifier().fit(before.x, old // 60)
    assert nearest.score(after.x[::6], np.arange(0, 240, 6) // 60) > 0.9
    with pytest.raises(InputError, match=r"only about \d+% of those edges"):
        read_object(nx.gnp_random_graph(240, 0.05, seed=0), before.schema)


def test_structural_features_never_change(tmp_path):
    """Checkpoints rely on the hash of an id being the same everywhere."""
    graph = read_text(tmp_path, None, "source,target\na,b\n")
    assert graph.schema["structure"]["landmarks"][0][0] == 4362811357191944
