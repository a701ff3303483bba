"""Deciding whether the order of an edge's two ends means anything."""

from collections.abc import Iterable

import numpy as np

from d2gcn_pl.data.reading import Reading
from d2gcn_pl.graph import DIRECTED

_DEVIATIONS = 5


def is_directed(
    ends: np.ndarray,
    num_pairs: int,
    values: list[np.ndarray],
    id_orders: Iterable[np.ndarray],
    stated: bool | None,
    reading: Reading,
) -> tuple[bool, str]:
    """Return whether to keep the direction of some edges, and why, if that was judged here.

    Args:
        ends: ``[2, E]`` node numbers, with no self-loops.
        num_pairs: How many distinct pairs of nodes the edges join, whatever their direction.
        values: The edges' columns, other than their weights, as numbers.
        id_orders: For each way to sort the user's ids, a sort key for each node.
        stated: What the format says, if it does.
        reading: Its schema decides if it has one, and failing that its ``directed``.
    """
    if reading.schema is not None:
        return reading.schema.get(DIRECTED, False), ""
    if reading.directed != "auto":
        return bool(reading.directed), ""
    if stated is False:
        return False, "The format says that the graph is undirected"
    if not num_pairs:
        return False, ""
    source, target = ends
    if len(source) >= 2 * num_pairs == _count_distinct(source.astype(np.int64) << 32 | target):
        if not values or has_mirror(ends, values).all():
            return False, "Every edge is listed in both directions"
    elif not stated and any((keys[source] < keys[target]).all() for keys in id_orders):
        # Two things explain that order as well: sources and targets that are different nodes,
        # and repeated events, which nobody would have sorted without losing who acted on whom.
        is_bipartite = not np.isin(source, target).any()
        if not is_bipartite and not (values and len(source) > num_pairs):
            return False, "Every edge has the smaller id first"
    return True, "Nothing shows that the edges are undirected"


def is_lopsided(ends: np.ndarray) -> bool:
    """Whether nodes' incoming and outgoing edges are less balanced than coin flips would make them.

    If they are not, counting the two apart would only give a network noise to learn by heart.
    """
    outgoing, incoming = (np.bincount(end, minlength=ends.max(initial=0) + 1) for end in ends)
    total = (outgoing + incoming)[linked := outgoing + incoming > 0]
    excess = np.sum(np.square(outgoing - incoming)[linked] / total - 1)
    return bool(excess > _DEVIATIONS * np.sqrt(np.sum(2 - 2 / total)))


def has_mirror(ends: np.ndarray, values: list[np.ndarray]) -> np.ndarray:
    """Mark the edges that are also listed the other way round, with the same values."""
    from pandas import Series
    from pandas.util import hash_array

    rows = hash_array(ends.min(0).astype(np.int64) << 32 | ends.max(0))
    for column in values:
        rows = hash_array(rows ^ hash_array(column))
    rows = rows << 1 | (ends[0] < ends[1])
    return Series(rows ^ 1).isin(rows).to_numpy()


def _count_distinct(keys: np.ndarray) -> int:
    keys.sort()
    return 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))
