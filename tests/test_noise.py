"""Random directions and edge columns are left out, and those that mean something are kept."""

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.reasons import plant
from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.data.feature_names import feature_names
from d2gcn_pl.features.edge_summaries import measure_of
from d2gcn_pl.noise import has_telling_relations, noise_features
from tests.small import quiet_trainer

SIZE = 800


def tables(seed=0):
    """A ring, whose labels follow the position. Each edge has a random direction and value."""
    rng, ids = np.random.default_rng(seed), np.arange(SIZE)
    nodes = pd.DataFrame({"id": ids, "f": rng.normal(size=SIZE), "label": ids // 40 % 3})
    nodes["split"] = rng.choice(["train", "val", "test"], SIZE, p=[0.6, 0.2, 0.2])
    ends = np.hstack([[ids, (ids + step) % SIZE] for step in (1, 2, 3)])
    edges = pd.DataFrame(rng.permuted(ends, axis=0).T, columns=["source", "target"])
    return nodes, edges.assign(z=rng.normal(size=len(edges)))


def read(nodes, edges, **settings):
    return GraphDataModule((nodes, edges), **settings).read_as(None)


def at_targets(edges, values, how="mean"):
    return values.groupby(edges["target"]).agg(how).reindex(range(SIZE), fill_value=0)


@pytest.mark.parametrize("directed", [True, False])
def test_noise_is_seldom_taken_for_a_signal(directed):
    graphs = [read(*tables(seed), directed=directed) for seed in range(10)]
    assert sum(map(has_telling_relations, graphs)) <= 1
    assert sum(not noise_features(graph) for graph in graphs) <= 1


SIGNALS = {
    "the mean": lambda edges: at_targets(edges, edges["z"]) > 0,
    "the spread": lambda edges: at_targets(edges, edges["z"].abs()) > 0.8,
    "one rare value": lambda edges: at_targets(edges, edges["z"], "max") > 2.2,
    "the senders' mean": lambda edges: (
        at_targets(edges, edges["source"].map(at_targets(edges, edges["z"]))) > 0
    ),
}


@pytest.mark.parametrize("signal", SIGNALS)
def test_a_random_column_is_kept_if_the_labels_follow_from_it(signal):
    nodes, edges = tables()
    graph = read(
        nodes.assign(label=SIGNALS[signal](edges)), edges.assign(other=edges["z"][::-1].values)
    )
    assert set(noise_features(graph).values()) == {"other"}


def test_a_column_is_kept_if_a_rare_class_has_bursts_in_it():
    nodes, edges = tables()
    is_rare = nodes["id"] % 25 == 0
    burst = edges["target"].map(nodes["f"].sample(frac=1, random_state=0).reset_index(drop=True))
    edges["z"] = edges["z"].mask(edges["target"].map(is_rare), burst + edges["z"] / 100)
    assert not noise_features(read(nodes.assign(label=is_rare), edges))


def test_a_column_in_which_nodes_differ_is_kept_whatever_the_labels():
    nodes, edges = tables()
    assert not noise_features(read(nodes, edges.assign(z=edges["z"] + edges["source"] % 2)))


def test_counts_are_kept_beside_a_column_of_noise_if_edges_repeat():
    nodes, edges = tables()
    repeated = pd.concat([edges, edges[::7].assign(z=edges["z"][::7].values[::-1])])
    assert set(noise_features(read(nodes, repeated, directed=False)).values()) == {"z"}


def test_random_directions_are_kept_if_the_labels_follow_from_them():
    nodes, edges = tables()
    senders = at_targets(edges, edges["source"].map(nodes["f"]))
    assert has_telling_relations(read(nodes.assign(label=senders > 0), edges))


def test_only_training_labels_count_and_few_of_them_rule_nothing_out():
    nodes, edges = tables()
    told = nodes["label"].where(nodes["split"] == "train", SIGNALS["the mean"](edges).astype(int))
    assert noise_features(read(nodes.assign(label=told), edges))
    few = read(nodes.assign(split=np.where(nodes["id"] % 10, "test", "train")), edges)
    assert has_telling_relations(few) and not noise_features(few)


def test_a_summary_belongs_to_the_longest_name_that_fits():
    names = ["z", "big z", "cost of z"]
    assert measure_of("mean big z of incoming edges", names) == "big z"
    assert measure_of("surplus in octile 2 of z of edges", names) == "z"
    assert measure_of("least cost of z of edges", names) == "cost of z"
    assert measure_of("count of edges", names) == ""


@pytest.mark.parametrize("batch_size", [None, 200])
@pytest.mark.parametrize("ignores", [True, False])
def test_the_model_gives_noise_no_weight_unless_told_to(ignores, batch_size, caplog):
    model = D2GCNModule(8, 2, "relational", ignore_noise=ignores)
    data = GraphDataModule(tables(), batch_size=batch_size)
    quiet_trainer(max_epochs=2).fit(model, data)
    names = feature_names(data.graph.schema, data.graph.num_features)
    is_noise = torch.tensor([name != "f" for name in names])
    assert is_noise.any() and not is_noise.all()
    assert torch.equal((model.model.encoder.weight == 0).all(0), is_noise & ignores)
    assert model.model.num_relations == (1 if ignores else 2)
    assert ("ignores the edges' summaries of counts, z" in caplog.text) == ignores


def test_a_column_is_kept_if_a_rare_class_sends_what_it_receives():
    nodes, _ = tables()
    is_rare, z = nodes["id"] % 10 == 0, pd.Series(np.random.default_rng(1).normal(size=SIZE))
    edges = pd.DataFrame({"source": nodes["id"], "target": (nodes["id"] + 1) % SIZE})
    nodes["label"] = is_rare
    assert noise_features(read(nodes, edges.assign(z=z)))
    assert not noise_features(read(nodes, edges.assign(z=z.mask(is_rare, np.roll(z, 1)))))


@pytest.mark.parametrize("others", [20, 70])
def test_a_column_is_kept_if_the_rarest_of_many_classes_follows_from_it(others):
    nodes, edges = tables()
    common = "c" + (nodes["id"] % others).astype(str)
    label = common.mask(at_targets(edges, edges["z"], "max") > 2.4, "rare")
    assert not noise_features(read(nodes.assign(label=label), edges))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_targets_unit_does_not_matter(unit):
    nodes, edges = tables()
    nodes["label"] = unit * at_targets(edges, edges["z"])
    graph = read(nodes, edges.assign(other=edges["z"][::-1].values), task="regression")
    assert set(noise_features(graph).values()) == {"other"}


def test_edges_whose_summaries_are_all_constant_have_no_noise():
    nodes, _ = tables()
    ring = pd.DataFrame({"source": nodes["id"], "target": (nodes["id"] + 1) % SIZE})
    assert noise_features(read(nodes, pd.concat([ring, ring]))) == {}


@pytest.mark.parametrize("seed", range(3))
def test_direction_is_kept_where_a_few_senders_decide_the_labels(seed, tmp_path):
    plant("a sender", tmp_path, 1000, seed)
    assert has_telling_relations(GraphDataModule(str(tmp_path)).read_as(None))
