from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
import torch

from d2gcn_pl import hashing
from d2gcn_pl.graph import Adjacency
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
