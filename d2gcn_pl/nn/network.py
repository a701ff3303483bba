"""The interface of a network, and the loop that every stack of our layers shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol, cast

from torch import Tensor, nn

from d2gcn_pl.nn.activation import dropout
from d2gcn_pl.nn.labels import LabelEncoder
from d2gcn_pl.nn.propagation import Propagation
from d2gcn_pl.nn.sparse import Rows, linear

MANY_FEATURES, MANY_LABELS = 256, 5000
KEPT_PER_LAYER = 4  # hidden states that the backward pass keeps for a layer


def default_input_dropout(features: int, consistency: bool = False) -> float:
    """Wide inputs tolerate more dropout, and the consistency loss gains from more noise."""
    return 0.1 if features < MANY_FEATURES else 0.7 if consistency else 0.5


class Runner(Protocol):
    """Carries out a network's steps: on a batch at once, or on a large graph in chunks.

    Attributes:
        features: the input rows, to be passed on to :meth:`map` or :meth:`propagate`.
        labels: the labels that are inputs, likewise, or None.
    """

    features: Any
    labels: Any

    def map(self, step: Callable[..., Tensor], *inputs: Any) -> Tensor:
        """Apply a step that treats each node separately, for the nodes of the first input."""

    def propagate(self, layer: int, conv: Propagation, inputs: Any, hidden: Any) -> Tensor:
        """Aggregate ``conv``'s messages. ``hidden`` is ``inputs`` before dropout."""

    def apply(self, forward: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Tensor:
        """Call ``forward(x, edge_index, neg_edge_index)`` once, on the whole batch."""


class Network(nn.Module, ABC):
    """Maps a graph to a row of outputs for each node.

    Attributes:
        num_layers: how many hops a node's output depends on.
        mean_widths: the width of each mean that evaluation uses in place of distant negatives.
        input_dropout: the dropout rate on the features.
        uses_edges: whether nodes take messages from their neighbours.
        uses_edge_weights: whether those messages depend on the edges' weights.
        uses_negatives: whether nodes take messages from negatives.
        num_relations: how many of a graph's relations it tells apart.
        labels: encodes known labels, if the network takes them as inputs.
        is_differentiable: whether gradients tell how its own steps depend on their inputs.
        numbers_nodes: whether it has weights for each node's number, which mini-batches change.
        digest: of a user's own code, to notice when that has changed.
        suits_consistency: whether the consistency loss is on by default where labels are scarce.
    """

    default_layers = 2
    default_dropout = 0.5
    default_averaging = 0.0

    num_layers: int
    mean_widths: list[int]
    input_dropout: float
    uses_edges = True
    uses_edge_weights = False
    uses_negatives = True
    suits_consistency = False
    is_differentiable = True
    numbers_nodes = False
    num_relations = 1
    digest = ""

    def __init__(self) -> None:
        super().__init__()
        self.labels: LabelEncoder | None = None

    @abstractmethod
    def states(self, run: Runner) -> Iterator[Tensor]:
        """The output of each layer in turn."""

    @abstractmethod
    def kept_values(self, nodes: int, edges: int) -> int:
        """About how many numbers a training step keeps for its backward pass."""

    def classify(self, h: Tensor) -> Tensor:
        """Logits from the last layer's output."""
        return h

    def auto_input_dropout(self, features: int, labels: int, consistency: bool) -> float:
        return default_input_dropout(features, consistency)

    def auto_layer_decay(
        self, features: int, labels: int, informative: int, weight_decay: float
    ) -> float:
        """The default weight decay of the group ``layers``.

        Of the training ``labels``, the ``informative`` ones are outside the commonest class.
        """
        return weight_decay

    def fit_inputs(self, sample: Callable[[], Tensor]) -> None:
        """Before training, take what is needed from a ``sample`` of the features' rows."""

    def feature_weights(self) -> list[Tensor]:
        """The weights with a column for each feature, if the features enter through those alone."""
        return []

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """The parameters under the names ``layers``, ``omega`` and ``other``."""
        return {"other": list(self.parameters())}

    def train_negatives(self, wanted: bool) -> None:
        """Freeze the parameters that only negatives reach, as DDP waits for every gradient."""


class LayeredNetwork(Network):
    """Our layers, with ReLU and dropout between them unless a subclass changes the steps.

    Only :meth:`Runner.propagate` mixes nodes. That is what lets a large graph be evaluated exactly,
    one layer at a time.
    """

    convs: nn.ModuleList
    dropout: float
    encoder: nn.Linear
    has_encoder = False

    def states(self, run: Runner) -> Iterator[Tensor]:
        given = [run.features] if run.labels is None else [run.features, run.labels]
        h = first = run.map(self.encode, *given) if self.has_encoder else run.features
        for layer in range(self.num_layers):
            inputs = self.drop(h, self.layer_dropout(layer))
            sums = run.propagate(layer, self.conv(layer), inputs, h)
            h = run.map(partial(self.update, layer), sums, *self.skip_inputs(inputs, first))
            yield h

    def encode(self, x: Rows, labels: Tensor | None = None) -> Tensor:
        """The first layer's input, if :attr:`has_encoder`."""
        raise NotImplementedError

    def feature_weights(self) -> list[Tensor]:
        return [self.encoder.weight] if self.has_encoder else []

    def add_labels(self, h: Tensor, labels: Tensor | None) -> Tensor:
        if labels is None or self.labels is None:
            return h
        return h + linear(labels, self.labels.weight)

    def layer_dropout(self, layer: int) -> float:
        """The dropout rate on a layer's input."""
        return self.dropout if layer else self.input_dropout

    def skip_inputs(self, inputs: Rows, first: Rows) -> tuple[Rows, ...]:
        """Which of the layer's input and the first layer's input :meth:`update` also takes."""
        return ()

    def update(self, layer: int, sums: Tensor, *skipped: Any) -> Tensor:
        """A layer's output, from its aggregated messages."""
        out = self.conv(layer).add_bias(sums)
        return out if layer == self.num_layers - 1 else out.relu()

    def conv(self, layer: int) -> Propagation:
        return cast(Propagation, self.convs[layer])

    def drop(self, x: Rows, p: float) -> Rows:
        return dropout(x, p if self.training else 0)

    def kept_values(self, nodes: int, edges: int) -> int:
        return KEPT_PER_LAYER * nodes * sum(self.mean_widths)

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        groups: dict[str, list[nn.Parameter]] = {}
        for name, parameter in self.named_parameters():
            groups.setdefault(group_of(name), []).append(parameter)
        return groups

    def train_negatives(self, wanted: bool) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith(".omega") or ".neg_lin." in name:
                parameter.requires_grad_(wanted)


def group_of(name: str) -> str:
    """The optimiser group of a layered network's parameter."""
    return (
        "omega" if name.endswith(".omega") else "layers" if name.startswith("convs.") else "other"
    )
