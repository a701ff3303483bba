import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import kurtosis, spearmanr

from d2gcn_pl.data.sources import Source, load_graph

N = 600
RING = np.stack([np.arange(N), (np.arange(N) + 1) % N])
RNG = np.random.default_rng(0)
ORDINARY = RNG.integers(1, 5, N).astype(float)
LOGNORMAL = RNG.lognormal(0, 2, N)


def frame(weight, folder=None):
    return pd.DataFrame({"source": RING[0], "target": RING[1], "weight": weight})


def csv(weight, folder):
    frame(weight).to_csv(folder / "edges.csv", index=False)
    return folder


def npz(weight, folder):
    np.savez(folder / "graph.npz", edge_index=RING, edge_weight=weight)
    return folder / "graph.npz"


def network(weight, folder):
    return nx.from_pandas_edgelist(frame(weight), edge_attr=True)


def matrix(weight, folder):
    return sp.csr_array((weight, tuple(RING)))


SOURCES = [frame, csv, npz, network, matrix]


def ring_weights(graph):
    lists = graph.adjacency
    arrays = lists.weight.numpy(), lists.indices.numpy(), lists.indptr.numpy()
    return sp.csr_array(arrays).toarray()[tuple(RING)]


@pytest.mark.parametrize("form", SOURCES)
@pytest.mark.parametrize("outlier", [1e7, 1e30])
def test_one_outlier_leaves_the_other_weights_alone(tmp_path, form, outlier):
    weights = ring_weights(load_graph(Source(form(np.r_[outlier, ORDINARY[1:]], tmp_path))))
    assert weights[1:] == pytest.approx(ORDINARY[1:] / ORDINARY.mean(), rel=0.05)
    assert weights[1:].max() < weights[0] < 20


@pytest.mark.parametrize("form", SOURCES)
def test_a_heavy_tail_is_compressed_and_keeps_its_order(tmp_path, form):
    graph = load_graph(Source(form(LOGNORMAL, tmp_path)))
    weights = ring_weights(graph)
    assert kurtosis(weights, fisher=False) < 8 < kurtosis(LOGNORMAL, fisher=False)
    assert spearmanr(weights, LOGNORMAL).statistic == pytest.approx(1)
    assert weights.mean() == pytest.approx(1)
    assert "heavy tail" in " ".join(graph.notes)


@pytest.mark.parametrize("weight", [ORDINARY, RNG.random(N), RNG.choice([0.01, 1], N)])
def test_well_behaved_weights_keep_their_proportions(weight):
    weights = ring_weights(load_graph(Source(frame(weight))))
    assert weights == pytest.approx(weight / weight.mean(), rel=1e-5)


@pytest.mark.parametrize("form", SOURCES)
@pytest.mark.parametrize("others", [1e-9, 1e30])
def test_on_a_new_graph_a_weight_depends_on_its_own_value_alone(tmp_path, form, others):
    trained = load_graph(Source(form(LOGNORMAL, tmp_path)))
    changed = np.r_[LOGNORMAL[:50], np.full(N - 50, others)]
    weights = ring_weights(load_graph(Source(form(changed, tmp_path)), trained.schema))
    assert weights[:50].tolist() == ring_weights(trained)[:50].tolist()


def test_a_model_of_version_0_2_still_divides_by_its_mean():
    schema = load_graph(Source(frame(LOGNORMAL))).schema | {"weight_unit": 4.0}
    schema.pop("weight_scaling", None)
    weights = ring_weights(load_graph(Source(frame(LOGNORMAL)), schema))
    assert weights == pytest.approx(LOGNORMAL / 4, rel=1e-5)
