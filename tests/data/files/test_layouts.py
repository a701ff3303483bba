"""Which file, table and column is which: several tables, types, and other programs' headers."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch

from d2gcn_pl.data.files import FileOptions, read_files, source_files
from d2gcn_pl.data.files.options import IGNORED_FILES
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.errors import InputError
from tests.data.files.sample import assert_same, edge_weights, read, read_object

N = 12
NODES = pd.DataFrame(
    {"id": range(N), "label": ["ash", "elm", "oak"] * 4, "f": np.arange(N) % 5 / 2}
)
EDGES = pd.DataFrame({"source": [*range(N), 0, 2], "target": [*range(3, N), 0, 1, 2, 5, 7]})
FEATURES, LABELS = NODES[["id", "f"]], NODES[["id", "label"]]
MATRIX = pd.crosstab(EDGES.source, EDGES.target).rename_axis(index=None, columns=None)
ONE_HOT = pd.get_dummies(NODES["label"], dtype=int)


def write(folder, **files):
    """Write each file, whose name has a double underscore for its dot, and read the folder."""
    for name, content in ({"edges__csv": EDGES} | files).items():
        path = folder / name.replace("__", ".")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".parquet":
            content.to_parquet(path)
        elif isinstance(content, pd.DataFrame):
            content.to_csv(path, index=False, header=path.suffix == ".csv")
        elif isinstance(content, np.ndarray):
            np.save(path, content)
        elif content is not None:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def parts(graph):
    return [nodes.tolist() for nodes in graph.splits.values()]


@pytest.fixture(scope="module")
def expected():
    return read_object((NODES, EDGES))


SAME = {
    "features and labels": {"features__csv": FEATURES[::-1], "labels__csv": LABELS},
    "label of any name": {"nodes__csv": FEATURES, "y__csv": LABELS.set_axis(["tree", "k"], axis=1)},
    "no ids": {"node_feat__txt": NODES[["f"]], "node_label__txt": NODES[["label"]]},
    "class map": {"nodes__csv": FEATURES, "class_map__json": NODES["label"].to_dict()},
    "array of labels": {"nodes__csv": FEATURES, "labels__npy": np.array(NODES["label"], str)},
    "one-hot file": {"nodes__csv": FEATURES, "labels__csv": ONE_HOT.assign(id=range(N))},
    "dummies": {"nodes__csv": pd.get_dummies(NODES, columns=["label"])},
    "unusual name": {"nodes__csv": LABELS, "heights__csv": FEATURES},
    "no usual names": {"trees__csv": NODES, "near__csv": EDGES, "edges__csv": None},
    "labels in two tables": {
        "nodes__csv": NODES.assign(label=NODES.label[:6]),
        "y__csv": LABELS[4:],
    },
    "unrelated files": {
        "nodes__csv": NODES,
        "about__txt": "Two words\nand three more",
        "a__json": {"k": 1},
    },
    "pandas' JSON": {
        "nodes__json": NODES.to_json(),
        "edges__csv": None,
        "edges__json": EDGES.to_json(),
    },
    "lists of neighbours": {
        "nodes__csv": NODES,
        "edges__csv": None,
        "edges__json": EDGES.groupby("source")["target"].agg(list).to_dict(),
    },
    "ends as floats": {"nodes__csv": NODES, "edges__csv": EDGES * 1.0},
    "header apart": {
        "nodes__csv": NODES.to_csv(header=False, index=False),
        "nodes_header__csv": ":ID,:LABEL,f",
    },
    "APOC": {
        "edges__csv": pd.concat(
            [
                NODES.astype(str).set_axis(["_id", "_labels", "f"], axis=1),
                EDGES.astype(str).set_axis(["_start", "_end"], axis=1),
            ]
        )
    },
    "names of classes": {
        "nodes__csv": NODES,
        "classes__csv": "code,name\nash,Fraxinus\nelm,Ulmus\noak,Quercus",
    },
    "records": {"nodes__json": NODES.to_dict("records")},
    "R": {
        "nodes__txt": '"label" "f"\n' + NODES.to_csv(sep=" ", header=False, index=False, quoting=2)
    },
    "Neo4j": {
        "nodes__csv": NODES.set_axis(["tree:ID(Tree)", ":LABEL", "f:float"], axis=1),
        "edges__csv": EDGES.set_axis([":START_ID(Tree)", ":END_ID(Tree)"], axis=1).iloc[:, ::-1],
    },
    "drawn": {"nodes__csv": NODES.assign(**dict.fromkeys([*"xyrgb", "size"], NODES.f * 3))},
    "folders": {"nodes/trees.csv": LABELS, "features/heights.csv": FEATURES},
    "an empty part": {"nodes/part-0.csv": NODES, "nodes/part-1.csv": ""},
    "files end to end": {
        "nodes__csv": NODES[:5].to_csv(index=False) + NODES[5:].to_csv(index=False),
        "edges__csv": EDGES[:5].to_csv(index=False) + EDGES[5:].to_csv(index=False),
    },
    "counts first": {
        "nodes__csv": NODES,
        "edges__csv": "12 14\n" + EDGES.to_csv(sep=" ", header=False, index=False),
    },
    "ids of edges first": {
        "nodes__csv": NODES,
        "edges__csv": EDGES.set_axis(range(100, 114)).to_csv(header=False),
    },
    "masks of edges": {"nodes__csv": NODES, "edges__csv": EDGES.assign(test_mask=[0, 1] * 7)},
    "matrix of truth values": {
        "nodes__csv": NODES,
        "edges__csv": (MATRIX > 0).to_csv(header=False, index=False),
    },
    "R's matrix": {"nodes__csv": NODES, "edges__csv": MATRIX.add_prefix("X").to_csv()},
    "JSON matrix": {
        "nodes__csv": NODES,
        "edges__csv": None,
        "adj__json": MATRIX.to_numpy().tolist(),
    },
    "JSON in columns and lines": {
        "nodes__json": NODES.to_json(orient="records", lines=True),
        "edges__csv": None,
        "edges__json": EDGES.to_numpy().T.tolist(),
    },
    "JSON split": {"nodes__json": NODES.to_json(orient="split")},
    "series": {"nodes__csv": FEATURES, "y__csv": NODES.label.rename(None).to_csv()},
    "lists of one label": {"nodes__parquet": NODES.assign(label=NODES.label.map(lambda y: [y]))},
    "a model beside": {"nodes__csv": NODES, "model__pt": "anything"},
    "row counter": {
        "nodes__csv": NODES,
        "edges__csv": EDGES.set_axis([*"ab"], axis=1).reset_index(),
    },
}


@pytest.mark.parametrize("files", SAME.values(), ids=SAME)
def test_layouts_of_one_graph(tmp_path, expected, files):
    graph = read(write(tmp_path, **files))
    assert_same(graph, expected)
    assert_same(read(tmp_path, graph.schema), expected)


ASKED = {
    "ignore_files": ({"nodes__csv": NODES, "scores__csv": FEATURES[:3]}, ["scores.csv"]),
    "features": ({"nodes__csv": LABELS, "heights__npy": NODES["f"].to_numpy()}, "heights.npy"),
    "label_column": ({"nodes__csv": NODES.rename(columns={"label": "kind"})}, "kind"),
    "edges": ({"nodes__csv": NODES, "edges_old__csv": EDGES[:4]}, "edges.csv"),
    "unlisted_ids": (
        {"nodes__csv": NODES, "edges__csv": EDGES.to_csv(index=False) + "3,90"},
        "drop",
    ),
    "id_column": ({"nodes__csv": NODES.assign(node=NODES.id[::-1].to_numpy())}, "id"),
    "edges_header": ({"nodes__csv": NODES, "edges__csv": EDGES.set_axis([0, 1], axis=1)}, True),
}


@pytest.mark.parametrize(("option", "case"), ASKED.items(), ids=ASKED)
def test_two_readings_are_asked_about(tmp_path, expected, option, case):
    with pytest.raises(InputError, match=rf"files\.{option}\b"):
        read(write(tmp_path, **case[0]))
    assert_same(read(tmp_path, **{option: case[1]}), expected)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels__csv": LABELS.assign(label="fir")}, "both have a column label, and differ"),
        ({"features__csv": "id,g\n3,1\n4,2\n5,3\n0,big\n"}, "features.csv, row 5, column g: 'big'"),
        ({"features__csv": FEATURES.assign(id=range(1, N + 1))}, "counts the nodes from 1"),
        ({"features__csv": FEATURES[["f"]][:5]}, "5 rows for 12 nodes"),
        ({"labels__pkl": "anything"}, "labels.pkl: it is a pickle"),
        ({"edges__csv": EDGES + 1}, "counts the nodes from 1"),
        ({"edges__csv": "source,target\n0,1\n2,07"}, "'07' is not an id"),
        ({"edges__csv": "source,target\n0,1\n-0,2"}, "'-0' is not an id"),
        ({"embeddings__pt": "anything"}, "PyTorch pickle.*ignore_files"),
        ({"vectors__txt": "12 2\n" + "0 0.25 0.75\n" * N}, "vectors.txt, row 1.*ignore_files"),
        ({"labels__csv": "id,kind,by\n0,a,me\n1,b,me"}, "labels.csv has the columns kind, by"),
        ({"edges__csv": EDGES.assign(weight=1_600_000_000)}, "weight seems to hold times"),
        ({"edges__csv": 'source,target\n0,"[1, 2]"\n1,[2]'}, "lists several ids in a cell"),
        ({"edges__csv": "0 1 2 3 4\n1 2\n2 3 4\n3 4 5 6"}, "an adjacency list"),
        ({"edges__csv": EDGES.set_axis(["user_id", "item_id"], axis=1)}, "two types of node"),
    ],
)
def test_tables_that_do_not_fit(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, nodes__csv=NODES, **files))


def test_labels_may_cover_some_nodes(tmp_path):
    graph = read(write(tmp_path, labels__csv=LABELS[:6]))
    assert graph.y.tolist() == [0, 1, 2] * 2 + [-1] * 6
    graph = read(write(tmp_path, nodes__csv=FEATURES, labels__csv=LABELS[:6].assign(round=1.5)))
    assert (graph.y[6:].tolist(), graph.num_features) == ([-1] * 6, 1)


def test_a_file_of_labels_may_have_no_rows_yet(tmp_path):
    assert not read(write(tmp_path, labels__csv=LABELS[:0])).labelled.any()


def test_a_row_for_each_label_of_a_node(tmp_path):
    write(tmp_path, labels__csv=pd.concat([LABELS, LABELS[:3].assign(label="fir")]))
    with pytest.raises(InputError, match=r"--data\.task multilabel"):
        read(tmp_path)
    graph = read_files(tmp_path, FileOptions(), Reading(task="multilabel"))
    assert graph.y[2:4].tolist() == [[0, 0, 1, 1], [1, 0, 0, 0]]


def test_rows_without_ids_follow_the_ids_and_not_a_partial_table(tmp_path, expected):
    more = {"train__txt": NODES[["id"]][8:], "test__txt": NODES[["id"]][:8]}
    write(tmp_path, features__txt=NODES[["f"]], labels__csv=LABELS[:5:-1], **more)
    assert torch.equal(read(tmp_path).x, expected.x)


def test_labels_of_other_ids_are_not_added_as_nodes(tmp_path):
    with pytest.raises(InputError, match=r"'100' is in no edge of edges\.csv"):
        read(write(tmp_path, labels__csv=LABELS.assign(id=range(100, 100 + N))))


def test_labels_that_count_from_another_start_are_asked_about(tmp_path):
    with pytest.raises(InputError, match=r"seems to count from 0.*unlisted_ids"):
        read(write(tmp_path, labels__csv=LABELS[:6], edges__csv=EDGES + 1))
    assert read(tmp_path, unlisted_ids="add").num_nodes == N + 1


@pytest.mark.parametrize(
    ("edges", "doubt"),
    [
        ((EDGES / 8).to_csv(header=False, index=False), "hold decimals"),
        ("".join(f"{i},{'ab'[i % 2]},0.5\n" for i in range(20)), "describe a node"),
        (EDGES.set_axis(["from", "to"], axis=1).assign(source="web"), "from fits better"),
    ],
)
def test_ends_need_evidence(tmp_path, edges, doubt):
    with pytest.raises(InputError, match=rf"{doubt}.*source_column"):
        read(write(tmp_path, edges__csv=edges))


def test_ends_of_mixed_types_are_the_same_ids(tmp_path):
    assert read(write(tmp_path, edges__csv=EDGES.astype({"target": float}))).num_nodes == N


def test_a_column_of_lists_keeps_its_name_in_options(tmp_path):
    nodes = FEATURES.assign(tags=[[1, 0], [1, 1], [0, 1]] * 4, v=np.eye(N, 3).tolist())
    graph = read(write(tmp_path, nodes__parquet=nodes), label_column="tags", ignore_columns=["v"])
    assert (graph.y.tolist(), graph.num_features) == (nodes["tags"].tolist(), 1)
    assert_same(read(tmp_path, graph.schema), graph)


def test_a_sheet_of_any_name_is_joined(tmp_path, expected):
    with pd.ExcelWriter(path := tmp_path / "g.xlsx") as book:
        for name, frame in {"nodes": LABELS, "edges": EDGES, "heights": FEATURES}.items():
            frame.to_excel(book, sheet_name=name, index=False)
    assert_same(read(path), expected)


@pytest.mark.parametrize("labels", [["ash", "elm", "-1"], [0, 1, 999]])
def test_a_number_far_from_the_classes_is_asked_about(tmp_path, labels):
    with pytest.raises(InputError, match=f"label '{labels[2]}'.*missing_values.*class_values"):
        read(write(tmp_path, nodes__csv=NODES.assign(label=labels * 4)))


def test_minus_one_in_an_array_may_be_a_class():
    arrays = ARRAYS | {"y": np.array([-1, 0, 1] * 4)}
    graph = read_object(arrays, class_values=[-1])
    assert (graph.num_classes, int(graph.labelled.sum())) == (3, N)
    assert_same(read_object(arrays, graph.schema), graph)


def test_unlisted_nodes_may_be_added(tmp_path):
    graph = read(write(tmp_path, nodes__csv=NODES[:9]), unlisted_ids="add")
    assert (graph.y[9:].tolist(), len(edge_weights(graph))) == ([-1] * 3, len(EDGES))


@pytest.mark.parametrize(
    "files",
    [
        {"train__txt": NODES[["id"]][:8], "test__txt": NODES[["id"]][8:]},
        {"train_idx__npy": np.arange(8), "test_idx__npy": np.arange(8, N)},
        {"train_mask__npy": np.arange(N) < 8, "test_mask__npy": np.arange(N) >= 8},
        {"train_mask__txt": "1\n" * 8 + "0\n" * 4, "test_mask__txt": "0\n" * 8 + "1\n" * 4},
        {"nodes__csv": NODES.assign(subset=["Train"] * 8 + ["Test"] * 4)},
        {"train__txt": "0 1 2 3 4 5 6 7", "test__txt": NODES[["id"]][8:]},
        {"split__json": {"train": [*range(8)], "test": [*range(8, N)]}},
        {"split__csv": NODES[["id"]].assign(set=["train"] * 8 + ["test"] * 4)},
        {"nodes__csv": None, "train__csv": NODES[:8], "test__csv": NODES[8:]},
        {"nodes__csv": NODES.assign(is_train=NODES.id < 8, is_test=NODES.id >= 8)},
    ],
    ids=lambda files: list(files)[-1],
)
def test_splits(tmp_path, expected, files):
    graph = read(write(tmp_path, **{"nodes__csv": NODES} | files))
    assert parts(graph) == [[*range(8)], [], [*range(8, N)]]
    assert torch.equal(graph.x, expected.x)


@pytest.mark.parametrize("third", [1.6e9, 1.6e12, 2001, 20240101])
def test_a_time_is_no_weight(tmp_path, third):
    edges = EDGES.assign(time=int(third) + np.arange(len(EDGES)))
    graph = read(write(tmp_path, nodes__csv=NODES, edges__csv=None, edges__txt=edges))
    assert graph.adjacency.weight is None


@pytest.mark.parametrize(
    ("text", "directed"),
    [
        ("% sym unweighted\n% 14 12 12\n{}", False),
        ("% asym unweighted\n{}", True),
        ("# Undirected graph: trees\n# FromNodeId\tToNodeId\n{}", False),
        ("{}", True),
    ],
)
def test_comments_on_direction(tmp_path, text, directed):
    rows = EDGES.to_csv(sep=" ", index=False, header=False)
    graph = read(write(tmp_path, nodes__csv=NODES, edges__csv=text.format(rows)))
    assert (bool(graph.relations), len(edge_weights(graph))) == (directed, len(EDGES))


def test_gephis_edge_columns_are_no_features(tmp_path):
    edges = EDGES.assign(Type="Undirected", Id=range(100, 114), Label=None, timeset=None)
    graph = read(write(tmp_path, nodes__csv=NODES, edges__csv=edges))
    assert (graph.relations, graph.num_features) == ([], 1)


def test_a_folder_of_parts(tmp_path, expected):
    (folder := write(tmp_path) / "nodes.parquet").mkdir()
    NODES[:5].to_parquet(folder / "part-0.snappy.parquet", index=False)
    NODES[5:].to_parquet(folder / "part-1.snappy.parquet", index=False)
    (folder / "_SUCCESS").touch()
    assert_same(read(tmp_path), expected)
    assert folder / "part-1.snappy.parquet" in source_files(tmp_path, FileOptions())


def test_a_partitioned_folder(tmp_path, expected):
    NODES.to_parquet(write(tmp_path) / "nodes.parquet", partition_cols=["label"], index=False)
    assert_same(read(tmp_path), expected)


def test_an_early_model_reads_no_further_files(tmp_path):
    trained = read(write(tmp_path, labels__csv=LABELS))
    schema = {key: value for key, value in trained.schema.items() if key != IGNORED_FILES}
    more = {"features__csv": "ragged\n1,2\n3", "train__txt": "0\n1", "test__txt": "2\n3"}
    assert_same(read(write(tmp_path, **more, scores__csv=FEATURES[:3]), schema), trained)


def test_a_model_leaves_out_the_files_that_it_was_trained_without(tmp_path):
    write(tmp_path, nodes__csv=NODES, train__txt="0\n1", test__txt="2\n3")
    trained = read(tmp_path, ignore_files=["train.txt", "test.txt"])
    assert parts(read(tmp_path, trained.schema)) == parts(trained)


ARRAYS = {"edge_index": EDGES.to_numpy().T, "x": NODES["f"].to_numpy()}


@pytest.mark.parametrize(
    ("y", "task", "result"),
    [
        (np.eye(3)[np.arange(N) % 3], "classes", [0, 1, 2] * 4),
        (np.array([[1, 0], [1, 1], [0, 0]] * 4), "multilabel", [[1, 0], [1, 1], [0, 0]] * 4),
        (np.arange(N) - 2.5, "regression", (np.arange(N) - 2.5).tolist()),
        (np.array([-1, 1] * 6), "classes", [1, 0] * 6),
        (np.array([-1, 0, 1] * 4), "classes", [-1, 0, 1] * 4),
    ],
)
def test_arrays_of_labels(y, task, result):
    graph = read_object(ARRAYS | {"y": y})
    assert (graph.task, graph.y.tolist()) == (task, result)


def test_an_unread_array_is_asked_about():
    arrays = ARRAYS | {"kind": np.arange(N) % 3, "emb": np.eye(N, 2)}
    with pytest.raises(InputError, match=r"array kind.*features.*label_column.*ignore_files"):
        read_object(arrays)
    graph = read_object(arrays, label_column="kind", features="emb")
    assert (graph.num_classes, graph.num_features) == (3, 3)
    assert read_object(arrays, ignore_files=["kind", "emb"]).num_features == 1


def test_matlab_that_expands_hugely(tmp_path):
    scipy.io.savemat(tmp_path / "g.mat", {"edges": np.zeros((2, 3_000_000))}, do_compression=True)
    with pytest.raises(InputError, match="expands to over 32 MiB"):
        read(tmp_path)


USERS = pd.DataFrame({"user_id": range(6), "label": ["a", "b"] * 3, "age": [3, 1, 2, 2, 5, 1]})
ITEMS = pd.DataFrame({"item_id": range(3), "price": [1.5, 2.5, 9]})
BOUGHT = pd.DataFrame({"user_id": [0, 1, 2, 5, 5], "item_id": [0, 0, 1, 2, 0]})
FOLLOWS = pd.DataFrame({"source": [0, 3], "target": [4, 1]})
PURCHASES = {(f"items:{item}", f"users:{user}") for user, item in BOUGHT.to_numpy()}


def test_a_table_for_each_type(tmp_path):
    graph = read(
        write(tmp_path, users__csv=USERS, items__csv=ITEMS, bought__csv=BOUGHT, edges__csv=None)
    )
    assert set(edge_weights(graph)) == PURCHASES
    assert graph.y.tolist() == [-1] * 3 + [0, 1] * 3
    assert {state["name"] for state in graph.schema["columns"]} == {"age", "price", "type"}
    assert_same(read_object(({"users": USERS, "items": ITEMS}, {"bought": BOUGHT})), graph)
    assert_same(read_object({"users": USERS, "items": ITEMS, "bought": BOUGHT}), graph)


def test_types_by_the_names_of_files_or_by_id_spaces(tmp_path_factory):
    def renamed(frame, *names):
        return frame.set_axis([*names, *frame.columns[len(names) :]], axis=1)

    by_name = write(
        tmp_path_factory.mktemp("names"),
        nodes_users__csv=renamed(USERS, "id"),
        nodes_items__csv=renamed(ITEMS, "id"),
        edges_user_buys_item__csv=renamed(BOUGHT, "src", "dst"),
        edges_user_follows_user__csv=FOLLOWS,
        edges__csv=None,
    )
    by_space = write(
        tmp_path_factory.mktemp("spaces"),
        users__csv=renamed(USERS, ":ID(Person)"),
        items__csv=renamed(ITEMS, ":ID(Product)"),
        buys__csv=renamed(BOUGHT, ":START_ID(Person)", ":END_ID(Product)"),
        follows__csv=renamed(FOLLOWS, ":START_ID(Person)", ":END_ID(Person)"),
        edges__csv=None,
    )
    for graph in map(read, (by_name, by_space)):
        assert set(edge_weights(graph)) == PURCHASES | {
            ("users:0", "users:4"),
            ("users:1", "users:3"),
        }
        assert all(word in " ".join(graph.relations) for word in ("buys", "follows"))


def test_ids_that_repeat_between_types_are_not_guessed(tmp_path):
    nodes = {"users": USERS, "items": ITEMS}
    with pytest.raises(InputError, match="Ids repeat between users, items"):
        read_object((nodes, {"likes": FOLLOWS.clip(upper=2)}))
    same_ids = {"users__csv": NODES, "items__csv": FEATURES.rename(columns={"f": "price"})}
    with pytest.raises(InputError, match="its name does not say how"):
        read(write(tmp_path, **same_ids))
