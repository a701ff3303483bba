"""What the graph says about the network that suits it. Only training labels are looked at."""

import numpy as np
import torch

from d2gcn_pl.graph import Graph
from d2gcn_pl.nn.network import MANY_FEATURES, MANY_LABELS

SCARCE_LABELS = 0.1  # as a share of the nodes that may have one
_ENOUGH_LABELS = 1000  # to learn a weight for each relation, however large the graph is
_MOST_WITH_BANDS = 32  # features
_HOMOPHILOUS = 0.5
_ENOUGH_EDGES = 50  # between training nodes
_SAMPLED_NODES = 2**14


def has_scarce_labels(graph: Graph) -> bool:
    targets = graph.num_nodes if graph.target_nodes is None else int(graph.target_nodes.sum())
    return len(graph.splits["train"]) < SCARCE_LABELS * targets


def choose_stack(graph: Graph, has_relations: bool) -> str:
    """``residual`` smooths over the edges, and ``relational`` learns what each edge means.

    Smoothing needs fewer labels. Where neighbours mostly share a class it is also the more
    accurate, unless the labels are very many and the features few.
    """
    if graph.task != "classes":
        return "relational"
    labels = len(graph.splits["train"])
    if has_scarce_labels(graph) and labels < _ENOUGH_LABELS and not has_relations:
        return "residual"
    if labels >= MANY_LABELS and graph.num_features < MANY_FEATURES:
        return "relational"
    return "residual" if adjusted_homophily(graph) >= _HOMOPHILOUS else "relational"


def choose_bands(graph: Graph) -> int:
    """A curve for each feature takes many labels to learn, and overfits with fewer."""
    has_many_labels = len(graph.splits["train"]) >= MANY_LABELS
    return 8 * (has_many_labels and graph.num_features <= _MOST_WITH_BANDS)


def informative_labels(graph: Graph) -> int:
    """The number of training labels, less those of the commonest class."""
    labels = graph.y[graph.splits["train"]]
    if graph.task != "classes" or not len(labels):
        return len(labels)
    return len(labels) - int(labels.bincount().max())


def adjusted_homophily(graph: Graph) -> float:
    """How often an edge between training nodes stays within a class: 0 by chance, 1 if always.

    This is the measure of Platonov et al. (2023), on a sample. It is 1 if too few edges can tell.
    """
    train, adjacency = graph.splits["train"], graph.adjacency
    y = torch.full((graph.num_nodes,), -1).index_copy_(0, train, graph.y[train]).numpy()
    sample = train[:: len(train) // _SAMPLED_NODES + 1].numpy()
    rows = adjacency.to_scipy(np.broadcast_to(True, len(adjacency.indices)))[sample]
    own, other = np.repeat(y[sample], np.diff(rows.indptr)), y[rows.indices]
    own, other = own[other >= 0], other[other >= 0]
    chance = np.square(np.bincount(own) / max(len(own), 1)).sum()
    if len(own) < 2 * _ENOUGH_EDGES or chance == 1:
        return 1.0
    return float((np.mean(own == other) - chance) / (1 - chance))
