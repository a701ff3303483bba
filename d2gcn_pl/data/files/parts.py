"""What every reader hands on."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from d2gcn_pl.data.files.table import Table


@dataclass(frozen=True)
class Matrix:
    """Features that come as one block, with a row a node."""

    name: str
    values: Any  # a NumPy array or a SciPy CSR array
    ids: pa.ChunkedArray | None = None  # each row's node, if the source says
    open_width: bool = False  # whether the width is only that of the highest index seen


@dataclass
class Parts:
    """A graph as it was read, before any cell is interpreted."""

    edges: Table | None
    nodes: Table | None = None
    matrix: Matrix | None = None
    notes: list[str] = field(default_factory=list)
    num_splits: int = 1  # of which the node table holds the one that was asked for
