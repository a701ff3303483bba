"""Scoring ten new nodes, beside PyG's ``k_hop_subgraph`` and ``GCN``."""

import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.nn import GCN
from torch_geometric.utils import k_hop_subgraph

import d2gcn_pl
from benchmarks.harness import Row, Setup, generated, isolated, timed
from benchmarks.report import DOCS
from d2gcn_pl.data.additions.frames import read_addition
from d2gcn_pl.data.files import FileOptions
from d2gcn_pl.data.lookup import ids_of
from d2gcn_pl.data.matrices import to_scipy
from d2gcn_pl.data.reading import DirectedOption
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.features.edge_summaries import SUMMARIES
from d2gcn_pl.graph import Graph

NEW_NODES = 10
PEER_REQUESTS = 3
_SETTINGS = {
    "config": DOCS.parent / "configs" / "quiet.yaml",
    "trainer.enable_progress_bar": False,
    "trainer.accelerator": "cpu",
    "trainer.max_epochs": 1,
}


@dataclass(frozen=True)
class Request:
    """New nodes that copy the features and the edges of the old nodes ``like``."""

    graph: Graph
    like: np.ndarray
    edges: np.ndarray  # [2, E]: the place of a new node, and the number of an old one

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        graph, ids = self.graph, np.array([f"new-{place}" for place in range(len(self.like))])
        if graph.x.is_sparse_csr:  # as github_musae lists them
            rows = to_scipy(graph.x)[self.like]
            features = np.split(rows.indices, rows.indptr[1:-1])
        else:
            features = list(graph.x[self.like].numpy())
        edges = {"source": ids[self.edges[0]], "target": ids_of(graph, self.edges[1]).to_pylist()}
        return pd.DataFrame({"id": ids, "features": features}), pd.DataFrame(edges)

    def edge_index(self, old: Tensor) -> Tensor:
        added = torch.from_numpy(self.edges + np.array([[self.graph.num_nodes], [0]]))
        return torch.cat([old, added, added.flip(0)], 1)


def new_nodes(setup: Setup) -> list[Row]:
    rows = [isolated(_measure, setup, "generated")]
    for name in setup.size(setup.available("github_musae"), []):
        rows += [isolated(_measure, setup, name, directed) for directed in ("auto", False)]
    return rows


def _measure(setup: Setup, name: str, directed: DirectedOption = "auto") -> Row:
    if is_generated := name == "generated":
        graph, count = generated(setup.size(1_000_000, 2000)), setup.size(300, 5)
    else:
        graph, count = load_graph(Source(setup.source(name), directed=directed)), 100
    with tempfile.TemporaryDirectory() as folder:
        # The weights do not change the time, so one mini-batch stands in for training.
        one_step = {"data.batch_size": 64, "data.num_neighbors": 2, "trainer.max_steps": 1}
        unscored = {"val": graph.splits["val"][:0], "test": graph.splits["test"][:0]}
        graph = graph.with_splits({**graph.splits, **unscored})
        model = d2gcn_pl.fit(graph, _SETTINGS | one_step | {"trainer.default_root_dir": folder})
    warm_up, _ = timed(model.warm_up)
    width, depth = model.settings.hidden_channels, model.network.num_layers
    peer = GCN(graph.num_features, width, depth, graph.num_classes).eval()
    requests = list(itertools.islice(_requests(graph, with_hub=not is_generated), count))
    _check(model, requests[0])
    ours = [timed(partial(model.predict_new, *each.frames()))[0] for each in requests]
    x, old_edges = graph.x.to_dense(), graph.adjacency.edge_index()
    theirs = [
        timed(partial(_pyg, peer, x, each, each.edge_index(old_edges)))[0]
        for each in requests[:PEER_REQUESTS]
    ]
    return {
        "graph": name,
        "edge summaries": bool(graph.schema.get(SUMMARIES)),
        "stack": model.settings.stack,
        "`warm_up` (s)": warm_up,
        "median (ms)": 1e3 * np.median(ours),
        "99th percentile (ms)": 1e3 * np.quantile(ours, 0.99),
        "PyG (ms)": 1e3 * np.median(theirs),
        "ratio": np.median(theirs) / np.median(ours),
    }


def _requests(graph: Graph, with_hub: bool) -> Iterator[Request]:
    rng, lists = np.random.default_rng(0), graph.adjacency
    matrix = lists.to_scipy(np.broadcast_to(True, len(lists.indices)))
    while True:
        like = rng.choice(graph.num_nodes, NEW_NODES, replace=False)
        edges = np.stack(matrix[like].nonzero()).astype(np.int64)
        if with_hub:
            edges = np.unique(np.c_[edges, [0, int(lists.degree.argmax())]], axis=1)
        yield Request(graph, like, edges)


def _check(model: d2gcn_pl.Model, request: Request) -> None:
    graph, columns = request.graph, [f"p_{name}" for name in model.class_names]
    addition = read_addition(graph, *request.frames(), FileOptions())
    splits = {
        part: torch.from_numpy(addition.positions(nodes.numpy()))
        for part, nodes in graph.splits.items()
    }
    whole = model.predict(addition.joined().with_splits(splits))[columns].to_numpy()
    found = model.predict_new(*request.frames())[columns].to_numpy()
    assert np.abs(found - whole[addition.positions(addition.numbers)]).max() < 1e-5


@torch.no_grad()
def _pyg(network: GCN, x: Tensor, request: Request, edge_index: Tensor) -> Tensor:
    """The edges come joined already, and the outermost nodes' degrees are not corrected."""
    seeds, count = len(x) + torch.arange(NEW_NODES), len(x) + NEW_NODES
    nodes, edges, places, _ = k_hop_subgraph(seeds, network.num_layers, edge_index, True, count)
    nodes[places] = torch.from_numpy(request.like)
    return network(x[nodes], edges)[places]
