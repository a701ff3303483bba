"""Which losses suit a graph with few labels, and whether its validation nodes can be trusted."""

import numpy as np
import scipy.sparse as sp

from d2gcn_pl.defaults import has_scarce_labels
from d2gcn_pl.graph import Graph
from d2gcn_pl.negatives import Sampler
from d2gcn_pl.nn.network import Network

FEW_LABELS = 20  # a class, on average
ENOUGH_TO_VALIDATE = 50  # nodes; the accuracy on fewer is uncertain by over 12 points
_ENOUGH_FOR_SHARES = 50  # labels a class
_DOMINANT = 2 / 3  # one class's share of the labels, after two more are counted for it and against
_ENOUGH_CLASSES = 4  # with fewer, a third or more of the negatives have their node's own class
_ALIKE = 0.6
_SAMPLED_EDGES = 2048


def labels_per_class(graph: Graph) -> float:
    """The mean over the classes that have a training node."""
    labels = graph.y[graph.splits["train"]]
    return len(labels) / max(len(labels.unique()), 1)


def has_few_labels(graph: Graph) -> bool:
    return graph.task == "classes" and 0 < labels_per_class(graph) < FEW_LABELS


def can_validate(graph: Graph) -> bool:
    return len(graph.splits["val"]) >= ENOUGH_TO_VALIDATE or not has_few_labels(graph)


def choose_consistency(graph: Graph, network: Network, full_batch: bool) -> float:
    """In mini-batches the loss multiplies a step's cost, which only few labels repay."""
    suits = network.suits_consistency and graph.task == "classes" and has_scarce_labels(graph)
    return 2.0 * (suits and (full_batch or has_few_labels(graph)))


def choose_class_weights(graph: Graph, consistency: float | None) -> str:
    """The consistency loss spreads a model's bias towards the classes that have more labels.

    With few labels, their numbers say little about the classes' sizes, unless one class dominates.
    """
    if not consistency or not 0 < labels_per_class(graph) < _ENOUGH_FOR_SHARES:
        return "equal"
    counts = graph.y[graph.splits["train"]].unique(return_counts=True)[1]
    return "equal" if counts.max() + 2 >= _DOMINANT * (counts.sum() + 4) else "balanced"


def choose_contrast(graph: Graph, network: Network, sampler: Sampler | None) -> float:
    """The loss takes neighbours for one class and negatives for others, so both must be likely."""
    if graph.task == "embeddings":
        return 1.0
    if sampler is None or sampler.is_local or not has_few_labels(graph):
        return 0.0
    if len(graph.y[graph.splits["train"]].unique()) < _ENOUGH_CLASSES:
        return 0.0
    return float(choose_consistency(graph, network, True) > 0 and likeness(graph) >= _ALIKE)


def likeness(graph: Graph) -> float:
    """How often a node's features are nearer to a neighbour's than to another edge's end.

    That is 0.5 by chance. It stands in for homophily, which a few labels cannot show.
    """
    lists, x, generator = graph.adjacency, graph.x, np.random.default_rng(0)
    if not len(lists.indices):
        return 0.5
    edges = generator.integers(len(lists.indices), size=_SAMPLED_EDGES)
    owners = lists.indptr.numpy().searchsorted(edges, "right") - 1
    nodes = np.concatenate([owners, lists.indices.numpy()[edges]])
    if x.is_sparse_csr:
        parts = x.values().numpy(), x.col_indices().numpy(), x.crow_indices().numpy()
        rows = sp.csr_array(parts, shape=tuple(x.shape))[nodes]
    else:
        rows = x[nodes].float().numpy()
        rows = rows - rows.mean(0)
    lengths = np.sqrt((rows * rows).sum(1)).clip(min=1e-12)
    own, ends = rows[:_SAMPLED_EDGES], np.arange(_SAMPLED_EDGES, len(nodes))
    near, far = ((own * rows[at]).sum(1) / lengths[at] for at in (ends, np.roll(ends, 1)))
    return float(np.sign(near - far).mean() + 1) / 2
