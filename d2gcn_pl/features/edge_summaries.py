"""The encoder that summarises each node's edges as features of the node.

Every listed edge is an event, so a repeated edge counts each time. In a directed graph, a node's
incoming and outgoing edges are summarised apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import scipy.sparse as sp
import xxhash

from d2gcn_pl.features.base import Block, Encoder, NumberColumn, State
from d2gcn_pl.features.numbers import fit_numbers, restore_numbers
from d2gcn_pl.features.triangles import count_triangles
from d2gcn_pl.graph import Adjacency

SUMMARIES = "edge_summaries"  # the key in Graph.schema that names these features, which come last
MAX_SUMMARIES = 256
BANDS = 8
_MAX_DETAILED = 8  # with more measures than this, each has only its mean
_SAMPLE = 2**16
Named = Iterator[tuple[str, np.ndarray]]


@dataclass(frozen=True)
class Measure:
    """One number for each edge, which is NaN where it is missing.

    Attributes:
        values: as a column's encoder scaled them.
        is_detailed: whether to summarise their spread as well as their mean.
        amounts: the unscaled values, if their sum means something.
        times: the unscaled values, if they are times.
        cuts: the amounts that divided those in training into ``BANDS`` equal parts.
    """

    name: str
    values: np.ndarray
    is_detailed: bool = False
    amounts: np.ndarray | None = None
    times: np.ndarray | None = None
    cuts: list[float] | None = None

    def take(self, edges: np.ndarray) -> Self:
        arrays = {key: value for key, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{key: array[edges] for key, array in arrays.items()})


class _Groups:
    """Values, each of which belongs to a node. A statistic of too few values is NaN."""

    def __init__(self, nodes: np.ndarray, values: np.ndarray, num_nodes: int) -> None:
        if (missing := np.isnan(values)).any():
            nodes, values = nodes[~missing], values[~missing]
        self.nodes, self.values, self.num_nodes = nodes, values.astype(np.float64), num_nodes
        self.count = np.bincount(nodes, minlength=num_nodes)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.nodes, values, self.num_nodes)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.sum(self.values) / np.where(self.count, self.count, np.nan)

    @property
    def deviation(self) -> np.ndarray:
        squares = self.sum(np.square(self.values - self.mean[self.nodes]))
        return np.sqrt(squares / np.where(self.count > 1, self.count, np.nan))

    def extreme(self, which: np.ufunc) -> np.ndarray:
        result = self.mean.copy()
        with np.errstate(invalid="ignore"):
            which.at(result, self.nodes, self.values)
        return result

    def surpluses(self, cuts: list[float]) -> np.ndarray:
        """``[BANDS, N]``: each band's count less an even share, over the root of the total."""
        cells = np.searchsorted(cuts, self.values) * self.num_nodes + self.nodes
        counts = np.bincount(cells, minlength=BANDS * self.num_nodes).reshape(BANDS, -1)
        return (counts - self.count / BANDS) / np.sqrt(np.maximum(self.count, 1))

    def gaps(self) -> "_Groups":
        """The differences between each node's successive values."""
        order = self.values.argsort()
        keys = self.nodes[order] << 32 | np.arange(len(order))
        keys.sort()
        nodes, values = keys >> 32, self.values[order][keys & 0xFFFFFFFF]
        same = nodes[1:] == nodes[:-1]
        return _Groups(nodes[1:][same], np.diff(values)[same], self.num_nodes)


@dataclass(frozen=True)
class Events:
    """A graph's listed edges, as ``[2, E]`` node numbers with no self-loops, and their measures.

    ``adjacency`` has the neighbour lists of exactly these edges.
    """

    ends: np.ndarray
    adjacency: Adjacency
    directed: bool
    measures: list[Measure]

    @property
    def num_nodes(self) -> int:
        return self.adjacency.num_nodes

    @cached_property
    def summaries(self) -> dict[str, np.ndarray]:
        """Each summary by its name, with the counts and means first. NaN is undefined."""
        source, target = self.ends.astype(np.int64)
        sides = {"incoming edges": (target, source), "outgoing edges": (source, target)}
        if not self.directed:
            sides = {"edges": (np.r_[target, source], np.r_[source, target])}
        measured = (
            (f"{name} of {side}", values)
            for summarise in (self._means, self._details)
            for side, (own, other) in sides.items()
            for name, values in summarise(own, other)
        )
        named = chain(self._counts(list(sides)), measured)
        triangles, degree = count_triangles(self.adjacency), self.adjacency.degree.numpy()
        return {
            "triangles": np.log1p(triangles).astype(np.float32),
            "clustering": np.sqrt(2 * triangles / np.maximum(degree * (degree - 1), 1), dtype="f4"),
            **{name: values.astype(np.float32) for name, values in named},
        }

    def _groups(self, nodes: np.ndarray, values: np.ndarray) -> _Groups:
        return _Groups(nodes, values if self.directed else np.tile(values, 2), self.num_nodes)

    def _counts(self, sides: list[str]) -> Named:
        """Both sides of a directed graph are read off one matrix, by its rows and its columns."""
        count, degree = self.num_nodes, self.adjacency.degree.numpy()
        ones = np.ones(self.ends.shape[1], np.float32)
        pairs = sp.csr_array((ones, tuple(self.ends[::-1])), (count, count))
        if not self.directed:
            pairs += pairs.T
        owners = np.repeat(np.arange(count), np.diff(pairs.indptr)), pairs.indices
        groups = [_Groups(nodes, pairs.data, count) for nodes in owners[: len(sides)]]
        mutual = sum(repeats.count for repeats in groups) - degree  # those that both sides count
        for side, repeats in zip(sides, groups, strict=True):
            found = {
                "count": np.log1p(repeats.sum(repeats.values)),
                "distinct neighbours": np.log1p(repeats.count),
                "mean repeats": np.log(np.nan_to_num(repeats.mean, nan=1)),
                "most repeats": np.log(np.nan_to_num(repeats.extreme(np.maximum), nan=1)),
            }
            if self.directed:
                found["mutual neighbours"] = np.log1p(mutual)
                found["reciprocity"] = mutual / np.maximum(repeats.count, 1)
            yield from ((f"{name} of {side}", values) for name, values in found.items())

    def _means(self, own: np.ndarray, _: np.ndarray) -> Named:
        for measure in self.measures:
            yield f"mean {measure.name}", self._groups(own, measure.values).mean

    def _details(self, own: np.ndarray, other: np.ndarray) -> Named:
        detailed = [measure for measure in self.measures if measure.is_detailed]
        for measure in detailed if len(detailed) <= _MAX_DETAILED else ():
            name, groups = measure.name, self._groups(own, measure.values)
            least, most = groups.extreme(np.minimum), groups.extreme(np.maximum)
            yield from {f"least {name}": least, f"greatest {name}": most}.items()
            yield f"deviation in {name}", groups.deviation
            # A payment may be ordinary for the node, and yet unusual for the other party.
            usual = self._groups(other, measure.values)
            excess = usual.values - usual.mean[usual.nodes]
            excess = _Groups(groups.nodes, excess, self.num_nodes)
            yield f"least excess in {name}", excess.extreme(np.minimum)
            yield f"greatest excess in {name}", excess.extreme(np.maximum)
            if measure.amounts is not None:
                amounts = self._groups(own, measure.amounts)
                yield f"total {name}", np.arcsinh(amounts.sum(amounts.values))
                for band, surplus in enumerate(
                    amounts.surpluses(measure.cuts) if measure.cuts else ()
                ):
                    yield f"surplus in octile {band + 1} of {name}", surplus
            if measure.times is not None:
                yield f"span in {name}", np.sqrt(most - least)
                gaps = self._groups(own, measure.times).gaps()
                yield f"shortest gap in {name}", np.cbrt(gaps.extreme(np.minimum))
                yield f"longest gap in {name}", np.cbrt(gaps.extreme(np.maximum))
                spread = gaps.deviation
                yield f"burstiness in {name}", spread / np.maximum(spread + gaps.mean, 1e-300)


def measure_of(summary: str, measures: list[str]) -> str:
    """Which of the named measures a summary is of. For one of the edges' counts, that is none."""
    described = summary.rpartition(" of ")[0]
    return max((name for name in measures if described.endswith(f" {name}")), key=len, default="")


class SummaryEncoder(Encoder[Events]):
    """Scales the summaries as columns of numbers. One that is undefined for a node is 0 there.

    The state maps the name of each feature, in alphabetical order, to its scaler's state.
    Constant summaries and copies of others are left out.
    """

    @classmethod
    def fit(cls, data: Events, notes: list[str]) -> Self:
        state: State = {}
        seen = set()
        for name, values in data.summaries.items():
            known, digest = values[~np.isnan(values)], xxhash.xxh3_128_digest(values.data)
            if digest in seen or not len(known) or np.ptp(known) <= 1e-6 * np.abs(known).max():
                continue
            if len(state) == MAX_SUMMARIES:
                notes.append(f"Kept only the first {MAX_SUMMARIES} summaries of the edges.")
                break
            seen.add(digest)
            sample = np.r_[known[:: len(known) // _SAMPLE + 1], known.min(), known.max()]
            state[name] = fit_numbers(NumberColumn(name, sample.astype(np.float64)), notes).state
        return cls(dict(sorted(state.items())))

    def transform(self, data: Events, notes: list[str]) -> list[Block]:
        features = np.empty((len(self.state), data.num_nodes), np.float32)
        for row, (name, scaler) in zip(features, sorted(self.state.items()), strict=True):
            values = data.summaries[name]
            row[:] = np.where(np.isnan(values), 0, restore_numbers(scaler).scale(values))
        return [features.T] if self.state else []
