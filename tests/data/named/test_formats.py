import os
import pickle
import shutil

import pytest
import torch
from torch_geometric import datasets
from torch_geometric.utils import to_undirected

from d2gcn_pl.data.named.catalogue import NAMED_SETS, find
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.errors import InputError
from tests.data.graphs import split_lists
from tests.data.named import raw

WRITABLE = [named.name for named in NAMED_SETS if "planetoid" not in named.read.__name__]


def listing(root):
    return {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}


def assert_equals_pyg(graph, data):
    assert torch.equal(graph.x.to_dense(), data.x)
    assert torch.equal(graph.y, data.y)
    assert torch.equal(graph.adjacency.edge_index().flip(0), to_undirected(data.edge_index))
    for name, nodes in graph.splits.items():
        if f"{name}_mask" in data:
            mask = data[f"{name}_mask"].view(graph.num_nodes, -1)[:, 0]
            assert torch.equal(nodes, mask.nonzero().flatten())


@pytest.mark.parametrize("name", WRITABLE)
def test_each_set_is_read_from_its_files_and_the_root_is_left_alone(name, tmp_path):
    raw.write_raw(name, tmp_path)
    before = listing(tmp_path)
    graph = load_graph(Source(name.upper().replace("_", "-"), str(tmp_path)))
    assert listing(tmp_path) == before
    assert (graph.x.tolist(), graph.y.tolist()) == (raw.X.tolist(), raw.Y.tolist())
    assert graph.adjacency.edge_index().tolist() == [[1, 0, 2, 1, 4, 3], [0, 1, 1, 2, 3, 4]]
    assert split_lists(graph) == raw.SPLITS or not find(name).own_split


@pytest.mark.parametrize(
    ("name", "loader"),
    [
        ("Computers", lambda root: datasets.Amazon(root, "Computers")),
        ("Physics", lambda root: datasets.Coauthor(root, "Physics")),
        ("CoraFull", datasets.CoraFull),
        ("DBLP", lambda root: datasets.CitationFull(root, "DBLP")),
        ("roman_empire", lambda root: datasets.HeterophilousGraphDataset(root, "Roman-empire")),
        ("Reddit", lambda root: datasets.Reddit(f"{root}/Reddit")),
        ("Flickr", lambda root: datasets.Flickr(f"{root}/Flickr")),
    ],
)
def test_pyg_finds_the_same_graph_in_the_same_place(name, loader, tmp_path):
    raw.write_raw(name, tmp_path)
    assert_equals_pyg(load_graph(Source(name, str(tmp_path))), loader(str(tmp_path))[0])


@pytest.mark.filterwarnings("ignore:dtype.*align should be")  # PyG's plain unpickling
@pytest.mark.parametrize(
    ("name", "loader"),
    [
        ("Cora", datasets.Planetoid),
        ("CiteSeer", datasets.Planetoid),
        ("Photo", datasets.Amazon),
        ("tolokers", datasets.HeterophilousGraphDataset),
    ],
)
def test_real_sets_equal_pygs(name, loader, real_data, tmp_path):
    shutil.copytree(real_data / name / "raw", tmp_path / name / "raw")
    before = listing(tmp_path)
    graph = load_graph(Source(name, str(tmp_path), normalize_features=False))
    assert listing(tmp_path) == before
    assert_equals_pyg(graph, loader(str(tmp_path), name)[0])


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "normalized"),
    [("PubMed", 19_717, 44_324, True), ("CS", 18_333, 81_894, False)],
)
def test_real_words_stay_sparse(name, nodes, edges, normalized, real_data):
    graph = load_graph(Source(name, str(real_data)))
    assert (graph.num_nodes, len(graph.adjacency.indices)) == (nodes, 2 * edges)
    assert graph.x.is_sparse_csr
    assert torch.allclose(graph.x @ torch.ones(graph.num_features), torch.ones(1)) == normalized


def test_index_picks_an_official_split(tmp_path):
    raw.write_raw("tolokers", tmp_path)
    graph = load_graph(Source("tolokers", str(tmp_path), split=SplitOptions(index=1)))
    assert split_lists(graph) == {"train": [0, 1], "val": [2], "test": [3, 4]}


@pytest.mark.parametrize("name", ["Photo", "tolokers", "ogbn-arxiv", "Reddit", "Flickr"])
def test_a_cut_file_is_reported_even_after_a_good_load(name, tmp_path):
    path = raw.write_raw(name, tmp_path)[0]
    load_graph(Source(name, str(tmp_path)))
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=f"Cannot read {name}"):
        load_graph(Source(name, str(tmp_path)))


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "Cora/raw").mkdir(parents=True)
    for file in find("Cora").files:
        (tmp_path / "Cora" / file).write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(InputError, match=r"asks to run \w+\.mkdir"):
        load_graph(Source("Cora", str(tmp_path)))
    assert not (tmp_path / "ran").exists()
