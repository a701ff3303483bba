"""Whatever a common library writes is read as the graph that it wrote, or is refused."""

import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from d2gcn_pl.errors import InputError
from tests.data.files.sample import edge_weights, read


@dataclass
class Drawn:
    """A random graph. Its matrices and arrays follow the rows of ``nodes``."""

    nodes: pd.DataFrame
    places: np.ndarray
    weights: np.ndarray | None

    @property
    def edges(self):
        ids = self.nodes["id"].to_numpy()
        edges = pd.DataFrame(ids[self.places].tolist(), columns=["source", "target"])
        return edges if self.weights is None else edges.assign(weight=self.weights)

    @property
    def unnamed(self):
        return self.edges.set_axis(range(self.edges.shape[1]), axis=1)

    @property
    def network(self):
        network = nx.Graph()
        for node, label, f in self.nodes.to_numpy().tolist():
            network.add_node(node, **{"class": label, "f": f})
        network.add_edges_from(
            (row.pop("source"), row.pop("target"), row) for row in self.edges.to_dict("records")
        )
        return network

    @property
    def adjacency(self):
        return nx.to_scipy_sparse_array(self.network)


@st.composite
def graphs(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n = draw(st.integers(6, 30))
    counted = np.arange(n)
    kinds = [
        counted,
        counted + 1,
        rng.permutation(n),
        7 * counted + 100,
        [f"N{i}" for i in counted],
    ]
    nodes = pd.DataFrame({"id": draw(st.sampled_from(kinds))})
    nodes["label"] = rng.permutation(np.resize(["ash", "elm", "oak"], n))
    nodes["f"] = rng.normal(size=n).round(2) + 0.125 + 0.0625
    pairs = np.transpose(np.triu_indices(n, 1))
    places = rng.permutation(pairs)[: draw(st.integers(n, 2 * n))]
    if draw(st.booleans()):
        places = np.unique(places, axis=0)
    weights = [None, rng.integers(1, 5, len(places)), rng.integers(1, 9, len(places)) / 4]
    return Drawn(nodes, places, draw(st.sampled_from(weights)))


def save_json(path, content):
    path.write_text(json.dumps(content))


EDGE_WRITERS = {
    "edges.csv": lambda g, path: g.edges.to_csv(path),
    "edges.tsv": lambda g, path: g.edges.to_csv(path, sep="\t", index=False, header=False),
    "indexed_edges.csv": lambda g, path: g.edges.to_csv(path, header=False),
    "unnamed_edges.csv": lambda g, path: g.unnamed.to_csv(path),
    "bare_edges.csv": lambda g, path: g.unnamed.to_csv(path, index=False),
    "renamed_edges.csv": lambda g, path: g.edges.rename(
        columns={"source": "caller", "target": "callee"}
    ).to_csv(path, index_label="row"),
    "edges.parquet": lambda g, path: g.edges.sample(frac=1, random_state=0).to_parquet(path),
    "edges.json": lambda g, path: g.edges.to_json(path, orient="records"),
    "split_edges.json": lambda g, path: g.edges.to_json(path, orient="split"),
    "edges.jsonl": lambda g, path: g.edges.to_json(path, orient="records", lines=True),
    "turned_edges.csv": lambda g, path: g.edges.astype(object).T.to_csv(path),
    "edge_index.csv": lambda g, path: g.unnamed.astype(object).T.to_csv(path, index=False),
    "edges.txt": lambda g, path: np.savetxt(path, g.edges.astype(object), fmt="%s"),
    "edge_index.txt": lambda g, path: np.savetxt(path, g.edges.astype(object).T, fmt="%s"),
    "named.csv": lambda g, path: nx.to_pandas_adjacency(g.network).to_csv(path),
    "dicts.edgelist": lambda g, path: nx.write_edgelist(g.network, path),
    "dicts.csv": lambda g, path: nx.write_edgelist(g.network, path, delimiter=","),
    "weighted.edgelist": lambda g, path: nx.write_weighted_edgelist(g.network, path),
}
MATRIX_WRITERS = {  # which hold no ids by which to find an id column with an unusual name
    "adjacency.txt": lambda g, path: np.savetxt(path, g.adjacency.toarray()),
    "matrix.csv": lambda g, path: np.savetxt(path, g.adjacency.toarray(), "%g", ","),
    "adjacency.npy": lambda g, path: np.save(path, g.adjacency.toarray()),
    "adjacency.npz": lambda g, path: sp.save_npz(path, g.adjacency),
    "graph.mtx": lambda g, path: scipy.io.mmwrite(path, g.adjacency),
    "adjacency.json": lambda g, path: save_json(path, g.adjacency.toarray().tolist()),
    "named_above.csv": lambda g, path: nx.to_pandas_adjacency(g.network).to_csv(path, index=False),
    "numbered.csv": lambda g, path: pd.DataFrame(g.adjacency.toarray()).to_csv(path),
}
NODE_WRITERS = [
    lambda nodes, folder: nodes.to_csv(folder / "nodes.csv"),
    lambda nodes, folder: nodes.set_index("id").rename_axis(None).to_csv(folder / "nodes.csv"),
    lambda nodes, folder: nodes.set_index("id").to_parquet(folder / "nodes.parquet"),
    lambda nodes, folder: (
        nodes[["id", "f"]].to_csv(folder / "features.csv", index=False),
        nodes[["id", "label"]][::-1].to_csv(folder / "labels.txt", index=False, header=False),
    ),
    lambda nodes, folder: nodes.rename(columns={"id": "tree"}).to_csv(folder / "nodes.csv"),
]
GRAPH_WRITERS = {
    "g.graphml": lambda g, path: nx.write_graphml(g.network, path),
    "g.gml": lambda g, path: nx.write_gml(g.network, path),
    "g.gexf": lambda g, path: nx.write_gexf(g.network, path),
    "g.json": lambda g, path: save_json(path, nx.node_link_data(g.network)),
    "g.cyjs": lambda g, path: save_json(path, nx.cytoscape_data(g.network)),
}
# The only refusals are of files with two readings, and each says how to choose.
CHOICES = r"features_order|edges_header|edges_layout|id_column|source_column"


def check(folder, drawn):
    """Return whether the folder was read, having checked that it was read rightly."""
    try:
        graph = read(folder)
    except InputError as error:
        if not re.search(CHOICES, str(error)):
            raise
        return False
    nodes = drawn.nodes.astype({"id": str}).set_index("id").loc[graph.ids.to_pylist()]
    assert len(nodes) == len(drawn.nodes)
    assert [graph.class_names[y] for y in graph.y] == nodes["label"].tolist()
    np.testing.assert_allclose(np.corrcoef(graph.x[:, 0], nodes["f"].rank())[0, 1], 1, atol=0.3)
    found = {frozenset(pair): weight for pair, weight in edge_weights(graph).items()}
    weights = np.ones(len(drawn.places)) if drawn.weights is None else drawn.weights
    pairs = map(frozenset, drawn.edges[["source", "target"]].astype(str).to_numpy())
    assert found == pytest.approx(dict(zip(pairs, weights / weights.mean(), strict=True)), 1e-4)
    return True


@pytest.mark.parametrize("name", EDGE_WRITERS | MATRIX_WRITERS)
def test_tables_and_matrices(name):
    were_read = []

    @settings(max_examples=8)
    @given(graphs(), st.sampled_from(NODE_WRITERS[: -1 if name in MATRIX_WRITERS else None]))
    def write_and_read(drawn, write_nodes):
        with tempfile.TemporaryDirectory() as folder:
            write_nodes(drawn.nodes, Path(folder))
            (EDGE_WRITERS | MATRIX_WRITERS)[name](drawn, Path(folder, name))
            were_read.append(check(Path(folder), drawn))

    write_and_read()
    assert any(were_read)


@pytest.mark.parametrize("name", GRAPH_WRITERS)
@settings(max_examples=4)
@given(graphs())
def test_whole_graphs(name, drawn):
    with tempfile.TemporaryDirectory() as folder:
        GRAPH_WRITERS[name](drawn, Path(folder, name))
        assert check(Path(folder), drawn)


@pytest.mark.parametrize(("name", "save"), [("g.npz", np.savez), ("g.mat", None)])
@settings(max_examples=4)
@given(graphs())
def test_archives(name, save, drawn):
    drawn.nodes["id"] = range(len(drawn.nodes))
    labels = np.array(drawn.nodes["label"], str)
    arrays = {"A": drawn.adjacency, "feat": drawn.nodes[["f"]].to_numpy(), "Label": labels}
    with tempfile.TemporaryDirectory() as folder:
        if save:
            save(Path(folder, name), **arrays | {"A": drawn.adjacency.toarray()})
        else:
            scipy.io.savemat(Path(folder, name), arrays, do_compression=True)
        assert check(Path(folder), drawn)
