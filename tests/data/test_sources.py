import pickle
import subprocess
import sys
from dataclasses import replace

import networkx as nx
import pytest
import torch

from d2gcn_pl.data import sources
from d2gcn_pl.data.files import read_files
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.data.store import open_store, write_store
from d2gcn_pl.data.synthetic import SyntheticOptions, generate
from d2gcn_pl.errors import InputError
from d2gcn_pl.loading.neighbor_sampler import NeighborSampler
from tests.data.graphs import assert_same, random_graph


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "nodes.csv").write_text("id,label,f\na,x,1\nb,y,2\nc,x,4\nd,y,3\n")
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,d\n")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("Corra", "did you mean Cora"),
        ("ogb-arxiv", "did you mean ogbn-arxiv"),
        ("synthetik", "did you mean synthetic"),
        ("no/such/folder", "the names are Cora, CiteSeer"),
        ("~nobody-at-all/x", "the names are"),
        pytest.param("x" * 5000, "the names are", id="long"),
        ("", "the names are"),
    ],
)
def test_an_unknown_name_gets_suggestions(name, remedy):
    with pytest.raises(InputError, match=remedy):
        load_graph(Source(name))


@pytest.mark.parametrize("name", ["synthetic", "cora", "ogbn-arxiv"])
@pytest.mark.parametrize("file", ["", "nodes.csv", "raw/mine.csv"])
def test_a_name_that_is_also_a_users_path_is_refused(tmp_path, monkeypatch, name, file):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sources, "raw_files", None)  # so that nothing can be downloaded
    (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name / file).touch()
    with pytest.raises(InputError, match=f"both the .* and your own .* write ./{name} for yours"):
        load_graph(Source(name))


def test_a_public_sets_own_folder_is_no_conflict(real_data, monkeypatch):
    monkeypatch.chdir(real_data)
    assert load_graph(Source("Cora", ".")).num_nodes == 2708


def test_a_split_by_count_replaces_a_stores_own_and_leaves_it_mapped(tmp_path):
    graph = random_graph(nodes=3000)
    write_store(replace(graph, splits=dict(graph.splits)), tmp_path)
    own = load_graph(Source(tmp_path))
    drawn = load_graph(Source(tmp_path, split=SplitOptions(per_class=2)))
    assert drawn.y[drawn.splits["train"]].bincount().tolist() == [2, 2, 2]
    assert (own.has_own_split, drawn.has_own_split) == (True, False)
    assert drawn.fingerprint != own.fingerprint
    sent_to_a_worker = pickle.dumps(NeighborSampler(drawn, [(2, 0)], 0, 0, True))
    assert len(sent_to_a_worker) < drawn.x.nbytes


@pytest.mark.parametrize("own", [False, True])
def test_identity_and_kind_of_split_outlast_the_cache_and_a_store(folder, own):
    if own:
        (folder / "nodes.csv").write_text(
            "id,label,f,split\na,x,1,train\nb,y,2,train\nc,x,4,val\nd,y,3,test\n"
        )
    source = Source(folder, largest_component=True)
    direct = read_files(folder, FileOptions(), Reading())
    direct = load_graph(Source(direct, largest_component=True))
    write_store(direct, folder / "store")
    others = load_graph(source), load_graph(source, direct.schema), open_store(folder / "store")
    for graph in (direct, *others):
        assert (graph.fingerprint, graph.has_own_split) == (direct.fingerprint, own)


def test_every_setting_of_a_cached_graph_counts(monkeypatch):
    monkeypatch.setattr(sources, "MIN_CACHED_VALUES", 0)
    plain = Source("Synthetic", synthetic=SyntheticOptions(100, 1))
    assert_same(load_graph(plain), generate(plain.synthetic))
    changes = [
        {},
        {"synthetic": SyntheticOptions(100, 1, seed=1)},
        {"split": SplitOptions(seed=1)},
        {"largest_component": True},
        {"normalize_features": True},
    ]
    assert len({load_graph(replace(plain, **change)).store for change in changes}) == len(changes)


def test_a_store_is_used_in_place_unless_it_is_transformed(tmp_path):
    write_store(random_graph(edges=20), tmp_path)
    assert load_graph(Source(tmp_path)).store == tmp_path
    settings = {"largest_component": True, "normalize_features": True}
    expected = load_graph(Source(random_graph(edges=20), **settings))
    assert expected.num_nodes < 30
    assert_same(load_graph(Source(str(tmp_path), **settings)), expected)


def test_new_graphs_are_normalised_as_the_trained_one_was():
    trained = load_graph(Source(random_graph(), normalize_features=True))
    new = load_graph(Source(random_graph(seed=1)), trained.schema)
    torch.testing.assert_close(new.x.abs().sum(1), torch.ones(30))


def test_a_store_with_other_features_than_the_models_is_refused(tmp_path):
    graph = replace(random_graph(), schema={"mean": [1]})
    graph = load_graph(Source(graph, normalize_features=True))
    write_store(graph, tmp_path)
    assert load_graph(Source(tmp_path), graph.schema).store == tmp_path
    with pytest.raises(InputError, match="not encoded as in training"):
        load_graph(Source(tmp_path), {**graph.schema, "mean": [2]})
    with pytest.raises(InputError, match="holds normalised features"):
        load_graph(Source(tmp_path), {"mean": [1]})


def test_a_graph_object_is_validated():
    with pytest.raises(InputError, match="has label 7"):
        load_graph(Source(replace(random_graph(), y=torch.full((30,), 7))))


def test_a_users_files_are_read_again_once_they_change(folder):
    source = Source(str(folder), largest_component=True)
    first = load_graph(source)
    assert first.ids.tolist() == ["a", "b", "d"]
    assert load_graph(source).store == first.store
    assert torch.equal(load_graph(source, first.schema).x, first.x)
    (folder / "edges.csv").write_text("source,target\na,c\n")
    assert load_graph(source).ids.tolist() == ["a", "c"]


def test_files_can_follow_a_model_that_was_not_trained_on_files(folder):
    trained = load_graph(Source(random_graph(), normalize_features=True))
    assert load_graph(Source(folder), trained.schema).schema["rows_normalized"]


def test_other_objects_go_to_their_reader():
    network = nx.path_graph(5)
    nx.set_node_attributes(network, {node: node % 2 for node in network}, "label")
    assert load_graph(Source(network)).adjacency.degree.tolist() == [1, 2, 2, 2, 1]


@pytest.mark.slow
def test_a_warm_load_imports_no_heavy_library(real_data):
    load_graph(Source("Cora", str(real_data)))
    script = (
        "import sys; from d2gcn_pl.data.sources import Source, load_graph;"
        "load_graph(Source('cora', sys.argv[1]));"
        "print({'torch_geometric', 'pandas', 'pyarrow', 'networkx'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, real_data], text=True)
    assert printed.strip() == "set()"


def test_settings_that_the_graph_ignores_are_reported(tmp_path, caplog):
    small, files = SyntheticOptions(num_nodes=200), FileOptions(label_column="kind")
    graph = load_graph(Source("synthetic", synthetic=small))
    write_store(graph, tmp_path / "store")
    assert "no effect" not in caplog.text
    load_graph(Source("synthetic", synthetic=small, files=files))
    assert caplog.messages[-1].endswith("a generated graph: data.files.label_column.")
    load_graph(Source(graph, files=files))
    assert caplog.messages[-1].endswith("a graph object: data.files.label_column.")
    load_graph(Source(tmp_path / "store", synthetic=small, files=files))
    assert caplog.messages[-1].endswith("label_column, data.synthetic.num_nodes.")


def test_file_settings_are_reported_for_a_named_set(real_data, caplog):
    load_graph(Source("Cora", str(real_data), files=FileOptions(encoding="cp1252")))
    assert "no effect on Cora: data.files.encoding." in caplog.text


def test_a_task_or_direction_that_cannot_apply_is_reported(caplog):
    graph = load_graph(Source("synthetic", task="regression", directed=True))
    assert (graph.task, graph.relations) == ("regression", ["in", "out"])
    assert load_graph(Source(graph, directed=False)).directed
    assert "data.directed has no effect" in caplog.text
    with pytest.raises(InputError, match="the graph's task is regression"):
        load_graph(Source(graph, task="classes"))
