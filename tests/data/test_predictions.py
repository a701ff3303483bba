import csv
import dataclasses

import pyarrow as pa
import pytest
import torch
from pyarrow import parquet

from d2gcn_pl.data import predictions
from d2gcn_pl.data.predictions import check_output, write_predictions
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Adjacency, Graph

IDS = ["007", "=1+1", "-5", "@home", 'say "é", twice']
CLASSES = ["+good", "-1"]
P = torch.tensor([[0.75, 0.25], [0.5, 0.5], [0.0, 1.0], [0.125, 0.875], [1.0, 0.0]])
GRAPH = Graph(
    Adjacency.from_edges(torch.tensor([[0], [1]]), 5),
    torch.ones(5, 1),
    torch.full((5,), -1),
    {},
    CLASSES,
    pa.array(IDS),
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(predictions, "CELLS_A_CHUNK", 8)


def test_csv_keeps_formulas_as_text(tmp_path):
    path = tmp_path / "new" / "out.csv"
    write_predictions(path, GRAPH, CLASSES, P)
    assert list(csv.reader(path.read_text(encoding="utf-8").splitlines())) == [
        ["id", "label", "p_+good", "p_-1"],
        ["007", "'+good", "0.75", "0.25"],
        ["'=1+1", "'+good", "0.5", "0.5"],
        ["-5", "-1", "0", "1"],
        ["'@home", "-1", "0.125", "0.875"],
        ['say "é", twice', "'+good", "1", "0"],
    ]


def test_parquet_keeps_text_exactly_and_holds_embeddings(tmp_path):
    write_predictions(tmp_path / "out.parquet", GRAPH, CLASSES, P, torch.arange(10.0).view(5, 2))
    table = parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert table["id"] == IDS
    assert table["label"] == ["+good", "+good", "-1", "-1", "+good"]
    assert table["embedding_1"] == [1, 3, 5, 7, 9]


def test_nodes_without_ids_are_numbered(tmp_path):
    write_predictions(tmp_path / "out.parquet", dataclasses.replace(GRAPH, ids=None), CLASSES, P)
    assert parquet.read_table(tmp_path / "out.parquet")["id"].to_pylist() == list("01234")


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.xlsx", ".csv or .parquet"), ("", "is a folder"), ("file/out.csv", "no writable folder")],
)
def test_bad_outputs_are_refused(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name)
