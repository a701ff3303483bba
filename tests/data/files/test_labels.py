"""Which task a label column makes, what means no label, and splits by a column."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import MultiLabelBinarizer

from d2gcn_pl.data.files import FileOptions, read_files, read_objects
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.errors import InputError

RNG = np.random.default_rng(0)
SETS = [["ash", "elm"], ["elm"], ["oak"], ["ash"], ["elm", "oak"], ["ash", "elm", "oak"]] * 4


def read(labels, task="auto", schema=None, by=None, columns=(), **options):
    f = np.random.default_rng(1).normal(size=len(labels))
    nodes = pd.DataFrame({"label": pd.Series(labels), "f": f, **dict(columns)})
    reading = Reading(SplitOptions(by=by), schema, False, task)
    return read_objects(nodes, FileOptions(**options), reading)


@pytest.mark.parametrize(
    "write",
    [
        *(separator.join for separator in ("|", ";", ",", ", ", " | ")),
        str,
        json.dumps,
        list,
        lambda labels: str(tuple(labels)),
        lambda labels: str(np.array(labels)),
        lambda labels: str(list(np.array(labels))),
        lambda labels: "{" + ",".join(labels) + "}",
    ],
)
def test_lists_of_labels_are_read_as_scikit_learn_reads_them(write):
    graph = read([*map(write, SETS), None])
    assert (graph.task, graph.class_names) == ("multilabel", ["ash", "elm", "oak"])
    assert graph.y.tolist() == [*MultiLabelBinarizer().fit_transform(SETS).tolist(), [-1] * 3]
    assert sum(map(len, graph.splits.values())) == len(SETS)


@pytest.mark.parametrize("write", [str, lambda row: str(np.float32(row)), lambda r: str(r)[1:-1]])
def test_a_flag_for_each_label_is_multi_hot_or_one_hot(write):
    rows = [[1, 0, 1], [0, 0, 0], [0, 1, 0]] * 4
    assert read(list(map(write, rows))).y.tolist() == rows
    assert read(list(map(write, np.eye(3, dtype=int).tolist() * 4))).y.tolist() == [0, 1, 2] * 4


def test_an_empty_column_has_no_labels_whatever_the_task():
    for task in ("auto", "classes", "multilabel", "regression"):
        assert not read([None] * 4, task).labelled.any()


def test_an_empty_list_is_a_label_and_a_typed_item_may_hold_a_comma():
    graph = read([["a, b"], [], None, ["a, b", "c"]] * 3)
    assert graph.class_names == ["a, b", "c"]
    assert graph.y[:4].tolist() == [[1, 0], [0, 0], [-1, -1], [1, 1]]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["Paris, France", "Lyon, France", "Oslo, Norway"] * 8, "classes"),
        (["Food, Drink", "Sport", "News"] * 8, "classes"),
        (["positive", "very positive", "negative", "very negative"] * 8, "classes"),
        (["(0, 10]", "(10, 20]", "(20, 30]"] * 8, "classes"),
        (RNG.integers(40, size=2000), "classes"),
        (RNG.choice(RNG.choice(np.arange(1000, 9999), 30), 2000), "classes"),
        ([f"{code:03}" for code in range(0, 400, 7)] * 3, "classes"),
        (["1.2.3", "1.2.4", "2.1.1"] * 8, "classes"),
        ([-1, 1] * 8, "classes"),
        (["1,5,7", "5", "7", "1", "1,7"] * 8, "multilabel"),
        (RNG.normal(size=12), "regression"),
        (RNG.lognormal(6, 2, 2000).round(), "regression"),
    ],
)
def test_a_clear_column_decides_the_task(labels, task):
    assert read(labels).task == task


@pytest.mark.parametrize(
    ("labels", "other"),
    [
        (RNG.poisson(8, 2000), "regression"),
        (RNG.integers(18, 90, 2000), "regression"),
        ([1, 1.5, 2, 2.5] * 8, "regression"),
        (np.repeat([5, 33, 60, 77, 171, 318, 439, 912, 1054, 2650, 8089], 2), "regression"),
        (["Science", "Science|Physics", "Science|Biology"] * 8, "multilabel"),
        ([" ".join(labels) for labels in SETS], "multilabel"),
        (["[0.2, 0.8]", "[0.9, 0.1]"] * 8, "multilabel"),
        (["ash", "elm"] * 8 + ["ash, elm"], "multilabel"),
    ],
)
def test_an_unclear_column_is_refused_with_flags_that_settle_it(labels, other):
    with pytest.raises(InputError, match=f"set --data.task {other} or --data.task classes"):
        read(labels)
    assert read(labels, other).task == other
    assert read(labels, "classes").num_classes == len(set(labels))


def test_amounts_keep_their_values_in_any_locale(tmp_path):
    values = RNG.uniform(0, 30, 200).round(1)
    values[3] = np.nan
    nodes = pd.DataFrame({"id": range(200), "label": values, "f": RNG.normal(size=200)})
    nodes.to_csv(tmp_path / "nodes.csv", sep=";", decimal=",", index=False, na_rep="NA")
    graph = read_files(tmp_path, FileOptions(), Reading(needs_edges=False))
    assert (graph.task, graph.class_names) == ("regression", ["label"])
    np.testing.assert_array_equal(graph.y, np.float32(values))


def test_a_new_graph_is_read_as_the_training_graph_was():
    schema = read(list(map("|".join, SETS))).schema
    assert read(["Oak", "fir|ash"], schema=schema).y.tolist() == [[0, 0, 1], [1, 0, 0]]
    assert read([1, 1, 2], schema=read(RNG.normal(size=30)).schema).y.tolist() == [1.0, 1.0, 2.0]


@pytest.mark.parametrize("labels", [list(map("|".join, SETS)), RNG.normal(size=24)])
def test_a_graph_to_predict_needs_no_label_column(labels):
    trained = read(labels)
    reading = Reading(schema=trained.schema, needs_edges=False)
    graph = read_objects(pd.DataFrame({"f": [0.5, 1.5]}), FileOptions(), reading)
    assert (graph.task, graph.y.shape[1:]) == (trained.task, trained.y.shape[1:])
    assert not graph.labelled.any()


@pytest.mark.parametrize(
    ("classes", "odd"),
    [(["ash", "elm"], odd) for odd in ("Unknown", "NA", "?", "None")]
    + [([0, 1], -1), (["0.0", "1.0"], "-1.0"), (["1", "2"], "unknown"), ([1, 2], -999)],
)
def test_a_placeholder_is_asked_about_and_each_answer_works(classes, odd):
    labels = [*classes, odd] * 8
    with pytest.raises(InputError, match="8 nodes have the label") as refusal:
        read(labels)
    flags = re.findall(r"--data\.files\.(\w+) '(.*?)'", str(refusal.value))
    without, with_it = (read(labels, **{name: json.loads(value)}) for name, value in flags)
    assert (without.num_classes, int(without.labelled.sum())) == (2, 16)
    assert (with_it.num_classes, int(with_it.labelled.sum())) == (3, 24)


@pytest.mark.parametrize("labels", [[0, 1, np.nan], ["0", "1", "NaN"], ["0", "1", "NA"]])
def test_nan_among_numbers_is_no_label(labels):
    assert read(labels * 4).y.tolist() == [0, 1, -1] * 4


def test_spellings_of_a_label_are_merged_unless_they_are_listed():
    labels = ["business", "sport"] * 8 + ["Business", "ｓｐｏｒｔ", "sport."]
    graph = read(labels)
    assert (graph.class_names, graph.y[-3:].tolist()) == (["business", "sport"], [0, 1, 1])
    assert read(labels, class_values=["Business"]).class_names == ["Business", "business", "sport"]
    with pytest.raises(InputError, match="class_values"):
        read(["AA", "Aa", "aa"] * 4)


def test_a_schema_without_a_task_matches_labels_exactly():
    schema = dict(read(["ash", "elm"] * 4).schema)
    del schema["task"], schema["label_format"]
    assert read(["ash", "Ash", "unknown"], schema=schema).y.tolist() == [0, -1, -1]


@given(st.lists(st.integers(0, 9), max_size=40))
def test_a_split_by_date_is_in_order_and_keeps_ties_together(days):
    days = np.array([*days, 0, 4, 9])
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    columns = {"day": dates, "split": "test"}
    graph = read(np.arange(len(days)) % 2, by="Day", columns=columns, keep_columns=["f"])
    train, val, test = (days[nodes.numpy()] for nodes in graph.splits.values())
    assert train.max() < val.min() <= val.max() < test.min()
    assert len(train) + len(val) + len(test) == len(days)
    assert graph.num_features == 1


def test_a_split_by_a_column_has_the_fractions_and_a_new_graph_needs_no_such_column():
    columns = {"step": np.arange(100.0)[::-1] / 2}
    graph = read([0, 1] * 50, by="step", columns=columns)
    assert torch.equal(graph.splits["test"], torch.arange(20))
    assert torch.equal(graph.splits["train"], torch.arange(40, 100))
    assert read([0, 1], schema=graph.schema, by="step").num_features == 1
    assert read([0, 1] * 50, by="step", columns=columns, keep_columns=["step"]).num_features == 2


def test_a_split_by_a_column_that_cannot_give_one_is_refused():
    with pytest.raises(InputError, match="has no column day"):
        read([0, 1] * 4, by="day")
    with pytest.raises(InputError, match="too few different values"):
        read([0, 1] * 4, by="day", columns={"day": [1, 1, 2, 2] * 2})
    with pytest.raises(InputError, match="only files and data frames have columns"):
        load_graph(Source("synthetic", split=SplitOptions(by="day")))


@pytest.mark.parametrize(
    ("folder", "task", "width"), [("us_county", "regression", 1), ("blog_groups", "multilabel", 39)]
)
def test_real_tasks_load_with_no_flags(real_data, folder, task, width):
    graph = load_graph(Source(str(real_data / "tasks" / folder)))
    assert (graph.task, graph.num_classes) == (task, width)
