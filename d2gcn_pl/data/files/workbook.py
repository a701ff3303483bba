"""Tables in Excel workbooks."""

import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa

from d2gcn_pl.data.files.layout import SAMPLE_ROWS, Row, find_layout, is_comment, names_columns
from d2gcn_pl.data.files.names import key, listing
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.errors import InputError


def has_sheet(path: Path, role: str) -> bool:
    """Whether a workbook has a sheet called ``nodes``, or ``edges``."""
    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        return role in map(key, book.sheetnames)


def read_sheet(path: Path, role: str, options: FileOptions, ids: pa.ChunkedArray | None) -> Table:
    """The sheet named after ``role``, or else the only one that holds such a table, as text."""
    title, rows = _cells(path, role, options)
    name = f"{path.name} (sheet {title})"
    width = max(map(len, rows))
    rows = [row + [""] * (width - len(row)) for row in rows]
    layout = find_layout(name, rows[:SAMPLE_ROWS], role, options, ids)
    filled = [i for i in range(layout.start, len(rows)) if any(rows[i])]
    kept = [i for i in filled if not is_comment(rows[i], width)]
    comments = len(filled) - len(kept)
    notes = [f"{name}: skipped {comments:,} comments among the rows."] if comments else []
    columns = [(header, [rows[i][at] for i in kept]) for at, header in enumerate(layout.names)]
    numbers = np.array(kept, int) + 1
    return Table.of(
        name, columns, numbers, has_header=layout.has_header, notes=layout.notes + notes
    )


def _cells(path: Path, role: str, options: FileOptions) -> tuple[str, list[Row]]:
    with (
        warnings.catch_warnings(action="ignore"),  # about styles, which are not read
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        named = [sheet for sheet in book if key(sheet.title) == role]
        used = {}
        for sheet in named or [sheet for sheet in book if sheet.sheet_state == "visible"]:
            sheet.reset_dimensions()  # some writers state too few rows
            rows = [_row(values) for values in sheet.values]
            if any(rows):
                used[sheet.title] = rows
    if not used:
        raise InputError(f"{path.name} is empty; it needs a row for each of the {role}.")
    used = {
        title: rows for title, rows in used.items() if names_columns(rows, role, options)
    } or used
    if len(used) > 1:
        raise InputError(f"{path.name} has the sheets {listing(used)}; call the right one {role}.")
    return used.popitem()


def _row(values: tuple[object, ...]) -> Row:
    cells = ["" if value is None else str(value).strip() for value in values]
    while cells and not cells[-1]:
        cells.pop()
    return cells
