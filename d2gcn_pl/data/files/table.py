"""Tables that remember their file and row numbers, so that messages can point to a cell."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from typing import Any, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files.names import USUAL, is_unnamed, key, plain
from d2gcn_pl.data.files.options import NO_LABEL, FileOptions, flag
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing

MAX_TEXT_BYTES = 2**31 - 1  # Arrow's limit for one array


@dataclass(frozen=True)
class Table:
    """Columns under their normalised names. Text is trimmed, in NFC form, and empty if missing."""

    name: str
    columns: dict[str, pa.ChunkedArray]
    rows: Any  # each row's number as a spreadsheet shows it: a range or an array
    has_header: bool = True
    delimiter: str = ""  # of a text file
    notes: list[str] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)  # the header as it was written
    role: str = "other"  # nodes, edges, features, labels, split, or a part of the split
    directed: bool | None = None  # of edges, if the file says
    spans: Any = None  # of edges from a matrix: the ids of its rows, or else their number
    joined: list["Table"] = field(default_factory=list)  # where joined columns came from

    @classmethod
    def of(
        cls,
        name: str,
        named: Iterable[tuple[Any, Any]],
        rows: Any = None,
        has_header: bool = True,
        **rest: Any,
    ) -> Self:
        """Make a table from (header, values) pairs. A column of vectors becomes several columns."""
        columns: dict[str, pa.ChunkedArray] = {}
        titles = []
        for place, (header, values) in enumerate(named, 1):
            titles.append(str(header))
            for title, column in _flat(key(header) or f"unnamed_{place}", _arrow(values)):
                if title in columns:
                    raise InputError(f"{name} has two columns called {title}; rename one.")
                columns[title] = column
        # A separator at the end of each row leaves a column with neither a name nor values.
        for title in reversed(list(columns)):
            unnamed = is_unnamed(title) or (not has_header and title == next(reversed(columns)))
            if unnamed and pc.all(is_empty(columns[title])).as_py():
                del columns[title]
        lengths = {title: len(column) for title, column in columns.items()}
        if len(set(lengths.values())) > 1:
            counts = listing(f"{length:,} for {title}" for title, length in lengths.items())
            raise InputError(f"{name} has {counts}; give the same number of values for each.")
        if rows is None:
            rows = range(1, max(lengths.values(), default=0) + 1)
        return cls(name, columns, rows, has_header, titles=titles, **rest)

    @classmethod
    def of_records(cls, name: str, records: list[Any], taken: Iterable[str] = ()) -> Self:
        """Make a table from a dict for each row. A name that is ``taken`` gets a suffix."""
        columns = []
        for title in dict.fromkeys(title for record in records for title in record):
            values = [record.get(title) for record in records]
            if not any(isinstance(value, dict) for value in values):  # such as drawing styles
                columns.append((f"{title}_attribute" if key(title) in taken else title, values))
        return cls.of(name, columns, range(1, len(records) + 1))

    @property
    def has_semicolons(self) -> bool:
        """Semicolons suggest a locale with a decimal comma."""
        return self.delimiter == ";"

    def origin(self, name: str) -> "Table":
        """The table that a column came from, with its numbers for this table's rows."""
        return next((table for table in self.joined if name in table.columns), self)

    def pieces(self, name: str) -> list[str]:
        """The columns that a column of vectors became."""
        return list(takewhile(self.columns.__contains__, (f"{name}_{i}" for i in count())))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, order: np.ndarray) -> Self:
        """The given rows, in that order."""
        for name, column in self.columns.items():
            if column.type == pa.string() and column.nbytes - 4 * len(self) >= MAX_TEXT_BYTES:
                raise InputError(
                    f"{self.name}, column {name} holds over 2 GiB of text, which is the limit; "
                    "shorten its values, or remove it from the file."
                )
        columns = {name: column.take(order) for name, column in self.columns.items()}
        joined = [replace(table, rows=table.rows[order]) for table in self.joined]
        return replace(self, columns=columns, rows=np.asarray(self.rows)[order], joined=joined)

    def text(self, name: str) -> pa.ChunkedArray:
        """A column as text, whatever its type."""
        try:
            return as_text(self.columns[name])
        except pa.ArrowException:
            raise InputError(
                f"{self.name}, column {name}: cannot use values of type {self.columns[name].type}; "
                f"give numbers or text, or list the column in {flag('ignore_columns')}."
            ) from None

    def find(self, option: str, options: FileOptions) -> str | None:
        """The column that an option names or, if it is not set, the one with a usual name."""
        if (given := getattr(options, option)) is not None:
            is_none = option == "label_column" and key(given) == NO_LABEL
            return None if is_none else self.require(key(given), option)
        for rank in USUAL[option]:
            usual = set(rank.split())
            found = [name for name in self.columns if plain(name) in usual]
            if len(found) > 1:
                raise InputError(
                    f"{self.name} has the columns {listing(found)}; choose one with {flag(option)}."
                )
            if found:
                return found[0]
        return None

    def require(self, name: str, option: str) -> str:
        """Return the name of a column that ``option`` gave, or refuse it if there is none."""
        if name not in self.columns:
            raise InputError(
                f"{self.name} has no column {name}, only {listing(self.columns)}; "
                f"correct {flag(option)}."
            )
        return name

    def refuse(self, name: str, faulty: Any, problem: str) -> NoReturn:
        """Raise an InputError about the first cell in the file that the mask ``faulty`` marks."""
        at, origin = np.flatnonzero(np.asarray(faulty)), self.origin(name)
        first = int(at[np.asarray(origin.rows)[at].argmin()])
        value = as_text(self.columns[name][first : first + 1])[0].as_py()
        others = f" ({len(at):,} such rows)" if len(at) > 1 else ""
        raise InputError(
            f"{origin.name}, row {origin.rows[first]}, column {name}{others}: "
            f"{repr(value[:60]) if value else 'an empty cell'} {problem}."
        )


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert values to text, dropping the ``.0`` of integers that a missing value made floats."""
    if pa.types.is_floating(column.type):
        values = column.to_numpy().astype(np.float64)
        gaps = np.isnan(values)
        whole = np.all(gaps | ((np.floor(values) == values) & (np.abs(values) < 2**63)))
        column = pa.chunked_array([pa.array(values, mask=gaps)])
        column = column.cast(pa.int64(), safe=False) if whole else column
    return column.cast(pa.string()).fill_null("")


def is_empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Mark the cells that hold nothing."""
    return pc.equal(column, "") if column.type == pa.string() else column.is_null(nan_is_null=True)


def text_bytes(chunk: pa.Array) -> np.ndarray:
    """All the bytes of an array of text, which are much faster to check than each cell."""
    return np.frombuffer(chunk.buffers()[2] or b"", np.int8)


def cleaned(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trim surrounding spaces from text, and normalise it to NFC."""
    return pa.chunked_array([_clean(chunk) for chunk in column.chunks], pa.string())


def _clean(chunk: pa.Array) -> pa.Array:
    lowest = text_bytes(chunk).min(initial=127)  # bytes beyond ASCII are negative
    if lowest <= ord(" "):
        chunk = pc.utf8_trim_whitespace(pc.utf8_rtrim(chunk, "\0"))
    if lowest < 0:
        marked = pc.match_substring_regex(chunk, r"[\pM\x{1160}-\x{11FF}]")
        composed = [unicodedata.normalize("NFC", text) for text in chunk.filter(marked).to_pylist()]
        chunk = pc.replace_with_mask(chunk, marked, pa.array(composed, pa.string()))
    return chunk


def _arrow(values: Any) -> pa.ChunkedArray:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):  # the values have mixed types
            values = pa.array(_texts(values), pa.string())
    column = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return cleaned(as_text(column))
    return column


def _texts(values: Sequence[Any]) -> list[str]:
    return ["" if str(value) in ("None", "nan", "<NA>") else str(value) for value in values]


def _flat(name: str, column: pa.ChunkedArray) -> list[tuple[str, pa.ChunkedArray]]:
    if isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.list_value_length(column).drop_null().unique()
        if len(lengths) == 1:
            places = range(lengths[0].as_py())
            return [(f"{name}_{i}", _arrow(pc.list_element(column, i))) for i in places]
    return [(name, column)]
