"""Gradient-boosted trees on a node's own and neighbour-averaged columns."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.direct import DirectNetwork
from d2gcn_pl.nn.network import MANY_FEATURES, Runner
from d2gcn_pl.nn.propagation import Propagation
from d2gcn_pl.nn.sparse import Rows, as_dense, linear

DEPTH = 6
SPLITS = 2**DEPTH - 1
_STEPS_PER_UNIT = 1024
_VISITS_AT_ONCE = 2**18  # pairs of a node and a tree


class _NeighborMean(Propagation):
    def from_neighbors(self, sent: Tensor, block: Block) -> Tensor:
        return block.mean().times(sent)


class _LogDegree(Propagation):
    def from_neighbors(self, sent: Tensor, block: Block) -> Tensor:
        return block.log_degree()[:, None].to(sent.dtype)


class Trees(DirectNetwork):
    """Sums of trees over the degree, the features, their neighbours' mean, the mean of that, etc.

    More than 256 features are first projected to ``hidden_channels`` columns. Every tree is stored
    complete: split s has the children 2s + 1 and 2s + 2, and the leaves follow the splits.

    Attributes:
        projection: ``[hidden_channels, in_channels]``, or None for few features.
        units: each column's typical size.
        columns: ``[rounds, out_channels, SPLITS]``, the column that each split reads.
        cuts: likewise, the highest of that column's :meth:`levels` that goes to the first child.
        leaves: ``[rounds, out_channels, SPLITS + 1]``, what each leaf adds to its output.
        ran_out_of_time: whether a deadline ended their growth in this process.
    """

    is_differentiable = ran_out_of_time = False
    projection: Tensor | None
    units: Tensor
    columns: Tensor
    cuts: Tensor
    leaves: Tensor
    bias: Tensor

    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, num_layers: int
    ) -> None:
        super().__init__(num_layers)
        self.mean, self.degree = _NeighborMean(0.0, False), _LogDegree(0.0, False)
        is_wide = in_channels > MANY_FEATURES
        width = min(hidden_channels, in_channels) if is_wide else in_channels
        self.register_buffer("projection", torch.zeros(width, in_channels) if is_wide else None)
        self.register_buffer("units", torch.ones(width * (num_layers + 1) + 1))
        self.register_buffer("columns", torch.zeros(0, out_channels, SPLITS, dtype=torch.int32))
        self.register_buffer("cuts", torch.zeros_like(self.columns))
        self.register_buffer("leaves", torch.zeros(0, out_channels, SPLITS + 1))
        self.register_buffer("bias", torch.zeros(out_channels))
        self.register_load_state_dict_pre_hook(_make_room)

    def states(self, run: Runner) -> Iterator[Tensor]:
        hops = [run.map(self._own_columns, run.features)]
        for layer in range(self.num_layers):
            hops.append(run.propagate(layer, self.mean, hops[-1], run.features))
        one = run.map(lambda _, h: h[:, :1], run.features, hops[0])
        hops.append(run.propagate(0, self.degree, one, run.features))
        yield run.map(_side_by_side, run.features, *hops)

    def levels(self, h: Tensor) -> Tensor:
        """The columns as whole numbers in the same order, which are what the trees read.

        Means that differ only by rounding get one level, so no split can fall between them.
        """
        return (_STEPS_PER_UNIT * (h.detach().float() / self.units).asinh()).round().int()

    def classify(self, h: Tensor) -> Tensor:
        if torch.compiler.is_exporting():  # which would fix the number of parts
            return self._sum_leaves(self.levels(h))
        rows = max(_VISITS_AT_ONCE // max(self.leaves.shape[:2].numel(), 1), 1)
        return torch.cat([self._sum_leaves(part) for part in self.levels(h).split(rows)])

    def _sum_leaves(self, levels: Tensor) -> Tensor:
        rounds, outputs = self.leaves.shape[:2]
        columns, cuts = self.columns.flatten(0, 1).long(), self.cuts.flatten(0, 1)
        at, levels = columns.new_zeros(rounds * outputs, len(levels)), levels.T.contiguous()
        for _ in range(DEPTH):
            at = 2 * at + 1 + (levels.gather(0, columns.gather(1, at)) > cuts.gather(1, at))
        added = self.leaves.flatten(0, 1).gather(1, at - SPLITS)
        return added.view(rounds, outputs, at.shape[1]).sum(0).T + self.bias

    def _own_columns(self, x: Rows) -> Tensor:
        return (as_dense(x) if self.projection is None else linear(x, self.projection)).float()


def _side_by_side(_: Rows, *hops: Tensor) -> Tensor:
    return torch.cat(hops, 1)


def _make_room(trees: Trees, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """The number of rounds is known only from the weights."""
    for name in ("columns", "cuts", "leaves"):
        own, rounds = getattr(trees, name), len(state.get(f"{prefix}leaves", ()))
        setattr(trees, name, own.new_zeros(rounds, *own.shape[1:]))
