"""The model's settings, and how their automatic values follow from the graph."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any, Literal, Self

from torch import nn

from d2gcn_pl import private
from d2gcn_pl.class_paths import find_class, path_of
from d2gcn_pl.defaults import choose_bands, choose_stack, informative_labels
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.few_labels import (
    can_validate,
    choose_class_weights,
    choose_consistency,
    choose_contrast,
    labels_per_class,
)
from d2gcn_pl.graph import Graph
from d2gcn_pl.negatives import Sampler
from d2gcn_pl.nn import D2GCN, STACKS
from d2gcn_pl.nn.digest import code_digest
from d2gcn_pl.nn.external import External
from d2gcn_pl.nn.network import Network
from d2gcn_pl.noise import has_telling_relations

if TYPE_CHECKING:
    StackName = str
    NetworkLike = Any
else:
    StackName = Literal[tuple(STACKS)]
    NetworkLike = str | dict[str, Any] | None  # all that a command line can give

Monitor = Literal[
    "acc",
    "average_precision",
    "roc_auc",
    "macro_f1",
    "micro_f1",
    "r2",
    "mae",
    "rmse",
    "loss",
    "last",
]
LOWER_IS_BETTER = "loss", "mae", "rmse"
_SMOOTHING = "alpha", "theta", "node_dropout"
# The automatic settings that shape the network. A checkpoint holds the values that they took.
ARCHITECTURE = "stack", "label_inputs", "num_relations", "bands", *_SMOOTHING
_NOT_RELATIONAL = *_SMOOTHING, "consistency", "confidence", "share_tolerance"
AUTOMATIC = (
    "input_dropout",
    "conv_weight_decay",
    "consistency",
    "contrast",
    "confidence",
    "share_tolerance",
    "monitor",
    "averaging",
    "class_weights",
)
_D2GCN = {name: each.default for name, each in signature(D2GCN).parameters.items()}
_WITH_ENCODER = "relational", "residual", "decoupled"
_PASSED_TO_NETWORKS = "in_channels", "hidden_channels", "out_channels", "num_layers", "dropout"
_RANGES: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(["hidden_channels", "num_layers", "patience", "confidence"], (1,)),
    **dict.fromkeys(["in_channels", "out_channels", "share_tolerance", "num_relations"], (1,)),
    **dict.fromkeys(["lr", "weight_decay", "conv_weight_decay", "consistency", "contrast"], (0,)),
    **dict.fromkeys(["warmup_epochs", "diagnose_every", "bands"], (0,)),
    **dict.fromkeys(["dropout", "input_dropout"], (0, 0.99)),
    "averaging": (0, 0.9999),
    "label_smoothing": (0, 1),
}


@dataclass
class ModelSettings:
    """The network and how it is trained. A setting that is null is chosen automatically.

    Args:
        hidden_channels: The width between layers.
        num_layers: The number of graph layers. The default is 4 for D2GCN and 2 for other networks.
        stack: The network. Five are D2GCN: relational tells the edges' directions and types apart,
            and suits many labels; residual smooths over the edges, and trains at any depth;
            decoupled propagates an MLP's logits; plain is the paper's; authors is plain with the
            authors' initialisation. The baselines are mlp, sage, gat, trees, label_propagation and
            majority, and an ensemble is what tune makes. The default is residual for few labels,
            for most homophilous graphs, or if a setting is given that only it reads; otherwise it
            is relational.
        dropout: The dropout rate on hidden states. The default is 0.2 for D2GCN, and otherwise 0.5.
        input_dropout: The dropout rate on the features. The default is 0.1 under 256 features;
            otherwise 0.5, or 0.7 with the consistency loss. In a relational stack it is 0.2 under
            256 features, and under 100 it is 0.05, or 0 from 5,000 training nodes on. With
            model.network it is 0.
        omega: The weight of the negatives' messages, or its starting value.
        learn_omega: Whether each layer learns its own omega.
        shared_weights: Whether negatives go through the same weights as neighbours.
        alpha: In residual and decoupled stacks, the weight of the encoded features in each layer.
            The default is 0.25, or 0.1 if only some types of node have labels.
        theta: In a residual stack, layer l mixes its weights and the identity in the proportion
            log(theta / l + 1) to the rest. The default is 0.5.
        loss: The loss on the labels. Focal is cross-entropy that counts easy nodes less (gamma 2).
        label_smoothing: The share of each label that is spread over all classes.
        class_weights: With balanced, each class counts equally in the training loss. With equal,
            each node does. The default is balanced with the consistency loss and under 50 labels a
            class, unless one class has clearly over two thirds of them.
        optimizer: The optimiser. SGD has momentum 0.9.
        lr: The learning rate.
        weight_decay: The weight decay outside the graph layers.
        conv_weight_decay: The weight decay of the graph layers. The default is weight_decay. In a
            residual stack it is 0.01, falls in proportion past 150 training nodes, and is 0 past
            1,000 of them on fewer than 256 features. In a relational stack it is 0.01, and falls
            with the square past 75 training nodes outside the commonest class.
        scheduler: How the learning rate falls to zero at trainer.max_epochs.
        warmup_epochs: The number of epochs in which the learning rate first rises.
        monitor: The validation metric that chooses the best epoch, or last for the last epoch. The
            default is acc; if one class has three quarters of the labels, average_precision for two
            classes and macro_f1 for more; average_precision for multi-label; r2 for regression.
            With the consistency loss, under 20 labels a class and under 50 validation nodes, it is
            last.
        patience: Stop after this many validations in which that metric has gained under 0.1% and
            the loss under 1%. With null, training never stops early.
        diagnose_every: The number of epochs between measurements of MAD, effective rank and omega
            during training, or 0 for none.
        in_channels: The number of features. The default is the graph's.
        out_channels: The number of classes, labels or targets. The default is the graph's. For
            embeddings it is their width, and the default is hidden_channels.
        node_dropout: In residual and decoupled stacks, the rate of dropout on whole nodes. The
            default is 0.
        consistency: The weight of a loss that pulls every node's prediction with dropout towards
            its sharpened prediction without. The default is 2 in residual and decoupled stacks if
            under a tenth of the nodes are training nodes, and otherwise 0. In mini-batches it also
            takes fewer than 20 labels a class to turn it on.
        confidence: That loss takes only nodes whose best class is this many times as likely as the
            next. The default is 1 with up to 10 labels a class, and rises to 4 at 20.
        share_tolerance: That loss keeps each class's share of the nodes within this factor of the
            expected share. The default is 1.2 with up to 10 labels a class, and rises to 2 at 20.
        network: In place of stack, the class path of a module with forward(x, edge_index), such as
            torch_geometric.nn.GraphSAGE. From Python, also the class or an instance. Its
            constructor gets those of in_channels, hidden_channels, out_channels, num_layers and
            dropout that it names.
        network_args: Further arguments for that constructor. --model.network.NAME sets one.
        calibrate: Whether the probabilities are calibrated on the validation nodes.
        label_inputs: Whether the training labels of other nodes are inputs, in relational,
            residual and decoupled stacks. By default they are in a relational stack.
        num_relations: How many directions and types of edge a relational stack tells apart: the
            graph's number, or 1 to treat all edges alike. The default is the graph's number, unless
            ignore_noise finds them random.
        members: The settings of each network in an ensemble. They are chosen by tune.
        contrast: The weight of a loss that draws each node's state towards its neighbours' and away
            from its negatives'. The default is 1 for embeddings. It is also 1 with fewer than 20
            labels a class and at least 4 classes, where the consistency loss is on by default,
            neighbours have similar features and the negatives come from the whole graph. Otherwise
            it is 0.
        averaging: The model is a moving average of the optimiser's weights, of which each step
            keeps this share. The default is 0.98 in a relational stack, and otherwise 0, for none.
            Weights that are kept in half precision are never averaged.
        ignore_noise: Whether relational, residual and decoupled stacks pass over the directions,
            types and columns of edges that cannot be told from random ones.
        bands: Each feature also enters as a learned curve of this many straight pieces. That needs
            a relational stack, in which the default is 8 with at least 5,000 training nodes and at
            most 32 features, and otherwise 0.
    """

    hidden_channels: int = 64
    num_layers: int | None = None
    stack: StackName | None = None
    dropout: float | None = None
    input_dropout: float | None = None
    omega: float = _D2GCN["omega"]
    learn_omega: bool = _D2GCN["learn_omega"]
    shared_weights: bool = _D2GCN["shared_weights"]
    alpha: float | None = None
    theta: float | None = None
    loss: Literal["cross_entropy", "focal"] = "cross_entropy"
    label_smoothing: float = 0.0
    class_weights: Literal["equal", "balanced"] | None = None
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: float = 0.01
    weight_decay: float = 5e-4
    conv_weight_decay: float | None = None
    scheduler: Literal["constant", "cosine", "linear"] = "constant"
    warmup_epochs: int = 0
    monitor: Monitor | None = None
    patience: int | None = 100
    diagnose_every: int = 25
    in_channels: int | None = None
    out_channels: int | None = None
    node_dropout: float | None = None
    consistency: float | None = None
    confidence: float | None = None
    share_tolerance: float | None = None
    network: NetworkLike = None
    network_args: dict[str, Any] = field(default_factory=dict)
    calibrate: bool = True
    label_inputs: bool | None = None
    num_relations: int | None = None
    members: list[dict[str, bool | int | float | str | None]] = field(default_factory=list)
    contrast: float | None = None
    averaging: float | None = None
    ignore_noise: bool = True
    bands: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.network, Mapping):  # as Lightning's configs write a class
            spec = self.network
            self.network = spec.get("class_path", "")
            listed = spec.get("init_args", {}) | spec.get("dict_kwargs", {})
            self.network_args = listed | self.network_args
        given, self.network_args = self.network_args, dict(self.network_args)
        for name in given.keys() & _PASSED_TO_NETWORKS:
            if getattr(self, name) not in (getattr(ModelSettings, name), given[name]):
                raise InputError(
                    f"model.{name} is {getattr(self, name)}, but the network's {name} is "
                    f"{given[name]}; set only one of them."
                )
            setattr(self, name, self.network_args.pop(name))
        for name, value in vars(self).items():  # a checkpoint cannot hold NumPy's numbers safely
            setattr(self, name, value.item() if hasattr(value, "item") else value)
        if self.stack not in (None, *STACKS):
            raise InputError(f"model.stack is {self.stack!r}; choose one of {list(STACKS)}.")
        if not isinstance(self.network, str | type | nn.Module | None):
            raise InputError("model.network must be a class path, a class or a torch module.")
        if self.network is not None and self.stack is not None:
            raise InputError(
                f"model.stack is {self.stack}, but model.network takes its place; set only one."
            )
        if self.members and self.stack != "ensemble":
            raise InputError("model.members are only for the ensembles of tune; leave them unset.")
        kind = self._stack_class if self.network is None else External
        if self.label_inputs and (
            self.network is not None or self.stack not in (None, *_WITH_ENCODER)
        ):
            raise InputError(
                f"model.label_inputs needs one of the stacks {', '.join(_WITH_ENCODER)}; choose "
                "one, or leave it unset."
            )
        if self.bands and (self.network is not None or self.stack not in (None, "relational")):
            raise InputError("model.bands needs the relational stack; choose it, or unset bands.")
        self.num_layers = kind.default_layers if self.num_layers is None else self.num_layers
        self.dropout = kind.default_dropout if self.dropout is None else self.dropout
        for name, bounds in _RANGES.items():
            if (value := getattr(self, name)) is not None:
                require_range(f"model.{name}", value, *bounds)

    def updated(self, values: Mapping[str, Any]) -> Self:
        """These settings with ``values``, of which the network and unknown keys are passed over."""
        names = {each.name for each in fields(self)} - {"network"}
        return replace(self, **{name: values[name] for name in names & values.keys()})

    def plain(self) -> dict[str, Any]:
        """The settings as plain data, with a network's class path in place of the network."""
        if self.network is None or isinstance(self.network, str):
            return dict(vars(self))
        return vars(self) | {"network": path_of(self.network)}

    def with_unset(self, values: Mapping[str, Any]) -> Self:
        """These settings with ``values`` for those that are null."""
        return self.updated(
            {key: value for key, value in values.items() if getattr(self, key) is None}
        )

    @property
    def is_sized(self) -> bool:
        """Whether the network can be built without seeing the graph."""
        knows_relations = self.stack != "relational" or self.num_relations
        return bool(self.in_channels and self.out_channels and knows_relations)

    def sized_for(self, graph: Graph | None) -> Self:
        """These settings with the sizes and the ``ARCHITECTURE`` that suit ``graph``, if any."""
        relations = self._relations_for(graph)
        stack = self._stack_for(graph, relations)
        chosen = {name: _D2GCN[name] for name in _SMOOTHING}
        chosen |= {"stack": stack, "label_inputs": stack == "relational", "num_relations": 1}
        chosen["bands"] = 0
        if graph is not None:
            chosen |= {"in_channels": graph.num_features, "out_channels": graph.num_classes or None}
            if stack == "relational":
                chosen |= {"num_relations": relations, "bands": choose_bands(graph)}
            if graph.target_nodes is not None:  # which mostly reach each other only in two hops
                chosen["alpha"] = 0.1
            if graph.task == "embeddings":
                chosen |= {"out_channels": self.hidden_channels, "label_inputs": False}
        return self.with_unset(chosen)

    def _relations_for(self, graph: Graph | None) -> int:
        if graph is None or self.num_relations or self.stack not in (None, "relational"):
            return self.num_relations or 1
        is_noise = self.ignore_noise and not has_telling_relations(graph)
        return 1 if is_noise else max(len(graph.relations), 1)

    def _stack_for(self, graph: Graph | None, relations: int) -> str | None:
        """A setting that only one of the two stacks reads decides the choice, if it was given."""
        if self.stack is not None or self.network is not None:
            return self.stack
        if self.bands:
            return "relational"
        if graph is None or any(getattr(self, name) is not None for name in _NOT_RELATIONAL):
            return _D2GCN["stack"]
        return _D2GCN["stack"] if graph.task == "embeddings" else choose_stack(graph, relations > 1)

    @property
    def _stack_class(self) -> type[Network]:
        return STACKS[self.stack or _D2GCN["stack"]]

    @property
    def learns_without_labels(self) -> bool:
        """Whether resolved settings have a loss that takes unlabelled nodes."""
        return bool(self.consistency or self.contrast)

    def resolved(
        self,
        graph: Graph,
        network: Network,
        full_batch: bool,
        sampler: Sampler | None,
        monitor: Monitor,
    ) -> Self:
        """These settings with every automatic value chosen for training on ``graph``.

        ``sampler`` draws the network's negatives, and ``monitor`` is the task's choice.
        """
        losses = {"consistency": choose_consistency(graph, network, full_batch)}
        if self.contrast is None:
            losses["contrast"] = choose_contrast(graph, network, sampler)
        chosen = self.with_unset(losses)
        if chosen.contrast and sampler is None:
            raise InputError(
                "The contrastive loss needs negatives, and this run has none; set data.negatives "
                "and a stack that uses edges, or set --model.contrast 0."
            )
        labels, noisy = graph.y[graph.splits["train"]], chosen.learns_without_labels
        # The more labels a class has past ten, the more the model's own predictions are trusted.
        trust = max(labels_per_class(graph) / 10 - 1, 0)
        automatic = {
            "input_dropout": network.auto_input_dropout(graph.num_features, len(labels), noisy),
            "conv_weight_decay": network.auto_layer_decay(
                graph.num_features, len(labels), informative_labels(graph), self.weight_decay
            ),
            "class_weights": choose_class_weights(graph, chosen.consistency),
            "averaging": network.default_averaging,
            "confidence": 4.0 ** min(trust, 1),
            "share_tolerance": 1.2 + 0.8 * min(trust, 4),
            # Without the consistency loss a model overfits, and even a noisy choice beats the last.
            "monitor": "last" if chosen.consistency and not can_validate(graph) else monitor,
        }
        return chosen.with_unset(automatic)

    @property
    def needs_edges(self) -> bool:
        return self.network is not None or self._stack_class.uses_edges

    def network_class(self) -> type:
        """The class of the network. A class path is imported here."""
        if isinstance(self.network, str):
            return find_class(self.network, nn.Module, "model.network")
        if isinstance(self.network, nn.Module):
            return type(self.network)
        return self.network or self._stack_class

    def network_digest(self) -> str:
        """Of a user's own network, as far as it is known before it is built."""
        if isinstance(self.network, nn.Module):
            return code_digest(self.network, with_attributes=True)
        return "" if self.network is None else code_digest(self.network_class())

    def build_network(self) -> Network:
        """A new network. The numbers of features and classes must be known."""
        kind, values = self.network_class(), vars(self.sized_for(None))
        if self.network is None and self.network_args:
            raise InputError("model.network_args are given without a network; set model.network.")
        if self.network is None:
            members = (self.updated(each | {"members": []}) for each in self.members)
            values = values | {"members": [each.build_network() for each in members]}
            return kind(**{name: values[name] for name in signature(kind).parameters})
        is_built = isinstance(self.network, nn.Module)
        module = self.network if is_built else self._build_module(kind)
        digest = code_digest(module, with_attributes=is_built)
        return External(module, digest, *(values[name] for name in _PASSED_TO_NETWORKS[:4]))

    def _build_module(self, kind: Any) -> nn.Module:
        inputs = list(signature(kind.forward).parameters)[1:]
        if len(inputs) < 2 or inputs[1] == "batch":  # as in PyG's MLP
            raise InputError(
                f"{kind.__name__}.forward does not take (x, edge_index); give model.network a "
                "module that does, or use --model.stack mlp."
            )
        offered = {name: getattr(self, name) for name in _PASSED_TO_NETWORKS}
        offered |= {"num_features": self.in_channels, "num_classes": self.out_channels}
        named = signature(kind).parameters
        arguments = {name: value for name, value in offered.items() if name in named}
        if any(each.kind is Parameter.VAR_KEYWORD for each in named.values()) and not arguments:
            arguments = {name: offered[name] for name in _PASSED_TO_NETWORKS}
        if "torch_geometric" in sys.modules:
            private.repair_pyg_layers()
        try:
            return kind(**arguments | self.network_args)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{kind.__name__} cannot be built ({error}); set its arguments with "
                "--model.network.NAME VALUE."
            ) from error
