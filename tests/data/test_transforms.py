from dataclasses import replace

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from d2gcn_pl.data import matrices
from d2gcn_pl.data.transforms import largest_component, normalize_features
from tests.data.graphs import assert_same, dense_adjacency, random_graph


@pytest.mark.parametrize("sparse", [False, True])
def test_normalised_rows_have_absolute_sum_one(sparse):
    graph = random_graph(nodes=200, sparse=sparse)
    if not sparse:
        graph.x[3] = 0
    before = graph.x.to_dense().clone()
    assert (before.abs().sum(1) == 0).any()
    x = normalize_features(graph).x
    assert x.layout == graph.x.layout
    torch.testing.assert_close(x.to_dense(), torch.nn.functional.normalize(before, p=1))
    assert torch.equal(graph.x.to_dense(), before)


def test_a_row_sum_beyond_the_dtype_does_not_overflow():
    graph = replace(random_graph(), x=torch.full((30, 4), 60_000.0).half())
    assert (normalize_features(graph).x == 0.25).all()


@given(st.integers(0, 40), st.booleans(), st.integers(0, 99))
def test_the_largest_component_is_the_one_networkx_finds(edges, sparse, seed):
    graph = random_graph(edges=edges, sparse=sparse, seed=seed)
    matrix = dense_adjacency(graph)
    nodes = sorted(max(nx.connected_components(nx.from_numpy_array(matrix.numpy())), key=len))
    part = largest_component(graph).validated()
    assert list(range(30) if part.ids is None else part.ids) == nodes
    assert torch.equal(dense_adjacency(part), matrix[nodes][:, nodes])
    assert torch.equal(part.x.to_dense(), graph.x.to_dense()[nodes])
    assert torch.equal(part.y, graph.y[nodes])
    for name, split in graph.splits.items():
        assert [nodes[n] for n in part.splits[name]] == [n for n in split.tolist() if n in nodes]


@pytest.mark.parametrize("array", [np.array, pa.array])
def test_the_users_ids_follow_their_nodes(array):
    graph = random_graph(edges=20)
    named = replace(graph, ids=array([f"n{node}" for node in range(30)]))
    expected = [f"n{node}" for node in largest_component(graph).ids]
    assert largest_component(named).ids.tolist() == expected


def test_large_results_go_through_a_file_unchanged(monkeypatch):
    graph = random_graph(edges=20)
    expected = normalize_features(largest_component(graph))
    monkeypatch.setattr(matrices, "CHUNK_VALUES", 12)
    monkeypatch.setattr(matrices, "SPILL_BYTES", 0)
    assert_same(normalize_features(largest_component(graph)), expected)
