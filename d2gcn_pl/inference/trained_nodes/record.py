"""What a checkpoint keeps of the graph of one fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.data.signatures import has_serial_ids, row_hashes, traits
from d2gcn_pl.graph import UNLABELLED, Graph, Split
from d2gcn_pl.hashing import mix

SAMPLED_EDGES = 1024


@dataclass(frozen=True, eq=False)
class Record:
    """Plain data. It covers the other nodes too, to tell them from edited training nodes."""

    fingerprint: int
    trained: Tensor  # bool [N]: in this fit, or in one that it started from
    keys: Tensor | None  # int64 [N]: the hashes of the ids, if the graph has ids
    serial_ids: bool
    rows: Tensor  # int64 [N]: the hashes of the features
    labels: Tensor  # int16 [N]: see label_codes
    edges: Tensor  # int32 [2, S]: a sample, which confirms that nodes were matched rightly
    traits: Tensor  # int64 [3, 2, S]: the weaker hashes of those edges' ends
    splits: dict[Split, Tensor] | None = None  # if the fit did not use the graph's own
    split_fingerprint: int | None = None  # of the graph with those splits

    @classmethod
    def of(cls, graph: Graph) -> Self:
        trained = torch.zeros(graph.num_nodes, dtype=torch.bool)
        trained[graph.splits["train"]] = True
        rows, edges = row_hashes(graph.x), _sample_edges(graph)
        nodes, places = np.unique(edges.ravel(), return_inverse=True)
        of_ends = np.stack([trait[places] for trait in traits(graph, rows, nodes)])
        return cls(
            graph.fingerprint,
            trained,
            graph.keys,
            has_serial_ids(graph),
            torch.from_numpy(rows),
            label_codes(graph),
            torch.from_numpy(edges).int(),
            torch.from_numpy(of_ends.reshape(len(of_ends), *edges.shape)),
        )

    def is_of(self, graph: Graph) -> bool:
        return graph.fingerprint in (self.fingerprint, self.split_fingerprint)


def label_codes(graph: Graph) -> Tensor:
    """An int16 for each node that is equal for equal labels: the class, or else a hash."""
    if graph.task in ("classes", "embeddings"):
        return graph.y.short()
    y = graph.y.numpy()
    words = np.packbits(y > 0, axis=1).T if y.ndim == 2 else [y.view(np.uint32)]
    hashes = np.zeros(len(y), np.uint64)
    for column in words:
        hashes = mix(hashes ^ column)
    codes = torch.from_numpy((hashes >> np.uint64(49)).astype(np.int16))
    return codes.where(graph.labelled, UNLABELLED)


def _sample_edges(graph: Graph) -> np.ndarray:
    indptr, indices = graph.adjacency.indptr.numpy(), graph.adjacency.indices.numpy()
    count = min(len(indices), 2 * SAMPLED_EDGES)  # each edge is listed in both directions
    entries = np.random.default_rng(0).choice(len(indices), count, replace=False)
    edges = np.stack([indptr.searchsorted(entries, "right") - 1, indices[entries]])
    return edges[:, edges[0] < edges[1]]
