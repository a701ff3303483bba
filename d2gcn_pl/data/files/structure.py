"""Features made from the edges, for graphs that have no others.

Each node gets random signs from a hash of its id, and its features are their averages over short
random walks (a random projection of the walk's matrix). Nodes of one community end up close.
Nothing is fitted, so a node keeps its features as the graph grows, and a new one falls in among
its neighbours. Another graph's features mean nothing to the model, so it is refused.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from d2gcn_pl.data.files.columns import number_blocks
from d2gcn_pl.data.files.scaling import Spec, fit_column
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Adjacency

_HASH_KEYS = ("d2gcn structure0", "d2gcn structure1")  # 64 features each
_STEPS = 4
_LANDMARKS = 128


def structural_features(
    adjacency: Adjacency, ids: pa.Array, spec: Spec | None
) -> tuple[Spec, list[np.ndarray]]:
    """The description, fitted unless ``spec`` gives it, and the blocks of features."""
    names = ids.to_numpy(zero_copy_only=False)
    hashes = [pd.util.hash_array(names, hash_key=key, categorize=False) for key in _HASH_KEYS]
    tags = (hashes[0] >> np.uint64(11)).astype(np.int64)  # as many bits as JSON keeps
    degree, indices = adjacency.degree.numpy(), adjacency.indices.numpy()
    chances = np.repeat(1 / np.maximum(degree, 1).astype(np.float32), degree)
    walk = sp.csr_array((chances, indices, adjacency.indptr.numpy()), (len(ids), len(ids)))
    log_degree = np.log1p(degree.astype(np.float64))
    if spec is None:
        spec = {"degree": fit_column(log_degree), "landmarks": _landmarks(walk, tags)}
    else:
        _check_same_graph(walk, tags, spec["landmarks"])
    blocks = [_walk_averages(walk, bits) for bits in hashes]
    return spec, [*number_blocks(spec["degree"], log_degree), *blocks]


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
    """Rows with a mean square of 1."""
    size = np.sqrt(np.einsum("ij,ij->i", x, x) / x.shape[1])
    return x / np.maximum(size, 1e-12)[:, None]


def _landmarks(walk: sp.csr_array, tags: np.ndarray) -> list[list[int]]:
    """A sample of the edges, by which to know the graph again."""
    at = np.linspace(0, walk.nnz - 1, min(_LANDMARKS, walk.nnz)).astype(np.int64)
    rows = np.searchsorted(walk.indptr, at, side="right") - 1
    return [tags[rows].tolist(), tags[walk.indices[at]].tolist()]


def _check_same_graph(walk: sp.csr_array, tags: np.ndarray, landmarks: list[list[int]]) -> None:
    order = tags.argsort()
    wanted = np.array(landmarks, np.int64)
    ends = order[np.searchsorted(tags, wanted, sorter=order) % len(tags)]
    rows, columns = ends[:, (tags[ends] == wanted).all(0)]
    kept = np.count_nonzero(walk[rows, columns]) if len(rows) else 0
    if 2 * kept < wanted.shape[1]:
        raise InputError(
            "The model's features were made from the ids and edges of the graph it was trained on, "
            f"and this graph has only about {kept / wanted.shape[1]:.0%} of those edges; give that "
            "graph with the new nodes and edges added, or train again."
        )
