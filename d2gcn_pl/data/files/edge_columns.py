"""Choosing and encoding the columns of an edge list, which become measures of its edges."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from d2gcn_pl.data.files.columns import TableColumn
from d2gcn_pl.data.files.labels import Labels
from d2gcn_pl.data.files.leaks import LeakFinder, decides_note
from d2gcn_pl.data.files.names import keys, natural
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import NumberColumn, State, evenly_spaced
from d2gcn_pl.features.codes import Codes
from d2gcn_pl.features.columns import LeftOut, fit_column, restore_column
from d2gcn_pl.features.edge_summaries import BANDS, MAX_SUMMARIES, Measure
from d2gcn_pl.features.notes import listing
from d2gcn_pl.features.time import Time

MAX_SHARES = 16  # of a column's categories, the commonest
_SAMPLE = 2**17
_TIME = re.compile(r"(.*_)?(time|timestamp|timestep|ts|t|step|date|datetime|day|month|year|at)")
_ID = re.compile(r"(.*[_:~])?(id|idx|index|key|no|number)")
_NUMERIC = "numbers", "dates"


@dataclass(frozen=True)
class Secrets:
    """What no edge column may give away: the label column's name, and the training labels."""

    label: str | None
    labels: Labels
    num_columns: int  # of the edges, each of which is a chance of a false alarm


def fit_edge_columns(
    cells: Cells, ends: np.ndarray, edge_type: str | None, secrets: Secrets | None, notes: list[str]
) -> Iterator[tuple[TableColumn, State]]:
    """Yield each column that describes the edges, with an encoder's state fitted to a sample."""
    table, options = cells.table, cells.options
    categorical = keys(options.categorical_columns) | ({edge_type} if edge_type else set())
    options = replace(options, categorical_columns=sorted(categorical))
    drawn = np.random.default_rng(0).choice(len(table), min(len(table), _SAMPLE), replace=False)
    left_out = []
    for name in sorted(table.columns.keys() - keys(options.ignore_columns), key=natural):
        column, rows = TableColumn(Cells(table, options), name), np.sort(drawn)
        if column.holds in _NUMERIC and len(column.known_numbers):
            rows = np.union1d(rows, [np.nanargmin(column.numbers), np.nanargmax(column.numbers)])
        part = replace(table, columns={name: table.columns[name]}).take(rows)
        sample = TableColumn(Cells(part, options), name, column.holds)
        if column.holds in _NUMERIC:  # a part of the file may not show the decimal mark
            sample.numbers = column.numbers[rows]
        reason = _lack_of_content(sample)
        if not reason and name not in categorical | keys(options.keep_columns):
            reason = _identifies(sample, ends[:, rows], len(table)) or _leaks(column, ends, secrets)
            reason = reason and f"{reason}; {flag('keep_columns')} keeps it"
        elif not reason and name == edge_type and _tells_label(column, ends, secrets):
            notes.append(decides_note(name))  # as a node's relations may do by right
        state = (LeftOut.because(reason) if reason else fit_column(sample, notes)).state
        if LeftOut.owns(state):
            left_out.append(f"{name} ({state['reason']})")
        else:
            yield column, {"name": name, "reads": column.holds, **state, **_uses(sample, state)}
    if left_out:
        notes.append(f"{table.name}: made no features of {listing(left_out)}.")


def restore_edge_columns(cells: Cells, states: list[State]) -> Iterator[tuple[TableColumn, State]]:
    """Yield the columns that :func:`fit_edge_columns` chose in training, each with its state."""
    if absent := [state["name"] for state in states if state["name"] not in cells.table.columns]:
        raise InputError(
            f"{cells.table.name} lacks the columns {listing(absent)}, which the model was trained "
            "with; add them, or train again without them."
        )
    return ((TableColumn(cells, state["name"], state["reads"]), state) for state in states)


def measures_of(
    column: TableColumn, state: State, rows: np.ndarray | slice, notes: list[str]
) -> Iterator[Measure]:
    """Encode the ``rows`` of a column."""
    encoder, kind = restore_column(state), state["values"]
    names, blocks = encoder.feature_names(state["name"]), encoder.transform(column, notes)
    features = [(block, place) for block in blocks for place in range(block.shape[1])]
    for number in state["features"]:
        block, place = features[number]
        values = (block[:, [place]].toarray() if sp.issparse(block) else block[:, [place]])[rows, 0]
        if number or not kind:
            yield Measure(names[number], values)
        else:
            raw = column.numbers[rows]
            values[np.isnan(raw)] = np.nan
            yield Measure(names[number], values, True, cuts=state.get("cuts"), **{kind: raw})


def by_type(measures: list[Measure], types: list[Measure]) -> list[Measure]:
    """Each amount among the edges of each type, unless there would be many."""
    amounts = [measure for measure in measures if measure.amounts is not None]
    return [
        Measure(f"{amount.name} where {kind.name}", np.where(kind.values, amount.values, np.nan))
        for amount, kind in product(amounts, types)
        if len(amounts) * len(types) <= MAX_SHARES
    ]


def _as_numbers(column: TableColumn) -> np.ndarray:
    """The column's numbers, or else a number for each distinct text. NaN is missing."""
    if column.holds in _NUMERIC:
        return column.numbers
    distinct = column.text.drop_null().unique().sort()
    return pc.index_in(column.text, distinct).to_numpy().astype(np.float64)


def _lack_of_content(sample: TableColumn) -> str | None:
    if sample.holds == "no name":
        return "no name"
    count = len(np.unique(_as_numbers(sample)))
    if count < 2:
        return "constant"
    is_free_text = sample.holds == "text" and not sample.is_categorical and not sample.is_text
    return "unique text" if is_free_text and 2 * count > len(sample.text) else None


def _identifies(sample: TableColumn, ends: np.ndarray, total: int) -> str | None:
    """Whether a column numbers the edges, or one of their ends."""
    if sample.holds != "text" and (
        sample.holds != "numbers" or not sample.is_whole or _TIME.fullmatch(sample.name)
    ):
        return None
    distinct, codes = np.unique(_as_numbers(sample), return_inverse=True)
    is_counter = len(distinct) == len(codes) and np.ptp(distinct) < total
    if is_counter or _ID.fullmatch(sample.name):
        return "an id"
    for nodes in ends.astype(np.int64):
        if len(distinct) == len(np.unique(nodes)) == len(np.unique(nodes << 32 | codes)):
            return "a node's id" if len(distinct) < len(codes) else None
    return None


def _leaks(column: TableColumn, ends: np.ndarray, secrets: Secrets | None) -> str | None:
    """Whether a column is named as a label, or tells the nodes' labels."""
    names = (
        f"label|split|{re.escape(secrets.label)}" if secrets and secrets.label else "label|split"
    )
    if re.fullmatch(rf"((source|src|from|target|dst|to)_)?({names})(_[xy12])?", column.name):
        return "named as the label or the split"
    return "gives the label away" if _tells_label(column, ends, secrets) else None


def _tells_label(column: TableColumn, ends: np.ndarray, secrets: Secrets | None) -> bool:
    """Whether a column copies one end's label, or flags the edges of one class's nodes."""
    if secrets is None or column.holds not in ("numbers", "text"):
        return False
    return any(
        LeakFinder(secrets.labels, secrets.num_columns, reached).gives_label_away(
            NumberColumn(column.where, values), []
        )
        for values, reached in _as_node_columns(_as_numbers(column), ends, len(secrets.labels.y))
    )


def _as_node_columns(
    values: np.ndarray, ends: np.ndarray, num_nodes: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each way to read the edges' values as the nodes', with a mask of those nodes."""

    def among(nodes: np.ndarray) -> np.ndarray:
        mask = np.zeros(num_nodes, bool)
        mask[nodes] = True
        return mask

    for nodes in ends:
        most = np.full(num_nodes, np.nan)
        np.fmax.at(most, nodes, values)
        if not (values < most[nodes]).any():
            yield most, among(nodes)
    distinct, counts = np.unique(evenly_spaced(values, _SAMPLE), return_counts=True)
    if 2 * counts.max() >= counts.sum():
        usual = distinct[counts.argmax()]
        is_usual, linked = np.isnan(values) if np.isnan(usual) else values == usual, among(ends)
        for flagged in (~is_usual, is_usual):
            yield among(ends[:, flagged]).astype(np.float64), linked


def _uses(sample: TableColumn, state: State) -> State:
    """Which of an encoder's features become measures, and what the unscaled values are."""
    blocks = map(sp.csc_array, restore_column(state).transform(sample, []))
    filled = np.concatenate([np.diff(block.indptr) for block in blocks])
    order = np.argsort(-filled, kind="stable")
    if sample.holds not in _NUMERIC or np.isin(sample.known_numbers, (0, 1)).all():
        most = MAX_SUMMARIES // 2 if sample.holds == "vectors" else MAX_SHARES
        return {"features": sorted(order[:most].tolist()), "values": None}
    is_time = sample.holds == "dates" or Time.owns(state) or _TIME.fullmatch(sample.name)
    if Codes.owns(state):  # a few values may be categories, but many have no shares worth having
        order = order[: 0 if is_time else MAX_SHARES]
        order = order[2 * MAX_SHARES * filled[order] >= len(sample.numbers)]
    uses = {"features": sorted({0, *order.tolist()}), "values": "times" if is_time else "amounts"}
    if is_time or len(np.unique(sample.known_numbers)) <= 2 * MAX_SHARES:
        return uses
    return uses | {"cuts": np.quantile(sample.known_numbers, np.arange(1, BANDS) / BANDS).tolist()}
