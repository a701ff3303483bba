"""Splitting labelled nodes into training, validation and test nodes, at random or in order."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.few_labels import ENOUGH_TO_VALIDATE, FEW_LABELS
from d2gcn_pl.graph import SPLITS, DrawnSplits, Split, has_label

log = logging.getLogger(__name__)
TRAIN, VAL = 0.6, 0.2  # the usual fractions
_ENOUGH_TO_TEST = 5  # labels a class
_MOSTLY_UNLABELLED = 0.25  # at most this share of the nodes has a label


@dataclass(frozen=True)
class SplitOptions:
    """How the labelled nodes are split. A graph that has a split of its own keeps it.

    Args:
        train: The fraction of each class to train on. The default is 0.6. If neither fraction is
            given and labels are few, it is 0.8, or 1 with fewer than 5 labels a class.
        val: The fraction of each class to validate on. The rest is for testing. The default is 0.2,
            or 0 if neither fraction is given and labels are few.
        seed: The random seed of the split, which is independent of the run's seed.
        index: Which split to use, counting from 0, if a graph has several of its own.
        per_class: Train on this many nodes of each class, instead of a fraction. This split is
            drawn even for a graph that has its own.
        by: A node column of dates or numbers. The earliest values train and the latest test, even
            in a graph that has its own split. The column is then no feature, unless it is named.
    """

    train: float | None = None
    val: float | None = None
    seed: int = 0
    index: int = 0
    per_class: int | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        train, val = self.fractions
        require_range("split.val", val, 0, 1)
        require_range("split.seed", self.seed, 0)
        require_range("split.index", self.index, 0)
        if self.by is not None and (self.index or self.per_class is not None):
            other = "index" if self.index else "per_class"
            raise InputError(
                f"split.by and split.{other} each choose a split; set only one of them."
            )
        if self.per_class is not None:
            require_range("split.per_class", self.per_class, 1)
            if self.index:
                raise InputError(
                    "split.per_class draws a new split, and split.index picks one of the graph's "
                    "own; set only one of them."
                )
        elif not (train > 0 and train + val <= 1 + 1e-9):
            raise InputError(
                f"split.train is {train} and split.val is {val}; give a training "
                "fraction above 0, and fractions that add up to at most 1."
            )

    @property
    def fractions(self) -> tuple[float, float]:
        """``train`` and ``val``, with the usual fraction for one that is unset."""
        return TRAIN if self.train is None else self.train, VAL if self.val is None else self.val

    def suited_to(self, y: Tensor) -> "SplitOptions":
        """These options, holding back less if they name no fraction and the labels are few.

        So few validation nodes would choose an epoch by chance, and are better spent on training.
        """
        if (self.train, self.val, self.per_class) != (None, None, None):
            return self
        if y.dim() > 1 or y.is_floating_point():
            return self
        labels = y[has_label(y)]
        count, classes = len(labels), len(labels.unique())
        few = min(FEW_LABELS * classes, ENOUGH_TO_VALIDATE / VAL, _MOSTLY_UNLABELLED * len(y))
        if count >= few:
            return self
        return replace(self, train=1.0 if count < _ENOUGH_TO_TEST * classes else 0.8, val=0.0)

    @property
    def parts(self) -> list[Split]:
        """The splits whose fraction is above 0."""
        fractions = *self.fractions, 1 - sum(self.fractions)
        return [part for part, share in zip(SPLITS, fractions, strict=True) if share > 1e-9]

    def for_own_split(self) -> "SplitOptions":
        """Keep the options that apply to a graph with its own split, and warn about the others."""
        _refuse_by(self)
        applied = SplitOptions(index=self.index)
        if self.fractions != (TRAIN, VAL) or replace(self, train=None, val=None) != applied:
            log.warning("The graph keeps its own split; split.train, val and seed do not apply.")
        return applied

    def pick(self, available: int) -> int:
        """Return ``index``, after checking it against the number of splits that a graph has."""
        if self.index >= available:
            remedy = f"use 0 to {available - 1}" if available > 1 else "leave it at 0"
            raise InputError(
                f"split.index is {self.index}, but the graph has {available} "
                f"split{'s' * (available != 1)} of its own; {remedy}."
            )
        return self.index


def stratified_split(y: Tensor, options: SplitOptions) -> dict[Split, Tensor]:
    """Split the labelled nodes class by class. Every class gets a training node first.

    A node with several labels counts under its rarest, and numbers to regress are one class.
    """
    _refuse_by(options)
    if options.per_class is not None and (y.dim() > 1 or y.is_floating_point()):
        raise InputError("split.per_class needs one class a node; set split.train instead.")
    if options.index:
        raise InputError(
            f"split.index is {options.index}, but the graph has no splits of its own; "
            "set split.seed for another random split."
        )
    labels = strata(y)
    nodes = np.random.default_rng(options.seed).permutation(np.flatnonzero(has_label(y).numpy()))
    nodes = nodes[np.argsort(labels[nodes], kind="stable")]
    sizes = np.unique(labels[nodes], return_counts=True)[1]
    rank = np.arange(len(nodes)) - np.repeat(sizes.cumsum() - sizes, sizes)

    def among_first(counts: np.ndarray) -> np.ndarray:
        return rank < np.repeat(np.rint(counts).clip(min=1), sizes)

    to_train, to_validate = options.suited_to(y).fractions
    if options.per_class is None:
        train = among_first(to_train * sizes)
        seen = among_first((to_train + to_validate) * sizes)
    else:
        train = rank < options.per_class
        seen = among_first(options.per_class + to_validate * sizes)
    masks: dict[Split, np.ndarray] = {"train": train, "val": seen & ~train, "test": ~seen}
    return DrawnSplits(
        {name: torch.from_numpy(np.sort(nodes[mask])) for name, mask in masks.items()}
    )


def ordered_split(values: np.ndarray, options: SplitOptions) -> dict[Split, Tensor]:
    """Split the nodes whose value is not NaN, lowest first. Equal values share a split."""
    nodes = np.flatnonzero(~np.isnan(values))
    _, rank, counts = np.unique(values[nodes], return_inverse=True, return_counts=True)
    below = np.r_[0, counts.cumsum()]
    splits = {part: torch.empty(0, dtype=torch.long) for part in SPLITS}
    fractions = {"train": options.fractions[0], "val": sum(options.fractions), "test": 1}
    start = 0
    for later, part in zip(reversed(range(len(options.parts))), options.parts, strict=True):
        nearest = int(np.abs(below - fractions[part] * len(nodes)).argmin())
        stop = max(min(nearest, len(counts) - later), start + 1)  # each split gets a value
        splits[part], start = torch.from_numpy(nodes[(start <= rank) & (rank < stop)]), stop
    return splits


def strata(y: Tensor) -> np.ndarray:
    """The class under which each node is split."""
    if y.is_floating_point():
        return np.zeros(len(y), np.int64)
    if y.dim() == 1:
        return y.numpy()
    present = y.numpy() == 1
    rarest_first = present[:, np.argsort(present.sum(0), kind="stable")]
    return np.where(present.any(1), rarest_first.argmax(1), -1)


def _refuse_by(options: SplitOptions) -> None:
    if options.by is not None:
        raise InputError(
            f"split.by is {options.by}, but only files and data frames have columns to split by; "
            "set it to null. A store keeps the split that it was converted with."
        )
