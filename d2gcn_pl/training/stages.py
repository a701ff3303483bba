"""Preparing the module for one of Lightning's stages: fit, validate, test or predict.

This is the one place where the module meets the data module. It asks for the graph as the model
reads it, and says which batches the network needs.
"""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing
from d2gcn_pl.graph import Split
from d2gcn_pl.inference.compatibility import check_graph, label_inputs
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.loading.module import GraphDataModule, Request
from d2gcn_pl.loading.rows import feature_rows
from d2gcn_pl.nn.network import LayeredNetwork
from d2gcn_pl.nn.sparse import as_dense
from d2gcn_pl.noise import has_telling_relations, noise_features
from d2gcn_pl.settings import AUTOMATIC, ModelSettings, Monitor
from d2gcn_pl.training.averaging import WeightAverage
from d2gcn_pl.training.memory import check_full_batch_fits, full_batch_bytes
from d2gcn_pl.training.objective import Objective
from d2gcn_pl.training.selection import BestEpoch
from d2gcn_pl.training.state import TrainingState

if TYPE_CHECKING:
    from d2gcn_pl.training.module import D2GCNModule

log = logging.getLogger(__name__)
_SAMPLED_ROWS = 2**15
_SCORED: dict[str, Split] = {"validate": "val", "test": "test"}
# A change to these leaves the weights' shapes as they are, so loading them would not notice it.
_UNSEEN_IN_WEIGHTS = "stack", "network", "omega", "alpha", "theta"


def check_forward(module: "D2GCNModule", own_forward: Any) -> None:
    """The steps run the network a layer at a time, and so would bypass another ``forward``."""
    network = getattr(module, "model", None)
    is_ours = network is None or type(network).forward.__module__.startswith("d2gcn_pl.")
    if not is_ours or getattr(module.forward, "__func__", None) is not own_forward:
        raise InputError(
            f"{type(module if is_ours else network).__name__} overrides forward, which training "
            "and evaluation would not call; give your own network as D2GCNModule(network=...)."
        )


def start_fit(module: "D2GCNModule") -> None:
    """Refuse a fit that cannot work, warn of unused settings, and resolve the automatic ones."""
    network, batches, settings = module.model, module.batches, module.settings
    graph, state = batches.graph, module.state
    if module.trainer.global_step == 0:  # fine-tuning starts afresh; resuming restores these later
        state.best, state.class_shares, state.aside = BestEpoch(), None, []
    monitor = module.predictor.task.prepare(graph)
    sample = torch.arange(0, graph.num_nodes, graph.num_nodes // _SAMPLED_ROWS + 1)
    network.fit_inputs(lambda: as_dense(feature_rows(graph.x, sample)))
    network.train_negatives(batches.sampler is not None)
    if batches.per_layer and batches.sampler and not isinstance(network, LayeredNetwork):
        raise InputError(
            "data.per_layer needs each layer's input, which model.network does not show; set "
            "--data.per_layer false."
        )
    if batches.in_chunks and network.numbers_nodes:
        raise InputError(
            "The network has weights for each node's number, and mini-batches renumber the nodes; "
            "set --data.batch_size null."
        )
    settings = _resolve(module, settings, monitor)
    if not batches.in_chunks:
        needed = full_batch_bytes(graph, network, settings, batches.sampler)
        check_full_batch_fits(needed, batches.ranks.device)
    if graph.adjacency.weight is not None and network.uses_edges and not network.uses_edge_weights:
        log.warning("This network does not weight its neighbours' messages by the edges' weights.")
    if network.num_relations not in (1, len(graph.relations)):
        raise InputError(
            f"model.num_relations is {network.num_relations}, but the graph has "
            f"{len(graph.relations) or 1}; leave it unset."
        )
    state.custom_optimizer, state.network_digest = module.custom_optimizer, network.digest


def _resolve(module: "D2GCNModule", settings: ModelSettings, monitor: Monitor) -> ModelSettings:
    """Choose the automatic values, and ask for what the chosen losses need in a mini-batch."""
    batches = module.batches
    options = not batches.in_chunks, batches.sampler, monitor
    settings = settings.resolved(batches.graph, module.model, *options)
    module.state.resolved = settings.plain()
    task = module.predictor.task
    task.settings = replace(task.settings, class_weights=settings.class_weights)
    _data_module(module).add_anchors(settings.learns_without_labels, bool(settings.contrast))
    return settings


def start_training(module: "D2GCNModule") -> tuple[Objective, WeightAverage]:
    """Set the steps up, once the weights are on their device and any checkpoint is restored."""
    state, precision = module.state, module.trainer.precision_plugin.forward_context
    settings = module.settings.updated(state.resolved or {})
    _leave_out_noise(module)
    average = WeightAverage(module.parameters(), settings.averaging, state.aside)
    state.aside = average.aside
    objective = Objective(module.predictor, module.batches, settings, state.class_shares, precision)
    return objective, average


def _leave_out_noise(module: "D2GCNModule") -> None:
    """Hold the weights of features that summarise noise at zero, and say what is left out."""
    graph, network = module.batches.graph, module.model
    if not module.settings.ignore_noise or not (weights := network.feature_weights()):
        return
    if noise := noise_features(graph):
        columns = torch.tensor(list(noise), device=module.device)

        def clear(*_: Any) -> None:
            for each in weights:
                each.detach().index_fill_(1, columns, 0)

        clear()
        module.trainer.optimizers[0].register_step_post_hook(clear)
    # Only the summaries go: a column may still weight the messages, or give the edges' types.
    names = [f"summaries of {listing(sorted(set(noise.values())))}"] if noise else []
    ignores_relations = module.settings.stack == "relational" and network.num_relations == 1
    if ignores_relations and graph.relations and not has_telling_relations(graph):
        names.append("direction or type")
    if names and module.global_rank == 0:
        log.warning(
            f"The model ignores the edges' {', and their '.join(names)}, which the training labels "
            "cannot tell from random values; --model.ignore_noise false uses everything."
        )


def adopt_checkpoint(
    module: "D2GCNModule", trained: dict[str, Any], earlier: TrainingState
) -> None:
    """Check a checkpoint that the trainer has restored into a module that was set up without it."""
    given, state, data = module.settings.plain(), module.state, _data_module(module)
    if state.task != earlier.task:
        raise InputError(
            f"The graph's task is {earlier.task}, but the checkpoint was trained for {state.task}; "
            "give the graph and the data.task that it was trained with."
        )
    for key in _UNSEEN_IN_WEIGHTS:
        if trained.get(key) != given[key]:
            raise InputError(
                f"{key} is {given[key]}, but the checkpoint was trained with {trained.get(key)}; "
                "use D2GCNModule.load_from_checkpoint."
            )
    stage = str(getattr(module.trainer.state.fn, "value", None))
    if stage == "fit":
        _check_resume(state, data, earlier)
    match_graph(module, stage)
    if stage == "fit":  # an automatic setting keeps the value that the run had
        had, now = state.resolved or trained, earlier.resolved or {}
        kept = module.settings.with_unset({key: had.get(key) for key in AUTOMATIC})
        _resolve(module, kept, now["monitor"])


def _check_resume(state: TrainingState, data: GraphDataModule, now: TrainingState) -> None:
    known = state.provenance
    assert known is not None
    if known.may_be_read_differently(data.graph):
        data.read_as(known.schema)
    known.check_unchanged(data.graph)
    if now.network_digest != state.network_digest:
        raise InputError(
            "The network's code or arguments have changed since the checkpoint was written, so "
            "training cannot go on from it; restore them, or choose another "
            "--trainer.default_root_dir."
        )
    if now.custom_optimizer != state.custom_optimizer:
        raise InputError(
            "The checkpoint was trained with another --optimizer or --lr_scheduler "
            f"({state.custom_optimizer or 'none'}); give the same, or train a new model."
        )


def match_graph(module: "D2GCNModule", stage: str) -> None:
    """Size the network by the graph, or check that the graph fits it, and order the batches."""
    data, known = _data_module(module), module.provenance
    graph = data.read_as(None if known is None else known.schema, module.settings.needs_edges)
    if known is not None:
        data.graph = graph = known.with_own_split(graph)
    if not hasattr(module, "means"):
        if not (graph.num_classes or module.settings.out_channels or graph.task == "embeddings"):
            raise InputError(
                "The graph has no labelled node in its train split; label some nodes, which "
                "suggest can choose, or learn without labels with --data.task embeddings."
            )
        module.build(graph)
    if known is None:
        module.state.task = graph.task
    check_graph(graph, module.settings, module.state.task, known, uses_labels=stage != "predict")
    if graph.y.is_floating_point() and module.trainer.precision in ("16-true", "bf16-true"):
        raise InputError(
            f"trainer.precision is {module.trainer.precision}, which would round the labels; use "
            "bf16-mixed."
        )
    scored, quiet = {}, module.global_rank > 0
    if known is None or stage == "fit":
        module.state.provenance = Provenance.of(graph, module.settings.out_channels or 0, known)
    elif split := _SCORED.get(stage):
        scored[split] = known.nodes_to_score(graph, split, quiet)
    network = module.model
    assert module.provenance is not None
    shown = label_inputs(graph, network, module.state.task, module.provenance, quiet)
    request = Request(network.num_layers, network.uses_edges, network.uses_negatives, scored, shown)
    module.batches = data.serve(request)


def _data_module(module: "D2GCNModule") -> GraphDataModule:
    data = module.trainer.datamodule  # type: ignore[attr-defined]
    if not isinstance(data, GraphDataModule):
        raise InputError("D2GCNModule needs a GraphDataModule; pass it as datamodule=.")
    return data
