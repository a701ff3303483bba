"""A few nodes get the answer that a pass over the whole graph gives them."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

import d2gcn_pl
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.store import write_store
from d2gcn_pl.inference.serving import server
from d2gcn_pl.nn import STACKS
from tests.serving.cases import CASES, SHORT, SIZE
from tests.small import random_data

few = settings(max_examples=3, phases=[Phase.explicit, Phase.generate])


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), rtol=0, atol=1e-5)


def cold_and_warm(model):
    """Copies that compute all that a request reaches, and that use a kept pass."""
    with pytest.MonkeyPatch.context() as patch:
        for share in (np.inf, 0):
            patch.setattr(server, "DIRECT_SHARE", share)
            yield copy.copy(model)


def whole(model, graph, ids):
    return model.predict(graph).set_index("id", drop=False).loc[ids]


def test_every_stack_has_a_case():
    assert {case.settings.get("model.stack", "ensemble") for case in CASES.values()} == {*STACKS}


@pytest.mark.parametrize("name", CASES)
@few
@example(seed=1, count=4, links=16)
@given(seed=st.integers(0, 2**32), count=st.integers(1, 6), links=st.integers(0, 12))
def test_new_nodes_get_the_answer_of_the_joined_graph(trained, name, seed, count, links):
    model, (nodes, edges) = trained(name), CASES[name].addition(seed, count, links)
    pairs = zip(CASES[name].graph(), (nodes, edges), strict=True)
    joined = tuple(pd.concat([old, new]) if len(new) else old for old, new in pairs)
    expected = whole(model, joined, nodes.id)
    for each in cold_and_warm(model):
        assert_same(each.predict_new(nodes, edges), expected)


@pytest.mark.parametrize("name", CASES)
@few
@example(numbers=[0, 7, 7, 30, 31, 32, 33, 2])
@given(numbers=st.lists(st.integers(0, SIZE - 1), max_size=5))
def test_old_nodes_get_the_answer_of_the_whole_graph(trained, name, numbers):
    model, ids = trained(name), [f"n{10 * number}" for number in numbers]
    expected = whole(model, None, ids)
    for each in cold_and_warm(model):
        assert_same(each.predict(nodes=ids), expected)


@pytest.mark.parametrize("kind", ["normalised", "sparse", "attributes"])
def test_a_model_of_a_pyg_graph_takes_rows_of_its_matrix(kind, tmp_path):
    data = random_data(sparse=kind == "sparse", weighted=True)
    data.train_mask[55:] = False
    if kind == "attributes":
        data.edge_attr = torch.randn(data.num_edges, 1, generator=torch.manual_seed(0))
        data.node_type = torch.arange(60) % 2
    own = {"data.normalize_features": kind == "normalised", "trainer.default_root_dir": tmp_path}
    model = d2gcn_pl.fit(data.subgraph(torch.arange(55)), SHORT | own)
    nodes = pd.DataFrame(data.x[55:].numpy(), range(55, 60))
    columns = {"source": data.edge_index[0], "target": data.edge_index[1]}
    columns["edge_weight"] = data.edge_weight
    if kind == "attributes":
        nodes = pd.DataFrame(
            {"x": data.x[55:].tolist(), "node_type": data.node_type[55:]}, nodes.index
        )
        columns["edge_attr_0"] = data.edge_attr[:, 0]
    edges = pd.DataFrame(columns).query("source >= 55 or target >= 55")
    expected = model.predict(data).iloc[55:, :5]
    for each in cold_and_warm(model):
        assert_same(each.predict_new(nodes[::-1], edges).iloc[:, :5], expected[::-1])


def test_a_store_keeps_what_adding_nodes_needs(tmp_path):
    case = CASES["payments"]
    source = Source(case.graph(), largest_component=True, task="regression", directed=True)
    write_store(graph := load_graph(source), tmp_path / "store")
    settings = SHORT | case.settings | {"trainer.default_root_dir": tmp_path / "run"}
    model = d2gcn_pl.load(d2gcn_pl.fit(tmp_path / "store", settings).folder)
    nodes, edges = case.addition(0, 3, 12)
    ids = [*graph.ids.to_pylist(), *nodes.id]
    edges = edges[edges.source.isin(ids) & edges.target.isin(ids)]
    joined = tuple(map(pd.concat, zip(case.graph(), (nodes, edges), strict=True)))
    assert graph.num_nodes < SIZE and len(edges) > 5
    assert_same(model.predict_new(nodes, edges), whole(model, joined, nodes.id))


def test_threads_get_their_own_answers_and_leave_the_model_unchanged(trained):
    model, requests = trained("residual"), [CASES["residual"].addition(i, 3, 9) for i in range(8)]
    before, weights = model.predict(), copy.deepcopy(model.network.state_dict())
    expected = [copy.copy(model).predict_new(*request) for request in requests]
    shared = copy.copy(model)

    def ask(number):
        assert_same(shared.predict_new(*requests[number % 8]), expected[number % 8])
        assert_same(shared.predict(nodes=before.id[number::50]), before[number::50])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, range(24)))
    pd.testing.assert_frame_equal(shared.predict(), before, check_exact=True)
    torch.testing.assert_close(model.network.state_dict(), weights, rtol=0, atol=0)


def test_a_link_to_a_hub_computes_only_its_neighbours_after_warming_up(tmp_path):
    """The hub has 50 neighbours, each of which has 20 more."""
    middle, leaves = torch.arange(1, 51), torch.arange(51, 1051)
    parents = torch.cat([0 * middle, middle.repeat(20)])
    edge_index = torch.stack([parents, torch.cat([middle, leaves])])
    data = Data(torch.randn(1051, 2), edge_index, y=torch.arange(1051) % 2)
    own = {"model.stack": "residual", "trainer.default_root_dir": tmp_path}
    model, rows = d2gcn_pl.fit(data, SHORT | own), []
    model.warm_up()
    for conv in model.network.convs:
        conv.messages = lambda x, both, own=conv.messages: rows.append(len(x)) or own(x, both)
    nodes = pd.DataFrame({"id": ["new"], "a": 1.0, "b": 2.0})
    model.predict_new(nodes, pd.DataFrame({"source": ["new"], "target": 0}))
    model.predict(nodes=[0])
    assert rows == [52, 52, 52, 2]
