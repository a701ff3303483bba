"""``suggest``: from a graph, and perhaps a model, to a table of nodes to label and the reasons."""

import logging
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from d2gcn_pl.data.files.options import NO_LABEL, flag
from d2gcn_pl.data.lookup import ids_of
from d2gcn_pl.data.sources import Source, load_with_any_labels
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.model import Model
from d2gcn_pl.inference.suggest.choice import MAX_COUNT, Choice, choose
from d2gcn_pl.inference.suggest.embedding import embed

log = logging.getLogger(__name__)
_LEAST_UNCERTAINTY = 1e-3  # among nodes that a model is sure of, novelty still decides


def suggest(graph: Any, count: int, model: Model | None = None) -> pd.DataFrame:
    """The unlabelled nodes that are most worth labelling, the best first.

    The columns are those that the ``suggest`` command writes: ``id``, an empty ``label``, ``rank``,
    a ``reason`` in words, and the ``gain`` with its factors.

    Args:
        graph: anything that :func:`~d2gcn_pl.fit` takes, or a ``Source``. It needs no labels.
        count: how many nodes to suggest, up to 5,000.
        model: a model of this graph. Nodes that it is unsure of are then preferred.
    """
    check_count(count)
    source = graph if isinstance(graph, Source) else source_like(model, graph)
    read = read_graph(source, model is None or model.network.uses_edges)
    return suggestions(read, source, count, model)


def check_count(count: int) -> None:
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_COUNT:
        raise InputError(
            f"count is {count}; ask for 1 to {MAX_COUNT:,} nodes, and for more in a later round."
        )


def source_like(model: Model | None, graph: Any) -> Source:
    """The graph, with the settings by which the model's own was read."""
    return Source.from_settings({**(model.data_settings if model else {}), "graph": graph})


def read_graph(source: Source, needs_edges: bool) -> Graph:
    """Read without a model's schema, in which nodes of a newly found class would be unlabelled."""
    return load_with_any_labels(source, None, needs_edges)


def suggestions(graph: Graph, source: Source, count: int, model: Model | None) -> pd.DataFrame:
    """The table for a ``graph`` that has been read from ``source``."""
    wanted = ~graph.labelled if graph.target_nodes is None else ~graph.labelled & graph.target_nodes
    unlabelled, labelled = wanted.nonzero()[:, 0], graph.labelled.nonzero()[:, 0]
    if not len(unlabelled):
        remedy = "give a graph with unlabelled nodes"
        if name := graph.schema.get("label"):
            remedy = f"if the column {name} holds no labels, set {flag('label_column')} {NO_LABEL}"
        raise InputError(f"Every node has a label, so there is none to suggest; {remedy}.")
    if count > len(unlabelled):
        log.warning(f"Only {len(unlabelled):,} nodes have no label, so all are suggested.")
    if model is not None and model.task in ("regression", "embeddings"):
        log.warning(f"A model for {model.task} gives no uncertainty, so it affects no choice.")
        model = None
    uncertainty = torch.ones(graph.num_nodes)
    if model is not None:
        probabilities = _probabilities(model, source, _ids(graph, unlabelled))
        uncertainty[unlabelled] = _uncertainty(probabilities, model.task)
    choice = choose(embed(graph), unlabelled, labelled, uncertainty, min(count, len(unlabelled)))
    reasons = _reasons(choice)
    if model is not None:
        rows = probabilities[np.searchsorted(unlabelled.numpy(), choice.nodes.numpy())]
        reasons = [
            f"{text} {_opinion(model, row)}" for text, row in zip(reasons, rows, strict=True)
        ]
    factors = {
        "typicality": choice.typicality.numpy(),
        "novelty": choice.novelty.float().numpy(),
        "uncertainty": uncertainty[choice.nodes].numpy(),
    }
    ranks, gain = np.arange(len(reasons)) + 1, np.prod(list(factors.values()), 0)
    columns = {"id": _ids(graph, choice.nodes), "label": None, "rank": ranks, "reason": reasons}
    return pd.DataFrame(columns | {"gain": gain} | factors)


def _ids(graph: Graph, nodes: Tensor) -> list[str]:
    return ids_of(graph, nodes.numpy()).to_pylist()


def _probabilities(model: Model, source: Source, ids: list[str]) -> np.ndarray:
    columns = [f"p_{name}" for name in model.class_names]
    return model.with_data(vars(source)).predict(nodes=ids)[columns].to_numpy(np.float32)


def _uncertainty(probabilities: np.ndarray, task: str) -> Tensor:
    """1 less the margin between the two likeliest classes, or its mean over a node's labels."""
    if task == "multilabel":
        margin = np.abs(2 * probabilities - 1).mean(1)
    else:
        margin = np.ptp(np.partition(probabilities, -2)[:, -2:], axis=1)
    return torch.from_numpy(1 - margin).clamp(min=_LEAST_UNCERTAINTY)


def _reasons(choice: Choice) -> list[str]:
    pairs = zip(choice.percentile.tolist(), choice.novelty.tolist(), strict=True)
    return [
        f"It is more typical than {int(100 * percentile)}% of the candidates. The labelled nodes "
        f"and the rows above cover {1 - novelty:.0%} of it."
        for percentile, novelty in pairs
    ]


def _opinion(model: Model, probabilities: np.ndarray) -> str:
    def describe(place: int) -> str:
        return f"{model.class_names[place]} ({probabilities[place]:.0%})"

    if model.task == "multilabel":
        return f"The model is least sure of {describe(int(np.abs(probabilities - 0.5).argmin()))}."
    first, second = np.argsort(-probabilities, kind="stable")[:2]
    return f"The model's best guesses are {describe(first)} and {describe(second)}."
