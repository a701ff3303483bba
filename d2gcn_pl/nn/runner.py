"""Running a network on tensors that fit on its device at once."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from d2gcn_pl.nn.block import Block, edge_lists
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.propagation import Propagation
from d2gcn_pl.nn.sparse import Rows, as_dense


class BlockRunner:
    """A :class:`~d2gcn_pl.nn.network.Runner` for a full batch or a mini-batch.

    Args:
        features: a row for each node.
        blocks: one for each layer, or one that all layers share.
        means: what stands in for the blocks' distant negatives.
        redraw: gives a layer that has a hidden input its own block, from its number and that input.
        labels: a row for each node, if known labels are inputs.
    """

    def __init__(
        self,
        features: Rows,
        blocks: list[Block],
        means: NegativeMeans | None = None,
        redraw: Callable[[int, Tensor], Block] | None = None,
        labels: Tensor | None = None,
    ) -> None:
        self.features, self.labels = features, labels
        self.blocks = blocks
        self.means = means
        self.redraw = redraw

    def map(self, step: Callable[..., Tensor], *inputs: Any) -> Tensor:
        """Each input has the first rows of the same nodes, and only the fewest are read later."""
        height = min([len(each) for each in inputs if isinstance(each, Tensor)] or [0])
        return step(*(_first_rows(each, height) for each in inputs))

    def propagate(self, layer: int, conv: Propagation, inputs: Rows, hidden: Any) -> Tensor:
        block = self.blocks[min(layer, len(self.blocks) - 1)]
        if self.redraw is not None and hidden is not self.features:
            block = self.redraw(layer, hidden)
        if (distant := block.distant) is None or self.means is None:
            return conv.propagate(inputs, block)
        sent = conv.messages(inputs, True)
        if distant.weights is not None:
            self.means[layer] = (distant.weights * distant.scale).to(sent[1].dtype) @ sent[1]
        sums = conv.aggregate(sent, block)
        return conv.subtract_mean(sums, distant.counts * distant.scale, self.means[layer])

    def apply(self, forward: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Tensor:
        """Distant negatives become repeated edges from one more node with their mean features.

        That node is its own neighbour, so that layers which average neighbours treat it as typical.
        """
        x, (edges, negatives) = as_dense(self.features), edge_lists(self.blocks)
        if (distant := self.blocks[0].distant) is not None and self.means is not None:
            if (weights := distant.weights) is not None:
                self.means[0] = (weights / weights.sum().clamp(min=1e-12)).to(x.dtype) @ x
            targets = torch.repeat_interleave(distant.counts)
            added = torch.stack([torch.full_like(targets, len(x)), targets])
            negatives = torch.cat([negatives, added], 1)
            edges = torch.cat([edges, edges.new_full((2, 1), len(x))], 1)
            x = torch.cat([x, self.means[0][None].to(x.dtype)])
        return forward(x, edges, negatives)[: self.blocks[-1].height]


def _first_rows(rows: Any, height: int) -> Any:
    return rows[:height] if isinstance(rows, Tensor) and len(rows) > height else rows


def last(states: Iterator[Tensor]) -> Tensor:
    """The last layer's output, keeping no other."""
    return reduce(lambda _, h: h, states)
