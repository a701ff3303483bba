import errno
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

from d2gcn_pl.data import matrices
from d2gcn_pl.data.store import MANIFEST, open_store, write_store
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from tests.data.graphs import assert_same, dense_adjacency, random_graph, split_lists

VERSION_1 = Path(__file__).parent / "stores_v1"
WORDS = [f"nœud {node}" for node in range(30)]


@pytest.fixture
def store(tmp_path):
    write_store(random_graph(), tmp_path / "store")
    return tmp_path / "store"


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("edges", [0, 60])
def test_a_graph_comes_back_as_it_was(tmp_path, monkeypatch, sparse, edges):
    monkeypatch.setattr(matrices, "CHUNK_VALUES", 35)
    graph = replace(random_graph(edges=edges, sparse=sparse), schema={"a": [1.5]}, notes=["é"])
    write_store(graph, tmp_path)
    opened = open_store(tmp_path)
    assert_same(opened, graph)
    assert (opened.ids, opened.store, opened.nonnegative) == (None, tmp_path, False)


@pytest.mark.parametrize(
    "ids",
    [
        np.arange(30) * 2**40,
        np.array(WORDS),
        np.array(WORDS, dtype=object),
        pa.array(WORDS, pa.large_string()),
        pa.chunked_array([WORDS[:7], WORDS[7:]]),
    ],
)
def test_ids_come_back(tmp_path, ids):
    write_store(replace(random_graph(), ids=ids), tmp_path)
    assert open_store(tmp_path).ids.tolist() == pa.array(ids).tolist()


def test_a_store_is_scanned_only_once_a_file_was_edited(tmp_path, monkeypatch):
    graph = replace(random_graph(), x=torch.zeros(30, 2**16))
    write_store(graph, tmp_path)
    expected = graph.fingerprint
    with monkeypatch.context() as patch:
        patch.setattr(Graph.checksum, "func", None)  # so that a scan would fail
        assert open_store(tmp_path).fingerprint == expected
    os.utime(tmp_path / "x.npy")
    assert open_store(tmp_path).fingerprint == expected
    write_store(graph, tmp_path)
    np.load(tmp_path / "x.npy", mmap_mode="r+")[1, 0] = 1  # between the blocks that opening checks
    assert open_store(tmp_path).fingerprint != expected


def test_a_store_has_the_fingerprint_of_what_it_holds(tmp_path):
    graph = random_graph()
    write_store(graph, tmp_path, half=True)
    assert open_store(tmp_path).fingerprint == replace(graph, x=graph.x.half()).fingerprint
    assert open_store(tmp_path).fingerprint != graph.fingerprint


def test_a_changed_graph_no_longer_claims_its_store(store):
    changed = replace(open_store(store), x=torch.ones(30, 1))
    assert (changed.store, changed.nonnegative) == (None, True)


def test_writing_to_an_opened_graph_leaves_the_files_alone(store):
    open_store(store).x.zero_()
    assert_same(open_store(store), random_graph())


def test_arrays_beyond_memory_are_mapped_read_only(store, monkeypatch):
    load = np.load

    def without_room_for_copies(path, mmap_mode, **_):
        if mmap_mode == "c":
            raise OSError(errno.ENOMEM, "Cannot allocate memory")
        return load(path, mmap_mode)

    monkeypatch.setattr(np, "load", without_room_for_copies)
    assert_same(open_store(store), random_graph())


def test_a_store_can_be_rewritten_from_itself_in_half_precision(store):
    write_store(open_store(store), store, half=True)
    torch.testing.assert_close(open_store(store).x, random_graph().x.half(), rtol=0, atol=0)
    assert list(store.parent.iterdir()) == [store]


def test_overflow_is_refused_and_the_old_store_stays(store):
    graph = random_graph()
    graph.x[9, 2] = -70_000
    with pytest.raises(InputError, match="Feature 2 reaches -70000"):
        write_store(graph, store, half=True)
    assert_same(open_store(store), random_graph())
    assert list(store.parent.iterdir()) == [store]


def test_a_full_disk_leaves_the_old_store(store, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "save", full)
    with pytest.raises(InputError, match="No space left"):
        write_store(random_graph(seed=1), store)
    assert_same(open_store(store), random_graph())
    assert list(store.parent.iterdir()) == [store]


@pytest.mark.parametrize("target", [".", "store", "store/thesis.txt"])
def test_other_files_are_never_overwritten(store, target):
    (store / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match=r"not a store|would delete thesis\.txt"):
        write_store(random_graph(), store.parent / target)
    assert (store / "thesis.txt").read_text() == "mine"


@pytest.mark.parametrize("name", [MANIFEST, "x.npy", "indices.npy", "val.npy"])
@pytest.mark.parametrize(
    "damage", [lambda old: old[:-8], lambda old: b"", lambda old: old[:-8] + b"\xff" * 8]
)
def test_damage_is_reported(store, name, damage):
    (store / name).write_bytes(damage((store / name).read_bytes()))
    with pytest.raises(InputError, match="is damaged"):
        open_store(store)


@pytest.mark.parametrize(("name", "message"), [(MANIFEST, "not a store"), ("y.npy", "is damaged")])
def test_a_missing_file_is_reported(store, name, message):
    (store / name).unlink()
    with pytest.raises(InputError, match=message):
        open_store(store)


def test_a_newer_format_is_named(store):
    (store / MANIFEST).write_text(json.dumps({"version": 99}))
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        open_store(store)


def test_version_1_stores_still_open():
    dense, sparse = (open_store(VERSION_1 / name) for name in ("dense", "sparse"))
    assert dense.x.dtype == torch.float16
    assert dense.x.tolist() == [[1, -2], [0.5, 0], [3, 4]]
    assert dense.ids.tolist() == ["007", "7", "é"]
    assert dense_adjacency(dense).tolist() == [[0, 2, 0], [2, 0, 0.5], [0, 0.5, 0]]
    assert sparse.x.is_sparse_csr
    assert torch.equal(sparse.x.to_dense(), torch.eye(3, 200))
    assert sparse.ids.tolist() == [10, 20, 30]
    assert dense_adjacency(sparse).tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    for graph in (dense, sparse):
        assert (graph.y.tolist(), graph.class_names) == ([1, -1, 0], ["cat", "dog"])
        assert split_lists(graph) == {"train": [0], "val": [], "test": [2]}
        assert (graph.schema, graph.notes) == ({"columns": ["a"]}, ["A note."])
        assert graph.nonnegative == (graph is sparse)
        assert graph.has_own_split
    assert dense.fingerprint != sparse.fingerprint
