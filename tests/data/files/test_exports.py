"""Graphs as other programs export them. A refusal's advice is followed, and must be enough."""

import shutil
from dataclasses import dataclass, field

import networkx as nx
import numpy as np
import pytest

from d2gcn_pl.data.files import FileOptions, read_files
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.errors import InputError
from tests.data.files.sample import edge_weights

TREES, NUMBERS = ["ash", "elm", "oak"], ["0", "1", "2"]
PAIRS = {frozenset((i, (i + 3) % 24)) for i in range(24)}
PAIRS |= {frozenset((i, i + 1)) for i in range(0, 24, 2)}


@dataclass
class Case:
    """The right result, and the options that a refusal must offer, if there is one."""

    columns: tuple = ("f",)  # those that become features
    width: int | None = None  # of the features that come from the nodes
    classes: list = field(default_factory=lambda: TREES)
    labelled: int = 24
    task: str = "classes"
    split: list | None = None
    weighted: bool = False
    advice: dict = field(default_factory=dict)


ARRAYS = {"columns": (), "width": 4, "classes": NUMBERS}
NO_LABELS = {"columns": (), "classes": [], "labelled": 0}
GEPHI = {"columns": (), "classes": NUMBERS, "advice": {"label_column": "modularity_class"}}
PLAIN = """adjacency-csv adjacency-npy edge-index-csv pandas-default-header timestamp-weight
nx-edgelist spark-parts label-twin second-id r-write-table node-link-json mtx"""
CASES = dict.fromkeys(PLAIN.split(), Case()) | {
    "konect-short-comment": Case(**NO_LABELS, weighted=True),
    "dgl-edge-header": Case(weighted=True),
    "dangling-edges": Case(advice={"unlisted_ids": "drop"}),
    "partial-labels-file": Case((), labelled=15),
    "features-csv": Case(tuple("abcd")),
    "label-file-beside-nodes": Case(("f", "region")),
    "split-files": Case(split=[12, 0, 12]),
    "graphsage": Case(**ARRAYS, split=[12, 6, 6]),
    "label-minus-one": Case(classes=NUMBERS, labelled=12, advice={"missing_values": ["-1"]}),
    "label-unknown-capital": Case(labelled=12, advice={"missing_values": ["Unknown"]}),
    "r-write-csv": Case(labelled=15, advice={"missing_values": ["NA"]}),
    "label-onehot-npy": Case(**ARRAYS),
    "label-onehot-csv": Case(
        ("column_2", "column_3"),
        classes=["column_4", "column_5", "column_6"],
        advice={"label_columns": ["column_4", "column_5", "column_6"]},
    ),
    "multi-label": Case(task="multilabel"),
    "regression-target": Case(
        (), classes=["target"], task="regression", advice={"task": "regression"}
    ),
    "y-coordinate": Case(("x", "y"), advice={"label_column": "category"}),
    "gephi-csv": Case(**GEPHI, weighted=True),
    "gephi-csv-empty-label": Case(**GEPHI),
    "pandas-list-cell": Case(("embedding",), 4),
    "neo4j-array-cell": Case(("embedding:float[]",), 4),
    "geomgcn": Case(("feature",), 12, NUMBERS),
    "name-as-id": Case(()),
    "neo4j-import": Case(("height:float",)),
    "neptune-csv": Case(("height:double", "seen:string")),
    "npz-other-names": Case(**ARRAYS),
    "npz-idx-split": Case(**ARRAYS, split=[6, 6, 12]),
    "gexf": Case(advice={"label_column": "kind"}),
    "matlab": Case(**ARRAYS),
    "gephi-graphml": Case((), advice={"label_column": "kind"}),
    "graphml-igraph": Case(width=2, labelled=18),
    "graphml-bool-spaces": Case(("old",)),
    "sif-alone": Case(**NO_LABELS),
}
REFUSED = {
    "one-based-npz": "counts the nodes from 1.*subtract 1",
    "pajek": "Pajek file; convert it with networkx",
    "adjlist": "adjacency list; convert it with networkx",
    "pyg-pt": "PyTorch pickle, which is never loaded",
    "npz-pickled": "pickle, which is never loaded",
}


def load(folder, task="auto", **options):
    files = list(folder.iterdir())
    path = files[0] if len(files) == 1 else folder
    return read_files(path, FileOptions(**options), Reading(task=task))


def pairs(graph):
    """The edges, with the nodes numbered in the order of their ids."""
    number = {name: at for at, name in enumerate(graph.ids.to_pylist())}
    return {frozenset(map(number.get, pair)) for pair in edge_weights(graph)}


def test_every_folder_has_a_case(real_data):
    folders = {path.name for path in (real_data / "exports").iterdir() if path.is_dir()}
    assert folders == CASES.keys() | REFUSED.keys()


@pytest.mark.parametrize(("name", "case"), CASES.items(), ids=CASES)
def test_right_result(real_data, name, case):
    folder = real_data / "exports" / name
    for option, value in case.advice.items():
        values = value if isinstance(value, list) else [value]
        with pytest.raises(InputError, match=".*".join([rf"\.{option} ", *values])):
            load(folder)
    graph = load(folder, **case.advice)
    assert (graph.num_nodes, pairs(graph)) == (24, PAIRS)
    assert (graph.adjacency.weight is not None) == case.weighted
    assert (graph.task, graph.class_names) == (case.task, case.classes)
    assert int(graph.labelled.sum()) == case.labelled
    if case.task == "classes":
        assert graph.y[graph.labelled].tolist() == (np.flatnonzero(graph.labelled) % 3).tolist()
    used = [state["name"] for state in graph.schema["columns"] if "reason" not in state]
    assert tuple(used) == case.columns
    assert case.width in (None, graph.num_features)
    assert case.split in (None, [len(nodes) for nodes in graph.splits.values()])


@pytest.mark.parametrize(("name", "message"), REFUSED.items(), ids=REFUSED)
def test_refusal_names_the_cause(real_data, name, message):
    with pytest.raises(InputError, match=message):
        load(real_data / "exports" / name)


@pytest.mark.parametrize("name", ["pajek", "adjlist"])
def test_advice_to_convert(real_data, tmp_path, monkeypatch, name):
    shutil.copytree(real_data / "exports" / name, tmp_path / name, copy_function=shutil.copyfile)
    (tmp_path / name).chmod(0o700)
    monkeypatch.chdir(tmp_path / name)
    with pytest.raises(InputError) as caught:
        load(tmp_path / name)
    exec(str(caught.value).partition("networkx: ")[2].removesuffix("."), {"nx": nx})
    assert pairs(load(tmp_path / name)) == PAIRS


def test_advice_to_count_from_zero(real_data, tmp_path):
    with np.load(real_data / "exports/one-based-npz/g.npz") as arrays:
        np.savez(tmp_path / "g.npz", **{**arrays, "edge_index": arrays["edge_index"] - 1})
    assert pairs(load(tmp_path)) == PAIRS
