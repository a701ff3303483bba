"""Giving a new run's two modules what they can use of an earlier model."""

from pathlib import Path

import torch
from torch import nn

from d2gcn_pl.data.feature_names import feature_names
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.checkpoint import stored_settings
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.loading.module import GraphDataModule
from d2gcn_pl.migrations import FORMAT_KEY
from d2gcn_pl.runs.warm_start.earlier import Weights, part_of, read_earlier
from d2gcn_pl.runs.warm_start.schema import with_earlier_scales
from d2gcn_pl.runs.warm_start.weights import Match, moved_weights
from d2gcn_pl.settings import ARCHITECTURE, ModelSettings
from d2gcn_pl.tasks import TASKS
from d2gcn_pl.training.module import D2GCNModule

_AFRESH = "or train without --init_from"
_KIND = "stack", "network", "hidden_channels"  # with another of these, no weight would fit


def start_from(
    path: Path, settings: ModelSettings, module: D2GCNModule, data: GraphDataModule
) -> list[str]:
    """Set both modules up from the checkpoint at ``path``, and say what was carried over."""
    checkpoint = read_earlier(path)
    own, trained = checkpoint[FORMAT_KEY], stored_settings(checkpoint).sized_for(None)
    known = Provenance.from_state(own["provenance"])
    schema, stale = with_earlier_scales(data.graph.schema, known.schema)
    graph = data.read_as(schema, settings.needs_edges)
    has_labels, is_same_task = TASKS[graph.task].has_labels, graph.task == own["task"]
    if has_labels and not graph.num_classes:
        raise InputError("The graph has no labelled node in its train split; label some nodes.")
    if not has_labels:  # so the outputs' width is a setting, and does not follow from the graph
        width = trained.out_channels if is_same_task else None
        settings = settings.with_unset({"label_inputs": False, "out_channels": width})
    settings = _with_architecture(settings, trained).sized_for(graph)

    names = feature_names(graph.schema, graph.num_features)
    features = Match.of(names, feature_names(known.schema, trained.in_channels or 0), stale)
    if not features.found:
        raise InputError(
            f"The graph has none of the features that {path} was trained on; give it the same "
            f"columns in the same form, {_AFRESH}."
        )
    if isinstance(settings.network, nn.Module) and (
        features.places.tolist() != list(range(features.before))
        or graph.class_names != known.class_names
    ):
        raise InputError(
            "The features or classes have changed, and a network that is already built cannot be "
            f"matched to them; give model.network as a class, {_AFRESH}."
        )
    padding = map(str, range(graph.num_classes, settings.out_channels or 0))
    other_task = () if is_same_task else known.class_names
    outputs = Match.of([*graph.class_names, *padding], known.class_names, other_task)
    relations = Match.of(
        graph.relations if settings.num_relations != 1 else [""],
        known.relations if trained.num_relations != 1 else [""],
    )

    module.state.task = graph.task
    module.state.provenance = known.carried_to(graph, settings.out_channels or 0)
    data.graph = module.state.provenance.with_own_split(graph)
    module.settings, module.model = settings, settings.build_network()
    module.build(data.graph)
    fresh, earlier = module.model.state_dict(), part_of(checkpoint["state_dict"], "model.")
    matches = {"in_channels": features, "out_channels": outputs, "num_relations": relations}
    moved = moved_weights(earlier, fresh, settings, matches, graph.task == "classes")
    module.model.load_state_dict(fresh | moved)
    if outputs.found:
        _keep_label_scale(module, data.graph, checkpoint["state_dict"], outputs)

    counted = {"features": features, "outputs": outputs, "relations": relations}
    shares = [
        f"{match.found:,} of {len(match.places):,} {kind}"
        for kind, match in counted.items()
        if len(match.places) > 1 or kind == "features"
    ]
    name = settings.stack or settings.network_class().__name__
    notes = [f"Starting from the {name} network of {path}, which knows {', '.join(shares)}."]
    if len(moved) < len(fresh):
        notes.append(f"{len(fresh) - len(moved)} of {len(fresh)} weight tensors start afresh.")
    sizes = ", ".join(f"{len(nodes):,} {part}" for part, nodes in data.graph.splits.items())
    return [*notes, f"No node that was ever trained on is scored; the split is {sizes}."]


def _with_architecture(settings: ModelSettings, trained: ModelSettings) -> ModelSettings:
    values = {name: getattr(trained, name) for name in ARCHITECTURE}
    if trained.num_relations != 1:  # it told the graph's relations apart, however many they are
        del values["num_relations"]
    given, before = settings.plain(), trained.plain()
    for name in _KIND:
        if given[name] not in (None, before[name]):
            raise InputError(
                f"model.{name} is {given[name]}, but the earlier model has {before[name]}, so its "
                f"weights would not fit; leave it unset, {_AFRESH}."
            )
    return settings.with_unset(values)


def _keep_label_scale(module: D2GCNModule, graph: Graph, state: Weights, outputs: Match) -> None:
    """The outputs keep their unit, and each label that the model knows keeps its log-odds."""
    TASKS[graph.task](module.settings, module.fitted).prepare(graph)
    fresh = module.fitted.labels
    module.fitted.labels = {
        name: outputs.take(values, fresh[name]) if values.dim() else torch.clone(values)
        for name, values in part_of(state, "fitted.labels.").items()
        if name in fresh  # the centre of embeddings is measured after training
    }
