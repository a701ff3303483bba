"""Stacks of D2GCN layers."""

import math
from typing import Any, Literal, cast, get_args

from torch import Tensor, nn

from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.nn.activation import activate, dropout
from d2gcn_pl.nn.block import Block, Edges
from d2gcn_pl.nn.conv import D2GCNConv
from d2gcn_pl.nn.labels import LabelEncoder
from d2gcn_pl.nn.network import (
    KEPT_PER_LAYER,
    MANY_FEATURES,
    LayeredNetwork,
    default_input_dropout,
)
from d2gcn_pl.nn.propagation import Propagation
from d2gcn_pl.nn.runner import BlockRunner, last
from d2gcn_pl.nn.sparse import Rows, as_rows, linear

Variant = Literal["residual", "decoupled", "plain", "authors"]
VARIANTS = get_args(Variant)


class D2GCN(LayeredNetwork):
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
        alpha: in residual and decoupled stacks, the weight of the encoded features in each layer.
        theta: in a residual stack, layer l uses ``b·Θ + (1 − b)·I``, at ``b = log(theta/l + 1)``.
        node_dropout: in residual and decoupled stacks, the rate of dropout on whole nodes.
        label_inputs: in residual and decoupled stacks, whether known labels are inputs.
    """

    default_layers = 4
    default_dropout = 0.2
    uses_edge_weights = True

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_layers: int = default_layers,
        stack: Variant = "residual",
        dropout: float = default_dropout,
        input_dropout: float | None = None,
        omega: float = 0.05,
        learn_omega: bool = False,
        shared_weights: bool = True,
        alpha: float = 0.25,
        theta: float = 0.5,
        node_dropout: float = 0.0,
        label_inputs: bool = False,
    ) -> None:
        super().__init__()
        if stack not in VARIANTS:
            raise InputError(f"stack is {stack!r}; choose one of {VARIANTS}.")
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
        self.stack, self.num_layers = stack, num_layers
        self.has_encoder = self.suits_consistency = stack in ("residual", "decoupled")
        self.dropout, self.input_dropout, self.alpha = dropout, input_dropout, alpha
        self.node_dropout = node_dropout

        widths = [hidden_channels] * (num_layers + 1)
        if self.has_encoder:
            self.encoder = nn.Linear(in_channels, hidden_channels)
            self.classifier = nn.Linear(hidden_channels, out_channels)
            self.labels = LabelEncoder(out_channels, hidden_channels) if label_inputs else None
        else:
            widths[0], widths[-1] = in_channels, out_channels
        self.mean_widths = [out_channels] * num_layers if stack == "decoupled" else widths[1:]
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

    def forward(
        self,
        x: Tensor,
        edge_index: Edges,
        neg_edge_index: Edges | None = None,
        edge_weight: Tensor | None = None,
        degree: Tensor | None = None,
    ) -> Tensor:
        """Logits ``[N, out_channels]``. The arguments are those of :meth:`D2GCNConv.forward`."""
        mask = self.conv(0).edge_mask(edge_index)
        block = Block.from_edges(x, edge_index, neg_edge_index, edge_weight, degree, mask)
        return self.classify(last(self.states(BlockRunner(as_rows(x), [block]))))

    def encode(self, x: Rows, labels: Tensor | None = None) -> Tensor:
        x = self.drop(x, self.input_dropout)
        h = self.add_labels(linear(x, self.encoder.weight, self.encoder.bias), labels).relu_()
        if self.stack == "decoupled":
            h = self._logits(h)
        if self.training and self.node_dropout:
            h = h * cast(Tensor, dropout(h.new_ones(len(h), 1), self.node_dropout))
        return h

    def layer_dropout(self, layer: int) -> float:
        if not self.has_encoder:
            return super().layer_dropout(layer)
        # A residual layer's update applies the next layer's dropout in the same pass over memory.
        return self.dropout if self.stack == "residual" and layer == 0 else 0

    def skip_inputs(self, inputs: Rows, first: Rows) -> tuple[Rows, ...]:
        return (first,) if self.has_encoder else ()

    def update(self, layer: int, sums: Tensor, *skipped: Any) -> Tensor:
        if not self.has_encoder:
            return super().update(layer, sums)
        (first,) = skipped
        if self.stack == "decoupled":
            return sums.lerp(first.to(sums.dtype), self.alpha)
        p = self.dropout if self.training and layer < self.num_layers - 1 else 0.0
        return activate(sums, first, self.alpha, p)

    def classify(self, h: Tensor) -> Tensor:
        return self._logits(h) if self.stack == "residual" else h

    def kept_values(self, nodes: int, edges: int) -> int:
        if self.stack != "decoupled":
            return super().kept_values(nodes, edges)
        learns_omega = isinstance(self.conv(0).omega, nn.Parameter)  # or its layers keep nothing
        in_layers = sum(self.mean_widths) * learns_omega
        return nodes * (KEPT_PER_LAYER * self.encoder.out_features + in_layers)

    def auto_layer_decay(
        self, features: int, labels: int, informative: int, weight_decay: float
    ) -> float:
        if self.stack != "residual":
            return weight_decay
        if features < MANY_FEATURES and labels > 1000:
            return 0.0  # such models underfit, and any decay stops their layers from learning
        return 0.01 * 150 / max(labels, 150)

    def _logits(self, h: Tensor) -> Tensor:
        return linear(self.drop(h, self.dropout), self.classifier.weight, self.classifier.bias)
