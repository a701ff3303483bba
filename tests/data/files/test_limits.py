"""Small files that stand for huge ones. Each is just past its limit, so a failure is harmless."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from pyarrow import parquet

from d2gcn_pl.errors import InputError
from tests.data.files.sample import EDGES, NODES, edge_weights, read

MIB = 2**20
EXPANDS = "expands to over 32 MiB and to over 100 times its size"
GRAPHML = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{}</graphml>'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "edges.csv").write_text(EDGES)
    return tmp_path


def write_gzip(path, start, repeated, size):
    with gzip.open(path, "wb", compresslevel=3) as file:
        file.write(start)
        for _ in range(size):
            file.write(repeated * (MIB // len(repeated)))
    return path


@pytest.mark.parametrize(
    ("name", "start", "repeated", "message"),
    [
        ("edges.csv.gz", b"source,target\n", b"alice,bob\n", EXPANDS),
        ("edges.txt.gz", b"source target\n", b"alice bob\n", EXPANDS),
        ("edges.csv.gz", b"source,target\n", b"a", "a row of over 8 MiB"),
        ("edges.csv.gz", b"source,target\n" + b"a,b\n" * 300, b"a", "a row of over 8 MiB"),
        ("edges.csv.gz", b"source,target\n", b"#" * 200 + b"\n", "over 100,000 blank lines"),
        ("edges.csv.gz", b"source,target,a,b,c\n" + b"1,2,3,4,5\n" * 300, b"\n", EXPANDS),
        ("graph.gml.gz", b"graph [", b" ", EXPANDS),
        ("graph.graphml.gz", b"<graphml>", b" ", EXPANDS),
    ],
    ids=["edge", "spaced edge", "first row", "later row", "comments", "blanks", "gml", "graphml"],
)
def test_gzip_that_expands_hugely(tmp_path, name, start, repeated, message):
    with pytest.raises(InputError, match=message):
        read(write_gzip(tmp_path / name, start, repeated, 40))


def test_gzipped_json_that_expands_hugely(folder):
    write_gzip(folder / "features.json.gz", b"{", b" ", 40)
    with pytest.raises(InputError, match=EXPANDS):
        read(folder)


def test_large_gzip_of_distinct_edges_is_read(tmp_path):
    ends = np.random.default_rng(0).integers(0, 300, (170_000, 2))
    text = "".join(f"{u:0100},{v:0100}\n" for u, v in ends)
    assert len(text) > 32 * MIB
    (tmp_path / "edges.csv.gz").write_bytes(gzip.compress(f"source,target\n{text}".encode(), 1))
    assert len(edge_weights(read(tmp_path))) == len({(min(e), max(e)) for e in ends if np.ptp(e)})


def test_npz_that_expands_hugely(tmp_path):
    np.savez_compressed(tmp_path / "graph.npz", edge_index=np.zeros((2, 3_000_000), int))
    with pytest.raises(InputError, match=EXPANDS):
        read(tmp_path)


def test_a_wide_matrix_of_zeros_may_expand_further(tmp_path):
    np.savez_compressed(tmp_path / "graph.npz", edge_index=[[0], [1]], x=np.eye(40_000, 120))
    assert read(tmp_path).x.shape == (40_000, 120)


def test_a_sparse_matrix_that_states_a_huge_shape(tmp_path):
    sp.save_npz(tmp_path / "edges.npz", sp.coo_array(([1], ([0], [1])), shape=(5_000_000,) * 2))
    with pytest.raises(InputError, match="5,000,000 rows for 1 entries"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("value", "rows"),
    [(1, 5_000_000), ("a" * 20_000, 1000), (["a" * 20_000], 1000)],
    ids=["number", "text", "list"],
)
def test_parquet_that_expands_hugely(tmp_path, value, rows):
    column = pa.repeat(value, rows)
    parquet.write_table(pa.table({"source": column, "target": column}), tmp_path / "edges.parquet")
    with pytest.raises(InputError, match=EXPANDS):
        read(tmp_path)


def test_parquet_with_one_long_text_is_read(folder):
    ids = ["a", "b", "c", *map(str, range(5000))]
    notes = ["x" * 50_000, *["short"] * 5002]
    pd.DataFrame({"id": ids, "note": notes, "size": 1.5}).to_parquet(folder / "nodes.parquet")
    assert read(folder, label_column="none").num_nodes == 5003


def write_workbook(folder, **cells):
    book = openpyxl.Workbook()
    for line in NODES.splitlines():
        book.active.append(line.split(","))
    for place, value in cells.items():
        book.active[place] = value
    book.save(folder / "nodes.xlsx")


def test_a_cell_far_to_the_right_is_named(folder):
    write_workbook(folder, XFD500="stray")
    with pytest.raises(InputError, match="cell XFD500 lies over 1,000 empty columns"):
        read(folder)


def test_a_row_far_below_is_read(folder):
    write_workbook(folder, A1048576="d", B1048576="y", C1048576=3)
    assert read(folder).ids.to_pylist() == list("abcd")


def test_a_workbook_that_expands_hugely(folder):
    write_workbook(folder)
    with zipfile.ZipFile(folder / "nodes.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 40 * MIB)
    with pytest.raises(InputError, match=EXPANDS):
        read(folder)


def nested_gml(depth):
    deep = "a [ " * depth + "b 1" + " ]" * depth
    return f"graph [ node [ id 0 {deep} ] node [ id 1 ] edge [ source 0 target 1 ] ]"


def nested_graphml(depth):
    groups = "".join(f'<node id="{i}" yfiles.foldertype="group"><graph>' for i in range(depth))
    edge = '<edge source="0" target="1"/>'
    return GRAPHML.format(f"<graph>{groups}{'</graph></node>' * depth}{edge}</graph>")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("features.json", "[" * 200_000 + "]" * 200_000),
        ("graph.gml", nested_gml(5000)),
        ("graph.graphml", nested_graphml(5000)),
    ],
    ids=["json", "gml", "graphml"],
)
def test_deep_nesting_is_refused(folder, name, text):
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=f"{name} is nested more than 100 levels deep"):
        read(folder if name == "features.json" else folder / name)


@pytest.mark.parametrize(("name", "nested"), [("g.gml", nested_gml), ("g.graphml", nested_graphml)])
def test_nesting_within_the_limit_is_read(tmp_path, name, nested):
    (tmp_path / name).write_text(nested(100))
    assert edge_weights(read(tmp_path / name)) == {("0", "1"): 1}
