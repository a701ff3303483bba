"""Tables of predictions, their files, and which files may be replaced."""

import csv
from dataclasses import replace

import pyarrow as pa
import pytest
import torch
from pyarrow import parquet

from d2gcn_pl import ModelSettings
from d2gcn_pl.data.predictions import check_output, holds_predictions, write_predictions
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Adjacency, Graph
from d2gcn_pl.inference import table
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.inference.table import PredictionTable
from d2gcn_pl.tasks import Classes
from tests.tasks.graphs import KINDS, graph_of, prepared

IDS = ["007", "=1+1", "-5", "@home", 'say "é", twice']
CLASSES = ["+good", "-1"]
LOGITS = torch.tensor([[0.5, 0.5], [0.5, 0.5], [0.0, 1.0], [0.0, 1.0], [1.0, 0.0]]).log()
GRAPH = Graph(
    Adjacency.from_edges(torch.tensor([[0], [1]]), 5),
    torch.ones(5, 1),
    torch.tensor([0, -1, 1, 0, -1]),
    {"train": torch.tensor([0]), "val": torch.tensor([2]), "test": torch.tensor([3])},
    CLASSES,
    pa.array(IDS),
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(table, "CELLS_A_CHUNK", 8)


def chunks(graph=GRAPH, embeddings=None, **request):
    known = Provenance.of(GRAPH, 2)
    return PredictionTable(graph, Classes(ModelSettings()), known, **request).chunks(
        LOGITS, embeddings
    )


def columns(*args, **request):
    return pa.concat_tables(chunks(*args, **request)).to_pydict()


def test_csv_keeps_formulas_as_text(tmp_path):
    write_predictions(path := tmp_path / "new" / "out.csv", chunks())
    assert list(csv.reader(path.read_text(encoding="utf-8").splitlines())) == [
        ["id", "label", "p_+good", "p_-1", "split", "known_label", "disagreement"],
        ["007", "'+good", "0.5", "0.5", "train", "'+good", "0.5"],
        ["'=1+1", "'+good", "0.5", "0.5", "", "", ""],
        ["-5", "-1", "0", "1", "val", "-1", "0"],
        ["'@home", "-1", "0", "1", "test", "'+good", "1"],
        ['say "é", twice', "'+good", "1", "0", "", "", ""],
    ]


def test_parquet_keeps_text_exactly_and_holds_embeddings(tmp_path):
    write_predictions(tmp_path / "out.parquet", chunks(GRAPH, torch.arange(10.0).view(5, 2)))
    written = parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert written["id"] == IDS
    assert written["label"] == ["+good", "+good", "-1", "-1", "+good"]
    assert written["embedding_1"] == [1, 3, 5, 7, 9]


def test_nodes_without_ids_are_numbered():
    assert columns(replace(GRAPH, ids=None))["id"] == list("01234")


def test_only_target_nodes_are_predicted():
    graph = replace(GRAPH, target_nodes=torch.tensor([1, 0, 1, 1, 0]).bool())
    assert columns(graph)["id"] == ["007", "-5", "@home"]
    with pytest.raises(InputError, match="no node of a type with labels"):
        columns(graph, nodes=["=1+1"])


def test_labels_that_are_not_the_models_are_left_blank():
    assert columns(replace(GRAPH, class_names=["x", "y"]))["known_label"] == [None] * 5


def test_the_most_disputed_labels_come_first_and_unknown_ones_last():
    found = columns(top=4, rank_by="disagreement")
    assert (found["id"][0], found["disagreement"]) == ("@home", [1, 0.5, 0, None])


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"top": 2}, "set --rank_by"),
        ({"top": 2, "rank_by": "label"}, r"such as p_\+good"),
        ({"top": 0}, "at least 1"),
        ({"rank_by": "disagreement"}, "with --top"),
        ({"coverage": 0.9}, "no validation scores"),
    ],
)
def test_what_cannot_be_given_is_refused(asked, message):
    with pytest.raises(InputError, match=message):
        chunks(**asked)


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.xlsx", ".csv or .parquet"), ("", "is a folder"), ("file/out.csv", "no writable folder")],
)
def test_bad_outputs_are_refused(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_tasks_file_is_replaced_until_it_is_edited(tmp_path, monkeypatch, kind, name):
    monkeypatch.undo()
    graph, path = graph_of(kind), tmp_path / name
    task, val = prepared(graph), graph.splits["val"]
    outputs = task.as_inputs(graph.y) + torch.randn(graph.num_nodes, graph.num_classes)
    task.score(outputs[val], graph.y[val], tuning=True)
    known = Provenance.of(graph, graph.num_classes)
    (whole,) = PredictionTable(graph, task, known, coverage=0.9).chunks(outputs, outputs)
    write_predictions(path, [whole])
    check_output(path)
    for column in (whole.column_names[1], "known_label"):
        path.unlink()
        moved = whole[column].take([*range(1, len(whole)), 0])
        write_predictions(path, [whole.set_column(whole.column_names.index(column), column, moved)])
        assert holds_predictions(path)
        with pytest.raises(InputError, match="not an unchanged file"):
            check_output(path)


@pytest.mark.parametrize(
    ("content", "is_ours"),
    [
        ('"id","label","p_a","p_b"\n"0","b",0.25,0.75\n', True),
        ('"id","label","p_a","p_b"\n"0","other",0.25,0.75\n', False),
        ('"id","prediction"\n"0",0.25\n', False),
    ],
)
def test_files_without_the_checking_columns(tmp_path, content, is_ours):
    (path := tmp_path / "out.csv").write_text(content)
    assert holds_predictions(path) == is_ours
