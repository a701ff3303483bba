"""Finding the directions, types and columns of edges that cannot be told from random ones.

A network learns its training nodes by heart from such noise, and loses several points. So each is
held against the hypothesis that its values were dealt to the edges at random. Any one of these
refutes that:

- nodes differ in their edges' values more than chance allows, as they do in nearly all real data;
- the values go with a node's features, its training label, or those of its neighbours;
- how closely a node's values bunch together goes with its training label;
- they go with how alike the two ends' features are;
- they go with how one end's label relates to the other end's label or features.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from scipy.special import ndtri

from d2gcn_pl.features.edge_summaries import SUMMARIES, Measure, measure_of
from d2gcn_pl.graph import Graph

MOST_EDGES = 2**20  # a larger graph is not tested, and keeps everything
_FEWEST_LABELS = 100  # with fewer, even a strong effect could pass for chance
_FALSE_ALARMS = 0.003  # the chance that one test takes noise for a signal
_CUTS = 0.02, 0.125, 0.25, 0.5, 0.75, 0.875, 0.98  # the quantiles between bands of values
_MOST_LABELS, _MOST_FEATURES = 16, 64


def has_noise(graph: Graph) -> bool:
    return bool(graph.relations and not has_telling_relations(graph)) or bool(noise_features(graph))


def has_telling_relations(graph: Graph) -> bool:
    """Whether the graph has directions or types of edges that may mean something."""
    lists = graph.adjacency
    if lists.relations is None or not _can_test(graph, len(lists.indices) // 2):
        return bool(graph.relations)
    masks = lists.relations.numpy().view(np.uint16)
    if (masks & (masks - 1)).any():  # edges that repeat or reverse one another are no accident
        return True
    own = np.repeat(np.arange(graph.num_nodes), lists.degree.numpy())
    holds = masks[:, None] >> np.arange(len(graph.relations), dtype=np.uint16) & 1
    return _Evidence(graph).refutes_chance(own, lists.indices.numpy(), holds)


def noise_features(graph: Graph) -> dict[int, str]:
    """The features that summarise noise on the edges, each with the name of what it summarises."""
    edges = None if graph.originals is None else graph.originals.edges
    if edges is None or not _can_test(graph, len(edges)):
        return {}
    evidence, measures = _Evidence(graph), graph.originals.measures_of(edges)
    source, target = edges["source"], edges["target"]
    sides, copies = [(target, source), (source, target)], 1
    if not graph.directed:
        sides, copies = [(np.r_[target, source], np.r_[source, target])], 2

    def is_noise(measure: Measure) -> bool:
        values = np.tile(_readings(measure), (copies, 1))
        return not any(evidence.refutes_chance(*side, values) for side in sides)

    noise, names = {each.name for each in measures if is_noise(each)}, [m.name for m in measures]
    is_plain = 2 * len(edges) == len(graph.adjacency.indices) and noise == set(names)
    if is_plain and not has_telling_relations(graph):  # such a graph has no summaries otherwise
        noise.add("counts")
    summaries = sorted(graph.schema[SUMMARIES])
    described = (measure_of(each, names) or "counts" for each in summaries)
    numbered = enumerate(described, graph.num_features - len(summaries))
    return {at: name for at, name in numbered if name in noise}


def _can_test(graph: Graph, edges: int) -> bool:
    return 0 < edges <= MOST_EDGES and len(graph.splits["train"]) >= _FEWEST_LABELS


def _readings(measure: Measure) -> np.ndarray:
    """Columns of each edge's value, whether it is missing, and which band it is in."""
    values, is_missing = measure.values, np.isnan(measure.values)
    known = values[~is_missing]
    columns = [np.where(is_missing, known.sum() / max(len(known), 1), values), is_missing]
    if measure.is_detailed and len(known):
        bands = np.quantile(known, _CUTS).searchsorted(values)
        columns += [bands == band for band in range(len(_CUTS) + 1)]
    return np.column_stack(columns)


class _Evidence:
    """What values on a graph's edges are compared with. Only training labels are looked at."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def refutes_chance(self, own: np.ndarray, other: np.ndarray, values: np.ndarray) -> bool:
        """Test the columns of ``values``, whose rows are edges from ``other`` to ``own`` nodes."""
        if not (values := values[:, np.ptp(values, axis=0) > 0]).size:
            return False
        scores = self._scores(own, other, (values - values.mean(0)) / values.std(0))
        return any(map(_is_significant, scores))

    def _scores(
        self, own: np.ndarray, other: np.ndarray, values: np.ndarray
    ) -> Iterator[np.ndarray]:
        """For each test, statistics that are at most standard normal if the values are random.

        Variances are doubled where an edge's two ends, which share its value, may be alike.
        """
        size, lists = self.graph.num_nodes, self.graph.adjacency
        counts = np.bincount(own, minlength=size)
        weights = counts[own] ** -0.5  # so that each node's sum has variance 1
        summing = sp.csr_array((weights, (own, np.arange(len(own)))), (size, len(own)))
        sums, linked = summing @ values, counts > 0
        labels, x = self._labels, self._features
        bunching = sums**2 - summing.power(2) @ values**2  # how alike a node's own values are
        variances = 2 - 2 / np.maximum(counts, 1)
        yield _standard(bunching.sum(0), variances.sum())
        yield _standard(bunching.sum(1) @ labels, 2 * bunching.sum(1).var() * linked @ labels**2)

        near = lists.to_scipy(np.ones(len(lists.indices))) @ labels
        for targets in (x, labels, near / np.sqrt(lists.degree.numpy() + 1)[:, None]):
            yield _standard(sums.T @ targets, 2 * linked @ targets**2)
        likeness = sum((column[own] * column[other] for column in x.T), np.zeros(len(own)))
        yield _standard(likeness @ values, 2 * np.square(likeness - likeness.mean()).sum())

        def towards_labels(entries: np.ndarray, power: int = 1) -> np.ndarray:
            return sp.csr_array((entries, (other, own)), (size, size)) @ labels**power

        ends = np.hstack([labels, x])
        products = np.array([ends.T @ towards_labels(weights * column) for column in values.T])
        yield _standard(products, 2 * (ends**2).T @ towards_labels(weights**2, 2))

    @cached_property
    def _labels(self) -> np.ndarray:
        """The target or the commonest labels, centred, and zero for nodes outside training."""
        graph, train = self.graph, self.graph.splits["train"].numpy()
        y = graph.y.numpy()[train].reshape(len(train), -1)
        if graph.task == "classes":
            y = y == np.argsort(-np.bincount(y[:, 0]), kind="stable")[:_MOST_LABELS]
        y = y[:, np.argsort(-y.sum(0), kind="stable")[:_MOST_LABELS]]
        labels = np.zeros((graph.num_nodes, y.shape[1]))
        labels[train] = y - y.mean(0, dtype=np.float64)
        return labels

    @cached_property
    def _features(self) -> np.ndarray:
        """The nodes' own features, centred, and summed in groups if they are many."""
        graph = self.graph
        own = np.arange(graph.num_features - len(graph.schema.get(SUMMARIES, ())))
        groups = np.zeros((graph.num_features, min(len(own), _MOST_FEATURES)), np.float32)
        groups[own, own % _MOST_FEATURES] = 1
        x = (graph.x.float() @ torch.from_numpy(groups)).numpy()
        return x - x.mean(0)


def _standard(sums: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return sums / np.sqrt(np.where(variances > 1e-12, variances, np.inf))


def _is_significant(scores: np.ndarray) -> bool:
    """Whether the largest is beyond chance, with Bonferroni's correction for their number."""
    sizes = np.abs(np.ravel(scores))
    return bool(len(sizes) and sizes.max() > -ndtri(_FALSE_ALARMS / (2 * len(sizes))))
