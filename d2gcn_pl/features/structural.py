"""The encoder that computes features from the edges, for graphs that have no others.

One feature is the node's degree. For the rest, each node gets random signs from a hash of its id,
and its features are the averages of those signs over short random walks from it. This is a random
projection of the random-walk matrix, so nodes of one community get similar features.

The projection is not fitted. A node therefore keeps its features as the graph grows, and a new node
gets features like its neighbours'. The features of an unrelated graph would mean nothing to the
model, so such a graph is refused.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import Block, Encoder, NumberColumn
from d2gcn_pl.features.numbers import fit_numbers, restore_numbers
from d2gcn_pl.graph import Adjacency

_HASH_KEYS = ("d2gcn structure0", "d2gcn structure1")  # each hash gives 64 features
_STEPS = 4
_LANDMARKS = 128


@dataclass(frozen=True)
class Structure:
    """A graph's edges and node ids, and what fitting and transforming both compute from them."""

    adjacency: Adjacency
    ids: pa.Array

    @cached_property
    def hashes(self) -> list[np.ndarray]:
        """Two independent uint64 hashes of each id."""
        ids = self.ids.to_numpy(zero_copy_only=False)
        return [pd.util.hash_array(ids, hash_key=key, categorize=False) for key in _HASH_KEYS]

    @cached_property
    def tags(self) -> np.ndarray:
        """A hash of each id in 53 bits, which is as many as JSON keeps exactly."""
        return (self.hashes[0] >> np.uint64(11)).astype(np.int64)

    @cached_property
    def walk(self) -> sp.csr_array:
        """The transition matrix of a random walk."""
        degree = self.adjacency.degree.numpy()
        chances = np.repeat(1 / np.maximum(degree, 1).astype(np.float32), degree)
        return self.adjacency.to_scipy(chances)

    @cached_property
    def log_degree(self) -> NumberColumn:
        return NumberColumn("The degree", np.log1p(self.adjacency.degree.double().numpy()))


class StructuralEncoder(Encoder[Structure]):
    """The state holds the degree's encoder, and sampled edges by which to recognise the graph."""

    @classmethod
    def fit(cls, data: Structure, notes: list[str]) -> Self:
        walk = data.walk
        sample = np.linspace(0, walk.nnz - 1, min(_LANDMARKS, walk.nnz)).astype(np.int64)
        rows = np.searchsorted(walk.indptr, sample, side="right") - 1
        landmarks = [data.tags[rows].tolist(), data.tags[walk.indices[sample]].tolist()]
        return cls({"degree": fit_numbers(data.log_degree, notes).state, "landmarks": landmarks})

    def transform(self, data: Structure, notes: list[str]) -> list[Block]:
        self._check_same_graph(data)
        notes.append("Features are computed from the edges: degrees and random-walk embeddings.")
        degree = restore_numbers(self.state["degree"]).transform(data.log_degree, notes)
        return [*degree, *(_walk_averages(data.walk, hashes) for hashes in data.hashes)]

    def feature_names(self) -> list[str]:
        return ["degree", *(f"random walks {number}" for number in range(64 * len(_HASH_KEYS)))]

    def _check_same_graph(self, data: Structure) -> None:
        order = data.tags.argsort()
        wanted = np.array(self.state["landmarks"], np.int64)
        ends = order[np.searchsorted(data.tags, wanted, sorter=order) % len(order)]
        rows, columns = ends[:, (data.tags[ends] == wanted).all(0)]
        kept = np.count_nonzero(data.walk[rows, columns]) if len(rows) else 0
        if 2 * kept < wanted.shape[1]:
            raise InputError(
                "The model's features were made from the ids and edges of the graph it was trained "
                f"on, and this graph has only about {kept / wanted.shape[1]:.0%} of those edges; "
                "give that graph with the new nodes and edges added, or train again."
            )


def _walk_averages(walk: sp.csr_array, hashes: np.ndarray) -> np.ndarray:
    bits = np.unpackbits(hashes.astype("<u8").view(np.uint8)).reshape(-1, 64)
    reached = np.where(bits, np.float32(1), np.float32(-1))
    total = np.zeros_like(reached)
    for step in range(_STEPS):
        reached = walk @ reached
        if step:  # the first step is mostly noise
            total += _unit_rows(reached)
    return _unit_rows(total)


def _unit_rows(x: np.ndarray) -> np.ndarray:
    """Scale each row to a mean square of 1."""
    size = np.sqrt(np.einsum("ij,ij->i", x, x) / x.shape[1])
    return x / np.maximum(size, 1e-12)[:, None]
