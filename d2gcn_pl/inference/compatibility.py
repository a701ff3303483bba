"""Whether a network and a graph go together."""

import logging

from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.migrations import former_defaults
from d2gcn_pl.nn.network import Network
from d2gcn_pl.settings import ARCHITECTURE, ModelSettings

log = logging.getLogger(__name__)


def check_graph(
    graph: Graph, settings: ModelSettings, task: str, known: Provenance | None, uses_labels: bool
) -> None:
    """Refuse a graph whose features, relations, or labels if they are used, are not the model's."""
    if uses_labels and graph.task != task and graph.labelled.any():
        raise InputError(
            f"The graph's task is {graph.task}, but the model's is {task}; give a graph like the "
            f"one it learned on, or set --data.task {task}."
        )
    features, classes = settings.in_channels, settings.out_channels or 0
    # A graph may lack the last classes, but the other tasks need a label for each output.
    fits = graph.num_classes <= classes if task == "classes" else graph.num_classes in (0, classes)
    if graph.num_features != features or (uses_labels and not fits):
        raise InputError(
            f"The graph has {graph.num_features} features and {graph.num_classes} classes, but "
            f"the model has {features} and {classes}; give a graph like the one it learned on."
        )
    if known is not None:
        known.check_features(graph)
        networks = [vars(settings), *settings.members]
        if any(each["num_relations"] not in (None, 1) for each in networks):
            known.check_relations(graph)


def label_inputs(
    graph: Graph, network: Network, task: str, known: Provenance, quiet: bool = False
) -> Tensor | None:
    """The nodes whose labels the network is shown, or None if it takes no labels."""
    if network.labels is None:
        return None
    count = len(known.class_names)
    if graph.task != task or (task != "classes" and graph.num_classes != count):
        raise InputError(
            f"The model takes known labels as inputs, for the task {task} with {count} outputs, "
            f"but the graph's are for {graph.task} with {graph.num_classes}; give labels like "
            "those it learned on, or give files or a PyG object without any."
        )
    shown = known.nodes_to_show(graph)
    if not len(shown) and not quiet and not known.is_of(graph):
        log.warning(
            "The model was validated with known labels as inputs, and this graph gives it none, so "
            "it may be less accurate here, and its thresholds and coverage may not hold. Put the "
            "known labels in a train split, or fit with --model.label_inputs false."
        )
    return shown


def check_same_model(trained: ModelSettings, given: ModelSettings) -> None:
    """Refuse settings that a checkpoint would overrule. The architecture may be left unset."""
    old, new = trained.plain(), given.plain()
    unset = {name: old[name] for name in ("in_channels", "out_channels", *ARCHITECTURE)}
    unset |= former_defaults(old)
    for key, value in new.items():
        if (unset.get(key) if value is None else value) != old[key]:
            raise InputError(
                f"model.{key} is {value}, but the checkpoint was trained with {old[key]}; use that "
                "value, or train a new model."
            )


def is_same_code(trained: str, network: Network) -> bool:
    """Whether a user's network still has the digest that it was ``trained`` with. Warns if not."""
    if trained != network.digest:
        log.warning(
            "The network's code or arguments are not those that the checkpoint was trained with. "
            "Its results hold only if it still computes the same function."
        )
    return trained == network.digest
