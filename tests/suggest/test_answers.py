"""The filled-in files go back into the graph, as labels and as nothing else."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import d2gcn_pl
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.suggestions import write_suggestions
from d2gcn_pl.errors import InputError
from tests.suggest.test_suggest import GROUP, IDS, frames, known, read

NAMES = np.array(["x", "y", "z"])[GROUP]


def save(folder, **columns):
    for name, frame in zip(["nodes.csv", "edges.csv"], frames(**columns), strict=True):
        frame.to_csv(folder / name, index=False)
    return folder


def answer(path, nodes, labels=None):
    pd.DataFrame({"id": IDS[nodes], "label": labels or NAMES[nodes]}).to_csv(path, index=False)


def load(path, **options):
    return load_graph(Source(path, files=FileOptions(**options)))


def labels_of(graph):
    pairs = zip(graph.ids.to_pylist(), graph.y.tolist(), strict=True)
    return {id: graph.class_names[y] for id, y in pairs if y >= 0}


@given(st.lists(st.lists(st.integers(0, 59), max_size=8), min_size=1, max_size=3), st.booleans())
@pytest.mark.slow
def test_the_labels_are_those_of_all_rounds(tmp_path_factory, rounds, has_column):
    own = [0, 1, 20, 21] if has_column else []
    columns = {"target": known(NAMES, own)} if has_column else {}
    folder = save(tmp_path_factory.mktemp("graph"), **columns)
    for number, nodes in enumerate(rounds):
        answer(folder / f"to_label_{number}.csv", nodes)
    assert labels_of(load(folder)) == {IDS[n]: NAMES[n] for nodes in [own, *rounds] for n in nodes}


@pytest.mark.parametrize("name", ["to_label.csv", "round 1.csv", "labels.csv", "to_label.xlsx"])
@pytest.mark.parametrize("layout", ["tables", "a column of categories", "edges alone"])
def test_a_filled_in_file_adds_labels_and_no_feature(tmp_path, name, layout):
    save(tmp_path, **{"region": np.resize(["east", "west"], 60)} if "categories" in layout else {})
    if layout == "edges alone":
        (tmp_path / "nodes.csv").unlink()
    suggested = d2gcn_pl.suggest(tmp_path, 60)
    before = load(tmp_path, label_column="none")
    write_suggestions(path := tmp_path / "to_label.csv", suggested)
    assert not load(tmp_path).labelled.any()
    expected = dict(zip(IDS[:50], NAMES[:50], strict=True))
    table = read(path).assign(label=suggested["id"].map(expected), notes="checked")
    path.unlink()
    if name.endswith(".csv"):
        table.to_csv(tmp_path / name, index=False, sep=";", encoding="utf-8-sig")
    else:
        table.to_excel(tmp_path / name, index=False, sheet_name="to_label")
    after = load(tmp_path)
    assert labels_of(after) == expected
    assert torch.equal(after.x, before.x)


def test_a_graph_in_one_file_takes_the_files_that_are_named(tmp_path):
    nx.write_graphml(nx.from_pandas_edgelist(frames()[1]), path := tmp_path / "graph.graphml")
    answer(tmp_path / "mine.csv", [1, 2, 30])
    assert labels_of(load(path, labels=["mine.csv"])) == {"=1x": "x", "002": "x", "030": "y"}
    with pytest.raises(InputError, match=r"no file .*absent\.csv; correct --data\.files\.labels"):
        load(path, labels="absent.csv")


@pytest.mark.parametrize(
    "split",
    [
        {"split": known(np.full(60, "test"), [0, 1])},
        {"train_mask": False, "test_mask": np.arange(60) < 2},
    ],
)
def test_new_labels_are_trained_on_unless_the_split_holds_them_out(tmp_path, split):
    answer(save(tmp_path, label=known(NAMES, [0]), **split) / "to_label.csv", [1, 2, 30])
    graph = load(tmp_path)
    ids = {part: set(graph.ids.take(n.numpy()).to_pylist()) for part, n in graph.splits.items()}
    assert ids == {"train": {"002", "030"}, "val": set(), "test": {"000", "=1x"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n004,x\n2,x\n", "row 3, column id: '2' is no node of nodes.csv"),
        ("id,label\n000,y\n", "row 2, column label: 'y' is not the label"),
        ("id,label\n030,x\n", "'x' is not the label"),
        ("id,label\n004,x\n004,y\n", "'x' is not the label"),
        ("id,answer\n004,x\n", "has no column label"),
        ("id,label,Split\n004,x,test\n", "column split.*move that column to nodes.csv"),
        ("id,label,is_test\n004,x,1\n", "column is_test"),
        ("id,label\n004,?\n", "have the label '\\?'"),
    ],
)
def test_refusals(tmp_path, text, message):
    answer(save(tmp_path, label=known(NAMES, [0])) / "to_label.csv", [30])
    (tmp_path / "to_label_2.csv").write_text(text)
    with pytest.raises(InputError, match=f"to_label_2.csv.*{message}"):
        load(tmp_path)


def test_a_mostly_empty_column_may_hold_labels_so_it_is_asked_about(tmp_path):
    save(tmp_path, plan=known(NAMES, [0, 1, 20, 21, 22, 23]))
    with pytest.raises(InputError, match=r"label_column.*plan"):
        d2gcn_pl.suggest(tmp_path, 3)
