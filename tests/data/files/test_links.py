"""Direction, types and relations, against the edges that were listed."""

import json
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from d2gcn_pl.data.files import FileOptions, read_objects
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.store import open_store, write_store
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import MAX_RELATIONS
from tests.data.graphs import heard

TRIANGLE = [(1, 2), (2, 3), (1, 3)]


def read(pairs, nodes=None, schema=None, directed="auto", options=None, **columns):
    edges = pd.DataFrame(pairs, columns=["source", "target"]).assign(**columns)
    if nodes is None:
        ids = pd.unique(edges[["source", "target"]].to_numpy().ravel())
        nodes = pd.DataFrame({"id": ids, "label": "a", "size": 1.5})
    reading = Reading(schema=json.loads(json.dumps(schema)), directed=directed)
    return read_objects((nodes, edges), FileOptions(**options or {}), reading)


def both_ways(pairs):
    return [*pairs, *(pair[::-1] for pair in pairs)]


@pytest.mark.parametrize(
    ("pairs", "columns", "directed"),
    [
        ([(1, 2), (2, 3), (3, 1)], {}, True),
        (TRIANGLE, {}, False),
        ([*TRIANGLE, (2, 2), (1, 2)], {}, False),
        ([(9, 10), (10, 200)], {}, False),
        ([(10, 200), (200, 9)], {}, False),
        ([(-20, -1), (-1, 3)], {}, False),
        ([("ann", "bo"), ("bo", "carla")], {}, False),
        ([(3, 2), (2, 1)], {}, True),
        (both_ways(TRIANGLE), {}, False),
        ([*both_ways(TRIANGLE), (1, 2)], {}, False),
        (both_ways(TRIANGLE)[1:], {}, True),
        (both_ways(TRIANGLE), {"length": [0.5, 2, 3] * 2}, False),
        (both_ways(TRIANGLE), {"rating": [0.5, 2, 3, 3, 2, 1]}, True),
        (TRIANGLE, {"length": [0.5, 2, 3]}, False),
        (TRIANGLE * 2, {"amount": [0.5, 2, 3, 4, 5, 6]}, True),
        (TRIANGLE * 2, {"weight": [0.5, 2, 3, 4, 5, 6]}, False),
        ([(1, 7), (2, 7), (2, 8)], {}, True),
    ],
)
def test_direction_is_kept_unless_the_list_shows_that_it_means_nothing(pairs, columns, directed):
    graph = read(pairs, **columns)
    assert graph.directed == directed
    assert graph.relations == (["in", "out"] if directed else [])
    assert f"--data.directed {str(not directed).lower()}" in " ".join(graph.notes)
    assert read(pairs, directed=not directed, **columns).directed != directed


def test_a_new_graph_is_read_as_the_one_in_training():
    cycle = [(1, 2), (2, 3), (3, 1)]
    assert read(cycle, schema=read(TRIANGLE).schema).adjacency.relations is None
    assert heard(read(TRIANGLE, schema=read(cycle).schema))["3", "1"] == {"in"}


def test_a_schema_without_the_keys_reads_plain_edges():
    plain = read(TRIANGLE)
    graph = read(TRIANGLE[::-1], schema=plain.schema, amount=[1.5, 2, 3], type=list("aab"))
    assert graph.checksum == plain.checksum


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6), st.sampled_from("abc")), max_size=30),
    st.booleans(),
)
def test_relations_are_those_of_the_listed_edges(rows, directed):
    rows += [(0, 1, "a"), (1, 2, "b")]
    expected = defaultdict(set)
    for source, target, kind in rows:
        if source != target:
            expected[str(target), str(source)].add(f"{kind} in" if directed else kind)
            expected[str(source), str(target)].add(f"{kind} out" if directed else kind)
    graph = read([row[:2] for row in rows], directed=directed, type=[row[2] for row in rows])
    assert heard(graph) == expected


def test_the_rarest_types_are_pooled(tmp_path):
    kinds = [f"t{number:02}" for number in range(20) for _ in range(30 - number)]
    pairs = [(number + 1, number) for number in range(len(kinds))]
    graph = read(pairs, relation=kinds)
    assert len(graph.relations) == MAX_RELATIONS
    assert heard(graph)["0", "1"] == {"t00 in"}
    assert heard(graph)[str(len(kinds)), str(len(kinds) - 1)] == {"other types out"}
    write_store(graph, tmp_path / "store")
    assert heard(open_store(tmp_path / "store")) == heard(graph)


def test_a_type_that_is_new_counts_as_every_known_one():
    trained = read(TRIANGLE, type=[1, 1, 2])
    graph = read(TRIANGLE, schema=trained.schema, type=[1, 7, 2])
    assert heard(graph)["2", "3"] == {"1", "2"}
    assert "'7' are new" in " ".join(graph.notes)
    with pytest.raises(InputError, match="lacks the columns type"):
        read(TRIANGLE, schema=trained.schema)


def test_a_column_of_any_name_can_hold_the_types():
    graph = read(TRIANGLE, options={"edge_type_column": "Via"}, via=["air", "sea", "air"])
    assert graph.relations == ["air", "sea"]


def library(venues=20):
    papers = [(f"p{i}", "paper", "ab"[i % 2] if i % 4 else None) for i in range(40)]
    others = [(f"v{i}", "venue", None) for i in range(venues)]
    pairs = [(f"p{i}", f"v{i % venues}") for i in range(40)]
    return pairs, pd.DataFrame(papers + others, columns=["id", "type", "label"])


def test_node_types_give_relations_with_no_more_bits_than_are_needed():
    pairs, nodes = library()
    assert read(pairs, nodes).relations == ["paper", "venue"]
    graph = read([*pairs, ("p1", "p0")], nodes)
    assert graph.relations == ["paper in", "paper out", "venue"]
    assert [heard(graph)["p0", other] for other in ("p1", "v0")] == [{"paper in"}, {"venue"}]
    typed = read([*pairs, ("p1", "p0")], nodes, type=["at"] * 40 + ["cites"])
    assert typed.relations == ["at", "cites in", "cites out"]


def test_only_types_with_labels_are_predicted():
    pairs, nodes = library()
    graph = read(pairs, nodes)
    assert graph.target_nodes.tolist() == [name[0] == "p" for name in graph.ids.to_pylist()]
    later = read(pairs, nodes.drop(columns="label"), graph.schema)
    assert torch.equal(later.target_nodes, graph.target_nodes)
    assert read(pairs, nodes, options={"categorical_columns": ["type"]}).target_nodes is None


def test_a_small_type_that_may_lack_labels_by_chance_is_predicted():
    assert read(*library(venues=3)).target_nodes is None


@pytest.mark.parametrize("is_the_label", [False, True])
def test_labels_never_become_relations(is_the_label):
    pairs, nodes = library()
    nodes = nodes.assign(label=nodes["type"].str.upper(), size=1.5)
    options = {"label_column": "type", "ignore_columns": ["label"]} if is_the_label else {}
    assert read(pairs, nodes, options=options).relations == ["in", "out"]


def test_zero_weights_remove_their_direction_too():
    graph = read([(1, 2), (2, 1), (3, 2)], weight=[0, 1, 2])
    assert heard(graph)["1", "2"] == {"in"}


@pytest.mark.parametrize("odd", [-2.0, np.nan])
def test_signed_or_missing_weights_are_a_feature(odd):
    graph = read(TRIANGLE, weight=[1.5, odd, 3])
    assert graph.adjacency.weight is None
    assert "mean weight of edges" in graph.schema["edge_summaries"]
    assert torch.equal(read(TRIANGLE, schema=graph.schema, weight=[1.5, odd, 3]).x, graph.x)
    with pytest.raises(InputError, match="not a weight of 0 or more, as in training"):
        read(TRIANGLE, schema=read(TRIANGLE, weight=[1, 2, 3]).schema, weight=[1.5, odd, 3])
