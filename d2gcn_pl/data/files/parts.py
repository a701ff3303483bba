"""The common result of every file reader."""

from dataclasses import dataclass, field
from typing import Any

from d2gcn_pl.data.files.table import Table
from d2gcn_pl.features.matrix import Matrix


@dataclass
class Parts:
    """A graph as it was read, before any cell is interpreted."""

    edges: Table | None
    nodes: Table | None = None
    matrix: Matrix | None = None
    notes: list[str] = field(default_factory=list)
    num_splits: int = 1  # how many the source has; the node table holds only the chosen one
    directed: bool | None = None  # if the format says
    tables: list[Table] = field(default_factory=list)  # any others, each with its role
    unread: dict[str, Any] = field(default_factory=dict)  # the shapes of arrays with no role
    answers: list[Table] = field(default_factory=list)  # the filled-in files of suggest
