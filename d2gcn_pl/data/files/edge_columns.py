"""Choosing and encoding the columns of an edge list, which become measures of its edges."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from d2gcn_pl.data.files.columns import TableColumn
from d2gcn_pl.data.files.names import keys, natural
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.features.columns import LeftOut, fit_column, restore_column
from d2gcn_pl.features.edge_summaries import MAX_SUMMARIES, Measure
from d2gcn_pl.features.notes import listing

MAX_SHARES = 16  # of a column's categories, the commonest
_SAMPLE = 2**17
_TIME = re.compile(r"(.*_)?(time|timestamp|timestep|ts|t|step|date|datetime|day|month|year|at)")
_ID = re.compile(r"(.*[_:~])?(id|idx|index|key|no|number)")
_LABEL = re.compile(r"(.*_)?(label|class|y|split|mask)")
_UNIX_SECONDS = 3e8, 4.2e9  # from 1979 to 2103


def fit_edge_columns(
    cells: Cells, ends: np.ndarray, categorical: set[str], notes: list[str]
) -> list[State]:
    """Fit an encoder to each column that describes the edges, on a sample of the rows."""
    table, options = cells.table, cells.options
    named = keys(options.categorical_columns) | categorical
    options = replace(options, categorical_columns=sorted(named))
    rows = np.arange(len(table))
    if len(rows) > _SAMPLE:
        rows = np.sort(np.random.default_rng(0).choice(len(rows), _SAMPLE, replace=False))
    states, left_out = [], []
    for name in sorted(table.columns.keys() - keys(options.ignore_columns), key=natural):
        sample = replace(table, columns={name: table.columns[name]}).take(rows)
        column = TableColumn(Cells(sample, options), name)
        if column.holds in ("numbers", "dates"):  # which the whole file may be needed to parse
            column.numbers = TableColumn(cells, name, column.holds).numbers[rows]
        reason = _reason_to_leave_out(column, ends[:, rows], len(table), name in named)
        if not reason and LeftOut.owns(state := fit_column(column, notes).state):
            reason = state["reason"]
        if reason:
            left_out.append(f"{name} ({reason})")
        else:
            states.append({"name": name, "reads": column.holds, **state, **_uses(column, state)})
    if left_out:
        notes.append(f"{table.name}: made no features of {listing(left_out)}.")
    return states


def _reason_to_leave_out(column: TableColumn, ends: np.ndarray, total: int, is_named: bool) -> str:
    if column.holds == "no name":
        return "no name"
    values = column.numbers if column.holds in ("numbers", "dates") else None
    codes = pc.rank(column.text, tiebreaker="dense").to_numpy() if values is None else values
    distinct, codes = np.unique(codes, return_inverse=True)
    if len(distinct) < 2:
        return "constant"
    if is_named or column.holds == "dates" or _TIME.fullmatch(column.name):
        return ""
    if _LABEL.fullmatch(column.name):
        return "may give the labels away"
    if values is None and 2 * len(distinct) > len(codes):
        return "unique text"
    if values is not None and (np.nan_to_num(values) % 1).any():
        return ""
    is_counter = values is not None and len(distinct) == len(codes) and np.ptp(values) < total
    if is_counter or _ID.fullmatch(column.name):
        return "an id"
    for nodes in ends.astype(np.int64):
        count = len(np.unique(nodes))
        if len(distinct) == count == len(np.unique(nodes << 32 | codes)) < len(codes):
            return "a node's id"
    return ""


def _uses(column: TableColumn, state: State) -> State:
    """Which of an encoder's features become measures, and what the unscaled values are."""
    blocks = [sp.csc_array(block) for block in restore_column(state).transform(column, [])]
    features = sp.hstack(blocks, format="csc")
    commonest = np.argsort(-np.diff(features.indptr), kind="stable")[:MAX_SHARES]
    if column.holds not in ("numbers", "dates"):
        return {"features": sorted(commonest.tolist()), "values": "categories"}
    known, (earliest, latest) = column.known_numbers, _UNIX_SECONDS
    is_unix = any(
        earliest < known.min() / unit and known.max() / unit < latest for unit in (1, 1e3)
    )
    values = "amounts"
    if column.holds == "dates" or is_unix or _TIME.fullmatch(column.name):
        values = "times"
    elif np.isin(known, (0, 1)).all():
        values = "categories"
    return {"features": sorted({0, *commonest.tolist()}), "values": values}


def read_measures(
    cells: Cells, states: list[State], rows: np.ndarray | slice, notes: list[str]
) -> list[Measure]:
    """Encode the ``rows`` of the columns that ``states`` describe."""
    if absent := [state["name"] for state in states if state["name"] not in cells.table.columns]:
        raise InputError(
            f"{cells.table.name} lacks the columns {listing(absent)}, which the model was trained "
            "with; add them, or train again without them."
        )
    measures = []
    for state in states[:MAX_SUMMARIES]:
        name, kind = state["name"], state["values"]
        column = TableColumn(cells, name, state["reads"])
        features = [
            (block, place)
            for block in restore_column(state).transform(column, notes)
            for place in range(block.shape[1])
        ]
        for number in state["features"]:
            block, place = features[number]
            values = (block[:, [place]].toarray() if sp.issparse(block) else block[:, [place]])[
                rows, 0
            ]
            if number or kind == "categories":
                measures.append(Measure(f"{name} {number}", values))
            else:
                raw = column.numbers[rows]
                values[np.isnan(raw)] = np.nan
                measures.append(Measure(name, values, True, **{kind: raw}))
    return measures
