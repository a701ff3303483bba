"""Finding the directions, types and columns of edges that cannot be told from random ones.

A network learns its training nodes by heart from such noise, and loses several points. So each is
held against the hypothesis that its values were dealt to the edges at random. Any one of these
refutes that:

- nodes differ in their edges' values more than chance allows, as they do in nearly all real data;
- the values go with a node's features, its training label, or those of its neighbours;
- how closely a node's values bunch together goes with its training label;
- so does how closely its outgoing values match its incoming ones;
- the values go with how alike the two ends' features are;
- they go with how one end's label relates to the other end's label or features.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from weakref import WeakKeyDictionary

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
_MOST_CLASSES = 64  # a graph with more is not tested, as any one of them may need the edges
_MOST_FEATURES = 64


def _once_a_graph[Result](test: Callable[[Graph], Result]) -> Callable[[Graph], Result]:
    """Choosing a stack, muting features and reporting all ask the same of one graph."""
    results: WeakKeyDictionary[Graph, Result] = WeakKeyDictionary()

    @wraps(test)
    def kept(graph: Graph) -> Result:
        if graph not in results:
            results[graph] = test(graph)
        return results[graph]

    return kept


def has_noise(graph: Graph) -> bool:
    return bool(graph.relations and not has_telling_relations(graph)) or bool(noise_features(graph))


@_once_a_graph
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
    return _Side(_Nodes(graph), own, lists.indices.numpy()).refutes_chance(_standardised(holds))


@_once_a_graph
def noise_features(graph: Graph) -> dict[int, str]:
    """The features that summarise noise on the edges, each with the name of what it summarises."""
    edges = None if graph.originals is None else graph.originals.edges
    if edges is None or not graph.schema.get(SUMMARIES) or not _can_test(graph, len(edges)):
        return {}
    nodes, measures = _Nodes(graph), graph.originals.measures_of(edges)
    source, target = edges["source"], edges["target"]
    ends, copies = [(target, source), (source, target)], 1
    if not graph.directed:
        ends, copies = [(np.r_[target, source], np.r_[source, target])], 2
    sides = [_Side(nodes, own, other) for own, other in ends]

    def is_noise(measure: Measure) -> bool:
        values = _standardised(np.tile(_readings(measure), (copies, 1)))
        if any(side.refutes_chance(values) for side in sides):
            return False
        return not (graph.directed and _is_passed_on(sides[0], sides[1], values))

    noise, names = {each.name for each in measures if is_noise(each)}, [m.name for m in measures]
    is_plain = 2 * len(edges) == len(graph.adjacency.indices) and noise == set(names)
    if is_plain and not has_telling_relations(graph):  # such a graph has no summaries otherwise
        noise.add("counts")
    summaries = sorted(graph.schema[SUMMARIES])
    described = (measure_of(each, names) or "counts" for each in summaries)
    numbered = enumerate(described, graph.num_features - len(summaries))
    return {at: name for at, name in numbered if name in noise}


def _can_test(graph: Graph, edges: int) -> bool:
    is_small = 0 < edges <= MOST_EDGES and graph.num_classes <= _MOST_CLASSES
    return is_small and len(graph.splits["train"]) >= _FEWEST_LABELS


def _readings(measure: Measure) -> np.ndarray:
    """Columns of each edge's value, whether it is missing, and which band it is in."""
    values, is_missing = measure.values, np.isnan(measure.values)
    known = values[~is_missing]
    columns = [np.where(is_missing, known.sum() / max(len(known), 1), values), is_missing]
    if measure.is_detailed and len(known):
        bands = np.quantile(known, _CUTS).searchsorted(values)
        columns += [bands == band for band in range(len(_CUTS) + 1)]
    return np.column_stack(columns)


def _standardised(values: np.ndarray) -> np.ndarray:
    """The columns that vary, with mean 0 and variance 1."""
    values = values[:, np.ptp(values, axis=0) > 0]
    return (values - values.mean(0)) / values.std(0)


class _Nodes:
    """What values on a graph's edges are compared with. Only training labels are looked at."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def labels(self) -> np.ndarray:
        """The target or a column for each label, centred, and zero for nodes outside training."""
        graph, train = self.graph, self.graph.splits["train"].numpy()
        y = graph.y.numpy()[train].reshape(len(train), -1)
        if graph.task == "classes":
            y = y == np.arange(y.max() + 1)
        centred, labels = y - y.mean(0, dtype=np.float64), np.zeros((graph.num_nodes, y.shape[1]))
        labels[train] = centred / (np.abs(centred).max() or 1)  # a target may have any unit
        return labels

    @cached_property
    def near_labels(self) -> np.ndarray:
        """Those of each node's neighbours, summed."""
        lists = self.graph.adjacency
        sums = lists.to_scipy(np.ones(len(lists.indices))) @ self.labels
        return sums / np.sqrt(lists.degree.numpy() + 1)[:, None]

    @cached_property
    def features(self) -> np.ndarray:
        """The nodes' own features, centred, and summed in groups if they are many."""
        graph = self.graph
        own = np.arange(graph.num_features - len(graph.schema.get(SUMMARIES, ())))
        groups = np.zeros((graph.num_features, min(len(own), _MOST_FEATURES)), np.float32)
        groups[own, own % _MOST_FEATURES] = 1
        x = (graph.x.float() @ torch.from_numpy(groups)).numpy()
        return x - x.mean(0)


class _Side:
    """Edges from ``other`` to ``own`` nodes. It keeps what the tests of all measures share."""

    def __init__(self, nodes: _Nodes, own: np.ndarray, other: np.ndarray) -> None:
        self.nodes, self.own, self.other, self.size = nodes, own, other, nodes.graph.num_nodes
        self.counts = np.bincount(own, minlength=self.size)
        self.weights = self.counts[own] ** -0.5  # so that each node's sum has variance 1
        entries = self.weights, (own, np.arange(len(own)))
        self.summing = sp.csr_array(entries, (self.size, len(own)))

    def refutes_chance(self, values: np.ndarray) -> bool:
        """Test the standardised columns of ``values``, which has a row for each edge."""
        return bool(values.size) and any(map(_is_significant, self._scores(values)))

    def _scores(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """For each test, statistics that are at most standard normal if the values are random.

        Variances are doubled where an edge's two ends, which share its value, may be alike.
        """
        nodes, sums, linked = self.nodes, self.summing @ values, self.counts > 0
        bunching = sums**2 - self.summing.power(2) @ values**2  # how alike a node's own values are
        variances = 2 - 2 / np.maximum(self.counts, 1)
        yield _standard(bunching.sum(0), variances.sum())
        labels, total = nodes.labels, bunching.sum(1)
        yield _standard(total @ labels, 2 * total.var() * linked @ labels**2)
        for targets in (nodes.features, labels, nodes.near_labels):
            yield _standard(sums.T @ targets, 2 * linked @ targets**2)
        yield _standard(self._likeness @ values, 2 * len(values) * self._likeness.var())
        ends = np.hstack([labels, nodes.features])
        products = np.array([ends.T @ (self._matrix(column) @ labels) for column in values.T])
        yield _standard(products, 2 * (ends**2).T @ (self._matrix(self.weights) @ labels**2))

    def _matrix(self, values: np.ndarray) -> sp.coo_array:
        """The edges' weighted values, with a row for each ``other`` node."""
        return sp.coo_array((self.weights * values, (self.other, self.own)), (self.size,) * 2)

    @cached_property
    def _likeness(self) -> np.ndarray:
        """The product of the two ends' features."""
        products = (column[self.own] * column[self.other] for column in self.nodes.features.T)
        return sum(products, np.zeros(len(self.own)))


def _is_passed_on(incoming: _Side, outgoing: _Side, values: np.ndarray) -> bool:
    """Whether the nodes of some label send what they receive, as money mules do."""
    both = (incoming.counts > 0) & (outgoing.counts > 0)
    matches = ((incoming.summing @ values) * (outgoing.summing @ values)).sum(1)[both]
    labels, variance = incoming.nodes.labels[both], np.square(matches).sum() / max(both.sum(), 1)
    return _is_significant(_standard(matches @ labels, 2 * variance * np.square(labels).sum(0)))


def _standard(sums: np.ndarray, variances: np.ndarray | float) -> np.ndarray:
    return sums / np.sqrt(np.where(variances > 1e-12, variances, np.inf))


def _is_significant(scores: np.ndarray) -> bool:
    """Whether the largest is beyond chance, with Bonferroni's correction for their number."""
    sizes = np.abs(np.ravel(scores))
    return bool(len(sizes) and sizes.max() > -ndtri(_FALSE_ALARMS / (2 * len(sizes))))
