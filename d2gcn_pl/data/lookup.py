"""Finding a few nodes by their ids, in time that does not grow with the graph."""

from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.graph import Graph
from d2gcn_pl.hashing import hash_ids

_sorted_keys: WeakKeyDictionary[Graph, tuple[np.ndarray, np.ndarray]] = WeakKeyDictionary()


def ids_of(graph: Graph, nodes: np.ndarray) -> pa.Array:
    """The ids of ``nodes``, as text."""
    ids = nodes if graph.ids is None else graph.ids.take(nodes)
    ids = pa.array(ids) if isinstance(ids, np.ndarray) else ids
    return (ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids).cast(pa.string())


def find_nodes(graph: Graph, ids: pa.Array) -> np.ndarray:
    """The number of the node with each text id, or -1. The first call sorts the ids' hashes."""
    if graph.keys is None:
        is_number = pc.match_substring_regex(ids, "^[0-9]{1,10}$")
        guesses = pc.if_else(is_number, ids, "0").cast(pa.int64()).to_numpy() % graph.num_nodes
    else:
        if graph not in _sorted_keys:
            order = graph.keys.numpy().argsort()
            _sorted_keys[graph] = graph.keys.numpy()[order], order
        keys, order = _sorted_keys[graph]
        guesses = order[keys.searchsorted(hash_ids(ids).numpy()) % len(keys)]
    is_right = pc.equal(ids_of(graph, guesses), ids).to_numpy(zero_copy_only=False)
    return np.where(is_right, guesses, -1)


def distinct(numbers: np.ndarray) -> np.ndarray:
    """``np.unique`` by sorting, which is many times as fast as its hash table on whole numbers."""
    ordered = np.sort(numbers, axis=None)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
