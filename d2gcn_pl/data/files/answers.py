"""Adding the labels that a user has filled into the files that ``suggest`` wrote."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files.ids import positions
from d2gcn_pl.data.files.labels import MASKS, SPLIT_WORDS
from d2gcn_pl.data.files.numbers import MISSING, Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.errors import InputError

_PARTS = [word for words in SPLIT_WORDS.values() for word in words]
_OF_A_SPLIT = {"split", *_PARTS, *(f"is_{w}" for w in _PARTS), *(f"{w}_mask" for w in _PARTS)}


def add_answers(
    cells: Cells,
    ids: pa.Array,
    tables: list[Table],
    label: str | None,
    split: str | None,
    notes: list[str],
) -> str:
    """Fill the gaps in the node table's ``label`` column, or make one. Return its name."""
    nodes = cells.table
    if label is None:
        label = "to_label" if "label" in nodes.columns else "label"
        nodes.columns[label] = pa.chunked_array([pa.repeat("", len(nodes))])
    known = cells.text(label, MISSING)
    for table in tables:
        if marks := sorted(table.columns.keys() & {*_OF_A_SPLIT, split}):
            raise InputError(
                f"{table.name} has a column {marks[0]}, but only labels are read from such a file, "
                f"and its nodes may be trained on; move that column to {nodes.name}."
            )
        table, places = _filled_rows(table, ids, nodes.name)
        given = table.text("label")
        order = np.full(len(nodes), -1)
        order[places] = np.arange(len(places))
        typed = given.take(pa.array(order, mask=order < 0))
        known = pc.coalesce(known, typed)
        if pc.any(differ := pc.not_equal(known.take(places), given)).as_py():
            problem = "is not the label that this node has elsewhere; correct one of the two"
            table.refuse("label", differ, problem)
        nodes.columns[label] = pc.coalesce(typed, nodes.text(label))
        _train_on(cells, order >= 0, split)
        cells.label_files.append(table.name)
        notes.append(f"Took {len(table):,} labels from {table.name}.")
    return label


def _filled_rows(table: Table, ids: pa.Array, nodes_name: str) -> tuple[Table, np.ndarray]:
    """The rows that have a label, and the place of each one's node among ``ids``."""
    if absent := [name for name in ("id", "label") if name not in table.columns]:
        raise InputError(
            f"{table.name} has no column {absent[0]}; keep the columns id and label that suggest "
            f"wrote, or list the file in {flag('ignore_files')}."
        )
    table = table.take(np.flatnonzero(pc.not_equal(table.text("label"), "").to_numpy()))
    written = table.text("id")
    places = positions(written, ids)
    bare = pc.replace_substring_regex(written, "^'", "")  # as it was before it was made inert
    places = np.where(places < 0, positions(bare, ids), places)
    if (places < 0).any():
        remedy = "write it as suggest did. A spreadsheet may have changed it, as from 007 to 7"
        table.refuse("id", places < 0, f"is no node of {nodes_name}; {remedy}")
    return table, places


def _train_on(cells: Cells, chosen: np.ndarray, split: str | None) -> None:
    """If the graph has a split of its own, train on the chosen nodes that are in no part of it."""
    nodes = cells.table
    if split is not None:
        free = chosen & cells.text(split, MISSING).is_null().to_numpy()
        nodes.columns[split] = pc.if_else(free, "train", nodes.text(split))
    elif MASKS["train"] in nodes.columns:
        train, *held_out = (
            cells.numbers(name, "write true or false") > 0
            for name in MASKS.values()
            if name in nodes.columns
        )
        nodes.columns[MASKS["train"]] = pa.chunked_array([train | chosen & ~np.any(held_out, 0)])
