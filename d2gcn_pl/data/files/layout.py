"""Inferring from a table's first rows where its data starts and whether it has a header."""

import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files.evidence import share
from d2gcn_pl.data.files.names import header_words, key, plain
from d2gcn_pl.data.files.numbers import MISSING, NUMERIC
from d2gcn_pl.data.files.options import FileOptions, flag
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing

SAMPLE_ROWS = 200
_TITLE_ROWS = 20
_ENOUGH_ROWS = 8
_DIGIT = re.compile(r"\d")
Row = list[str]


@dataclass(frozen=True)
class Layout:
    """Where a table's data starts, and what its columns are called."""

    start: int  # how many rows come before the data
    names: list[str]
    has_header: bool
    notes: list[str]


def usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells among rows that are not blank, and how many have it."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def is_comment(row: Row, width: int) -> bool:
    """Whether a row is a comment. A full row that starts with an id like ``#python`` is not."""
    return bool(row and re.match(r"[#%](\s|[#%]|$)" if len(row) == width else "[#%]", row[0]))


def names_columns(rows: list[Row], role: str, options: FileOptions) -> bool:
    """Whether a row near the top holds a usual name for a column of the nodes, or the edges."""
    cells = (_word(cell) for row in rows[:_TITLE_ROWS] for cell in row)
    return not header_words(role, options).isdisjoint(cells)


def find_layout(
    name: str, rows: list[Row], role: str, options: FileOptions, ids: pa.ChunkedArray | None
) -> Layout:
    """Find the layout of a table with this role. The node ``ids`` tell an edge from a header."""
    width, _ = usual_width([row for row in rows if not is_comment(row, -1)] or rows)
    body = [i for i, row in enumerate(rows) if any(row) and not is_comment(row, width)]
    if not body:
        raise InputError(f"{name} is empty; it needs a row for each node or edge.")
    stated = getattr(options, _header_option(role))
    if stated is None and len(rows[body[0]]) >= width and _is_edge(rows[body[0]], ids):
        stated = False
    header = None if stated is False else _named_row(rows, body, header_words(role, options), width)
    if header is None and stated is not False:
        full = [i for i in body if len(rows[i]) == width and sum(map(bool, rows[i])) > 1] or body
        is_pandas = width > 1 and rows[body[0]] == ["", *map(str, range(width - 1))]
        if is_pandas or _is_short_header([rows[i] for i in body], width):
            header = body[0]
        elif stated or _looks_like_header(name, [rows[i] for i in full], role, ids):
            header = full[0]
    if header is None:
        start, names = body[0], [f"column_{i + 1}" for i in range(width)]
        if width > 1 and len(body) > 1 and not any(rows[start][1:] + rows[start + 1]):
            start = body[1]  # skip a title, which is a lone cell with an empty row below it
    else:
        start = header + 1
        names = rows[header] if header in body else _uncommented(rows[header], width)
        below = [rows[i] for i in body if i > header]
        if len(names) == width - 1 and _has_row_names(below):
            names = ["", *names]
        if role == "edges" and len(names) > 1 and key(names[0]) == key(names[1]) != "":
            names = [f"{names[0]}_1", f"{names[1]}_2", *names[2:]]
    titles = [repr(" ".join(rows[i]).strip()[:40]) for i in body if i < start and i != header]
    notes = [f"{name}: skipped {listing(titles, 3)} above the table."] if titles else []
    return Layout(start, names, header is not None, notes)


def _named_row(rows: list[Row], body: list[int], words: set[str], width: int) -> int | None:
    """Find the row with the most usual column names. It may be the comment above the data."""
    candidates = {i: rows[i] for i in body[:_TITLE_ROWS]}
    if body[0] and len(comment := _uncommented(rows[body[0] - 1], width)) == width:
        candidates[body[0] - 1] = comment
    scores = {i: len(words.intersection(map(_word, row))) for i, row in candidates.items()}
    best = max(scores, key=scores.__getitem__)
    repeated = {cell for i in body if i > best and rows[i] != rows[best] for cell in rows[i]}
    own = words.intersection(_word(cell) for cell in candidates[best] if cell not in repeated)
    # A single usual name could be a coincidence if it is in a comment, or below other full rows.
    is_first = best in body and not any(sum(map(bool, rows[i])) == width for i in body if i < best)
    return best if len(own) >= (1 if is_first else 2) else None


def _has_row_names(rows: list[Row]) -> bool:
    """Whether rows start with names, as R writes them below a header that is one cell short."""
    return len({row[0] for row in rows}) == len(rows) and any(row[-1] for row in rows)


def _is_short_header(rows: list[Row], width: int) -> bool:
    first, *rest = rows
    is_short = 1 < len(first) == width - 1 and not any(map(_is_number, first))
    return is_short and len(rest) > 1 and _has_row_names(rest) and not any(_worded(rest))


def _worded(rows: list[Row]) -> list[bool]:
    """For each column of numbers, whether its first cell is a word."""
    return [
        not _is_number(cell)
        for cell, *below in zip(*rows, strict=False)
        if cell not in MISSING and 2 * sum(map(_is_number, below)) > len(below)
    ]


def _looks_like_header(name: str, rows: list[Row], role: str, ids: pa.ChunkedArray | None) -> bool:
    first, *rest = rows
    worded, ends = _worded(rows), [cell for row in rest for cell in row[:2]]
    if ids is not None and (not ends or share(pa.chunked_array([ends]), ids) > 0.9):
        return all(worded) and not any(_is_edge([cell], ids) for cell in first[:2])
    if (worded and all(worded)) or (
        not worded and re.search(r"[_ ](?i:id)$|[a-z]I[dD]$", first[0])
    ):
        return True
    recurs = not set(filter(None, first)).isdisjoint(cell for row in rest for cell in row)
    if not any(worded) and (worded or recurs or all(map(_is_number, first))):
        return False
    if not any(worded) and len(rest) >= _ENOUGH_ROWS:
        for cell, *below in zip(*rows, strict=False):
            # Its first cell names a column of codes such as A17, or one of repeated categories.
            are_codes = all(map(_DIGIT.search, below)) and not _DIGIT.search(cell)
            if are_codes or (role != "edges" and min(Counter(below).values()) > 1):
                return True
    raise InputError(
        f"{name}: cannot tell whether {listing(map(repr, first), 4)} is a header; "
        f"set {flag(_header_option(role))} to true or false."
    )


def _header_option(role: str) -> str:
    return "edges_header" if role == "edges" else "nodes_header"


def _word(cell: str) -> str:
    return plain(key(cell))


def _is_number(cell: str) -> bool:
    return bool(re.match(NUMERIC, cell))


def _is_edge(row: Row, ids: pa.ChunkedArray | None) -> bool:
    return ids is not None and all(pc.index(ids, cell).as_py() >= 0 for cell in row[:2])


def _uncommented(row: Row, width: int) -> Row:
    if len(row) == width + 1 and row[0] == "#":
        return row[1:]
    return [cell.lstrip("#% ") for cell in row[:1]] + row[1:]
