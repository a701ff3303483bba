"""What a PyG object holds beside ``x`` and classes: direction, attributes, types and tasks."""

import json

import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected

from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.errors import InputError
from tests.data.graphs import heard

NAN = float("nan")
t = torch.tensor


def load(data, schema=None, **settings):
    return load_graph(Source(data, **settings), json.loads(json.dumps(schema)))


def cycle(**changes):
    fields = {
        "x": torch.eye(4),
        "edge_index": t([[0, 1, 2, 3], [1, 2, 3, 0]]),
        "y": t([0, 1, 0, 1]),
    }
    return Data(**fields | changes)


def library():
    data = HeteroData()
    data["paper"].x, data["paper"].y = t([[1.0, 2], [3, 4], [5, 6]]), t([0, 1, 1])
    data["paper"].train_mask, data["paper"].val_idx = t([True, True, False]), t([2])
    data["author"].x = t([[7.0], [8]])
    data["venue"].num_nodes = 1
    data["author", "writes", "paper"].edge_index = t([[0, 1, 1], [0, 0, 2]])
    data["author", "writes", "paper"].edge_attr = t([0.5, 0.25, 1])
    data["paper", "cites", "paper"].edge_index = t([[2], [1]])
    data["paper", "at", "venue"].edge_index = t([[0], [0]])
    return data


def test_direction_is_judged_as_in_a_list():
    graph = load(cycle())
    assert heard(graph)[1, 0] == {"in"}
    transposed = torch.sparse_coo_tensor(
        cycle().edge_index.flip(0), torch.ones(4), check_invariants=True
    )
    assert heard(load(cycle(edge_index=None, adj_t=transposed.to_sparse_csr()))) == heard(graph)
    plain = load(ToUndirected()(cycle()))
    assert (plain.relations, plain.schema) == ([], {})


def test_a_model_with_an_empty_schema_reads_plain_edges():
    rich = cycle(edge_attr=torch.rand(4, 2), edge_type=t([0, 1, 0, 1]), node_type=t([0, 0, 1, 1]))
    assert load(rich, {}).fingerprint == load(ToUndirected()(cycle())).fingerprint


@pytest.mark.parametrize(
    "changes",
    [
        {"edge_attr": t([[0.5, 1], [2, 0], [7, 1], [3, 1]]).half()},
        {"edge_type": t([5, 5, 9, 5])},
        {"edge_time": t([3, 9, 4, 20]), "edge_weight": t([1.0, 2, 3, 4])},
        {"edge_weight": t([1.5, -2, NAN, 4])},
        {"node_type": t([0, 0, 1, 1])},
        {"x": None},
    ],
)
def test_attributes_add_features_that_the_schema_remakes(changes):
    graph = load(cycle(**changes))
    assert graph.num_features > 4
    assert "x" in changes or torch.equal(graph.x[:, :4], torch.eye(4))
    assert load(cycle(**changes), graph.schema).fingerprint == graph.fingerprint
    with pytest.raises(InputError, match="trained"):
        load(cycle(), graph.schema)


@pytest.mark.parametrize(
    ("y", "asked", "task", "expected"),
    [
        ([0.5, -1, NAN, 2], "auto", "regression", [0.5, -1, NAN, 2]),
        ([0, -1, 3, 2], "regression", "regression", [0.0, -1, 3, 2]),
        ([[0, 1], [1, 0], [-1, -1], [0, 1]], "auto", "classes", [1, 0, -1, 1]),
        ([[0, 1], [1, 0], [0, 0], [0, 1]], "classes", "classes", [1, 0, -1, 1]),
        (
            [[1, 1], [0, 0], [NAN, NAN], [0, 1]],
            "auto",
            "multilabel",
            [[1, 1], [0, 0], [-1, -1], [0, 1]],
        ),
    ],
)
def test_y_decides_the_task(y, asked, task, expected):
    graph = load(cycle(y=t(y)), task=asked)
    assert graph.task == task
    torch.testing.assert_close(graph.y, t(expected), equal_nan=True, check_dtype=False)
    later = load(cycle(y=None), graph.schema)
    assert (later.task, later.y.shape, later.labelled.any()) == (task, graph.y.shape, False)


def test_counts_are_not_taken_for_classes():
    data = Data(torch.ones(30, 1), cycle().edge_index, y=torch.arange(30) ** 2)
    with pytest.raises(InputError, match=r"data\.task regression"):
        load(data)


def test_types_load_into_one_graph():
    graph = load(library())
    assert graph.ids.to_pylist() == [
        "author:0",
        "author:1",
        "paper:0",
        "paper:1",
        "paper:2",
        "venue:0",
    ]
    assert graph.x[:, :6].tolist() == [
        [7, 0, 0, 1, 0, 0],
        [8, 0, 0, 1, 0, 0],
        [0, 1, 2, 0, 1, 0],
        [0, 3, 4, 0, 1, 0],
        [0, 5, 6, 0, 1, 0],
        [0, 0, 0, 0, 0, 1],
    ]
    assert graph.y.tolist() == [-1, -1, 0, 1, 1, -1]
    assert graph.target_nodes.nonzero().flatten().tolist() == [2, 3, 4]
    assert [nodes.tolist() for nodes in graph.splits.values()] == [[2, 3], [4], []]
    assert {other: names for (node, other), names in heard(graph).items() if node == "paper:2"} == {
        "author:1": {"author writes paper"},
        "paper:1": {"paper cites paper out"},
    }
    assert load(library(), graph.schema).fingerprint == graph.fingerprint


def test_types_that_only_mirror_others_change_nothing():
    data = library()
    data["paper", "rev_writes", "author"].edge_index = data["writes"].edge_index.flip(0, 1)
    graph = load(data)
    assert graph.checksum == load(library()).checksum
    data["rev_writes"].edge_index = t([[1], [1]])
    with pytest.raises(InputError, match="only mirrored"):
        load(data, graph.schema)


@pytest.mark.parametrize(
    ("store", "name", "value", "message"),
    [
        ("cites", "edge_index", t([[0], [3]]), "node 3 of paper, which has 3"),
        ("cites", "edge_index", t([0, 1]), r"shape \[2, E\]"),
        ("venue", "x", torch.ones(2, 1), "2 rows for 1 nodes"),
    ],
)
def test_each_fault_has_its_message(store, name, value, message):
    data = library()
    data[store][name] = value
    with pytest.raises(InputError, match=message):
        load(data)


def test_one_type_has_the_labels_and_each_keeps_its_features():
    data, schema = library(), load(library()).schema
    data["author"].y, data["author"].train_idx = t([0, 1]), t([0])
    with pytest.raises(InputError, match="author, paper all have labels"):
        load(data)
    del data["author"].x
    data["author"].num_nodes = 2
    with pytest.raises(InputError, match="give the same types and features"):
        load(data, schema)
