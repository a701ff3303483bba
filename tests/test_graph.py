from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
import torch

from d2gcn_pl import hashing
from d2gcn_pl.data.store import open_store
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.inference.trained_nodes.record import Record
from tests.data.graphs import random_graph


def test_neighbours_are_sorted_even_if_scipy_leaves_them_unsorted(monkeypatch):
    """The stand-in returns each row backwards, since SciPy 1.13.0 returns them in any order."""
    maximum = sp.csr_array.maximum

    def unsorted(matrix, other):
        matrix = maximum(matrix, other)
        order = np.lexsort((-matrix.indices, matrix.tocoo().row))
        parts = matrix.data[order], matrix.indices[order], matrix.indptr
        return sp.csr_array(parts, shape=matrix.shape)

    monkeypatch.setattr(sp.csr_array, "maximum", unsorted)
    edges, weight = torch.tensor([[0, 0, 2, 3], [3, 1, 0, 1]]), torch.tensor([3.0, 1, 2, 4])
    adjacency = Adjacency.from_edges(edges, 4, weight)
    assert adjacency.indices.tolist() == [1, 2, 3, 0, 3, 0, 0, 1]
    assert adjacency.weight.tolist() == [1, 2, 3, 1, 4, 2, 3, 4]


def key_of(text):
    """The definition of a key, in Python's own integers."""

    def mix(word):
        word = (word + 0x9E3779B97F4A7C15) % 2**64
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        return word ^ word >> 31

    key = mix(sum(mix(256 * place + byte) for place, byte in enumerate(text.encode())))
    return key - 2**64 * (key >= 2**63)


NUMBERS = [7 * node - 14 for node in range(30)]
WORDS = ["", "007", "ab", "ba", *(f"nœud {node}" for node in range(26))]


@pytest.mark.parametrize(
    "ids",
    [
        np.array(NUMBERS),
        np.array(NUMBERS, np.int32),
        np.array(NUMBERS).astype(str),
        pa.array(NUMBERS),
        np.array(WORDS),
        np.array([7, *WORDS[1:]], dtype=object),
        pa.array(["x", *WORDS], pa.large_string())[1:],
        pa.chunked_array([WORDS[:9], WORDS[9:]]),
    ],
)
def test_a_key_depends_only_on_the_text_of_the_id(ids, monkeypatch):
    monkeypatch.setattr(hashing, "_IDS_AT_ONCE", 7)
    texts = map(str, ids.tolist() if isinstance(ids, np.ndarray) else ids.to_pylist())
    keys = replace(random_graph(), ids=ids).keys
    assert keys.dtype == torch.int64
    assert keys.tolist() == list(map(key_of, texts))
    assert len(keys.unique()) == 30


def test_a_graph_without_ids_has_no_keys():
    assert random_graph().keys is None


def test_the_fingerprint_covers_all_but_the_notes():
    graph = random_graph()
    lists, splits = graph.adjacency, graph.splits
    changes = [
        {},
        {"schema": {"mean": [1]}},
        {"schema": {"mean": [1000]}},
        {"ids": np.array(WORDS)},
        {"ids": np.array(WORDS[::-1])},
        {"class_names": ["0", "1", "two"]},
        {"x": graph.x.reshape(5, 30)},
        {"y": graph.y.flip(0)},
        {"adjacency": replace(lists, weight=None)},
        {"adjacency": replace(lists, weight=lists.weight * 2)},
        {
            "splits": splits
            | {"val": torch.cat([splits["val"], splits["test"]]), "test": graph.y[:0]}
        },
    ]
    fingerprints = {replace(graph, **change).fingerprint for change in changes}
    assert len(fingerprints) == len(changes)
    assert all(0 <= fingerprint < 2**63 for fingerprint in fingerprints)
    assert replace(graph, notes=["A note."]).fingerprint == graph.fingerprint


def test_the_fingerprint_covers_every_value_of_a_large_graph():
    graph = replace(random_graph(), x=torch.zeros(30, 2**20, dtype=torch.float16))
    before = graph.fingerprint
    graph.x[0, 100_000] = 1
    assert replace(graph).fingerprint != before


def test_stored_hashes_never_change():
    graph = open_store(Path(__file__).parent / "data/stores_v1/dense")
    record = Record.of(graph)
    assert (graph.fingerprint, record.rows[0].item(), record.traits[:, 0, 0].tolist()) == (
        1711162256114134420,
        7369016433249102673,
        [8087718400954534353, 2455688684692093316, -3514610766422323345],
    )
