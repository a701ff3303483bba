"""Tables that are not what they seem: adjacency matrices, ``[2, E]``, and headers of numbers."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from d2gcn_pl.data.files import evidence
from d2gcn_pl.data.files.arrays import adjacency_table
from d2gcn_pl.data.files.edges import ENDS, is_edge_list
from d2gcn_pl.data.files.evidence import Values, share
from d2gcn_pl.data.files.names import key, usual_names, words
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import FileOptions, flag
from d2gcn_pl.data.files.table import Table, as_text, cleaned
from d2gcn_pl.errors import InputError

_WIDEST_LIST = 8  # an edge list with no names for its columns is hardly ever wider
NARROW = 4
FEW_ROWS = 4  # of edges in columns: a header, sources, targets and weights
_SAVETXT = r"-?\d\.\d{18}e[-+]\d\d"
_ENTRY = r"[-+.\d]|(?i:true|false)$"
_MATRIX_WORDS = {"adjacency", "adj", "matrix"}


def as_edge_list(table: Table, options: FileOptions, ids: Values | None) -> Table:
    """Return a table of edges with a row for each edge, whichever way it was laid out."""
    layout, width = options.edges_layout, len(table.columns)
    is_named = table.has_header and is_edge_list(table, options)
    if layout == "rows" or (not layout and (is_named or width < 3)):
        return table
    edges = None
    if layout != "columns" and abs(len(table) - width) <= 1:
        edges = _from_matrix(table, options, ids)
    if edges is None and layout != "matrix" and len(table) <= FEW_ROWS:
        rows = [table.titles] * table.has_header + [_row(table, at) for at in range(len(table))]
        edges = from_columns(table.name, rows, options, ids)
    if edges is None and layout:
        raise InputError(
            f"{table.name} has {len(table):,} rows of {width:,} cells, which is not the layout "
            f"{layout}; correct {flag('edges_layout')}."
        )
    if edges is None and width > _WIDEST_LIST and not options.source_column:
        entries = [*table.columns.values()][1 : _WIDEST_LIST + 1]
        if all(evidence.is_flags(column[1:]) for column in entries):
            raise InputError(
                f"{table.name} seems to be a matrix, but its {len(table):,} rows and {width:,} "
                "columns are not the same nodes; give a square adjacency matrix or a list of edges."
            )
    return table if edges is None else replace(edges, role=table.role)


def without_counts(edges: Table) -> Table:
    """Skip a first row that gives the number of nodes and then the number of edges."""
    if edges.has_header or len(edges) <= _WIDEST_LIST or len(edges.columns) not in (2, 3):
        return edges
    *sizes, count = _row(edges, 0)
    if count != str(len(edges) - 1) or len({*sizes}) > 1:
        return edges
    rest = _without_first_row(edges)
    low, high = evidence.whole_range([*rest.columns.values()][:2]) or (-1, -1)
    if low not in (0, 1) or sizes[0] != str(high - low + 1):
        return edges
    note = f"{edges.name}: skipped the first row, which counts the nodes and the edges."
    return replace(rest, notes=[*rest.notes, note])


def as_column(table: Table) -> Table:
    """Turn a single long row, of labels or of ids, into a column."""
    if table.has_header or len(table) != 1 or len(table.columns) <= NARROW:
        return table
    return Table.of(table.name, [("column_1", _row(table, 0))], has_header=False, role=table.role)


def from_columns(
    name: str, rows: list[list[str]], options: FileOptions, ids: Values | None
) -> Table | None:
    """Read a row of sources above a row of targets, if that is what the rows are."""
    if len(rows) > 2 and _is_numbering(rows[0][1:] if not rows[0][0] else rows[0]):
        rows = [row[not rows[0][0] :] for row in rows[1:]]  # pandas' header, and its index
    elif len(rows) > 1 and all(key(rows[at][0]) in usual_names(ENDS[at]) for at in (0, 1)):
        rows = [row[1:] for row in rows]
    width = len(rows[0]) if rows else 0
    if width < 3 or len(rows) not in (2, 3) or any(len(row) != width for row in rows):
        return None
    titles = "source", "target", "weight"
    edges = with_float_ids(Table.of(name, zip(titles, rows, strict=False), role="edges"), ids)
    if options.edges_layout == "columns":
        return edges
    ends = [edges.columns["source"], edges.columns["target"]]
    if ids is None:
        fit = float(
            all(map(evidence.is_whole, ends)) or (width > _WIDEST_LIST and share(*ends) > 0)
        )
    else:
        fit = share(evidence.joined(ends), ids)
    if fit < (0.5 if width > _WIDEST_LIST else 1) or (len(rows) == 3 and width <= NARROW):
        return None
    if width > NARROW or "index" in words(name):
        return edges
    raise _unclear(name, "columns", f"{width} edges, one in each column")


def _from_matrix(table: Table, options: FileOptions, ids: Values | None) -> Table | None:
    """Read a square table of numbers, which may have the ids above it, beside it or both."""
    top = table.titles if table.has_header else None
    first = _row(table, 0)
    if top is None and (len(table) > len(first) or not re.match(_ENTRY, first[0])):
        top, table = first, _without_first_row(table)
    names, side = list(table.columns), None
    if len(names) == len(table) + 1:
        side, top = table.text(names.pop(0)).to_pylist(), top and top[1:]
    count = len(names)
    if count != len(table) or count < 2:
        return None
    if side and top == [f"X{node}" for node in side]:  # R's names for columns of numbers
        top = side
    if side and top and top != side and not _is_numbering(top):
        if sorted(top) != sorted(side):
            return None
        names = [name for _, name in sorted(zip(top, names, strict=True))]
        names, top = [names[at] for at in np.argsort(np.argsort(side))], side
    try:
        cells = Cells(table, options)
        values = sp.hstack([sp.csc_array(_entries(cells, name)[:, None]) for name in names])
    except InputError:
        if options.edges_layout or count > _WIDEST_LIST:
            raise
        return None
    is_clear = options.edges_layout or count > _WIDEST_LIST or (side and side == top)
    if not is_clear and not _MATRIX_WORDS.intersection(words(table.name)):
        has_loops, labels = values.diagonal().any(), side or top
        if labels and not _is_numbering(labels) and not (ids and _are_among(labels, ids)):
            return None
        if has_loops and count < NARROW:
            return None
        if has_loops or (values != values.T).nnz:
            raise _unclear(table.name, "matrix", f"the adjacency matrix of {count} nodes")
    edges, labels = adjacency_table(table.name, values), side or top
    if not labels or (_is_numbering(labels) and (labels[0] != "1" or len(ids or ()) == count)):
        return edges
    nodes = cleaned(pa.chunked_array([labels]))
    ends = {end: nodes.take(edges.columns[end]) for end in ("source", "target")}
    return replace(edges, columns=edges.columns | ends, spans=nodes)


def _entries(cells: Cells, name: str) -> np.ndarray:
    return np.nan_to_num(cells.numbers(name, "an adjacency matrix holds only numbers"))


def with_float_ids(table: Table, ids: Values | None) -> Table:
    """Parse what ``np.savetxt`` wrote, and ends such as ``3.0`` if other ids are whole."""
    others = [ids] if ids else [*table.columns.values()][:NARROW] * (table.role == "edges")
    pattern = rf"{_SAVETXT}|\d+\.0+" if any(map(evidence.is_whole, others)) else _SAVETXT
    for name, column in table.columns.items():
        first = column[0].as_py() if len(column) else None
        if not (isinstance(first, str) and re.fullmatch(pattern, first)):
            continue
        if pc.all(pc.match_substring_regex(column, f"^({pattern}|nan)$")).as_py():
            table.columns[name] = column.cast(pa.float64())
    return table


def with_numbered_header(table: Table, options: FileOptions, ids: Values | None) -> Table:
    """Tell pandas' default header, such as ``0,1``, from a first row that holds the same."""
    role, columns = "edges" if table.role == "edges" else "nodes", list(table.columns.values())
    if table.has_header or getattr(options, f"{role}_header") is not None or len(table) < 2:
        return table
    top = _row(table, 0)
    if table.rows[0] != 1 or len(top) < 2 or top != list(map(str, range(len(top)))):
        return table
    below = [as_text(column[1:]) for column in columns[: NARROW + 1]]
    has_whole = [pc.any(pc.utf8_is_digit(evidence.sample(column))).as_py() for column in below]
    if role == "nodes":
        is_repeat = evidence.could_be_ids(below[0]) and pc.index(below[0], "0").as_py() >= 0
        is_header = len(top) > NARROW or not all(has_whole) or is_repeat
    elif not all(has_whole) or _has_edge(below, "0", "1") or (ids and not _are_among(top[:2], ids)):
        is_header = True
    elif table.delimiter == " " or _has_edge(below, "1", "0"):
        is_header = False
    else:
        raise InputError(
            f"{table.name}: its first row, {', '.join(top)}, could be an edge or the header that "
            f"pandas gives columns with no names; set {flag('edges_header')} to false if it is an "
            "edge, or else to true."
        )
    if not is_header:
        return table
    table = _without_first_row(table)
    named = dict(zip(top, table.columns.values(), strict=True))
    return replace(table, columns=named, titles=top, has_header=True)


def _has_edge(columns: list[Values], source: str, target: str) -> bool:
    return pc.any(pc.and_(pc.equal(columns[0], source), pc.equal(columns[1], target))).as_py()


def _row(table: Table, at: int) -> list[str]:
    cells = (evidence.sample(column[at : at + 1]) for column in table.columns.values())
    return [cell[0].as_py() if len(cell) else "" for cell in cells]


def _without_first_row(table: Table) -> Table:
    columns = {name: column[1:] for name, column in table.columns.items()}
    return replace(table, columns=columns, rows=table.rows[1:])


def _is_numbering(cells: list[str]) -> bool:
    """Whether cells are the names that pandas or R give to rows and columns that have none."""
    forms = ("", 0), ("", 1), ("V", 1)
    return any(cells == [f"{mark}{at + i}" for i in range(len(cells))] for mark, at in forms)


def _are_among(cells: list[str], ids: Values) -> bool:
    return share(pa.chunked_array([cells]), ids) == 1


def _unclear(name: str, layout: str, reading: str) -> InputError:
    return InputError(
        f"{name} could hold {reading}, or an edge in each row; set {flag('edges_layout')} to "
        f"{layout} or rows."
    )
