"""Each fault gets a message with its place and a remedy."""

import numpy as np
import pytest

from d2gcn_pl.errors import InputError
from tests.data.files.sample import EDGES, NODES, read, read_object, read_text

UNIQUE = "id,label\n" + "".join(f"{node},class {node}\n" for node in "abcdefgh")
FAULTS = [
    ({"edges": EDGES + "\n# note\nc,z\n"}, r"edges.csv, row 6, column target: 'z' is not an id in"),
    ({"edges": EDGES + "c,\n"}, "row 4, column target: an empty cell is not an id"),
    ({"edges": "a,z\nb,c\n"}, "row 1, column column_2: 'z' is not an id"),
    ({"nodes": NODES + "a,y,1\n"}, "nodes.csv, row 5, column id: 'a' is also the id in row 2"),
    ({"nodes": NODES + ",y,1\n"}, "row 5, column id: an empty cell is not an id"),
    ({"nodes": NODES + "d,y,big\n"}, "row 5, column size: 'big' is not a number.*categorical_col"),
    ({"nodes": NODES + "d,y,inf\n"}, "row 5, column size: 'inf' is infinite"),
    ({"nodes": NODES + "d,y\n"}, "nodes.csv, row 5: expected 3 cells but found 2"),
    ({"edges": "a b\nb c\n\nc a b\n"}, "edges.csv, row 4: expected 2 cells but found 3"),
    ({"nodes": 'id,label\na,x\nb,"y\nc,x\n'}, "row 3, column label.*seems to hold further rows"),
    ({"nodes": 'id,label,n\na,"x,1\nb,y,2\nc,x",3\n'}, "row 2, column label.*further rows"),
    ({"nodes": "id,label,n\na,x,1\nb,y,one\nc,x,1\n"}, "row 3, column n: 'one' is not a number"),
    ({"nodes": NODES + "Total,,8\n"}, "row 5, column id: 'Total'.*row of totals"),
    ({"nodes": ""}, "nodes.csv is empty"),
    ({"edges": "\n# nothing\n"}, "edges.csv is empty"),
    ({"nodes": "id,label"}, "nodes.csv has no nodes"),
    ({"edges": "source,target\n"}, "edges.csv has no edges"),
    ({"edges": None}, "has no edge list"),
    ({"nodes": UNIQUE}, "column label: 8 classes for 8 labelled nodes.*label_column"),
    ({"nodes": "id,label,ID\na,x,1\n"}, "two columns called id"),
    ({"nodes": "id,class,target\na,x,1\nb,x,1\nc,x,1\n"}, "class, target; choose one with"),
    ({"nodes": "key,label\na,x\n"}, "no id column, only key, label.*id_column"),
    ({"label_column": "kind"}, "no column kind, only id, label, size"),
    ({"ignore_columns": ["sise"]}, "has a column sise"),
    ({"label_column": "label", "feature_columns": ["label"]}, "label cannot be a feature"),
    ({"edges": "p,q,r\na,b,c\n"}, "source_column"),
    ({"edges": "source,target,weight\na,b,x\n"}, "row 2, column weight: 'x' is not a number"),
    ({"nodes": "id,label,split\na,x,train\nb,y,tset\nc,x,\n"}, "row 3, column split: 'tset'"),
    ({"nodes": "id;label;n\na;x;1.234\nb;y;5\nc;x;7\n"}, "row 2, column n: '1.234'.*decimal"),
    ({"nodes": 'id,label,n\na,x,"1,234"\nb,y,5\nc,x,7\n'}, "'1,234' could have a decimal or"),
    ({"nodes": "id;label;n\na;x;1,5\nb;y;2,5\nc;x;3.5\n"}, "row 4, column n: '3.5' is not a"),
    ({"nodes": "id,label,n\na,x,5%\nb,y,6%\nc,x,7%\n"}, "row 2, column n.*'5%' is not a number"),
    ({"nodes": "id,label,d\na,x,01/02/2024\nb,y,\nc,x,\n"}, "'01/02/2024' is not a date"),
    ({"nodes": None, "edges": "ann,bob\ncy,di\n"}, "cannot tell whether.*edges_header"),
    ({"nodes": None, "edges": "root 1\n1 2\n2 3\n"}, "cannot tell whether.*edges_header"),
    ({"nodes": (NODES + "é,x,1\n").encode("cp1252")}, "another encoding.*files.encoding"),
    ({"edges": (EDGES + "a,b\n" * 9000 + "é,a\n").encode("cp1252")}, "another encoding"),
    ({"encoding": "klingon"}, "unknown encoding"),
]


@pytest.mark.parametrize(("given", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_tables(tmp_path, given, message):
    with pytest.raises(InputError, match=message) as caught:
        read_text(tmp_path, **given)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": [1], "a": [2]}', "'a' is also the id"),
        ('{"z": [1]}', "'z' is not an id in nodes.csv"),
        ('{"a": [0.5]}', "node 'a': 0.5 is not a feature index"),
        ('{"a": [10000000000]}', "0 to 999,999"),
        ('{"a": [0, 1, 0, 0], "b": [1, 1, 0, 1]}', "vectors of values"),
        ("[[1], [2]]", "2 rows for 3 nodes"),
        ('{"a": [1]', "Cannot read features.json"),
    ],
)
def test_feature_lists(tmp_path, content, message):
    (tmp_path / "features.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_text(tmp_path)


@pytest.mark.parametrize(
    "suffix", ["csv.gz", "parquet", "xlsx", "npz", "npy", "gml", "graphml", "pt"]
)
def test_damaged_files(tmp_path, suffix):
    (tmp_path / f"graph.{suffix}").write_text("not what the name says")
    with pytest.raises(InputError, match=f"Cannot read.*graph.{suffix}"):
        read(tmp_path / f"graph.{suffix}")


@pytest.mark.parametrize(("nodes", "message"), [("aab", "'a' 2 times"), ("a", "'b' 0 times")])
def test_graphml_declares_each_node_once(tmp_path, nodes, message):
    body = "".join(f'<node id="{node}"/>' for node in nodes) + '<edge source="a" target="b"/>'
    (tmp_path / "g.graphml").write_text(f"<graphml><graph>{body}</graph></graphml>")
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_archives_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "graph.npz", edge_index=np.array([[0], [1]], dtype=object))
    with pytest.raises(InputError, match="holds a pickle, which is never loaded"):
        read(tmp_path)


def test_indices_outside_a_sparse_matrix(tmp_path):
    pieces = {"adj_data": [1], "adj_indices": [99], "adj_indptr": [0, 1, 1], "adj_shape": [2, 2]}
    np.savez(tmp_path / "graph.npz", **pieces)
    with pytest.raises(InputError, match="must be < 2"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (3, "from a int"),
        ({"x": np.ones((2, 1))}, "has no edges"),
        ({"edges": np.ones((3, 3), int)}, r"shape \(3, 3\)"),
        ({"edge_index": [[0], [5]], "x": np.ones(2)}, "'5' is not an id"),
        ({"edge_index": [[0], [1]], "x": np.ones(2), "y": [0, 1, 0]}, "2 for id, 3 for label"),
        ({"edge_index": [[0], [1]], "y": np.eye(2) / 2}, "one value for each node"),
        ({"edge_index": [[0], [1]], "x": [1, np.inf]}, "holds inf"),
    ],
)
def test_objects(obj, message):
    with pytest.raises(InputError, match=message):
        read_object(obj)
