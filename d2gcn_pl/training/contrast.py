"""The contrastive loss: InfoNCE (van den Oord et al. 2018) on each epoch's negatives.

A node's state with dropout is drawn towards its neighbours' states without dropout, and away from
those of its negatives.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.sparse import entry_products
from d2gcn_pl.ranks import Ranks

TEMPERATURE = 0.5


def contrastive_losses(
    states: Tensor, targets: Tensor, pairs: Block, classes: Tensor | None = None
) -> Tensor:
    """The loss of each row of ``pairs``. It is 0 for a node without neighbours or negatives.

    Args:
        states: the centred state of each row's node, with dropout.
        targets: the centred state of each column's node, without dropout or gradient.
        pairs: each row's neighbours and negatives.
        classes: the class that is predicted for each column's node. A negative of its node's own
            class is then left out, as it is probably a false one.
    """
    assert pairs.negatives is not None
    targets, drawn = F.normalize(targets), pairs.negatives.pattern
    rows, columns = drawn.rows().long(), drawn.columns.long()
    # Dividing the products by the states' lengths takes fewer passes than dividing the states.
    scale = 1 / (TEMPERATURE * states.norm(dim=1).clamp(min=1e-12))
    positive = (states * F.normalize(pairs.mean().times(targets))).sum(1) * scale
    terms = (entry_products(drawn, states, targets) * scale.index_select(0, rows)).exp()
    if classes is not None:
        terms = terms * (classes[rows] != classes[columns])
    negative = torch.zeros_like(positive).index_add(0, rows, terms)
    has_neighbor = pairs.neighbors.pattern.indptr.diff() > 1  # beside its self-loop
    return (negative / positive.exp()).log1p() * has_neighbor


class SumOverRanks(torch.autograd.Function):
    """The sum of every rank's tensor, through which each rank's loss reaches all of them."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, ranks: Ranks) -> Tensor:
        ctx.ranks = ranks
        return ranks.total(tensor.clone())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.ranks.total(grad), None
