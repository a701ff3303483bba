"""Reading the labels and the split from the node table."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from d2gcn_pl.data.files.columns import TableColumn
from d2gcn_pl.data.files.label_column import LabelColumn
from d2gcn_pl.data.files.names import key
from d2gcn_pl.data.files.numbers import MISSING, Cells
from d2gcn_pl.data.files.targets import fit_targets, no_targets, read_targets
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.splits import ordered_split, stratified_split
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.features.notes import listing
from d2gcn_pl.graph import Split, TaskName, has_label

SPLIT_WORDS: dict[Split, list[str]] = {
    "train": ["train", "training"],
    "val": ["val", "valid", "validation", "dev"],
    "test": ["test", "testing"],
}
MASKS: dict[Split, str] = {part: f"{part}_mask" for part in SPLIT_WORDS}


@dataclass(frozen=True)
class Labels:
    """A graph's labels and split, as ``Graph`` holds them, and the keys that its schema gains."""

    y: Tensor
    names: list[str]
    task: TaskName
    splits: dict[Split, Tensor]
    state: State
    split_by: str | None = None  # the column in whose order the nodes were split


def read_labels(
    cells: Cells,
    name: str | None,
    split_name: str | None,
    num_splits: int,
    reading: Reading,
    notes: list[str],
) -> Labels:
    """Read the label column, if there is one, and read or draw the split."""
    column = None if name is None else LabelColumn(cells, name)
    if reading.schema:
        state = reading.schema
    else:
        state = fit_targets(column, reading.task, notes) if column else {"classes": []}
    y = read_targets(column, state, notes) if column else no_targets(state, len(cells.table))
    labelled, options = has_label(y).numpy(), reading.split
    by = None if options.by is None else key(options.by)
    if by and by not in cells.table.columns and reading.schema:  # a new graph need not have it
        by, options = None, replace(options, by=None)
    if by:
        splits = _split_by(cells, by, labelled, reading, notes)
    elif given := given_splits(cells, split_name, labelled, notes):
        options.for_own_split().pick(num_splits)
        splits = given
    elif not labelled.any():
        splits = {part: torch.empty(0, dtype=torch.long) for part in MASKS}
    else:
        notes.append("There is no split column, so the labelled nodes are split at random.")
        splits = stratified_split(y, options)
        if (suited := options.suited_to(y)) != options:
            notes.append(
                f"The labels are few, so {suited.fractions[0]:.0%} of them are trained on. To "
                "hold more back for scoring, set --data.split.train."
            )
    return Labels(y, state["classes"], state.get("task", "classes"), splits, state, by)


def _split_by(
    cells: Cells, name: str, labelled: np.ndarray, reading: Reading, notes: list[str]
) -> dict[Split, Tensor]:
    """Split the labelled nodes in the order of a column of dates or numbers."""
    if name not in cells.table.columns:
        raise InputError(
            f"{cells.table.name} has no column {name}, only {listing(cells.table.columns)}; "
            "correct --data.split.by."
        )
    column = TableColumn(cells, name)
    if column.holds not in ("numbers", "dates"):
        column = TableColumn(cells, name, "dates")  # which also reads months, such as 2024-01
    if unknown := np.count_nonzero(labelled & np.isnan(column.numbers)):
        notes.append(f"{unknown:,} labelled nodes are in no split, as they have no {name}.")
    splits = ordered_split(np.where(labelled, column.numbers, np.nan), reading.split)
    empty = [part for part in reading.split.parts if not len(splits[part])]
    if empty and labelled.any() and not reading.schema:
        raise InputError(
            f"{column.where} has too few different values among the labelled nodes to fill the "
            f"{empty[0]} split; name another column with --data.split.by."
        )
    notes.append(f"The nodes are split by {name}: the earliest train, and the latest test.")
    return splits


def given_splits(
    cells: Cells, name: str | None, labelled: np.ndarray, notes: list[str]
) -> dict[Split, Tensor] | None:
    """Read the split from the column ``name``, or else from mask columns, if either is there."""
    table = cells.table
    if name is not None:
        words = pc.utf8_lower(cells.text(name, MISSING))
        masks = {part: pc.is_in(words, pa.array(w)).to_numpy() for part, w in SPLIT_WORDS.items()}
        named = np.any(list(masks.values()), axis=0)
        if (faulty := labelled & words.is_valid().to_numpy() & ~named).any():
            table.refuse(name, faulty, "is not train, val or test; correct it or leave it empty")
    elif MASKS["train"] in table.columns:
        masks = {part: _mask(cells, column) for part, column in MASKS.items()}
    else:
        return None
    in_any = np.any(list(masks.values()), axis=0)
    if unlabelled := int((in_any & ~labelled).sum()):
        notes.append(f"{unlabelled:,} nodes are left out of their split, as they have no label.")
    if unused := int((labelled & ~in_any).sum()):
        notes.append(f"{unused:,} labelled nodes are in no split.")
    return {part: torch.from_numpy(np.flatnonzero(mask & labelled)) for part, mask in masks.items()}


def _mask(cells: Cells, name: str) -> np.ndarray:
    if name not in cells.table.columns:
        return np.zeros(len(cells.table), bool)
    return cells.numbers(name, "write true or false") > 0
