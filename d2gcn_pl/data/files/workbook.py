"""Reading tables from Excel workbooks."""

import warnings
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa
from openpyxl.utils import get_column_letter

from d2gcn_pl.data.files.expansion import FREE_BYTES, check_archive, check_expansion
from d2gcn_pl.data.files.layout import SAMPLE_ROWS, Row, find_layout, is_comment, names_columns
from d2gcn_pl.data.files.names import key
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing

MAX_ROWS = 2**20  # Excel's own limit
MAX_CELLS = 50_000_000  # counting every cell of the rows that are not blank
MAX_EMPTY_COLUMNS = 1000  # next to each other
_REMEDY = "save the table as CSV"


def sheet_names(path: Path) -> list[str]:
    """The names of a workbook's sheets, normalised as column names are."""
    with _open(path) as book:
        return list(map(key, book.sheetnames))


def read_sheet(
    path: Path, title: str, role: str, options: FileOptions, ids: pa.ChunkedArray | None
) -> Table:
    """Read as text the sheet called ``title``, or else the only one with a table of this role."""
    title, rows = _cells(path, title, role, options)
    name = f"{path.name} (sheet {title})"
    width = max(map(len, rows))
    _check_size(name, rows, width)
    top = [row + [""] * (width - len(row)) for row in rows[:SAMPLE_ROWS]]
    layout = find_layout(name, top, role, options, ids)
    filled = [i for i in range(layout.start, len(rows)) if rows[i]]
    kept = [i for i in filled if not is_comment(rows[i][:1], 1)]
    comments = len(filled) - len(kept)
    notes = [f"{name}: skipped {comments:,} comments among the rows."] if comments else []
    body = [rows[i] for i in kept]
    columns = (
        (header, [row[at] if at < len(row) else "" for row in body])
        for at, header in enumerate(layout.names)
    )
    numbers = np.array(kept, int) + 1
    return Table.of(
        name, columns, numbers, has_header=layout.has_header, notes=layout.notes + notes
    )


def _open(path: Path) -> closing[Any]:
    check_archive(path, _REMEDY)
    return closing(openpyxl.load_workbook(path, read_only=True, data_only=True))


def _cells(path: Path, wanted: str, role: str, options: FileOptions) -> tuple[str, list[Row]]:
    # The warnings are about styles, which are not read.
    with warnings.catch_warnings(action="ignore"), _open(path) as book:
        named = [sheet for sheet in book if key(sheet.title) == wanted]
        used = _read(path, named or [sheet for sheet in book if sheet.sheet_state == "visible"])
    if not used:
        raise InputError(f"{path.name} is empty; it needs a row for each node or edge.")
    used = {
        title: rows for title, rows in used.items() if names_columns(rows, role, options)
    } or used
    if len(used) > 1:
        raise InputError(
            f"{path.name} has the sheets {listing(used)}; call the right one {wanted}."
        )
    return used.popitem()


def _read(path: Path, sheets: list[Any]) -> dict[str, list[Row]]:
    """The rows of each sheet that is not empty, without the empty cells at their ends."""
    used, cells, characters, packed = {}, 0, 0, path.stat().st_size
    for sheet in sheets:
        sheet.reset_dimensions()  # some writers state too few rows
        rows: list[Row] = []
        for values in sheet.values:
            rows.append(row := _row(values))
            if len(rows) > MAX_ROWS:
                raise InputError(
                    f"{path.name} (sheet {sheet.title}) has over {MAX_ROWS:,} rows, which is the "
                    f"limit; {_REMEDY}."
                )
            if row:
                cells += len(row)
                characters += sum(map(len, row))  # cells can share one stored text
                _check_cells(path.name, cells)
                check_expansion(path, packed, characters, FREE_BYTES, _REMEDY)
        if any(rows):
            used[sheet.title] = rows
    return used


def _row(values: tuple[object, ...]) -> Row:
    cells = ["" if value is None else str(value).strip() for value in values]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _check_size(name: str, rows: list[Row], width: int) -> None:
    """Refuse a stray cell far to the right, which would make every row as wide."""
    if width > MAX_EMPTY_COLUMNS:
        used = sorted({at for row in rows for at, cell in enumerate(row) if cell})
        for before, at in pairwise(used):
            if at - before - 1 > MAX_EMPTY_COLUMNS:
                number = next(i for i, row in enumerate(rows, 1) if len(row) > at and row[at])
                raise InputError(
                    f"{name}: cell {get_column_letter(at + 1)}{number} lies over "
                    f"{MAX_EMPTY_COLUMNS:,} empty columns from the table, which is the limit; "
                    "clear that cell."
                )
    _check_cells(name, width * sum(map(bool, rows)))


def _check_cells(name: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{name} spans over {MAX_CELLS:,} cells, which is the limit; clear any cells beside "
            f"the table, or {_REMEDY}."
        )
