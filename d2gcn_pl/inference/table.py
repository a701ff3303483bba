"""Predictions as a table under the user's own ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from d2gcn_pl.data.lookup import find_nodes, ids_of
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.graph import SPLITS, Graph, Split, has_label
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.tasks import Task

CELLS_A_CHUNK = 2**22


@dataclass
class PredictionTable:
    """The rows and columns that were asked for. A wrong request is refused before the model runs.

    Args:
        graph: the graph to predict on.
        task: the model's.
        provenance: the model's.
        nodes: the ids to return, in order. The default is every node of a type that has labels.
        top: return only this many nodes: those with the highest ``rank_by``, highest first.
        rank_by: a column of numbers. The default is the task's measure of risk.
        coverage: add a conformal set or interval that holds the truth with this probability.

    Attributes:
        rows: the graph's numbers of the ``nodes``.
    """

    graph: Graph
    task: Task
    provenance: Provenance
    nodes: Iterable[Any] | None = None
    top: int | None = None
    rank_by: str | None = None
    coverage: float | None = None

    def __post_init__(self) -> None:
        graph, self._names = self.graph, self.provenance.class_names
        self._limit = None if self.coverage is None else self.task.conformal_limit(self.coverage)
        self._splits: dict[Split, Tensor] = {}
        if graph.has_own_split or self.provenance.is_of(graph):  # or it was drawn just now
            self._splits = self.provenance.with_own_split(graph).splits
        if self.nodes is not None:
            self.rows = self._find(self.nodes)
        elif graph.target_nodes is not None:
            self.rows = np.flatnonzero(graph.target_nodes.numpy())
        else:
            self.rows = np.arange(graph.num_nodes)
        if self.top is not None:
            require_range("top", self.top, 1)
            self.rank_by = self._checked(self.rank_by or self.task.risk_column(self._names))
        elif self.rank_by is not None:
            raise InputError("rank_by orders the top nodes; give their number with --top.")

    def __len__(self) -> int:
        return min(len(self.rows), self.top or len(self.rows))

    def chunks(
        self, outputs: Tensor, embeddings: Tensor | None = None, only_rows: bool = False
    ) -> Iterator[pa.Table]:
        """The table, a part at a time, from the outputs for all nodes, or for ``only_rows``."""

        def table(part: np.ndarray, embeddings: Tensor | None) -> pa.Table:
            at = part if only_rows else self.rows[part]
            own = None if embeddings is None else embeddings[at]
            return self._table(self.rows[part], outputs[at], own)

        order, width = np.arange(len(self.rows)), outputs.shape[1]
        if self.top is not None:
            parts = (table(part, None) for part in _split(order, width))
            keys = np.concatenate([part[self.rank_by].to_numpy() for part in parts])
            order = np.argsort(-keys, kind="stable")[: self.top]  # blanks come last
        for part in _split(order, width + (0 if embeddings is None else embeddings.shape[1])):
            yield table(part, embeddings)

    def _table(self, rows: np.ndarray, outputs: Tensor, embeddings: Tensor | None) -> pa.Table:
        task, names = self.task, self._names
        columns = {"id": ids_of(self.graph, rows)} | _arrays(task.columns(outputs, names))
        if not task.has_labels:
            return pa.table(columns)
        if embeddings is not None:
            columns |= {f"embedding_{i}": each for i, each in enumerate(embeddings.numpy().T)}
        columns["split"] = pa.array([*SPLITS, None]).take(self._split_numbers(rows))
        columns |= self._known(rows, outputs)
        if self._limit is not None:
            columns |= _arrays(task.covering(outputs, names, self._limit))
        return pa.table(columns)

    def _known(self, rows: np.ndarray, outputs: Tensor) -> dict[str, pa.Array]:
        """Each node's label and its distance from the prediction, if the model has such labels."""
        graph, task, names = self.graph, self.task, self._names
        shared = graph.num_classes if task.name == "classes" else len(names)
        if graph.task == task.name and graph.class_names == names[:shared]:
            known = has_label(y := graph.y[rows])
            found = task.written(y[known], names), task.disagreement(outputs[known], y[known])
        else:
            known = torch.zeros(len(rows), dtype=torch.bool)
            found = next(iter(task.columns(outputs[:0], names).values())), torch.empty(0)
        places = pa.array(known.cumsum(0).numpy() - 1, mask=~known.numpy())
        columns = _arrays({"known_label": found[0], "disagreement": found[1].float().numpy()})
        return {name: column.take(places) for name, column in columns.items()}

    def _split_numbers(self, rows: np.ndarray) -> np.ndarray:
        numbers = np.full(len(rows), len(SPLITS))
        for name, nodes in self._splits.items():
            first, last = (nodes.numpy().searchsorted(rows, side) for side in ("left", "right"))
            numbers[last > first] = SPLITS.index(name)
        return numbers

    def _find(self, nodes: Iterable[Any]) -> np.ndarray:
        listed = nodes.tolist() if hasattr(nodes, "tolist") else nodes
        ids = [str(listed)] if isinstance(listed, str | int) else [str(node) for node in listed]
        rows, targets = find_nodes(self.graph, pa.array(ids, pa.string())), self.graph.target_nodes
        if (unknown := rows < 0 if targets is None else (rows < 0) | ~targets.numpy()[rows]).any():
            kind = "" if self.graph.target_nodes is None else " of a type with labels and"
            raise InputError(
                f"The graph has no node{kind} with the id "
                f"{ids[unknown.argmax()]!r} ({unknown.sum():,} of the "
                "ids are unknown); correct it, or give the graph that has the node."
            )
        return rows

    def _checked(self, column: str | None) -> str:
        empty = self._table(self.rows[:0], torch.empty(0, len(self._names)), None)
        numbers = [field.name for field in empty.schema if field.type == pa.float32()]
        if column is None or column not in numbers:
            problem = f"rank_by is {column!r}" if column else "No one column is this model's risk"
            raise InputError(
                f"{problem}; set --rank_by to a column of numbers, such as {numbers[0]} or "
                "disagreement."
            )
        return column


def _arrays(columns: dict[str, np.ndarray]) -> dict[str, pa.Array]:
    return {
        name: pa.array(values, pa.string() if values.dtype == object else None)
        for name, values in columns.items()
    }


def _split(rows: np.ndarray, width: int) -> list[np.ndarray]:
    step = max(1, CELLS_A_CHUNK // (width + 2))
    return [rows[start : start + step] for start in range(0, max(len(rows), 1), step)]
