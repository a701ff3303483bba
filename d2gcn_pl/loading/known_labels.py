"""Which labels a network sees as inputs. A node never sees its own.

A step scores nodes of a random quarter of the training nodes, and shows the other quarters' labels.
Evaluation shows them all, as it scores other nodes. The more a step shows, the more it resembles
evaluation, but the fewer nodes it learns from.
"""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from d2gcn_kernels import derive_seed
from d2gcn_pl.data.signatures import local_keys
from d2gcn_pl.graph import UNLABELLED, Graph

_ONE_STEP_IN = 6  # shows no label at all, so that the model also learns graphs that have none


def epoch_order(count: int, seed: int, epoch: int) -> Tensor:
    """A permutation of the training nodes. With label inputs, its first part is scored."""
    generator = torch.Generator().manual_seed(derive_seed(seed, "order", epoch))
    return torch.randperm(count, generator=generator)


def hidden_count(count: int) -> int:
    """How many of so many training nodes a step may score."""
    return (count + 3) // 4


def shows_labels(seed: int, epoch: int, step: int) -> bool:
    return derive_seed(seed, "labels", epoch, step) % _ONE_STEP_IN != 0


def labels_by_step(
    y: Tensor, train: Tensor, steps: list[Tensor], batch_size: int, seed: int, epoch: int
) -> Callable[[int, Tensor], Tensor]:
    """A function from a step's number and its nodes to the labels that it shows for them.

    ``steps`` holds each step's seed nodes, as positions in ``train``. Successive steps that fill a
    hidden quarter show the same labels, and hide those of all their seed nodes.
    """
    together = max(hidden_count(len(train)) // batch_size, 1)

    @lru_cache(1)
    def of_group(group: int) -> Tensor:
        scored = torch.cat(steps[group * together :][:together])
        return without(only_of(y, train), train[scored])

    def shown(step: int, nodes: Tensor) -> Tensor:
        labels = of_group(step // together)[nodes]
        return labels if shows_labels(seed, epoch, step) else only_of(labels, nodes[:0])

    return shown


def folds_of(graph: Graph) -> Tensor:
    """Each node's fold, 0 or 1. A labelled node is predicted without the labels of its own fold."""
    return local_keys(graph) % 2


def only_of(y: Tensor, nodes: Tensor) -> Tensor:
    """``y`` without the label of any node but ``nodes``."""
    shown = torch.full_like(y, _no_label(y))
    return shown.index_copy_(0, nodes, y.index_select(0, nodes))


def without(y: Tensor, nodes: Tensor) -> Tensor:
    """``y`` without the labels of ``nodes``."""
    return y.index_fill(0, nodes, _no_label(y))


def _no_label(y: Tensor) -> float:
    return torch.nan if y.is_floating_point() else UNLABELLED
