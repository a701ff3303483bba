"""The same graph loads the same from every format, in any order."""

import gzip
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from d2gcn_pl.data.files import FileOptions, read_objects, source_files
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.errors import InputError
from tests.data.files.sample import assert_same, edge_weights, frames, read, read_object, read_text

NODES, EDGES = frames()
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "CSV.gz": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "txt": lambda frame, path: frame.to_csv(path, index=False, sep=" ", quoting=1),
    "dat": lambda frame, path: frame.to_csv(path),  # with the index
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.fixture(scope="module")
def expected():
    return read_object((NODES, EDGES))


def shuffled(frame, seed):
    return frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)


def network():
    graph = nx.from_pandas_edgelist(EDGES, edge_attr=True)
    for node, row in NODES.set_index("id").to_dict("index").items():
        graph.add_node(node, **{name: value for name, value in row.items() if pd.notna(value)})
    return graph


@pytest.mark.parametrize("suffix", WRITERS)
def test_tables(tmp_path, expected, suffix):
    WRITERS[suffix](shuffled(NODES, 1), tmp_path / f"nodes.{suffix}")
    WRITERS[suffix](shuffled(EDGES, 2), tmp_path / f"edges.{suffix}")
    assert_same(read(tmp_path), expected)


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_order_of_rows_and_columns(expected, seed):
    graph = read_object((shuffled(NODES, seed), shuffled(EDGES, seed)))
    assert_same(graph, expected)
    assert graph.schema == expected.schema


def test_one_workbook(tmp_path, expected):
    with pd.ExcelWriter(tmp_path / "graph.xlsx") as book:
        EDGES.to_excel(book, sheet_name="Edges", index=False)
        NODES.to_excel(book, sheet_name="Nodes", index=False, startrow=2, startcol=1)
    assert_same(read(tmp_path / "graph.xlsx"), expected)


def test_networkx_and_its_files(tmp_path, expected):
    graph = network()
    assert_same(read_object(graph), expected)
    nx.write_graphml(graph, tmp_path / "graph.graphml")
    assert_same(read(tmp_path), expected)
    for attributes in graph.nodes.values():  # GML keeps "label" for the node's name
        attributes["class"] = attributes.pop("label", "")
    nx.write_gml(graph, tmp_path / "graph.gml")
    assert_same(read(tmp_path / "graph.gml"), expected)
    with pytest.raises(InputError, match=r"any of graph\.gml, graph\.graphml"):
        read(tmp_path)


def test_gml_may_repeat_edges(tmp_path):
    edge = "edge [ source 1 target 2 ]"
    nodes = 'node [ id 1 label "x" ] node [ id 2 label "x" ]'
    (tmp_path / "g.gml").write_text(f"graph [ {nodes} {edge} {edge} ]")
    graph = read(tmp_path)
    assert (edge_weights(graph), graph.class_names) == ({("1", "2"): 1}, ["x"])


def test_ids_in_the_index_of_a_frame(expected):
    assert_same(read_object((NODES.set_index("id"), EDGES)), expected)
    assert_same(read_object((NODES.set_index("id").rename_axis(None), EDGES)), expected)


@pytest.fixture(scope="module", params=["dense", "bag of words"])
def numbered(request):
    """Arrays, and the graph that they give as tables."""
    rng = np.random.default_rng(0)
    wide = request.param != "dense"
    x = (rng.random((24, 150)) < 0.05) * 1.0 if wide else rng.normal(size=(24, 12))
    x[0, -1] = 1
    y, ends = np.arange(24) % 3, rng.integers(24, size=(2, 60))
    nodes = pd.DataFrame(x).add_prefix("f").assign(id=range(24), label=y)
    return x, y, ends, read_object((nodes, pd.DataFrame(ends.T, columns=["src", "dst"])))


def test_archives(tmp_path, numbered):
    x, y, ends, expected = numbered
    adjacency = sp.csr_array((np.ones(60, bool), tuple(ends)), (24, 24))
    pieces = {
        f"{name}_{piece}": getattr(matrix, piece)
        for name, matrix in (("adj", adjacency), ("attr", sp.csr_array(x)))
        for piece in ("data", "indices", "indptr", "shape")
    }
    for arrays in ({"x": x, "y": y, "edge_index": ends}, {"labels": y, **pieces}):
        np.savez(tmp_path / "graph.npz", **arrays)
        assert_same(read(tmp_path / "graph.npz"), expected)
    assert_same(read_object({"adj": adjacency, "x": sp.coo_array(x), "y": y}), expected)
    assert edge_weights(read_object(adjacency)) == edge_weights(expected)


def test_folders_of_arrays(tmp_path, numbered):
    x, y, ends, expected = numbered
    np.save(tmp_path / "labels.npy", y)
    np.save(tmp_path / "edges.npy", ends.T)
    np.save(tmp_path / "features.npy", x)
    assert_same(read(tmp_path), expected)
    sp.save_npz(tmp_path / "other.npz", sp.csr_array(x))
    assert_same(read(tmp_path, features="other.npz"), expected)
    assert expected.x.is_sparse_csr == (x.shape[1] > 128)


def test_vectors_in_a_column(numbered):
    x, y, ends, expected = numbered
    nodes = pd.DataFrame({"label": y, "vector": list(x)})
    assert_same(read_object((nodes, pd.DataFrame(ends.T))), expected)


def test_no_header_and_any_whitespace(tmp_path, numbered):
    x, y, ends, expected = numbered
    pd.DataFrame(x).assign(y=y).to_csv(tmp_path / "a.content", sep="\t", header=False)
    rows = "".join(f" {u}  \t{v}\n" + "# a remark\n" * (u == 3) for u, v in ends.T.tolist())
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(("# about, this\n" * 300 + rows).encode()))
    assert_same(read(tmp_path), expected)
    assert {path.name for path in source_files(tmp_path, FileOptions())} == {
        "a.content",
        "a.txt.gz",
    }


def test_feature_lists(tmp_path):
    (tmp_path / "features.json").write_text(json.dumps({"c": [2, 0, 2], "a": [1]}))
    graph = read_text(tmp_path, "id,label\na,x\nb,y\nc,x\n")
    assert graph.x.tolist() == [[0, 1, 0], [0, 0, 0], [1, 0, 1]]
    (tmp_path / "features.json").write_text(json.dumps({"b": [0, 9]}))
    assert read(tmp_path, graph.schema).x.tolist() == [[0, 0, 0], [1, 0, 0], [0, 0, 0]]


def test_rows_of_a_matrix_follow_ids_or_rows_as_told(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(3)[0])
    with pytest.raises(InputError, match="features_order"):
        read_text(tmp_path, "id,label\n2,x\n0,y\n1,x\n", "source,target\n0,1\n")
    assert read(tmp_path, features_order="id").x.flatten().tolist() == [1, 0, 0]
    assert read(tmp_path, features_order="row").x.flatten().tolist() == [0, 0, 1]


def test_arrays_with_ids_names_and_several_splits():
    arrays = {
        "ids": np.array(["c", "a", "b"]),
        "edge_index": np.array([[0], [1]]),
        "x": np.eye(3)[0],
        "y": np.array([1, 0, -1]),
        "class_names": np.array(["up", "down"]),
        "train_masks": np.eye(3, dtype=bool)[:2],
    }
    graph = read_objects(arrays, FileOptions(), Reading(SplitOptions(index=1)))
    assert edge_weights(graph) == {("a", "c"): 1}
    assert (graph.class_names, graph.y.tolist()) == (["down", "up"], [1, -1, 0])
    assert (graph.x.flatten().tolist(), graph.splits["train"].tolist()) == ([0, 0, 1], [0])


@pytest.mark.parametrize(
    ("path", "nodes", "edges", "features", "classes"),
    [
        ("cora_linqs", 2708, 5278, 1433, 7),
        ("github_musae", 37700, 289003, 4005, 2),
        ("lastfm_asia", 7624, 27806, 129, 18),
        ("email_eu_core", 1005, 16064, 129, 42),
        ("football/football.gml", 115, 613, 129, 12),
        ("snap_com_dblp", 317080, 1049866, 129, 0),
    ],
)
@pytest.mark.slow
def test_real_files_need_no_options(real_data, path, nodes, edges, features, classes):
    graph = read(real_data / "files" / path)
    assert (graph.num_nodes, len(graph.adjacency.indices) // 2) == (nodes, edges)
    summaries = len(graph.schema.get("edge_summaries", ()))
    assert (graph.num_features - summaries, graph.num_classes) == (features, classes)
