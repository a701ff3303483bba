"""Counting the triangles at each node, which message passing cannot do for itself."""

import numpy as np

from d2gcn_kernels.cpu.compiler import kernel
from d2gcn_pl.graph import Adjacency

MAX_SCANNED = 128


def count_triangles(adjacency: Adjacency) -> np.ndarray:
    """Count each node's triangles, whatever their edges' direction, in time linear in the edges.

    If both ends of an edge have over ``MAX_SCANNED`` neighbours, the number that they share is
    estimated from that many, evenly spaced.
    """
    counts = np.zeros(adjacency.num_nodes)
    marks = np.zeros(adjacency.num_nodes, np.uint8)
    _add_shared(adjacency.indptr.numpy(), adjacency.indices.numpy(), MAX_SCANNED, marks, counts)
    return counts / 2


@kernel
def _add_shared(
    indptr: np.ndarray, indices: np.ndarray, most: int, marks: np.ndarray, counts: np.ndarray
) -> None:
    """For each edge, look up the shorter neighbour list in the longer, and credit both ends."""
    for node in range(len(counts)):
        own = indices[indptr[node] : indptr[node + 1]]
        for other in own:
            marks[other] = 1
        for other in own:
            start, size = indptr[other], indptr[other + 1] - indptr[other]
            if (size, other) < (len(own), node):
                step, found, scanned = (size - 1) // most + 1, 0, 0
                for entry in range(start, start + size, step):
                    found += marks[indices[entry]]
                    scanned += 1
                counts[node] += found * size / scanned
                counts[other] += found * size / scanned
        for other in own:
            marks[other] = 0
