"""Stacks of D2GCN layers."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Literal, cast, get_args

from torch import Tensor, nn

from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.nn.activation import activate, dropout
from d2gcn_pl.nn.block import Block, Edges
from d2gcn_pl.nn.conv import D2GCNConv
from d2gcn_pl.nn.sparse import Rows, as_rows, linear

Stack = Literal["residual", "plain", "authors"]
Blocks = Callable[[int, Rows], Block]
"""Gives a layer its block, from the layer's number and its input."""


class D2GCN(nn.Module):
    """A node classifier of :class:`D2GCNConv` layers.

    ``plain`` is the paper's stack: layers with ReLU and dropout between them. ``authors`` is that
    stack with the authors' initialisation: ``nn.Linear``'s own, and its bias before aggregation.
    ``residual`` follows GCNII (Chen et al. 2020) and trains at depth: between two linear layers,
    each layer has weights near the identity and mixes in the first hidden state.

    Args:
        in_channels: the number of features.
        hidden_channels: the width between layers.
        out_channels: the number of classes.
        num_layers: the number of graph layers.
        stack: ``residual``, ``plain`` or ``authors``.
        dropout: on each hidden state.
        input_dropout: on the features. The default is 0.5 for 256 features or more, else 0.1.
        omega: ω, or its starting value.
        learn_omega: whether each layer learns its own ω.
        shared_weights: whether negatives go through the neighbours' weights.
        alpha: residual only: the first hidden state's share in each layer.
        theta: residual only: layer l's weights count ``log(theta / l + 1)``, the identity the rest.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_layers: int = 8,
        stack: Stack = "residual",
        dropout: float = 0.5,
        input_dropout: float | None = None,
        omega: float = 0.1,
        learn_omega: bool = False,
        shared_weights: bool = True,
        alpha: float = 0.1,
        theta: float = 0.5,
    ) -> None:
        super().__init__()
        if stack not in get_args(Stack):
            raise InputError(f"stack is {stack!r}; choose one of {get_args(Stack)}.")
        if input_dropout is None:
            input_dropout = 0.5 if in_channels >= 256 else 0.1
        require_range("num_layers", num_layers, 1)
        require_range("hidden_channels", hidden_channels, 1)
        require_range("dropout", dropout, 0, 0.99)
        require_range("input_dropout", input_dropout, 0, 0.99)
        require_range("alpha", alpha, 0, 1)
        require_range("theta", theta, 0, 1.7)
        self.residual = residual = stack == "residual"
        self.dropout, self.input_dropout, self.alpha = dropout, input_dropout, alpha

        widths = [hidden_channels] * (num_layers + 1)
        if residual:
            self.encoder = nn.Linear(in_channels, hidden_channels)
            self.classifier = nn.Linear(hidden_channels, out_channels)
        else:
            widths[0], widths[-1] = in_channels, out_channels
        self.convs = nn.ModuleList()
        for layer in range(num_layers):
            shape = widths[layer], widths[layer + 1]
            share = 1 - math.log(theta / (layer + 1) + 1) if residual else 0.0
            conv = D2GCNConv(*shape, omega, learn_omega, shared_weights, stack == "plain", share)
            if stack == "authors":
                conv.lin = nn.Linear(*shape)
                conv.neg_lin = None if shared_weights else nn.Linear(*shape)
            self.convs.append(conv)

    def forward(
        self,
        x: Tensor,
        edge_index: Edges,
        neg_edge_index: Edges | None = None,
        edge_weight: Tensor | None = None,
        degree: Tensor | None = None,
    ) -> Tensor:
        """Logits ``[N, out_channels]``. The arguments are those of :meth:`D2GCNConv.forward`."""
        block = Block.from_edges(x, edge_index, neg_edge_index, edge_weight, degree)
        return self.classify(last(self.states(as_rows(x), lambda layer, rows: block)))

    def states(self, x: Rows, blocks: Blocks) -> Iterator[Tensor]:
        """The output of each layer in turn, for the rows of its block."""
        h = first = self.encode(x)
        for layer in range(len(self.convs)):
            if self.residual:  # update applies the later layers' dropout
                p = 0 if layer else self.dropout
            else:
                p = self.dropout if layer else self.input_dropout
            sums = self.conv(layer).propagate(self._drop(h, p), blocks(layer, h))
            if self.residual and isinstance(first, Tensor) and len(sums) < len(first):
                first = first[: len(sums)]
            h = self.update(layer, sums, first)
            yield h

    # The steps below treat each node apart, so they can run on any chunk of rows.

    def encode(self, x: Rows) -> Rows:
        """The first layer's input."""
        if not self.residual:
            return x
        x = self._drop(x, self.input_dropout)
        return linear(x, self.encoder.weight, self.encoder.bias).relu_()

    def update(self, layer: int, aggregated: Tensor, first: Rows) -> Tensor:
        """A layer's output, from its sums and the same nodes' encoded rows."""
        out, is_last = self.conv(layer).add_bias(aggregated), layer == len(self.convs) - 1
        if self.residual:
            assert isinstance(first, Tensor)
            p = self.dropout if self.training and not is_last else 0.0
            return activate(out, first, self.alpha, p)
        return out if is_last else out.relu()

    def classify(self, h: Tensor) -> Tensor:
        """Logits from the last layer's output."""
        if not self.residual:
            return h
        return linear(self._drop(h, self.dropout), self.classifier.weight, self.classifier.bias)

    def conv(self, layer: int) -> D2GCNConv:
        return cast(D2GCNConv, self.convs[layer])

    def _drop(self, x: Rows, p: float) -> Rows:
        return dropout(x, p if self.training else 0)


def last(states: Iterator[Tensor]) -> Tensor:
    """The last layer's output, keeping no other."""
    return deque(states, maxlen=1)[0]
