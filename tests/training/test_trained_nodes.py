"""Each test knows where every node came from, and the code under test does not."""

import io
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.data.pyg import from_fields
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.provenance import Provenance
from tests.small import quiet_trainer

IDS = {
    "none": lambda rng, count: None,
    "serial": lambda rng, count: np.array([f"n{node}" for node in range(count)]),
    "real": lambda rng, count: np.array([rng.bytes(6).hex() for _ in range(count)]),
}
FEATURES = {
    "dense": lambda rng, count: rng.normal(size=(count, 24)),
    "words": lambda rng, count: 1.0 * (rng.random((count, 300)) < 0.04),
    "some zero": lambda rng, count: rng.normal(size=(count, 24)) * (rng.random((count, 1)) < 0.7),
    "one-hot": lambda rng, count: np.eye(8)[rng.integers(8, size=count)],
    "zero": lambda rng, count: np.zeros((count, 4)),
    "identity": lambda rng, count: np.eye(count, 400),
}


@dataclass
class Nodes:
    """A graph as arrays, with each node's number in the graph that was trained on, or -1."""

    x: np.ndarray
    y: np.ndarray
    linked: np.ndarray
    ids: np.ndarray | None
    origin: np.ndarray

    @classmethod
    def random(cls, rng, features="dense", ids="none", count=200):
        y = rng.integers(4, size=count)
        linked = rng.random((count, count)) < np.where(y == y[:, None], 10, 1) / count
        x = FEATURES[features](rng, count)
        return cls(x, y, linked, IDS[ids](rng, count), np.arange(count))

    def take(self, nodes):
        ids = None if self.ids is None else self.ids[nodes]
        linked = self.linked[np.ix_(nodes, nodes)]
        return Nodes(self.x[nodes], self.y[nodes], linked, ids, self.origin[nodes])

    def graph(self, seed=0, **masks):
        fields = {"x": self.x, "y": self.y, "edge_index": np.stack(self.linked.nonzero()), **masks}
        graph = from_fields(fields | {"class_names": "abcd"}, SplitOptions(seed=seed))
        return replace(graph, ids=self.ids)


def remove(nodes, rng, share, features):
    return nodes.take(np.flatnonzero(rng.random(len(nodes.y)) >= share / 2))


def add(nodes, rng, share, features):
    old, new = len(nodes.y), 1 + int(50 * share)
    grown = nodes.take(np.r_[:old, :new])
    grown.x[old:], grown.origin[old:] = FEATURES[features](rng, new), -1
    grown.linked[old:], grown.linked[:, old:] = rng.random((new, old + new)) < 0.02, False
    if grown.ids is not None:
        grown.ids = np.r_[nodes.ids, [f"n{1000 + node}" for node in range(new)]]
    return grown


def reorder(nodes, rng, share, features):
    return nodes.take(rng.permutation(len(nodes.y)))


def relabel(nodes, rng, share, features):
    chosen = rng.random(len(nodes.y)) < share
    return replace(nodes, y=np.where(chosen, rng.integers(4, size=len(chosen)), nodes.y))


def edit(nodes, rng, share, features):
    chosen = rng.random((len(nodes.y), 1)) < min(share, 0.6)
    return replace(nodes, x=np.where(chosen, rng.normal(size=nodes.x.shape), nodes.x))


def rescale(nodes, rng, share, features):
    return replace(nodes, x=nodes.x * 3)


def rename(nodes, rng, share, features):
    if nodes.ids is None:
        return nodes
    chosen = rng.random(len(nodes.y)) < share
    return replace(nodes, ids=np.where(chosen, IDS["real"](rng, len(chosen)), nodes.ids))


def unlink(nodes, rng, share, features):
    return replace(nodes, linked=nodes.linked & (rng.random(nodes.linked.shape) >= share / 3))


def stored(provenance):
    """The provenance after a trip through a checkpoint."""
    torch.save(provenance.state(), file := io.BytesIO())
    return Provenance.from_state(torch.load(io.BytesIO(file.getvalue()), weights_only=True))


def scored_and_untrained(before, after):
    graph = before.graph()
    untrained = np.flatnonzero(~np.isin(after.origin, graph.splits["train"]))
    try:
        scored = stored(Provenance.of(graph, 4)).nodes_to_score(after.graph(seed=1), "test")
    except InputError as error:
        assert "Nothing is left to score" in str(error)
        return set(), set(untrained)
    return set(scored.tolist()), set(untrained)


def changed(seed, features, ids, changes):
    rng = np.random.default_rng(seed)
    before = after = Nodes.random(rng, features, ids)
    for change, share in changes:
        after = change(after, rng, share, features)
    return before, after


def some_of(*changes):
    pairs = st.tuples(st.sampled_from(changes), st.sampled_from([0.02, 0.3, 1]))
    return st.lists(pairs, unique_by=lambda pair: pair[0])


SEEDS, RICH = st.integers(0, 2**32), st.sampled_from(["dense", "words", "some zero"])


@settings(max_examples=100)
@given(
    SEEDS,
    RICH,
    st.sampled_from(list(IDS)),
    some_of(remove, add, reorder, relabel, edit, rescale, unlink)
    | some_of(remove, add, reorder, relabel, rename, unlink),
)
def test_no_mix_of_changes_gets_a_trained_node_scored(seed, features, ids, changes):
    scored, untrained = scored_and_untrained(*changed(seed, features, ids, changes))
    assert scored <= untrained


@given(
    SEEDS,
    RICH,
    st.sampled_from(["serial", "real"]),
    some_of(remove, reorder, relabel, edit, rescale, unlink),
)
def test_ids_keep_every_other_node_scored(seed, features, ids, changes):
    scored, untrained = scored_and_untrained(*changed(seed, features, ids, changes))
    assert scored == untrained


@given(
    SEEDS,
    st.sampled_from(["dense", "words"]),
    st.sampled_from(list(IDS)),
    some_of(remove, reorder, relabel, rename, unlink)
    | some_of(add, reorder, relabel, rename, unlink),
)
def test_features_keep_every_other_node_scored(seed, features, ids, changes):
    scored, untrained = scored_and_untrained(*changed(seed, features, ids, changes))
    assert scored == untrained


@pytest.mark.parametrize(
    ("ids", "changes"),
    [
        ("real", [remove, add, edit, relabel]),
        ("serial", [remove, add, edit, relabel]),
        ("none", [add, edit, relabel]),
        ("none", [rescale, relabel]),
    ],
)
def test_new_and_edited_nodes_are_scored_where_they_can_be_told_apart(ids, changes):
    before, after = changed(0, "dense", ids, [(change, 0.3) for change in changes])
    scored, untrained = scored_and_untrained(before, after)
    assert scored == untrained


@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize("change", [edit, rescale])
def test_nodes_that_were_both_renamed_and_edited_are_not_scored(change, share):
    changes = [(rename, share), (change, 0.3), (remove, 0.3), (reorder, 1)]
    scored, untrained = scored_and_untrained(*changed(0, "dense", "real", changes))
    assert scored <= untrained


@pytest.mark.parametrize("features", ["one-hot", "zero", "identity"])
@pytest.mark.parametrize("change", [remove, reorder])
def test_renumbered_nodes_with_common_features_are_not_scored(features, change):
    scored, untrained = scored_and_untrained(*changed(0, features, "none", [(change, 0.1)]))
    assert scored <= untrained


@settings(max_examples=100)
@given(SEEDS, st.sampled_from(list(FEATURES)), st.sampled_from(list(IDS)), st.booleans())
def test_an_unrelated_graph_keeps_all_its_nodes(seed, features, ids, sorted_by_class):
    rng = np.random.default_rng(seed)
    first, second = (Nodes.random(rng, features, ids, count) for count in (200, 220))
    if sorted_by_class:
        first, second = (replace(n.take(n.y.argsort()), ids=n.ids) for n in (first, second))
    assert len(scored_and_untrained(first, second)[0]) == 220


def test_graphs_whose_first_nodes_are_hubs_and_whose_labels_cycle_are_unrelated():
    first, second = (
        replace(
            Nodes.random(np.random.default_rng(seed)),
            y=np.arange(200) % 4,
            linked=nx.to_numpy_array(nx.barabasi_albert_graph(200, 3, seed)) > 0,
        )
        for seed in range(2)
    )
    assert len(scored_and_untrained(first, second)[0]) == 200


def test_trained_nodes_that_were_copied_into_an_unrelated_graph_are_left_out():
    first, second = (Nodes.random(np.random.default_rng(seed)) for seed in range(2))
    second.x[:5] = first.x[first.graph().splits["train"][-5:]]
    assert scored_and_untrained(first, second)[0] == set(range(5, 200))


def test_a_new_node_may_have_a_trained_ones_features_but_a_copied_subgraph_is_left_out():
    nodes = Nodes.random(np.random.default_rng(0), ids="real")
    doubled = nodes.take(np.r_[:200, :200])
    doubled.ids[200:] = IDS["real"](np.random.default_rng(1), 200)
    doubled.linked[:200, 200:] = doubled.linked[200:, :200] = False
    scored, untrained = scored_and_untrained(nodes, doubled)
    assert scored == untrained
    doubled.linked[200:] = False
    assert scored_and_untrained(nodes, doubled)[0] == untrained | set(range(200, 400))


def test_a_graphs_own_split_is_scored_without_the_trained_nodes(caplog):
    nodes, numbers = Nodes.random(np.random.default_rng(0)), np.arange(200)
    known = Provenance.of(nodes.graph(train_mask=numbers < 100), 4)
    moved = nodes.graph(test_mask=(numbers >= 90) & (numbers < 130), val_mask=numbers < 10)
    assert known.nodes_to_score(moved, "test").tolist() == list(range(100, 130))
    assert "Scoring 30 nodes of the test split, and leaving out 10" in caplog.text
    with pytest.raises(InputError, match="Nothing is left to score"):
        known.nodes_to_score(moved, "val")


def test_fine_tuning_remembers_the_earlier_training_nodes(tmp_path):
    nodes = Nodes.random(np.random.default_rng(0))
    first, second = nodes.graph(seed=0), nodes.graph(seed=1)
    model = D2GCNModule(num_layers=2)
    for graph in (first, second):
        trainer = quiet_trainer(max_epochs=1)
        trainer.fit(model, datamodule=GraphDataModule(graph, negatives=None))
    trainer.save_checkpoint(tmp_path / "tuned.ckpt")
    model = D2GCNModule.load_from_checkpoint(tmp_path / "tuned.ckpt", weights_only=True)
    data = GraphDataModule(second, negatives=None)
    quiet_trainer().test(model, datamodule=data, verbose=False)
    expected = np.setdiff1d(second.splits["test"], first.splits["train"])
    (batch,) = data.test_dataloader()
    assert batch.rows.tolist() == expected.tolist()
