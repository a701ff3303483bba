"""A table's column as the encoders read it, and the guess at what its cells hold."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files.names import is_unnamed, keys
from d2gcn_pl.data.files.numbers import MISSING, NUMERIC, TRUTH, Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.features.base import Column

_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -]\pL{3,9}[ -]\d{4}|\pL{3,9} \d\d?, \d{4})([ T]\d|$)"
)
_NOT_A_NUMBER = (
    f"correct it, or list the value in {flag('missing_values')} or the column in "
    f"{flag('categorical_columns')} or {flag('ignore_columns')}"
)
_NOT_A_DATE = f"rewrite it, or list the column in {flag('ignore_columns')}"


class TableColumn(Column):
    """The column ``name`` of a table. ``holds`` is guessed from its cells unless it is given."""

    def __init__(self, cells: Cells, name: str, holds: str | None = None) -> None:
        self._cells, self.name, self.where = cells, name, f"{cells.table.name}, column {name}"
        self.is_categorical = name in keys(cells.options.categorical_columns)
        self.holds = holds or ("text" if self.is_categorical else _guess_type(cells, name))

    @cached_property
    def numbers(self) -> np.ndarray:
        if self.holds == "dates":
            return self._cells.days(self.name, _NOT_A_DATE)
        return self._cells.numbers(self.name, _NOT_A_NUMBER)

    @cached_property
    def text(self) -> pa.ChunkedArray:
        return self._cells.text(self.name)

    def check(self, faulty: np.ndarray, problem: str) -> None:
        if faulty.any():
            self._cells.table.refuse(self.name, faulty, problem)


def _guess_type(cells: Cells, name: str) -> str:
    if is_unnamed(name) and name not in keys(cells.options.feature_columns):
        return "no name"
    if cells.is_typed(name):
        return "numbers"
    filled = cells.text(name, MISSING).drop_null()
    sample = filled.take(np.arange(0, len(filled), len(filled) // 10_000 + 1))
    distinct, counts = sample.value_counts().flatten()
    if set(distinct[:3].to_pylist()) <= {"0", "1"}:
        return "numbers"

    def share(pattern: str) -> float:
        """The fraction of the cells that match, or of the distinct values if that is higher."""
        matches = pc.match_substring_regex(distinct, pattern).to_numpy(zero_copy_only=False)
        return max(matches.mean(), np.average(matches, weights=counts))

    if share(_DATE) > 0.5:
        return "dates"
    is_code = share(r"^0\d+$") > 0  # a leading zero marks a code, such as a postcode
    return "numbers" if share(f"{NUMERIC}|{TRUTH}") > 0.5 and not is_code else "text"
