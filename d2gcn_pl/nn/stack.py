"""Stacks of D2GCN layers."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Literal, cast, get_args

from torch import Tensor, nn

from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.nn.activation import activate, dropout
from d2gcn_pl.nn.block import Block, Edges
from d2gcn_pl.nn.conv import D2GCNConv
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.propagation import Propagation
from d2gcn_pl.nn.sparse import Rows, as_rows, linear

Stack = Literal["residual", "decoupled", "plain", "authors"]
Blocks = Callable[[int, Rows], Block]
"""Gives a layer its block, from the layer's number and its input."""
MANY_FEATURES = 256


def default_input_dropout(features: int, consistency: bool = False) -> float:
    """Many features can spare more, and the consistency loss gains from more noise."""
    return 0.1 if features < MANY_FEATURES else 0.7 if consistency else 0.5


class D2GCN(nn.Module):
    """A node classifier of :class:`D2GCNConv` layers.

    ``plain`` is the paper's stack: layers with ReLU and dropout between them. ``authors`` is that
    stack with the authors' initialisation: ``nn.Linear``'s own, and its bias before aggregation.
    ``residual`` follows GCNII (Chen et al. 2020) and trains at depth: between two linear layers,
    each layer has weights near the identity and mixes in the first hidden state. ``decoupled``
    follows APPNP (Gasteiger et al. 2019): the two linear layers come first, and graph layers with
    no weights spread their logits.

    Args:
        in_channels: the number of features.
        hidden_channels: the width between layers.
        out_channels: the number of classes.
        num_layers: the number of graph layers.
        stack: ``residual``, ``decoupled``, ``plain`` or ``authors``.
        dropout: on each hidden state.
        input_dropout: on the features. The default is 0.5 for 256 features or more, else 0.1.
        omega: ω, or its starting value.
        learn_omega: whether each layer learns its own ω.
        shared_weights: whether negatives go through the neighbours' weights.
        alpha: residual and decoupled: the first layer's input's share in each layer.
        theta: residual only: layer l's weights count ``log(theta / l + 1)``, the identity the rest.
        node_dropout: residual and decoupled: the share of nodes whose encoded row is dropped.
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
        node_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if stack not in get_args(Stack):
            raise InputError(f"stack is {stack!r}; choose one of {get_args(Stack)}.")
        if stack == "decoupled" and not shared_weights:
            raise InputError("The decoupled stack's layers have no weights; set shared_weights.")
        if input_dropout is None:
            input_dropout = default_input_dropout(in_channels)
        require_range("num_layers", num_layers, 1)
        require_range("hidden_channels", hidden_channels, 1)
        require_range("dropout", dropout, 0, 0.99)
        require_range("input_dropout", input_dropout, 0, 0.99)
        require_range("alpha", alpha, 0, 1)
        require_range("theta", theta, 0, 1.7)
        require_range("node_dropout", node_dropout, 0, 0.99)
        self.stack = stack
        self.dropout, self.input_dropout, self.alpha = dropout, input_dropout, alpha
        self.node_dropout = node_dropout

        widths = [hidden_channels] * (num_layers + 1)
        if self.anchored:
            self.encoder = nn.Linear(in_channels, hidden_channels)
            self.classifier = nn.Linear(hidden_channels, out_channels)
        else:
            widths[0], widths[-1] = in_channels, out_channels
        self.widths = [out_channels] * num_layers if stack == "decoupled" else widths[1:]
        self.convs = nn.ModuleList()
        for layer in range(num_layers):
            if stack == "decoupled":
                self.convs.append(Propagation(omega, learn_omega))
                continue
            shape = widths[layer], widths[layer + 1]
            share = 1 - math.log(theta / (layer + 1) + 1) if stack == "residual" else 0.0
            conv = D2GCNConv(*shape, omega, learn_omega, shared_weights, stack == "plain", share)
            if stack == "authors":
                conv.lin = nn.Linear(*shape)
                conv.neg_lin = None if shared_weights else nn.Linear(*shape)
            self.convs.append(conv)

    @property
    def anchored(self) -> bool:
        """Whether every layer mixes in the encoded features."""
        return self.stack in ("residual", "decoupled")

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

    def states(
        self, x: Rows, blocks: Blocks, means: NegativeMeans | None = None
    ) -> Iterator[Tensor]:
        """The output of each layer in turn, for the rows of its block.

        Blocks with distant negatives need the ``means``.
        """
        h = first = self.encode(x)
        for layer in range(len(self.convs)):
            if not self.anchored:
                p = self.dropout if layer else self.input_dropout
            else:  # a residual layer's update applies the next layer's dropout
                p = self.dropout if self.stack == "residual" and layer == 0 else 0
            conv, block = self.conv(layer), blocks(layer, h)
            if block.distant is None or means is None:
                sums = conv.propagate(self._drop(h, p), block)
            else:
                sent, (counts, weights) = conv.messages(self._drop(h, p), True), block.distant
                if weights is not None:
                    means[layer] = weights.to(sent[1].dtype) @ sent[1]
                sums = conv.subtract_mean(conv.aggregate(sent, block), counts, means[layer])
            if self.anchored and isinstance(first, Tensor) and len(sums) < len(first):
                first = first[: len(sums)]
            h = self.update(layer, sums, first)
            yield h

    # The steps below treat each node apart, so they can run on any chunk of rows.

    def encode(self, x: Rows) -> Rows:
        """The first layer's input."""
        if not self.anchored:
            return x
        x = self._drop(x, self.input_dropout)
        h = linear(x, self.encoder.weight, self.encoder.bias).relu_()
        if self.stack == "decoupled":
            h = self._logits(h)
        if self.training and self.node_dropout:
            h = h * cast(Tensor, dropout(h.new_ones(len(h), 1), self.node_dropout))
        return h

    def update(self, layer: int, aggregated: Tensor, first: Rows) -> Tensor:
        """A layer's output, from its sums and the same nodes' encoded rows."""
        out, is_last = self.conv(layer).add_bias(aggregated), layer == len(self.convs) - 1
        if not self.anchored:
            return out if is_last else out.relu()
        assert isinstance(first, Tensor)
        if self.stack == "decoupled":
            return out.lerp(first.to(out.dtype), self.alpha)
        p = self.dropout if self.training and not is_last else 0.0
        return activate(out, first, self.alpha, p)

    def classify(self, h: Tensor) -> Tensor:
        """Logits from the last layer's output."""
        return self._logits(h) if self.stack == "residual" else h

    def conv(self, layer: int) -> Propagation:
        return cast(Propagation, self.convs[layer])

    def _logits(self, h: Tensor) -> Tensor:
        return linear(self._drop(h, self.dropout), self.classifier.weight, self.classifier.bias)

    def _drop(self, x: Rows, p: float) -> Rows:
        return dropout(x, p if self.training else 0)


def last(states: Iterator[Tensor]) -> Tensor:
    """The last layer's output, keeping no other."""
    return reduce(lambda _, h: h, states)
