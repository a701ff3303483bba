"""Which nodes are worth labelling: those that are typical, new and uncertain."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.inference.suggest.greedy import JITTER, greedy_determinant

# The determinant's time and memory depend on these, and not on the size of the graph.
MAX_COUNT = 5_000
MAX_CANDIDATES = 20_000
MAX_KNOWN = 4_000
MAX_REFERENCES = 8_000
_SIMILARITIES_AT_ONCE = 2**23


@dataclass(frozen=True)
class Choice:
    """The chosen nodes, the best first. A node's gain is typicality × novelty × uncertainty.

    Attributes:
        nodes: their numbers in the graph.
        typicality: from 0 to 1, how closely the most similar nodes resemble each.
        percentile: the fraction of the candidates that are less typical.
        novelty: from 0 to 1, its variance given the labelled nodes and those chosen before it.
    """

    nodes: Tensor
    typicality: Tensor
    percentile: Tensor
    novelty: Tensor


def choose(
    embeddings: Tensor, unlabelled: Tensor, labelled: Tensor, uncertainty: Tensor, count: int
) -> Choice:
    """Choose ``count`` of the ``unlabelled`` nodes, given each node's ``uncertainty`` above 0."""
    generator = torch.Generator().manual_seed(0)
    candidates = _sample(unlabelled, uncertainty[unlabelled], MAX_CANDIDATES, generator)
    nodes = torch.cat([unlabelled, labelled])
    references = _sample(nodes, torch.ones(len(nodes)), MAX_REFERENCES, generator)
    points = embeddings[candidates]
    typicality = _typicality(points, embeddings[references], len(labelled) + count)
    weights = typicality * uncertainty[candidates]
    known = _most_relevant(embeddings[labelled], points, weights)
    rows, variances = greedy_determinant(points, weights, known, count)
    percentile = torch.searchsorted(typicality.sort().values, typicality[rows]) / len(points)
    return Choice(candidates[rows], typicality[rows], percentile, (variances - JITTER).clamp(0, 1))


def _sample(nodes: Tensor, weights: Tensor, size: int, generator: torch.Generator) -> Tensor:
    """At most ``size`` nodes, drawn in proportion to their weights and kept in their order."""
    arrivals = torch.empty(len(nodes)).exponential_(generator=generator) / weights
    return nodes[arrivals.topk(min(size, len(nodes)), largest=False).indices.sort().values]


def _typicality(points: Tensor, references: Tensor, num_labels: int) -> Tensor:
    """How dense the graph is around each point. Without this, a determinant prefers outliers.

    Density is measured over half as many nodes as each label will have to stand for, so a small
    budget looks for large groups and a large budget for small ones.
    """
    size = min(len(references), max(2, len(references) // (2 * num_labels) + 1))
    means = []
    for chunk in points.split(_SIMILARITIES_AT_ONCE // len(references)):
        nearest = np.partition((chunk @ references.T).numpy(), -size)[:, -size:]
        # The very nearest is left out, as it may be the point itself.
        means.append((nearest.sum(1) - nearest.max(1)) / max(1, size - 1))
    return (2 * (torch.from_numpy(np.concatenate(means)) - 1)).exp().clamp(max=1)


def _most_relevant(known: Tensor, points: Tensor, weights: Tensor) -> Tensor:
    """At most ``MAX_KNOWN`` known points: those that are the nearest to the most weight."""
    if len(known) <= MAX_KNOWN:
        return known
    chunks = points.split(max(64, _SIMILARITIES_AT_ONCE // len(known)))
    nearest = np.concatenate([(chunk @ known.T).numpy().argmax(1) for chunk in chunks])
    votes = np.bincount(nearest, weights.numpy(), len(known))
    return known[np.argsort(-votes, kind="stable")[:MAX_KNOWN]]
