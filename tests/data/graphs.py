"""Small graphs for the sources' tests, and a comparison of two."""

import numpy as np
import torch

from d2gcn_pl.data.pyg import from_fields
from d2gcn_pl.data.splits import SplitOptions


def random_graph(nodes=30, edges=60, sparse=False, seed=0):
    """A weighted graph with three classes and signed features."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(nodes, 200 if sparse else 5))
    fields = {
        "x": x * (rng.random(x.shape) < 0.02) if sparse else x,
        "edge_index": rng.integers(nodes, size=(2, edges)),
        "edge_weight": rng.random(edges) + 0.5,
        "y": np.arange(nodes) % 3,
    }
    return from_fields(fields, SplitOptions())


def dense_adjacency(graph):
    matrix = torch.zeros(graph.num_nodes, graph.num_nodes)
    weight = graph.adjacency.weight
    matrix[tuple(graph.adjacency.edge_index())] = 1 if weight is None else weight
    return matrix


def split_lists(graph):
    return {name: nodes.tolist() for name, nodes in graph.splits.items()}


def assert_same(found, expected):
    for part in ("indptr", "indices", "weight"):
        torch.testing.assert_close(
            getattr(found.adjacency, part), getattr(expected.adjacency, part), rtol=0, atol=0
        )
    torch.testing.assert_close(found.x, expected.x, rtol=0, atol=0)
    assert torch.equal(found.y, expected.y)
    assert split_lists(found) == split_lists(expected)
    assert found.class_names == expected.class_names
    assert (found.schema, found.notes) == (expected.schema, expected.notes)


def heard(graph):
    """For each (node, neighbour), by their ids, the names of the relations between them."""
    ids = range(graph.num_nodes) if graph.ids is None else graph.ids.to_pylist()
    entries = zip(
        *graph.adjacency.edge_index().tolist(), graph.adjacency.relations.tolist(), strict=True
    )
    return {
        (ids[node], ids[other]): {
            name for bit, name in enumerate(graph.relations) if mask >> bit & 1
        }
        for other, node, mask in entries
    }
