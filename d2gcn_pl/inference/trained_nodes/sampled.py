"""What checkpoints of formats 1 and 2 keep of their graph: a checksum, and some training nodes."""

import hashlib
import json
import zlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.data.names import unambiguous
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.trained_nodes.record import Record

_MAX_DIGESTS = 256


@dataclass(frozen=True, eq=False)
class SampledRecord:
    """Plain data.

    Attributes:
        class_names: what each output stands for.
        schema: how features were made from the user's files.
        fingerprint: a CRC-32 of samples of the graph's arrays.
        trained_nodes: digests of the ids and labels of up to 256 training nodes.
        data: the settings of the data module, which say where the graph was.
    """

    class_names: list[str]
    schema: dict[str, Any]
    fingerprint: int
    trained_nodes: list[int]
    data: dict[str, Any]

    def is_of(self, graph: Graph) -> bool:
        old, new = json.loads(json.dumps([self.schema, graph.schema], default=str))
        return (
            graph.class_names == self.class_names[: graph.num_classes]
            and _contains(new, old)
            and _checksum(graph) == self.fingerprint
        )

    def completed(self, graph: Graph) -> Record | None:
        """A full record, if the model's graph is still to be had."""
        own = self.own_graph(graph)
        return None if own is None else Record.of(own)

    def own_graph(self, graph: Graph) -> Graph | None:
        """The model's graph, if it is still to be had unchanged; ``graph`` is tried first."""
        if self.is_of(graph):
            return graph
        if isinstance(self.data.get("graph"), str):
            source = Source.from_settings(self.data | {"graph": unambiguous(self.data["graph"])})
            with suppress(InputError, OSError):
                if self.is_of(own := load_graph(source, self.schema)):
                    return own
        return None

    def find_trained(self, graph: Graph) -> np.ndarray:
        """A mask of the training nodes, in the two cases where the digests can give it."""
        train, trained = graph.splits["train"], np.zeros(graph.num_nodes, bool)
        everyone = torch.arange(graph.num_nodes)
        if len(train) < _MAX_DIGESTS and self._digests(graph, train) == self.trained_nodes:
            trained[train.numpy()] = True
        elif set(self.trained_nodes).intersection(self._digests(graph, everyone)):
            raise InputError(
                "This graph seems to hold nodes that the model was trained on, and the checkpoint "
                "is of an older format that does not list them all; put its own graph back, "
                f"unchanged, at {self.data.get('graph') or 'its place'}, or train again, or use "
                "predict."
            )
        return trained

    def _digests(self, graph: Graph, nodes: Tensor) -> list[int]:
        """They hold the model's number for each class, which a new class may have shifted."""
        numbers = {name: number for number, name in enumerate(self.class_names)}
        labels = np.array([*(numbers.get(name, -1) for name in graph.class_names), -1])
        y = graph.y[nodes].numpy()
        ids = nodes.numpy() if graph.ids is None else np.asarray(graph.ids.take(nodes.numpy()))
        pairs = zip(
            ids.tolist(), (labels[y] if graph.task == "classes" else y).tolist(), strict=True
        )
        texts = (f"{name}/{label}".encode() for name, label in pairs)
        return [int.from_bytes(hashlib.blake2b(text, digest_size=7).digest()) for text in texts]


def _contains(new: Any, old: Any) -> bool:
    """Whether two schemas are equal, apart from keys that only a later release writes."""
    if isinstance(new, dict) and isinstance(old, dict):
        return all(key in new and _contains(new[key], value) for key, value in old.items())
    if isinstance(new, list) and isinstance(old, list):
        return len(new) == len(old) and all(map(_contains, new, old))
    return bool(new == old)


def _checksum(graph: Graph) -> int:
    x, lists = graph.x, graph.adjacency
    arrays = [lists.indptr, lists.indices, lists.weight, graph.y, *graph.splits.values()]
    arrays += [x.values(), x.col_indices()] if x.is_sparse_csr else [x]
    checksum = 0
    for array in (array.contiguous().flatten() for array in arrays if array is not None):
        for start in range(0, len(array), max(len(array) >> 8, 2**16)):
            checksum = zlib.crc32(array[start : start + 2**16].numpy().data, checksum)
    return checksum
