"""What every reader hands on."""

from dataclasses import dataclass, field

from d2gcn_pl.data.files.table import Table
from d2gcn_pl.features.matrix import Matrix


@dataclass
class Parts:
    """A graph as it was read, before any cell is interpreted."""

    edges: Table | None
    nodes: Table | None = None
    matrix: Matrix | None = None
    notes: list[str] = field(default_factory=list)
    num_splits: int = 1  # of which the node table holds the one that was asked for
