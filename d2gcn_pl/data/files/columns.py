"""A table's column as the encoders read it, and the guess at what its cells hold."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.cache import cache_folder
from d2gcn_pl.data.files.names import is_unnamed, keys
from d2gcn_pl.data.files.numbers import MISSING, NUMERIC, ONE_NUMBER, TRUTH, Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.features.base import Column, evenly_spaced
from d2gcn_pl.features.vector import is_vector, vector_items

_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -]\pL{3,9}[ -]\d{4}|\pL{3,9} \d\d?, \d{4})([ T]\d|$)"
)
_LISTS_SAMPLE = 200
_LONG_LIST = 5  # fewer groups of digits could be one number, or a telephone number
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
        self.is_text = name in keys(cells.options.text_columns)
        self.text_model = cells.options.text_model
        is_declared = self.is_categorical or self.is_text
        self.holds = holds or ("text" if is_declared else _guess_type(cells, name))

    @cached_property
    def numbers(self) -> np.ndarray:
        if self.holds == "dates":
            return self._cells.days(self.name, _NOT_A_DATE)
        return self._cells.numbers(self.name, _NOT_A_NUMBER)

    @cached_property
    def text(self) -> pa.ChunkedArray:
        if self._cells.is_typed_list(self.name):
            lists = self._cells.table.columns[self.name].cast(pa.list_(pa.string()))
            return pc.binary_join(lists, ", ")
        return self._cells.text(self.name, MISSING if self.holds == "vectors" else None)

    @property
    def cache(self) -> Path:
        return cache_folder().parent / "embeddings"

    def check(self, faulty: np.ndarray, problem: str) -> None:
        if faulty.any():
            self._cells.table.refuse(self.name, faulty, problem)


def _guess_type(cells: Cells, name: str) -> str:
    if is_unnamed(name) and name not in keys(cells.options.feature_columns):
        return "no name"
    if cells.is_typed(name):
        return "numbers"
    if cells.is_typed_date(name):
        return "dates"
    if cells.is_typed_list(name):
        return "text"
    filled = cells.text(name, MISSING).drop_null()
    sample = filled.take(np.arange(0, len(filled), len(filled) // 10_000 + 1))
    distinct, counts = sample.value_counts().flatten()
    if set(distinct[:3].to_pylist()) <= {"0", "1"}:
        return "numbers"

    def share(pattern: str) -> float:
        """The fraction of the cells that match, or of the distinct values if that is higher."""
        matches = pc.match_substring_regex(distinct, pattern).to_numpy(zero_copy_only=False)
        return max(matches.mean(), np.average(matches, weights=counts))

    is_code = share(r"^0\d+$") > 0  # a leading zero marks a code, such as a postcode
    with suppress(pa.ArrowInvalid):  # plain numbers need none of the slower patterns
        if not is_code and pc.all(pc.is_finite(distinct.cast(pa.float64()))).as_py():
            return "numbers"
    if share(_DATE) > 0.5:
        return "dates"
    if listed := _guess_lists(pa.chunked_array([evenly_spaced(distinct, _LISTS_SAMPLE)])):
        return listed
    return "numbers" if share(f"{NUMERIC}|{TRUTH}") > 0.5 and not is_code else "text"


def _guess_lists(distinct: pa.ChunkedArray) -> str | None:
    """Return what cells hold if they list numbers: vectors, or text if the numbers are tags."""
    lists = distinct.filter(is_vector(distinct))
    if 2 * len(lists) <= len(distinct):
        return None

    def share(pattern: str) -> float:
        return float(pc.match_substring_regex(lists, pattern).to_numpy().mean())

    lengths = pc.list_value_length(vector_items(lists)).to_numpy()
    is_even = np.bincount(lengths).max() >= 0.9 * len(lengths)
    if share(r"\]|[;|}]|^\(.*, ") <= 0.5:  # only the marks that one amount may have: (1,200.50)
        lists = pc.utf8_trim(lists, "()")
        is_amount = share(rf"{ONE_NUMBER}|^-?\d\d?(,\d\d)+,\d{{3}}(\.\d+)?$") > 0.9
        is_short = lengths.max() < _LONG_LIST and not (is_even and share(r"[,.]") > 0.9)
        if is_amount or is_short or lengths.max() == 1:
            return None
    return "vectors" if is_even or share(r"\.") > 0.5 else "text"
