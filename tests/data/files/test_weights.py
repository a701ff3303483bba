import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from pytorch_lightning import Trainer
from scipy.stats import kurtosis, spearmanr
from torch_geometric.data import Data

from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.data.pyg import objects as pyg_reader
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


def pyg(weight, folder=None):
    edges = {"edge_index": torch.tensor(RING), "edge_weight": torch.tensor(weight)}
    return Data(x=torch.eye(N, 4), y=torch.arange(N) % 2, **edges)


SOURCES = [frame, csv, npz, network, matrix, pyg]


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


def trainer(epochs=1):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(accelerator="cpu", max_epochs=epochs, **quiet)


def test_a_model_reads_pyg_weights_as_in_training():
    model, first = D2GCNModule(), GraphDataModule(pyg(ORDINARY))
    trainer().fit(model, datamodule=first)
    assert ring_weights(first.graph) == pytest.approx(ORDINARY)
    later = GraphDataModule(pyg(LOGNORMAL))
    assert later.graph.adjacency.weight.max() < 10  # until it meets the model
    trainer().predict(model, datamodule=later)
    assert ring_weights(later.graph) == pytest.approx(LOGNORMAL)


def test_a_run_on_uncompressed_weights_resumes_on_them(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # which stands in for version 0.2
        patch.setattr(pyg_reader, "scale_weights", lambda adjacency, *_: (adjacency, None))
        (first := trainer()).fit(D2GCNModule(), datamodule=GraphDataModule(pyg(LOGNORMAL)))
    first.save_checkpoint(tmp_path / "last.ckpt")
    data = GraphDataModule(pyg(LOGNORMAL))
    (second := trainer(2)).fit(D2GCNModule(), datamodule=data, ckpt_path=tmp_path / "last.ckpt")
    assert second.global_step == 2
    assert ring_weights(data.graph) == pytest.approx(LOGNORMAL)
