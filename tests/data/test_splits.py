import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from d2gcn_pl.data.splits import SplitOptions, stratified_split
from d2gcn_pl.errors import InputError


@given(st.lists(st.integers(-1, 6), max_size=60), st.floats(0.01, 0.7), st.floats(0, 0.3))
def test_labelled_nodes_are_shared_out_class_by_class(labels, train, val):
    y = torch.tensor(labels, dtype=torch.long)
    splits = stratified_split(y, SplitOptions(train, val))
    listed = [nodes.tolist() for nodes in splits.values()]
    assert all(nodes == sorted(nodes) for nodes in listed)
    everyone = sorted(node for nodes in listed for node in nodes)
    assert everyone == [node for node, label in enumerate(labels) if label >= 0]
    for label in set(labels) - {-1}:
        counts = [int((y[nodes] == label).sum()) for nodes in splits.values()]
        assert counts[0] >= 1
        for count, share in zip(counts, (train, val, 1 - train - val), strict=True):
            assert abs(count - share * labels.count(label)) <= 1.001


@pytest.mark.parametrize(
    ("val", "expected"),
    [(0.2, [[3, 3, 2], [10, 1, 0], [37, 1, 0]]), (0, [[3, 3, 2], [0, 0, 0], [47, 2, 0]])],
)
def test_a_number_of_each_class_trains(val, expected):
    y = torch.tensor([0] * 50 + [1] * 5 + [2] * 2 + [-1] * 4)
    splits = stratified_split(y, SplitOptions(val=val, per_class=3))
    assert [y[nodes].bincount(minlength=3).tolist() for nodes in splits.values()] == expected


def test_the_seed_decides_the_split():
    y = torch.arange(100) % 4
    first, again, other = (stratified_split(y, SplitOptions(seed=s))["train"] for s in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(
    "options",
    [
        {"train": 0},
        {"train": 0.9},
        {"train": float("nan")},
        {"val": -1},
        {"seed": -1},
        {"index": -1},
        {"per_class": 0},
        {"per_class": 3, "index": 1},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=f"split.{next(iter(options))}"):
        SplitOptions(**options)


def test_an_index_needs_splits_to_pick_from():
    with pytest.raises(InputError, match="no splits of its own"):
        stratified_split(torch.zeros(5, dtype=torch.long), SplitOptions(index=1))


def test_numbers_and_sets_of_labels_are_split_too():
    amounts = torch.cat([torch.arange(50.0), torch.full((5,), torch.nan)])
    sets = torch.tensor([[1, 0]] * 39 + [[0, 0]] * 10 + [[1, 1]] + [[-1, -1]] * 5, dtype=torch.int8)
    for y in (amounts, sets):
        splits = stratified_split(y, SplitOptions())
        assert [len(nodes) for nodes in splits.values()] == [30, 10, 10]
        assert sorted(torch.cat(list(splits.values())).tolist()) == list(range(50))
        with pytest.raises(InputError, match="per_class needs one class a node"):
            stratified_split(y, SplitOptions(per_class=3))
    assert 49 in splits["train"]  # the only node with the second label
