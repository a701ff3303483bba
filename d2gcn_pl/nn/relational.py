"""The stack for graphs with many labels, directed edges or types."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from d2gcn_pl.errors import InputError
from d2gcn_pl.nn.activation import activate
from d2gcn_pl.nn.bands import Bands
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.labels import LabelEncoder
from d2gcn_pl.nn.network import MANY_FEATURES, MANY_LABELS, LayeredNetwork
from d2gcn_pl.nn.propagation import Messages, Propagation
from d2gcn_pl.nn.runner import BlockRunner, last
from d2gcn_pl.nn.sparse import Rows, SparseMatrix, as_dense, as_rows, linear, product

_TYPICAL_LOG_DEGREE = 2.0
_FEW_FEATURES = 100  # of which hardly any can be spared for dropout
_MOST_MERGED = 4  # relations; with more, a product of the negatives' own is cheaper
_MOST_KEPT = 2**25  # the largest hidden state whose layers are not computed again for backward


class RelationalLayer(Propagation):
    """D2GCN's layer with a weight for the node itself and one for each of R relations::

        u_i = LayerNorm(x_i)
        out_i = Θ_root u_i + θ log d_i + Σ_r Θ_r mean_{j ∈ N_r(i)} u_j
                − ω Σ_{j ∈ Neg(i)} Θ' u_j / √(d_i d_j)

    The weights for each relation follow R-GCN (Schlichtkrull et al. 2018). A direction is a
    relation too, as in Dir-GNN (Rossi et al. 2023). With shared weights, Θ' is the mean of the Θ_r.
    """

    is_linear = False

    def __init__(
        self, channels: int, relations: int, omega: float, learn_omega: bool, shared_weights: bool
    ) -> None:
        super().__init__(omega, learn_omega)
        self.relations = relations
        self.norm = nn.LayerNorm(channels)
        self.root = nn.Linear(channels, channels)
        self.lin = nn.Linear(relations * channels, channels, bias=False)
        self.neg_lin = None if shared_weights else nn.Linear(channels, channels, bias=False)
        self.degree_weight = nn.Parameter(0.1 * torch.randn(channels))

    def propagate(self, x: Rows, block: Block) -> Tensor:
        if self.training and block.height * self.root.in_features > _MOST_KEPT:
            return checkpoint(super().propagate, x, block, use_reentrant=False)
        return super().propagate(x, block)

    def messages(self, x: Rows, negatives: bool) -> Messages:
        normalised = self.norm(x)
        return normalised, normalised

    def aggregate(self, messages: Messages, block: Block) -> Tensor:
        sent, degree = messages[0], block.log_degree() - _TYPICAL_LOG_DEGREE
        offsets = torch.stack([self.degree_weight, self.root.bias])
        out = torch.stack([degree, torch.ones_like(degree)], 1).to(offsets.dtype) @ offsets
        _add_linear(out, block.own_rows(sent), self.root.weight)
        for matrices, weight in self._terms(block):
            if self.training and block.height == len(sent):  # the backward pass keeps no sums
                product(matrices, linear(sent, weight), onto=out)
            else:
                _add_linear(out, product(matrices, sent), weight)
        return out

    def _terms(self, block: Block) -> list[tuple[list[SparseMatrix], Tensor]]:
        """Each weight, after the matrices whose sum it is multiplied by."""
        means = block.relation_means(self.relations)
        weights = self.lin.weight.chunk(self.relations, 1)
        terms = [([mean], weight) for mean, weight in zip(means, weights, strict=True)]
        if block.negatives is None:
            return terms
        if self.neg_lin is not None or self.omega.requires_grad or self.relations > _MOST_MERGED:
            return [*terms, ([block.negatives], -self.omega * self._negatives_weight())]
        share = block.negatives.scaled(-self.omega / self.relations)  # as Θ' is the mean of the Θ_r
        return [([*matrices, share], weight) for matrices, weight in terms]

    def subtract_mean(self, sums: Tensor, counts: Tensor, mean: Tensor) -> Tensor:
        return super().subtract_mean(sums, counts, self._negatives_weight() @ mean)

    def _negatives_weight(self) -> Tensor:
        if self.neg_lin is not None:
            return self.neg_lin.weight
        return self.lin.weight.unflatten(1, (self.relations, -1)).mean(1)


def _add_linear(out: Tensor, x: Tensor, weight: Tensor) -> None:
    out.addmm_(x.to(out.dtype), weight.T.to(out.dtype))


class Relational(LayeredNetwork):
    """Between two linear layers, ``h ← h + dropout(relu(layer(h)))`` for each layer.

    The arguments are the settings of the same names in :class:`~d2gcn_pl.ModelSettings`.
    """

    default_layers = 4
    default_dropout = 0.2
    default_averaging = 0.98
    has_encoder = uses_edge_weights = True

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_layers: int,
        dropout: float,
        omega: float,
        learn_omega: bool,
        shared_weights: bool,
        num_relations: int,
        label_inputs: bool,
        bands: int,
    ) -> None:
        super().__init__()
        self.num_layers, self.dropout, self.input_dropout = num_layers, dropout, 0.0
        self.num_relations = num_relations
        self.mean_widths = [hidden_channels] * num_layers
        self.encoder = nn.Linear(in_channels, hidden_channels)
        self.bands = Bands(in_channels, hidden_channels, bands) if bands else None
        self.labels = LabelEncoder(out_channels, hidden_channels) if label_inputs else None
        self.convs = nn.ModuleList(
            RelationalLayer(hidden_channels, num_relations, omega, learn_omega, shared_weights)
            for _ in range(num_layers)
        )
        self.norm = nn.LayerNorm(hidden_channels)
        self.classifier = nn.Linear(hidden_channels, out_channels)

    def forward(
        self, x: Tensor, edge_index: Tensor, neg_edge_index: Tensor | None = None
    ) -> Tensor:
        """Logits for every node of an undirected graph, with no label as an input."""
        if self.num_relations > 1:
            raise InputError(
                "The network tells directions or types of edges apart, and edge_index does not "
                "give them; predict with a trainer or with d2gcn_pl.load."
            )
        mask = self.conv(0).edge_mask(edge_index)
        block = Block.without_loops(x, edge_index, neg_edge_index, mask)
        return self.classify(last(self.states(BlockRunner(as_rows(x), [block]))))

    def encode(self, x: Rows, labels: Tensor | None = None) -> Tensor:
        h = linear(self.drop(x, self.input_dropout), self.encoder.weight, self.encoder.bias)
        if self.bands is not None:
            h = h + self.bands(as_dense(x), self.input_dropout * self.training)
        return self.add_labels(h, labels)

    def fit_inputs(self, sample: Callable[[], Tensor]) -> None:
        if self.bands is not None:
            self.bands.fit(sample())

    def feature_weights(self) -> list[Tensor]:
        return [each.weight for each in (self.encoder, self.bands) if each is not None]

    def layer_dropout(self, layer: int) -> float:
        return 0.0

    def skip_inputs(self, inputs: Rows, first: Rows) -> tuple[Rows, ...]:
        return (inputs,)

    def update(self, layer: int, sums: Tensor, *skipped: Any) -> Tensor:
        return skipped[0] + activate(sums, sums.detach(), 0, self.dropout * self.training)

    def classify(self, h: Tensor) -> Tensor:
        return self.classifier(self.norm(h))

    def kept_values(self, nodes: int, edges: int) -> int:
        state = nodes * self.encoder.out_features
        bands = 0 if self.bands is None else nodes * self.bands.lows.numel()
        return bands + state * self.num_layers * (2 if state > _MOST_KEPT else 3)

    def auto_input_dropout(self, features: int, labels: int, consistency: bool) -> float:
        if features < _FEW_FEATURES:
            return 0.05 if labels < MANY_LABELS else 0.0
        return 0.2 if features < MANY_FEATURES else 0.5

    def auto_layer_decay(
        self, features: int, labels: int, informative: int, weight_decay: float
    ) -> float:
        return 0.01 * (75 / max(informative, 75)) ** 2
