"""What a model learned on, and whether another graph can take its place."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch import Tensor

from d2gcn_pl.data.transforms import NORMALIZED
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import UNLABELLED, Graph, Split
from d2gcn_pl.training.checkpoint_format import own_part

_REMEMBERED_NODES = 256
_SAME_GRAPH_SHARE = 0.9  # of them, found with the same id and label


@dataclass
class Provenance:
    """Plain data, for checkpoints.

    Attributes:
        class_names: what each output stands for.
        schema: how features were made from the user's files.
        fingerprint: the graph's.
        trained_nodes: digests of the ids and labels of some training nodes.
    """

    class_names: list[str]
    schema: dict[str, Any]
    fingerprint: int
    trained_nodes: list[int]

    @classmethod
    def of(cls, graph: Graph, num_classes: int, earlier: Self | None = None) -> Self:
        """For a fit on ``graph``, of a model that may have been trained ``earlier``."""
        names = [*graph.class_names, *map(str, range(graph.num_classes, num_classes))]
        train = graph.splits["train"]
        sample = train[:: len(train) // _REMEMBERED_NODES + 1]
        return cls(names, graph.schema, graph.fingerprint, _digests(graph, sample))

    @classmethod
    def read(cls, checkpoint: dict[str, Any]) -> Self:
        return cls(**own_part(checkpoint)["provenance"])

    def state(self) -> dict[str, Any]:
        return vars(self)

    def is_of(self, graph: Graph) -> bool:
        """Whether ``graph`` is, unchanged, the one that the model learned on."""
        return graph.fingerprint == self.fingerprint

    def nodes_to_score(self, graph: Graph, split: Split) -> Tensor:
        self.check_scoring(graph, split)
        return graph.splits[split]

    def check_features(self, graph: Graph) -> None:
        """Equal widths mean little if only one side's columns went through fitted scalers."""
        sides = [bool(schema.keys() - {NORMALIZED}) for schema in (self.schema, graph.schema)]
        if sides[0] != sides[1]:
            learned, given = ("named columns" if side else "a plain matrix" for side in sides)
            raise InputError(
                f"The model learned its features from {learned}, but this graph's come from "
                f"{given}; give a graph in the form that it learned on."
            )

    def check_scoring(self, graph: Graph, split: Split) -> None:
        """Refuse to score other classes, or nodes that the model was trained on."""
        if graph.class_names != self.class_names[: graph.num_classes]:
            raise InputError(
                f"The graph's classes {graph.class_names[:5]} are not the model's, "
                f"{self.class_names[:5]}; score a graph with the same classes."
            )
        if graph.fingerprint == self.fingerprint:
            return
        trained = set(self.trained_nodes)
        if trained.isdisjoint(_digests(graph, graph.splits[split])):
            return
        found = trained.intersection(_digests(graph, (graph.y != UNLABELLED).nonzero()[:, 0]))
        if len(found) >= _SAME_GRAPH_SHARE * len(trained):
            raise InputError(
                f"The {split} split now holds nodes that the model was trained on, so its scores "
                "would be too high. A random split moves when the nodes or data.split change; "
                "restore them, give a split column that keeps those nodes out, or use predict."
            )


def _digests(graph: Graph, nodes: Tensor) -> list[int]:
    ids = nodes.numpy() if graph.ids is None else np.asarray(graph.ids.take(nodes.numpy()))
    pairs = zip(ids.tolist(), graph.y[nodes].tolist(), strict=True)
    texts = (f"{name}/{label}".encode() for name, label in pairs)
    return [int.from_bytes(hashlib.blake2b(text, digest_size=7).digest()) for text in texts]
