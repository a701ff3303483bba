"""Parsing numbers and dates in a table's cells. Ambiguous values are refused."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files.options import FileOptions, flag
from d2gcn_pl.data.files.table import Table

MISSING = ["", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>"]
# Matches text that is meant as a number, even if it cannot be parsed as one.
NUMERIC = r"^[-+−(]?[$€£¥]? ?[.,]?[0-9][0-9.,'’ " "\xa0\u202f" r"]*([eE][-+]?[0-9]+)?[-%)$€£¥]?$"
TRUTH = "^(?i:true|false)$"
_SPACES = "'’ \xa0\u202f"
_MARKS = {"point": (".", "," + _SPACES), "comma": (",", "." + _SPACES)}  # decimal, thousands
_PATTERNS = {
    mark: rf"^[-+−]?((\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{point}]\d*)?|[{point}]\d+)"
    r"([eE][-+]?\d+)?$"
    for mark, (point, groups) in _MARKS.items()
}
ONE_NUMBER = "|".join(_PATTERNS.values())  # matches a number with either decimal mark
_SAMPLE = 1000


@dataclass(frozen=True)
class Cells:
    """Reads a table's columns as values."""

    table: Table
    options: FileOptions
    label_files: list[str] = field(default_factory=list)  # that have added to its labels

    def text(self, name: str, missing: list[str] | None = None) -> pa.ChunkedArray:
        """A column as text, null where it is missing."""
        cells = self.table.text(name)
        gaps = pa.array([*(missing or [""]), *map(str, self.options.missing_values or ())])
        return pc.if_else(pc.is_in(cells, gaps), pa.scalar(None, pa.string()), cells)

    def is_typed(self, name: str) -> bool:
        """Whether the file itself says that a column holds numbers."""
        kind = self.table.columns[name].type
        tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
        return any(test(kind) for test in tests)

    def is_typed_date(self, name: str) -> bool:
        """Whether the file itself says that a column holds dates or times."""
        kind = self.table.columns[name].type
        return pa.types.is_timestamp(kind) or pa.types.is_date(kind)

    def is_typed_list(self, name: str) -> bool:
        """Whether the file itself says that a column holds lists of words or whole numbers."""
        kind = self.table.columns[name].type
        if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return False
        tests = pa.types.is_string, pa.types.is_large_string, pa.types.is_integer, pa.types.is_null
        return any(test(kind.value_type) for test in tests)

    def numbers(self, name: str, remedy: str) -> np.ndarray:
        """A column as float64, NaN where it is missing."""
        if self.is_typed(name) and not self.options.missing_values:
            values = self.table.columns[name].cast(pa.float64(), safe=False).to_numpy()
        else:
            values = self._parse(name, remedy).to_numpy()
        if (huge := np.abs(values) > 1e100).any():
            self.table.refuse(name, huge, f"is infinite or over 1e100; {remedy}")
        return values

    def days(self, name: str, remedy: str) -> np.ndarray:
        """A column of ISO dates as days since 1970, NaN where it is missing."""
        typed = self.is_typed_date(name) and not self.options.missing_values
        column = self.table.columns[name] if typed else self.text(name, MISSING)
        for zone in (None, "UTC"):  # Arrow is much faster, but pandas reads more spellings
            with suppress(pa.ArrowInvalid):
                ticks = column.cast(pa.timestamp("us", zone)).cast(pa.int64())
                return ticks.to_numpy() / 86_400e6
        cells = pc.replace_substring(self.text(name, MISSING), " UTC", "Z").to_pandas()
        dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        if (faulty := dates.isna() & cells.notna()).any():
            self.table.refuse(name, faulty, f"is not a date written like 2024-01-31; {remedy}")
        return ((dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)).to_numpy()

    def _parse(self, name: str, remedy: str) -> pa.ChunkedArray:
        cells = self.text(name, MISSING)
        mark = "point" if self.is_typed(name) else self.options.decimal or self._mark(name)
        if mark == "point":
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.float64())
        cells = pc.replace_substring_regex(cells, "^(?i:true)$", "1")
        cells = pc.replace_substring_regex(cells, "^(?i:false)$", "0")
        valid = pc.match_substring_regex(cells, _PATTERNS[mark]).fill_null(True)
        if not pc.all(valid).as_py():
            self.table.refuse(name, pc.invert(valid), f"is not a number; {remedy}")
        cells = pc.replace_substring_regex(cells, f"[{_MARKS[mark][1]}]", "")
        cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-")
        return cells.cast(pa.float64())

    def _mark(self, name: str) -> str:
        """Find a column's decimal mark. For values like 1.234, the rest of the file decides."""
        cells = self.table.text(name)
        if shown := _shown_mark(cells):
            return shown
        commas, points = (_matches(cells, rf"\d[{mark}]\d{{3}}$") for mark in ",.")
        if not (commas.any() or points.any()):
            return "point"
        usual = "comma" if self.table.has_semicolons else "point"
        if not commas.any() and (self._marks or {usual}) == {"point"}:
            return "point"
        if self._marks != {usual}:
            problem = f"could have a decimal or a thousands mark; set {flag('decimal')}"
            self.table.refuse(name, commas | points, f"{problem} to point or comma")
        return usual

    @cached_property
    def _marks(self) -> set[str]:
        texts = (column for column in self.table.columns.values() if column.type == pa.string())
        return set(filter(None, map(_shown_mark, texts)))


def _shown_mark(cells: pa.ChunkedArray) -> str | None:
    """Infer the decimal mark by majority, from the values that are valid with only one mark."""
    for part in (cells[:_SAMPLE], cells):
        marked = part.filter(pc.or_(pc.match_substring(part, "."), pc.match_substring(part, ",")))
        if len(marked):
            point, comma = (_matches(marked, _PATTERNS[mark]) for mark in ("point", "comma"))
            if (point != comma).any():
                return "point" if point.sum() >= comma.sum() else "comma"
    return None


def _matches(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy()
