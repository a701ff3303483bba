"""The encoder for features that come as one matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import SPARSE_MIN_WIDTH, SPARSE_SHARE, Block, Encoder, NumberColumn
from d2gcn_pl.features.coverage import check_coverage
from d2gcn_pl.features.numbers import (
    MostlyZero,
    SharedGaps,
    fit_log_scale,
    fit_numbers,
    restore_numbers,
    signed_log,
)

_COLUMNS_AT_ONCE = 8  # copying neighbouring columns together is faster than one by one


@dataclass(frozen=True)
class Matrix:
    """A matrix of features, with one row for each node."""

    name: str
    values: Any  # a NumPy array or a SciPy CSR array
    ids: pa.ChunkedArray | None = None  # the id of each row's node, if the source gives them
    open_width: bool = False  # whether the width was only inferred from the highest index seen


class MatrixEncoder(Encoder[Matrix]):
    """Scales a wide, sparse matrix whole, as mostly-zero numbers, and any other by column."""

    @classmethod
    def fit(cls, data: Matrix, notes: list[str]) -> Self:
        x = data.values
        rows, width = x.shape
        state = {"width": width, "filled": _count_nonzero_rows(x) / rows}
        if sp.issparse(x) and width >= SPARSE_MIN_WIDTH and x.nnz <= SPARSE_SHARE * rows * width:
            block = {"kind": MostlyZero.kind} | fit_log_scale(_finite_csr(data.name, x))
            return cls(state | {"block": block})
        gaps = SharedGaps()
        columns = [gaps.marked_once(fit_numbers(c, notes).state, c) for c in _columns(data.name, x)]
        return cls(state | {"columns": columns})

    def transform(self, data: Matrix, notes: list[str]) -> list[Block]:
        x = self._with_fitted_width(data, notes)
        # In a narrow, dense matrix, a row of zeros is a value like any other. If the state records
        # no coverage, only a matrix of nothing but zeros is refused.
        if sp.issparse(x) or x.shape[1] >= SPARSE_MIN_WIDTH:
            filled = _count_nonzero_rows(x)
            check_coverage(
                data.name, self.state.get("filled", float(not filled)), filled, x.shape[0]
            )
        if "block" in self.state:
            logs = signed_log(_finite_csr(data.name, x))
            logs.data *= np.reciprocal(self.state["block"]["fitted"]["scale_"])[logs.indices]
            return [logs.astype(np.float32)]
        pairs = zip(self.state["columns"], _columns(data.name, x), strict=True)
        return [
            b for state, column in pairs for b in restore_numbers(state).transform(column, notes)
        ]

    def feature_names(self, name: str) -> list[str]:
        """Name each feature by ``name`` and the number of its column."""
        numbered = [f"{name} {number}" for number in range(self.state["width"])]
        if "block" in self.state:
            return numbered
        pairs = zip(self.state["columns"], numbered, strict=True)
        return [
            each for state, name in pairs for each in restore_numbers(state).feature_names(name)
        ]

    def _with_fitted_width(self, matrix: Matrix, notes: list[str]) -> Any:
        x, width = matrix.values, self.state["width"]
        if x.shape[1] == width:
            return x
        if not matrix.open_width:
            raise InputError(
                f"{matrix.name} has {x.shape[1]:,} features, but the model was trained with "
                f"{width:,}; give the same features, or train again."
            )
        if x.shape[1] > width:
            notes.append(f"{matrix.name}: left out the new indices, from {width:,} up.")
            return x[:, :width]
        return sp.csr_array((x.data, x.indices, x.indptr), (x.shape[0], width))


def _columns(name: str, x: Any) -> Iterator[NumberColumn]:
    """Yield each column of a matrix. NaN is a missing value, and infinity is refused."""
    x = x.tocsc() if sp.issparse(x) else x
    for start in range(0, x.shape[1], _COLUMNS_AT_ONCE):
        part = x[:, start : start + _COLUMNS_AT_ONCE]
        part = part.toarray() if sp.issparse(part) else np.ascontiguousarray(part)
        for number, column in enumerate(part.T, start):
            values = column.astype(np.float64)
            _check_values(name, values, ~np.isinf(values))
            yield NumberColumn(f"{name}, feature {number}", values)


def _count_nonzero_rows(x: Any) -> int:
    """A node has a row of zeros if a file of features omits it or gives it only new indices."""
    return int(np.count_nonzero(np.diff((x != 0).indptr) if sp.issparse(x) else x.any(axis=1)))


def _finite_csr(name: str, x: Any) -> sp.csr_array:
    x = sp.csr_array(x)
    _check_values(name, x.data, np.isfinite(x.data))
    return x


def _check_values(name: str, values: np.ndarray, valid: np.ndarray) -> None:
    if not valid.all():
        raise InputError(f"{name} holds {values[~valid][0]}; replace it with a number.")
