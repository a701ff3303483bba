"""Random training, validation and test splits, for graphs that have no split of their own."""

import logging
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.graph import UNLABELLED, DrawnSplits, Split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SplitOptions:
    """How the labelled nodes are split. A graph that has a split of its own keeps it.

    Args:
        train: The fraction of each class to train on.
        val: The fraction of each class to validate on. The rest is for testing.
        seed: The random seed of the split, which is independent of the run's seed.
        index: Which split to use, counting from 0, if a graph has several of its own.
        per_class: Train on this many nodes of each class, instead of a fraction. This split is
            drawn even for a graph that has its own.
    """

    train: float = 0.6
    val: float = 0.2
    seed: int = 0
    index: int = 0
    per_class: int | None = None

    def __post_init__(self) -> None:
        require_range("split.val", self.val, 0, 1)
        require_range("split.seed", self.seed, 0)
        require_range("split.index", self.index, 0)
        if self.per_class is not None:
            require_range("split.per_class", self.per_class, 1)
            if self.index:
                raise InputError(
                    "split.per_class draws a new split, and split.index picks one of the graph's "
                    "own; set only one of them."
                )
        elif not (self.train > 0 and self.train + self.val <= 1 + 1e-9):
            raise InputError(
                f"split.train is {self.train} and split.val is {self.val}; give a training "
                "fraction above 0, and fractions that add up to at most 1."
            )

    def for_own_split(self) -> "SplitOptions":
        """Keep the options that apply to a graph with its own split, and warn about the others."""
        applied = SplitOptions(index=self.index)
        if applied != self:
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
    """Split the labelled nodes class by class. Every class gets a training node first."""
    if options.index:
        raise InputError(
            f"split.index is {options.index}, but the graph has no splits of its own; "
            "set split.seed for another random split."
        )
    labels = y.numpy()
    nodes = np.random.default_rng(options.seed).permutation(np.flatnonzero(labels != UNLABELLED))
    nodes = nodes[np.argsort(labels[nodes], kind="stable")]
    sizes = np.unique(labels[nodes], return_counts=True)[1]
    rank = np.arange(len(nodes)) - np.repeat(sizes.cumsum() - sizes, sizes)

    def among_first(counts: np.ndarray) -> np.ndarray:
        return rank < np.repeat(np.rint(counts).clip(min=1), sizes)

    if options.per_class is None:
        train = among_first(options.train * sizes)
        seen = among_first((options.train + options.val) * sizes)
    else:
        train = rank < options.per_class
        seen = among_first(options.per_class + options.val * sizes)
    masks: dict[Split, np.ndarray] = {"train": train, "val": seen & ~train, "test": ~seen}
    return DrawnSplits(
        {name: torch.from_numpy(np.sort(nodes[mask])) for name, mask in masks.items()}
    )
