"""Reading the labels and the split from the node table."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from d2gcn_pl.data.files.names import natural
from d2gcn_pl.data.files.numbers import MISSING, Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.splits import stratified_split
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.features.notes import listing, note_lookalikes
from d2gcn_pl.graph import MAX_CLASSES, UNLABELLED, Split, TaskName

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


def read_labels(
    cells: Cells,
    name: str | None,
    split_name: str | None,
    num_splits: int,
    reading: Reading,
    notes: list[str],
) -> Labels:
    """Read the label column, if there is one, and read or draw the split."""
    schema = reading.schema
    classes = schema["classes"] if schema else find_classes(cells, name, notes) if name else []
    y = number_labels(cells, name, classes, notes)
    if splits := given_splits(cells, split_name, y, notes):
        reading.split.for_own_split().pick(num_splits)
    elif bool((y == UNLABELLED).all()):
        splits = {part: torch.empty(0, dtype=torch.long) for part in MASKS}
    else:
        notes.append("There is no split column, so each class is split at random.")
        splits = stratified_split(y, reading.split)
    return Labels(y, classes, "classes", splits, {"classes": classes})


def find_classes(cells: Cells, name: str, notes: list[str]) -> list[str]:
    """Return the distinct labels in natural order, refusing a column that holds no classes."""
    labels = cells.text(name).drop_null()
    count = len(distinct := labels.unique())
    # A few classes with one label each are allowed if there are many unlabelled nodes.
    if count > MAX_CLASSES or count > max(0.75 * len(labels), min(20, len(cells.table) / 2), 4):
        raise InputError(
            f"{cells.table.name}, column {name}: {count:,} classes for {len(labels):,} labelled "
            f"nodes look like names or measurements (the limit is {MAX_CLASSES:,}); "
            f"name a column of classes with {flag('label_column')}."
        )
    classes = sorted(distinct.to_pylist(), key=natural)
    if odd := [repr(label) for label in classes if label in (*MISSING, "-1", "?", "unknown")]:
        notes.append(
            f"The label {listing(odd)} counts as a class; if it means no label, list it in "
            f"{flag('missing_values')}."
        )
    note_lookalikes(name, classes, notes)
    return classes


def number_labels(cells: Cells, name: str | None, classes: list[str], notes: list[str]) -> Tensor:
    """Return the index in ``classes`` of each node's label, or UNLABELLED."""
    if name is None:
        return torch.full((len(cells.table),), UNLABELLED)
    labels = cells.text(name)
    numbers = pc.index_in(labels, pa.array(classes, pa.string()))
    if new := numbers.null_count - labels.null_count:
        examples = labels.filter(numbers.is_null()).drop_null().unique().to_pylist()
        notes.append(
            f"{new:,} nodes count as unlabelled, as the model does not know their classes: "
            f"{listing(map(repr, examples))}."
        )
    return torch.from_numpy(numbers.fill_null(UNLABELLED).to_numpy().astype(np.int64))


def given_splits(
    cells: Cells, name: str | None, y: Tensor, notes: list[str]
) -> dict[Split, Tensor] | None:
    """Read the split from the column ``name``, or else from mask columns, if either is there."""
    table, labelled = cells.table, y.numpy() != UNLABELLED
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
