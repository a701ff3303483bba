"""Making each task's ``y`` from the label column."""

from collections import Counter, defaultdict
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from d2gcn_pl.data.files.label_column import LabelColumn, as_flag
from d2gcn_pl.data.files.label_lists import ListFormat
from d2gcn_pl.data.files.names import natural
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.data.reading import TaskOption
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.features.notes import folded, listing
from d2gcn_pl.graph import MAX_CLASSES, UNLABELLED

MAX_LABEL_CELLS = 2**32  # nodes times labels, each of which takes a byte
_MAX_SYMBOL = 2  # letter case may matter in a label this short, as in the genotypes Aa and aa


def fit_targets(column: LabelColumn, asked: TaskOption, notes: list[str]) -> State:
    """Decide the task and find its classes. The result is part of the schema."""
    column.check_placeholders()
    task, form = column.find_task(asked)
    if task == "regression":
        classes = [column.name]
        notes.append(f"Column {column.name} holds amounts, so the task is regression.")
    else:
        classes = _find_classes(column, form, notes)
    if task == "multilabel":
        notes.append(f"Column {column.name} lists labels, so the task is multi-label.")
    return {"classes": classes, "task": task, "label_format": asdict(form)}


def no_targets(state: State, count: int) -> Tensor:
    """The ``y`` of nodes that have no labels."""
    if state.get("task") == "regression":
        return torch.full((count,), torch.nan)
    if state.get("task") == "multilabel":
        return torch.full((count, len(state["classes"])), UNLABELLED, dtype=torch.int8)
    return torch.full((count,), UNLABELLED)


def read_targets(column: LabelColumn, state: State, notes: list[str]) -> Tensor:
    """Read the labels as ``state`` says. One that names no task is of classes, spelt exactly."""
    if state.get("task") == "regression":
        values = column.numbers()
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            column.cells.table.refuse(column.name, huge, "is over 3e38; rescale the column")
        return torch.from_numpy(values.astype(np.float32))
    classes, form = state["classes"], ListFormat(**state.get("label_format", {}))
    exact = {label: number for number, label in enumerate(classes)}
    similar = {folded(label): number for label, number in exact.items()} if "task" in state else {}
    values = column.values if "task" in state else column.text.drop_null().unique()
    lists = [form.split(value) for value in values.to_pylist()]
    found = {label for labels in lists for label in labels}
    numbers = {label: exact.get(label, similar.get(folded(label), UNLABELLED)) for label in found}
    new = sorted(label for label, number in numbers.items() if number == UNLABELLED)
    # Each distinct cell is read once, into a row of a table. The last row is for empty cells.
    rows = pc.index_in(column.text, pa.array(values, pa.string())).fill_null(len(lists)).to_numpy()
    if state.get("task") == "multilabel":
        _check_size(column, len(classes))
        table = np.zeros((len(lists) + 1, len(classes)), np.int8)
        for row, labels in zip(table, lists, strict=False):
            row[[numbers[label] for label in labels if numbers[label] != UNLABELLED]] = 1
        table[-1] = UNLABELLED
        if new:
            notes.append(f"Left out labels that the model lacks: {listing(map(repr, new))}.")
        return torch.from_numpy(table[rows])
    only = [numbers[labels[0]] if len(labels) == 1 else UNLABELLED for labels in lists]
    y = np.array([*only, UNLABELLED], np.int64)[rows]
    if new:
        notes.append(
            f"{np.count_nonzero((y == UNLABELLED) & (rows < len(lists))):,} nodes count as "
            f"unlabelled, as the model does not know their classes: {listing(map(repr, new))}."
        )
    return torch.from_numpy(y)


def _find_classes(column: LabelColumn, form: ListFormat, notes: list[str]) -> list[str]:
    """Return the distinct labels in natural order, refusing a column that holds no classes."""
    if form.separator is None:
        _check_count(column, len(column.values))
    counts: Counter[str] = Counter()
    for value, count in zip(column.values.to_pylist(), column.counts.tolist(), strict=True):
        counts.update(dict.fromkeys(form.split(value), count))
    _check_count(column, len(counts), counts.total())
    if len(column.values) and not counts:
        raise InputError(f"{column.where}: every list of labels is empty; add labels.")
    return sorted(_merge_spellings(column, counts, notes), key=natural)


def _merge_spellings(column: LabelColumn, counts: Counter[str], notes: list[str]) -> list[str]:
    """Keep the commonest of the labels that differ only in letter case, width or a full stop."""
    groups = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], len(label), label)):
        groups[folded(label)].append(label)
    classes, merged = [], []
    for name, (usual, *others) in groups.items():
        if {usual, *others} & set(column.as_written):
            classes += [usual, *others]
            continue
        cases = {tuple(map(str.isupper, label[: len(name)])) for label in (usual, *others)}
        if len(name) <= _MAX_SYMBOL and len(cases) > 1:
            raise InputError(
                f"{column.where} has the labels {listing(map(repr, [usual, *others]))}. If they "
                "are one class, spell it one way; if not, set "
                f"{flag('class_values')} {as_flag([*column.as_written, usual, *others])}."
            )
        classes.append(usual)
        merged += [f"{other!r} as {usual!r}" for other in others]
    if merged:
        notes.append(
            f"Column {column.name}: read {listing(merged)}. To keep such labels apart, list them "
            f"in {flag('class_values')}."
        )
    return classes


def _check_count(column: LabelColumn, count: int, uses: int = 0) -> None:
    labelled = int(column.counts.sum())
    # A few classes with one label each are allowed if there are many unlabelled nodes.
    most = max(0.75 * max(uses, labelled), min(20, len(column.text) / 2), 4)
    if count > min(most, MAX_CLASSES):
        raise InputError(
            f"{column.where}: {count:,} classes for {labelled:,} labelled nodes look like names or "
            f"measurements (the limit is {MAX_CLASSES:,}); name a column of classes with "
            f"{flag('label_column')}, or set --data.task regression or multilabel."
        )


def _check_size(column: LabelColumn, num_labels: int) -> None:
    if len(column.text) * num_labels > MAX_LABEL_CELLS:
        raise InputError(
            f"{column.where}: {num_labels:,} labels for {len(column.text):,} nodes are over the "
            f"limit of {MAX_LABEL_CELLS:,} pairs of a node and a label; remove the rarest labels."
        )
