"""The encoder for columns that hold a vector in each cell, and the spellings of such cells."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.features.base import Block, Column, ColumnEncoder
from d2gcn_pl.features.matrix import Matrix, MatrixEncoder

_NUMBER = r"([-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)|true|false)"
_WRAPPING = r"(dtype|device)=[^,)]*|(np\.\w+|array|tensor|^c)\(|[][(){}]"
_SEPARATORS = r"[\s,;|]+"
_CELLS_AT_ONCE = 10_000


class Vector(ColumnEncoder):
    """Vectors of one length, such as ``[0.7, -1.3]``, encoded as the rows of a matrix are."""

    kind, description = "vector", "vector"

    @classmethod
    def fit(cls, data: Column, notes: list[str]) -> Self | None:
        if data.holds != "vectors":
            return None
        lengths = pc.list_value_length(vector_items(data.text.drop_null()[:_CELLS_AT_ONCE]))
        width = int(np.bincount(lengths.to_numpy())[1:].argmax()) + 1
        matrix = MatrixEncoder.fit(_matrix(data, width), notes)
        return cls({"kind": cls.kind, "matrix": matrix.state, "missing": data.text.null_count})

    def transform(self, data: Column, notes: list[str]) -> list[Block]:
        state = self.state["matrix"]
        return MatrixEncoder(state).transform(_matrix(data, state["width"]), notes)

    def feature_names(self, name: str) -> list[str]:
        return MatrixEncoder(self.state["matrix"]).feature_names(name)

    def describe(self) -> tuple[str, list[str]]:
        description, details = super().describe()
        return description, [f"{self.state['matrix']['width']:,} numbers", *details]


def vector_items(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Split cells into their items, whichever brackets and separators they are written with."""
    bare = pc.replace_substring_regex(cells, _WRAPPING, " ")
    for separator in ",;|":
        bare = pc.replace_substring(bare, separator, " ")
    bare = pc.ascii_trim_whitespace(bare)
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(bare, ""), None, bare)).fill_null([])


def is_vector(cells: pa.ChunkedArray) -> np.ndarray:
    """Mark the cells that hold nothing but numbers, or the dots with which NumPy shortens them."""
    bare = pc.replace_substring_regex(cells, _WRAPPING, " ")
    pattern = rf"(?i)^\s*{_NUMBER}({_SEPARATORS}({_NUMBER}|\.\.\.))*[\s,;|]*$"
    return pc.match_substring_regex(bare, pattern).fill_null(False).to_numpy()


def _matrix(column: Column, width: int) -> Matrix:
    """Parse the cells. An empty one gives a row of NaN."""
    x = np.full((len(column.text), width), np.nan, np.float64)
    remedy = "write every vector in full, or list the column in --data.files.ignore_columns"
    for start in range(0, len(x), _CELLS_AT_ONCE):
        cells = column.text[start : start + _CELLS_AT_ONCE]
        items = vector_items(cells)
        lengths = pc.list_value_length(items).to_numpy()
        faulty = (lengths > 0) & (lengths != width)
        try:
            values = _as_numbers(pc.list_flatten(items))
        except pa.ArrowInvalid:
            faulty |= (lengths > 0) & ~is_vector(cells)
            faulty |= pc.match_substring(cells, "...").fill_null(False).to_numpy()
        if faulty.any():
            marked = np.pad(faulty, (start, len(x) - start - len(cells)))
            column.check(marked, f"is not a vector of {width:,} numbers; {remedy}")
        x[start + np.flatnonzero(lengths)] = values.reshape(-1, width)
    return Matrix(column.where, x)


def _as_numbers(items: pa.ChunkedArray) -> np.ndarray:
    truth = pc.index_in(pc.ascii_lower(items), pa.array(["false", "true"]))
    return pc.coalesce(truth.cast(pa.string()), items).cast(pa.float64()).to_numpy()
