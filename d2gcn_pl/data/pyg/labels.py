"""Reading PyG's ``y`` for each task."""

import torch
from torch import Tensor

from d2gcn_pl.data.reading import TaskOption
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import MAX_CLASSES, UNLABELLED, TaskName

_FEW_CLASSES = 20


def read_y(
    y: Tensor | None, num_nodes: int, task: TaskOption, num_labels: int = 1
) -> tuple[Tensor, TaskName, list[str]]:
    """Return the labels as ``Graph`` holds them, their task, and the names of the outputs.

    Args:
        y: A vector of classes or numbers, a matrix of 0 and 1, or None for no labels.
        num_nodes: How many rows it must have.
        task: What it holds.
        num_labels: How many labels a multi-label graph has if ``y`` is None.
    """
    if y is None:
        y = torch.full((num_nodes, num_labels if task == "multilabel" else 1), torch.nan)
    if y.dim() not in (1, 2) or len(y) != num_nodes or not y.numel():
        raise InputError(
            f"y has shape {list(y.shape)}; give a label, or a row of 0 and 1, for each of the "
            f"{num_nodes} nodes."
        )
    y = y.reshape(num_nodes, -1)
    if y.shape[1] > 1 or task == "multilabel":
        return _from_matrix(y, task)
    y = y.flatten().double()
    if task == "regression" or (task == "auto" and (y.nan_to_num() % 1).any()):
        return y.float(), "regression", ["y"]
    if task == "auto" and _may_be_counts(y[~y.isnan()].unique()):
        raise InputError(
            "The whole numbers in y could be amounts or classes, as many are negative or skipped; "
            "set --data.task regression, or classes, where a negative number means no label."
        )
    y = y.where(y >= 0, UNLABELLED)  # which also catches NaN
    if len(wrong := ((y != y.floor()) | (y >= MAX_CLASSES)).nonzero()):
        node = int(wrong[0])
        raise InputError(
            f"Node {node} has label {float(y[node]):g}; use whole numbers below {MAX_CLASSES:,} "
            "and -1 or NaN for no label, or set --data.task regression."
        )
    return y.long(), "classes", list(map(str, range(int(y.max()) + 1)))


def _may_be_counts(distinct: Tensor) -> bool:
    has_gaps = len(distinct) > _FEW_CLASSES and len(distinct) < 0.75 * distinct.max()
    return bool(has_gaps or (distinct < 0).sum() > 2)


def _from_matrix(y: Tensor, task: TaskOption) -> tuple[Tensor, TaskName, list[str]]:
    """A row of NaN or of negative numbers is no label."""
    ones, labelled = y == 1, (y >= 0).any(1)
    if task == "regression" or y.shape[1] > MAX_CLASSES:
        raise InputError(
            f"y has {y.shape[1]:,} columns; give one to regress, or at most {MAX_CLASSES:,} labels."
        )
    if len(wrong := (labelled & ~(ones | (y == 0)).all(1)).nonzero()):
        raise InputError(
            f"Row {int(wrong[0])} of y is not all 0 and 1; correct it, or fill it with -1 or NaN "
            "for no label. To regress, give one column."
        )
    counts, names = ones.sum(1), list(map(str, range(y.shape[1])))
    if task == "multilabel" or (task == "auto" and counts.max() > 1):
        return ones.to(torch.int8).masked_fill(~labelled[:, None], UNLABELLED), "multilabel", names
    if counts.max() > 1:
        raise InputError(
            f"Node {int(counts.argmax())} has several labels; set --data.task multilabel."
        )
    if task == "auto" and (labelled & (counts == 0)).any():
        raise InputError(
            "Each row of y has at most one 1. Set --data.task classes if a row of zeros is a node "
            "without a label, or multilabel if none of the labels applies to it."
        )
    return ones.byte().argmax(1).masked_fill(counts == 0, UNLABELLED), "classes", names
