"""Reading CSV, TSV and whitespace-separated tables, plain or gzipped."""

import ast
import csv
import io
import re
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from d2gcn_pl.data.files.expansion import open_bytes
from d2gcn_pl.data.files.foreign import refusal
from d2gcn_pl.data.files.layout import SAMPLE_ROWS, Row, find_layout, is_comment, usual_width
from d2gcn_pl.data.files.names import keys
from d2gcn_pl.data.files.options import FileOptions, flag
from d2gcn_pl.data.files.shapes import FEW_ROWS, NARROW, from_columns
from d2gcn_pl.data.files.table import Table, cleaned, text_bytes
from d2gcn_pl.errors import InputError

# In order of preference, when several split the rows equally evenly.
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
MAX_ROW_BYTES = 2**23
MAX_TOP_LINES = 100_000  # blank lines and comments among the first rows
_WHOLE_LINE = "\x1f"  # a delimiter that no text uses
_COMMENT = "#", "%"
_WITH_DICT = r"^(?P<source>[^\s,;|]+)[\s,;|]+(?P<target>[^\s,;|]+)[\s,;|]+(?P<data>\{.*\})\s*$"
# How KONECT and SNAP say whether a graph is directed.
_DIRECTION = re.compile(r"% ?(?P<konect>sym|asym|bip)\b|# ?(?P<snap>Undirected|Directed) graph")


def read_delimited(
    path: Path, role: str, options: FileOptions, ids: pa.ChunkedArray | None
) -> Table:
    """Read every cell as text. Only blank rows and comments are skipped."""
    lines = _first_lines(path, options.encoding)
    filled = [line for line in lines if line.strip() and not line.startswith(_COMMENT)]
    if filled and re.match(r"(?i)\*(vertices|network)\b", filled[0]):
        raise refusal(path, ".net")
    if filled and filled[0].startswith("<?xml"):
        raise refusal(path, ".xml")
    if role == "edges" and filled and all(re.match(_WITH_DICT, line) for line in filled):
        return _read_edge_dicts(path, options)
    delimiter = DELIMITERS[options.delimiter] if options.delimiter else _find_delimiter(lines)
    if delimiter == " " and not any('"' in line for line in filled):
        delimiter = _WHOLE_LINE
    records = list(_records(lines, delimiter))
    if role == "edges" and len(filled) <= FEW_ROWS and options.edges_layout in (None, "columns"):
        long = [row for _, row in records if len(row) > NARROW and not is_comment(row, -1)]
        if edges := from_columns(path.name, long, options, ids):
            return edges
    widths = {len(row) for _, row in records if row and all(map(str.isdigit, row))}
    if role == "edges" and delimiter in (_WHOLE_LINE, "\t") and len(widths) > 3:
        raise refusal(path, ".adjlist")
    layout = find_layout(path.name, [row for _, row in records], role, options, ids)
    skip = records[layout.start - 1][0] if layout.start else 0
    columns: list[Any]
    if skip == len(lines):
        columns, rows, comments = [[] for _ in layout.names], range(0), 0
    else:
        read = _read_spaced if delimiter == _WHOLE_LINE else _read_cells
        columns, rows, comments = read(path, delimiter, len(layout.names), skip, options)
    notes = [f"{path.name}: skipped {comments:,} comments among the rows."] if comments else []
    table = Table.of(
        path.name,
        zip(layout.names, columns, strict=True),
        rows,
        has_header=layout.has_header,
        delimiter=delimiter.replace(_WHOLE_LINE, " "),
        notes=layout.notes + notes,
    )
    for name in table.columns:
        if name not in keys(options.ignore_columns):
            _check_quotes(table, name, delimiter, len(layout.names))
    table = _without_repeated_header(table)
    return _with_direction(table, lines[: layout.start], ids) if role == "edges" else table


def read_with_header(path: Path, header: Path, role: str, options: FileOptions) -> Table:
    """Read a table whose header is in a file of its own."""
    lines = _first_lines(header, options.encoding)[:1]
    names = [name for _, row in _records(lines, _find_delimiter(lines)) for name in row]
    table = read_delimited(
        path, role, replace(options, nodes_header=False, edges_header=False), None
    )
    if len(names) != len(table.columns):
        raise InputError(
            f"{header.name} names {len(names)} columns, but {path.name} has {len(table.columns)}; "
            "correct the header."
        )
    return Table.of(path.name, zip(names, table.columns.values(), strict=True), table.rows)


def _without_repeated_header(table: Table) -> Table:
    """Skip the further headers of files that were put end to end."""
    is_header = np.full(len(table), len(table.columns) > 1 and table.has_header)
    for title, column in zip(table.titles, table.columns.values(), strict=False):
        if is_header.any():  # numbers for titles, as pandas' 0 and 1, could also be data
            is_header &= pc.equal(column, title).to_numpy() & (not title.isdigit())
    if not is_header.any():
        return table
    note = f"{table.name}: skipped {is_header.sum():,} repeats of the header."
    return replace(table.take(np.flatnonzero(~is_header)), notes=[*table.notes, note])


def _with_direction(edges: Table, comments: list[str], ids: pa.ChunkedArray | None) -> Table:
    if not (said := next(filter(None, map(_DIRECTION.match, comments)), None)):
        return edges
    if said["konect"] == "bip" and ids is None:  # each side of the graph counts from 1
        for side, name in zip(("left", "right"), list(edges.columns), strict=False):
            edges.columns[name] = pc.binary_join_element_wise(side, edges.columns[name], ":")
    return replace(edges, directed=said[said.lastgroup or 0] in ("asym", "Directed"))


def _read_edge_dicts(path: Path, options: FileOptions) -> Table:
    """Read networkx's edge list, whose rows end in a dict: ``0 3 {'weight': 1}``."""
    [lines], rows, _ = _read_cells(path, _WHOLE_LINE, 1, 0, options)
    found = pc.extract_regex(cleaned(lines), _WITH_DICT)
    if found.null_count:
        raise InputError(
            f"{path.name}, row {rows[pc.index(found.is_null(), True).as_py()]}: expected two ids "
            "and a dict, as in the other rows; correct the row."
        )
    source, target, data = found.flatten()
    texts = data.unique()
    bare = (re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text) for text in texts.to_pylist())
    dicts, order = [dict(ast.literal_eval(text)) for text in bare], pc.index_in(data, texts)
    values = Table.of_records(path.name, dicts, ("source", "target")).columns
    columns = {name: column.take(order) for name, column in values.items()}
    return Table.of(path.name, [("source", source), ("target", target), *columns.items()], rows)


def _first_lines(path: Path, encoding: str) -> list[str]:
    lines: list[str] = []
    filled = 0
    with io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
        while filled < SAMPLE_ROWS and (line := text.readline(MAX_ROW_BYTES + 1)):
            if len(line) > MAX_ROW_BYTES:
                raise _long_row(path)
            if len(lines) - filled > MAX_TOP_LINES:
                raise InputError(
                    f"{path.name} has over {MAX_TOP_LINES:,} blank lines and comments among its "
                    "first rows, which is the limit; remove them."
                )
            lines.append(line.removeprefix("\ufeff"))
            filled += not line.startswith(_COMMENT) and not line.isspace()
    return lines


def _records(lines: list[str], delimiter: str) -> Iterator[tuple[int, Row]]:
    """Yield each row with the number of its last line, since a quoted cell can span lines."""
    if delimiter == _WHOLE_LINE:
        for number, line in enumerate(lines, 1):
            yield number, line.replace("#", "# ", line.startswith("#")).split()
        return
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    reader = csv.reader(lines, delimiter=delimiter)
    for row in reader:
        yield reader.line_num, [cell.strip() for cell in row]


def _find_delimiter(lines: list[str]) -> str:
    lines = [line for line in lines if not line.startswith(_COMMENT)] or lines
    even_rows: dict[str, int] = {}
    for delimiter in DELIMITERS.values():
        if delimiter == " " and set(even_rows) - {"\t"}:
            break
        records = _records(lines, _WHOLE_LINE if delimiter == " " else delimiter)
        width, count = usual_width([row for _, row in records])
        if width > 1:
            even_rows[delimiter] = count
    return max(even_rows, key=even_rows.__getitem__, default=",")


def _read_cells(
    path: Path, delimiter: str, width: int, skip: int, options: FileOptions
) -> tuple[list[Any], Any, int]:
    """Return the columns, the row numbers and the number of comments."""
    skipped, comments, ragged = array("q"), 0, None

    def on_uneven(row: Any) -> str:
        nonlocal comments, ragged
        if is_comment([row.text], -1):
            comments += 1
        elif row.text.replace(delimiter, "").strip():
            ragged = row
            return "error"
        skipped.append(row.number)
        return "skip"

    names = [str(i) for i in range(width)]
    reading = arrow_csv.ReadOptions(
        use_threads=False,  # with threads, Arrow does not report row numbers
        block_size=MAX_ROW_BYTES,
        skip_rows=skip,
        column_names=names,
        encoding=options.encoding,
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=delimiter,
        quote_char=delimiter != _WHOLE_LINE and '"',
        newlines_in_values=delimiter != _WHOLE_LINE,
        ignore_empty_lines=False,
        invalid_row_handler=on_uneven,
    )
    as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with open_bytes(path, width) as stream:
            table = arrow_csv.read_csv(stream, reading, parsing, as_text)
    except pa.ArrowInvalid as error:
        if ragged is not None:
            raise _ragged(path, ragged.number, ragged.actual_columns, width) from None
        if "straddl" in str(error):  # a row that is longer than Arrow's block
            raise _long_row(path) from None
        if "invalid UTF8" in str(error):
            raise UnicodeError(str(error)) from None
        raise
    rows: Any = range(skip + 1, skip + 1 + len(table) + len(skipped))
    if skipped:
        rows = np.delete(np.arange(rows.start, rows.stop), np.array(skipped) - rows.start)
    first = cleaned(table[0])
    comment = pc.starts_with(first, "#" if delimiter == _WHOLE_LINE else "# ").to_numpy()
    comment = comment | pc.starts_with(first, "% ").to_numpy()
    blank = pc.equal(first, "").to_numpy()
    for column in table.columns[1:] if blank.any() else ():
        blank = blank & pc.equal(cleaned(column), "").to_numpy()
    if not (kept := ~(blank | comment)).all():
        table, rows = table.filter(kept), np.asarray(rows)[kept]
    return table.columns, rows, int(comment.sum()) + comments


def _read_spaced(
    path: Path, delimiter: str, width: int, skip: int, options: FileOptions
) -> tuple[list[Any], Any, int]:
    """Like :func:`_read_cells`, for cells separated by any run of spaces and tabs."""
    [lines], rows, comments = _read_cells(path, delimiter, 1, skip, options)
    cells = pc.ascii_split_whitespace(cleaned(lines))
    counts = pc.list_value_length(cells).to_numpy()
    if len(uneven := np.flatnonzero(counts != width)):
        raise _ragged(path, rows[uneven[0]], counts[uneven[0]], width)
    return [pc.list_element(cells, i) for i in range(width)], rows, comments


def _ragged(path: Path, row: int, count: int, width: int) -> InputError:
    return InputError(
        f"{path.name}, row {row}: expected {width} cells but found {count}; correct the row, put "
        f"# before it if it is a comment, or set {flag('delimiter')}."
    )


def _long_row(path: Path) -> InputError:
    return InputError(
        f"{path.name} has a row of over {MAX_ROW_BYTES // 2**20} MiB, which is the limit; check "
        "its line ends and its quotes."
    )


def _check_quotes(table: Table, name: str, delimiter: str, width: int) -> None:
    """Refuse a cell that has swallowed whole rows because its quote was never closed."""
    column = table.columns[name]
    if any(text_bytes(chunk).view(np.uint8).min(initial=255) <= 13 for chunk in column.chunks):
        breaks = pc.count_substring_regex(column, "[\r\n]+").to_numpy()
        delimiters = pc.count_substring(column, delimiter).to_numpy()
        if (runs_on := (breaks > 0) & (delimiters == (width - 1) * breaks)).any():
            problem = "seems to hold further rows; close its quote or, if it is correct, list the"
            table.refuse(name, runs_on, f"{problem} column in {flag('ignore_columns')}")
