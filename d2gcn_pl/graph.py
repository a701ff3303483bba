"""The graph type that the whole package uses. It is validated once, when it is loaded."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_kernels import Features
from d2gcn_pl.errors import InputError
from d2gcn_pl.hashing import hash_all, hash_ids

MAX_NODES = 2**31 - 1
MAX_CLASSES = 10_000
MAX_RELATIONS = 16
UNLABELLED = -1
DIRECTED = "directed"  # the key in Graph.schema, which an undirected graph lacks
TaskName = Literal["classes", "multilabel", "regression", "embeddings"]
Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = "train", "val", "test"


class DrawnSplits(dict[Split, Tensor]):
    """Splits that were drawn at random, as opposed to those that came with the graph."""


@dataclass(frozen=True, eq=False)
class Adjacency:
    """For each node, a list of other nodes in CSR form: its neighbours, or its negatives.

    Neighbour lists are symmetric and sorted, with no repeats and no self-loops. That holds for a
    directed or typed graph too, whose ``relations`` say how each neighbour is joined to the node.
    """

    indptr: Tensor  # int64 [N + 1]
    indices: Tensor  # int32 [E]
    weight: Tensor | None = None  # float32 [E], positive
    relations: Tensor | None = None  # int16 [E]: bit r is set if Graph.relations[r] holds

    @classmethod
    def from_edges(cls, edge_index: Tensor, num_nodes: int, weight: Tensor | None = None) -> Self:
        """Build neighbour lists from ``[2, E]`` edges, made undirected and free of self-loops.

        The weights of repeated edges are summed. If an edge is listed in both directions, the
        larger of the two weights is kept.
        """
        _check_edges(edge_index, num_nodes, weight)
        source, target = edge_index.cpu().numpy().astype(np.int32, copy=False)
        kept = source != target
        values = kept if weight is None else weight.float().numpy(force=True) * kept
        matrix = sp.csr_array((values, (source, target)), shape=(num_nodes, num_nodes))
        matrix = matrix.maximum(matrix.T)  # which also drops the zeros left by self-loops
        matrix.sort_indices()
        return cls(
            torch.from_numpy(matrix.indptr).long(),
            torch.from_numpy(matrix.indices).int(),
            None if weight is None else torch.from_numpy(matrix.data),
        )

    @property
    def num_nodes(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def degree(self) -> Tensor:
        """The length of each list."""
        return self.indptr.diff()

    @cached_property
    def scale(self) -> Tensor:
        """``1 / √d`` for each node, where d is its weighted degree plus 1 for a self-loop."""
        if self.weight is None:
            return (self.degree + 1).float().rsqrt()
        return (torch.segment_reduce(self.weight, "sum", offsets=self.indptr) + 1).rsqrt()

    def to_scipy(self, values: np.ndarray) -> sp.csr_array:
        """The lists as a square matrix of ``values``, one for each entry of ``indices``."""
        indptr = self.indptr.int() if len(self.indices) < 2**31 else self.indptr
        return sp.csr_array((values, self.indices.numpy(), indptr.numpy()), (self.num_nodes,) * 2)

    def edge_index(self) -> Tensor:
        """The edges as ``[2, E]``, each running from a listed node to the owner of the list."""
        return torch.stack([self.indices.long(), torch.repeat_interleave(self.degree)])


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph with features, labels and a split, on the CPU.

    Code that builds a graph calls :meth:`validated` on it, and later code does not check it again.

    The ``task`` decides the form of ``y``:

    - ``classes``: int64 ``[N]``, an index into ``class_names``, or ``UNLABELLED``;
    - ``multilabel``: int8 ``[N, C]`` of 0 and 1, with a row of ``UNLABELLED`` for no label;
    - ``regression``: float32 ``[N]``, with NaN for no label. ``class_names`` holds its one name;
    - ``embeddings``: as for classes, but no node has a label.
    """

    adjacency: Adjacency
    x: Tensor  # [N, F]: dense float32 or float16, or sparse CSR float32
    y: Tensor
    splits: dict[Split, Tensor]  # sorted int64 node numbers for each of the three
    class_names: list[str]
    ids: Any = None  # the user's ids as a NumPy or Arrow array [N]; None means 0 to N - 1
    schema: dict[str, Any] = field(default_factory=dict)  # the encoders' states, as plain data
    notes: list[str] = field(default_factory=list)  # what the reader changed or left out
    task: TaskName = "classes"
    relations: list[str] = field(default_factory=list)  # what each bit of the adjacency's means
    target_nodes: Tensor | None = None  # bool [N]: the types of node that have labels; None is all
    originals: Any = None  # a data.originals.Originals, if adding nodes needs more than the above
    store: Path | None = field(default=None, init=False)  # set when mapped from a store

    @property
    def num_nodes(self) -> int:
        return self.adjacency.num_nodes

    @property
    def num_features(self) -> int:
        return self.x.shape[1]

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def directed(self) -> bool:
        """Whether the edges' direction was kept when they were read."""
        return self.schema.get(DIRECTED, False)

    @property
    def labelled(self) -> Tensor:
        """Whether each node has a label."""
        return has_label(self.y)

    @cached_property
    def nonnegative(self) -> bool:
        """Whether no feature is below zero. A store records this, so it needs no scan."""
        return Features(self.x).nonnegative

    @cached_property
    def keys(self) -> Tensor | None:
        """A stable int64 hash of each node's id as text, or None if the graph has no ids."""
        return None if self.ids is None else hash_ids(self.ids)

    @property
    def has_own_split(self) -> bool:
        return not isinstance(self.splits, DrawnSplits)

    @cached_property
    def checksum(self) -> int:
        """A hash of every edge, feature, label and id. A store records it, so it needs no scan."""
        x, lists = self.x, self.adjacency
        features = [x.crow_indices(), x.col_indices(), x.values()] if x.is_sparse_csr else [x]
        edges = lists.indptr, lists.indices, lists.weight
        optional = [each for each in (lists.relations, self.target_nodes) if each is not None]
        return hash_all(None, [*edges, *features, self.y, self.keys, *optional])

    @cached_property
    def fingerprint(self) -> int:
        """A 63-bit hash of everything but the notes, which changes if a model's input does."""
        description = self.checksum, list(self.x.shape), self.class_names, self.schema
        return hash_all(description, map(self.splits.get, SPLITS))

    def with_splits(self, splits: dict[Split, Tensor]) -> Self:
        """Return the same graph with another split. Its other arrays still come from its store."""
        graph = replace(self, splits=splits)
        kept = vars(self).keys() & {"store", "nonnegative", "keys", "checksum"}
        vars(graph).update({name: vars(self)[name] for name in kept})
        return graph

    def validated(self) -> Self:
        """Return the graph, or raise :class:`InputError` for the first problem found in it."""
        check_features(self.x, self.num_nodes)
        self._check_labels()
        self._check_splits()
        self._check_relations()
        return self

    def _check_relations(self) -> None:
        masks, count = self.adjacency.relations, len(self.relations)
        if masks is None and not count:
            return
        if masks is not None and (masks.dtype, masks.shape) == (
            torch.int16,
            self.adjacency.indices.shape,
        ):
            bits = masks.numpy().view(np.uint16)
            if count <= MAX_RELATIONS and bits.all() and int(bits.max(initial=0)) < 2**count:
                return
        raise InputError(
            f"The graph names {count} relations (the limit is {MAX_RELATIONS}); give its adjacency "
            "an int16 mask for each entry, with at least one of those bits set and no other."
        )

    def _check_labels(self) -> None:
        y, columns = self.y, [self.num_classes] if self.task == "multilabel" else []
        shape = [self.num_nodes, *columns]
        if list(y.shape) != shape or y.is_floating_point() != (self.task == "regression"):
            raise InputError(
                f"The labels are {y.dtype} of shape {list(y.shape)}; the task {self.task} needs "
                f"{'floats' if self.task == 'regression' else 'integers'} of shape {shape}."
            )
        if self.task == "regression":
            wrong, remedy = y.isinf(), "use finite numbers, or NaN"
        elif self.task == "multilabel":
            wrong = ~(((y == 0) | (y == 1)).all(1) | (y == UNLABELLED).all(1))
            remedy = f"use 0 and 1, or a row of {UNLABELLED}"
        else:
            wrong = (y < UNLABELLED) | (y >= self.num_classes)
            remedy = f"use 0 to {self.num_classes - 1}, or {UNLABELLED}"
        if (node := _first(wrong)) is not None:
            raise InputError(f"Node {node} has label {y[node].tolist()}; {remedy} for no label.")

    def _check_splits(self) -> None:
        owner = torch.full((self.num_nodes,), -1, dtype=torch.int8)
        for number, (name, nodes) in enumerate(self.splits.items()):
            if (at := _first(owner[nodes] >= 0)) is not None:
                other = list(self.splits)[int(owner[nodes[at]])]
                raise InputError(
                    f"Node {int(nodes[at])} is in both the {other} and the {name} split; "
                    "put each node in one split at most."
                )
            if (at := _first(~has_label(self.y[nodes]))) is not None:
                raise InputError(
                    f"Node {int(nodes[at])} is in the {name} split but has no label; "
                    "label it or take it out of the split."
                )
            owner[nodes] = number


def has_label(y: Tensor) -> Tensor:
    """Whether each row of any task's ``y`` holds a label."""
    if y.is_floating_point():
        return ~y.isnan()
    return (y if y.dim() == 1 else y[:, 0]) != UNLABELLED


def check_features(x: Tensor, num_nodes: int) -> None:
    """Refuse features that are not a finite ``[num_nodes, F]`` matrix, dense or CSR."""
    if x.dim() != 2 or x.shape[0] != num_nodes or x.shape[1] == 0:
        raise InputError(
            f"The features have shape {list(x.shape)}; give a row with at least one column for "
            f"each of the {num_nodes} nodes."
        )
    values = x.values() if x.is_sparse_csr else x
    if values.numel() == 0 or all(bound.isfinite() for bound in values.aminmax()):
        return
    at = _first(~values.isfinite().flatten()) or 0
    if x.is_sparse_csr:
        node = int(torch.searchsorted(x.crow_indices(), at, right=True)) - 1
        column = int(x.col_indices()[at])
    else:
        node, column = divmod(at, x.shape[1])
    raise InputError(
        f"Feature {column} of node {node} is {float(values.flatten()[at])}; "
        "replace it with a finite number."
    )


def check_edge_shape(edge_index: Tensor) -> None:
    """Refuse edges that are not integers of shape ``[2, E]``."""
    if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise InputError(
            f"edge_index is {edge_index.dtype} of shape {list(edge_index.shape)}; "
            "give integers of shape [2, E]."
        )


def _check_edges(edge_index: Tensor, num_nodes: int, weight: Tensor | None) -> None:
    if not 0 < num_nodes <= MAX_NODES:
        raise InputError(f"The graph has {num_nodes:,} nodes; it must have 1 to {MAX_NODES:,}.")
    check_edge_shape(edge_index)
    if edge_index.numel() and (edge_index.min() < 0 or edge_index.max() >= num_nodes):
        edge = _first(((edge_index < 0) | (edge_index >= num_nodes)).any(0))
        raise InputError(
            f"Edge {edge} joins {edge_index[:, edge].tolist()}, but the nodes are numbered 0 to "
            f"{num_nodes - 1}; remove the edge or add the node."
        )
    if weight is None:
        return
    if weight.shape != edge_index.shape[1:]:
        raise InputError(
            f"The edge weights have shape {list(weight.shape)}; give one for each edge."
        )
    if (edge := _first(~weight.isfinite() | (weight < 0))) is not None:
        raise InputError(
            f"Edge {edge} has weight {float(weight[edge])}; give a finite weight of 0 or more."
        )


def _first(mask: Tensor) -> int | None:
    return int(mask.byte().argmax()) if mask.any() else None
