import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.errors import InputError
from tests.data.graphs import dense_adjacency, split_lists

NAN = float("nan")
t = torch.tensor


def data(**changes):
    fields = {
        "x": torch.arange(8.0).view(4, 2),
        "edge_index": t([[0, 1, 2, 3], [1, 0, 3, 3]]),
        "y": t([0, 1, 0, 1]),
    }
    return Data(**fields | changes)


def load(split=None, **changes):
    return load_graph(Source(data(**changes), split=split or SplitOptions()))


def test_neighbour_lists_are_symmetric_and_keep_their_weights():
    graph = load(edge_weight=t([2.0, 2.0, 5.0, 9.0]), edge_attr=torch.ones(4, 2))
    expected = [[0, 2, 0, 0], [2, 0, 0, 0], [0, 0, 0, 5], [0, 0, 5, 0]]
    assert dense_adjacency(graph).tolist() == expected


def test_a_sparse_adjacency_stands_in_for_edge_index():
    matrix = dense_adjacency(load())
    graph = load(edge_index=None, adj_t=matrix.to_sparse_csr())
    assert torch.equal(dense_adjacency(graph), matrix)


def test_the_data_object_is_left_as_it_was():
    given = data(y=t([0, NAN, -5, 1]), x=torch.ones(4, 2, requires_grad=True))
    before = given.clone()
    graph = load_graph(Source(given, largest_component=True, normalize_features=True))
    assert graph.x.tolist() == [[0.5, 0.5]] * 2
    torch.testing.assert_close(given.to_dict(), before.to_dict(), equal_nan=True)


@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.double,
        torch.Tensor.bool,
        torch.Tensor.bfloat16,
        torch.Tensor.to_sparse_coo,
        torch.Tensor.to_sparse_csr,
        torch.Tensor.numpy,
        lambda x: x.T.contiguous().T,
        lambda x: sp.coo_array(x.numpy()),
    ],
)
@pytest.mark.parametrize(("width", "layout"), [(6, torch.strided), (300, torch.sparse_csr)])
def test_the_features_decide_their_layout_however_they_are_given(convert, width, layout):
    x = load(x=convert(torch.eye(4, width))).x
    assert (x.layout, x.dtype) == (layout, torch.float32)
    assert torch.equal(x.to_dense(), torch.eye(4, width))
    assert x.col_indices().dtype == torch.int32 if x.is_sparse_csr else x.is_contiguous()


def test_mapped_features_are_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((4, 300), np.float32))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert load(x=mapped).x.data_ptr() == mapped.ctypes.data


def test_nan_and_negative_labels_mean_no_label():
    graph = load(y=t([[2], [NAN], [-100], [0]]))
    assert graph.y.tolist() == [2, -1, -1, 0]
    assert graph.class_names == ["0", "1", "2"]
    assert split_lists(graph) == {"train": [0, 3], "val": [], "test": []}


def test_a_graph_without_labels_loads():
    graph = load(y=None)
    assert graph.y.tolist() == [-1] * 4
    assert split_lists(graph) == {"train": [], "val": [], "test": []}


@pytest.mark.parametrize(
    "splits",
    [
        {"train_mask": t([True, False, True, False]), "val_mask": t([0, 1, 0, 0])},
        {"train_idx": t([2, 0]), "valid_idx": [1], "test_idx": []},
        {"train_index": np.array([0, 2, 2]), "val_index": t([False, True, False, False])},
    ],
)
def test_masks_and_indices_give_the_split(splits):
    assert split_lists(load(**splits)) == {"train": [0, 2], "val": [1], "test": []}


def test_index_picks_among_several_masks():
    masks = {"train_mask": torch.eye(4, 3).bool(), "test_mask": t([False, False, False, True])}
    expected = {"train": [2], "val": [], "test": [3]}
    assert split_lists(load(SplitOptions(index=2), **masks)) == expected
    with pytest.raises(InputError, match="use 0 to 2"):
        load(SplitOptions(index=3), **masks)


def test_shares_that_cannot_apply_are_reported(caplog):
    load(SplitOptions(train=0.1), train_idx=[0])
    assert "keeps its own split" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": None, "y": None}, "has no x"),
        ({"x": torch.ones(4)}, r"x has shape \[4\]"),
        ({"x": torch.ones(4, 0)}, r"x has shape \[4, 0\]"),
        ({"x": list("abcd")}, "x is not numeric"),
        ({"x": torch.ones(4, 2, dtype=torch.cfloat)}, "real numbers"),
        ({"x": t([[0], [0], [NAN], [0]])}, "Feature 0 of node 2 is nan"),
        ({"x": torch.eye(4, 300).index_put((t(3), t(7)), t(NAN))}, "Feature 7 of node 3 is nan"),
        ({"num_nodes": 5, "y": None}, "each of the 5 nodes"),
        ({"edge_index": None}, "has no edge_index"),
        ({"edge_index": t([[0], [4]])}, "Edge 0 joins"),
        ({"edge_index": torch.ones(3, 2).long()}, r"shape \[2, E\]"),
        ({"edge_index": torch.eye(2).to_sparse()}, "edge_index is sparse"),
        ({"edge_weight": t([1, torch.inf, 1, 1])}, "Edge 1 has weight inf"),
        ({"edge_attr": torch.ones(3, 2)}, "one for each of the 4 edges"),
        ({"edge_type": torch.ones(4, 2)}, "one number for each edge"),
        ({"y": torch.eye(4, 3)}, "data.task classes if a row of zeros"),
        ({"y": torch.eye(4) / 2}, "Row 0 of y is not all 0 and 1"),
        ({"y": t([-3, -2, -1, 0])}, "data.task regression"),
        ({"y": t([0, 1])}, r"y has shape \[2\]"),
        ({"y": t([0, 1, 10**12, 1])}, "Node 2 has label 1e"),
        ({"train_mask": t([0, 1, 2, 3])}, "True or False"),
        ({"train_mask": t([True])}, "True or False"),
        ({"train_idx": t([0.5])}, "vector of node numbers"),
        ({"train_idx": t([-1])}, "holds node -1"),
        ({"train_idx": [0, 1], "test_idx": [1]}, "both the train and the test"),
        ({"train_idx": [1], "y": t([0, -1, 0, 1])}, "has no label"),
    ],
)
def test_each_fault_has_its_message(changes, message):
    with pytest.raises(InputError, match=message):
        load(**changes)
