"""Which nodes of a graph may be the training nodes of a record.

A node is matched to a recorded one by its id and by its features. Either match can be chance:
graphs share ids such as 0 to N - 1, and rows such as one-hot ones. So the recorded edges are looked
up between the matched nodes, and are found there only if the matches are right.

A match is an array that gives, for each node of the graph, a recorded node or ``NONE``.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from d2gcn_pl.data import signatures
from d2gcn_pl.graph import UNLABELLED, Graph
from d2gcn_pl.inference.trained_nodes.record import Record, label_codes

NONE = -1
_SHIFTS = 16  # wrong matches that are tried, to learn what chance gives
_SAMPLED_LABELS = 4096


def find_trained(record: Record, graph: Graph) -> np.ndarray:
    """A mask of the nodes that were trained on, or that cannot be told from one that was."""
    if record.is_of(graph):
        return record.trained.numpy(force=True)
    return _Search(record, graph).suspects()


def is_all_there(record: Record, graph: Graph) -> bool:
    """Whether each of the record's training nodes is surely in the graph, under its id."""
    return record.is_of(graph) or _Search(record, graph).names_all_trained()


@dataclass
class _Edges:
    """Of the recorded edges whose ends were both matched, how many the graph has."""

    tested: int
    found: int
    beyond_chance: bool

    @property
    def share(self) -> float:
        return self.found / self.tested if self.tested else 1.0

    @property
    def confirm(self) -> bool:
        """Nodes with like features are often joined, so beating chance is not quite enough."""
        return self.beyond_chance and self.share >= 0.4

    @property
    def allow(self) -> bool:
        """Too few edges prove nothing either way."""
        return self.confirm or self.share >= 0.75


class _Search:
    def __init__(self, record: Record, graph: Graph) -> None:
        self.record, self.graph = record, graph
        self.trained = record.trained.numpy(force=True)
        self.old_rows, self.rows = record.rows.numpy(force=True), signatures.row_hashes(graph.x)
        self.old_edges = record.edges.numpy(force=True)
        self.matrix = graph.adjacency.to_scipy(np.ones(len(graph.adjacency.indices), bool))
        self.keys = signatures.node_keys(graph.keys, graph.num_nodes)
        self.by_id = _match(signatures.node_keys(record.keys, len(self.trained)), self.keys)
        self.by_row, self.rows_show_kinship = self._match_rows()

    def suspects(self) -> np.ndarray:
        by_id = self.by_id if self._ids_hold() else np.full_like(self.by_id, NONE)
        suspects = self._is_trained(by_id) | (self._is_trained(self.by_row) & ~self._twins(by_id))
        if self._ids_may_hold and not self._conflicts.any():
            suspects |= self._is_trained(self.by_id)

        # What is left is for the training nodes that no id accounts for.
        unnamed, gone = by_id == NONE, self._places(by_id) == NONE
        lost_rows = self.old_rows[gone & self.trained]
        if not unnamed.any() or not len(lost_rows):
            return suspects
        if unnamed.all() or self._ids_are_positions:
            disguised = self.rows_show_kinship or self._ids_show_kinship
        else:  # a new id is a new node, unless some node is seen to have been renamed
            disguised = bool(gone[self.by_row[unnamed & (self.by_row != NONE)]].any())
        disguised = disguised or self._traits_show_kinship(by_id)
        if disguised or self._ids_show_kinship:
            suspects |= unnamed & np.isin(self.rows, lost_rows)
        before, now = (
            _count(lost_rows, rows) for rows in (self.old_rows[gone], self.rows[unnamed])
        )
        if disguised and (now < before).any():  # one was removed or edited: it could be any new row
            suspects |= unnamed & ~np.isin(self.rows, self.old_rows)
        return suspects

    def names_all_trained(self) -> bool:
        return self._ids_hold() and bool((self._places(self.by_id)[self.trained] != NONE).all())

    def _twins(self, by_id: np.ndarray) -> np.ndarray:
        """Nodes with the features of one that still has them and its id, unless edges match too."""
        twins = np.isin(self.by_row, by_id[by_id == self.by_row]) & (self.by_row != by_id)
        twins &= not self._ids_are_positions
        return twins & (not self._edges(np.where(twins, self.by_row, NONE)).confirm)

    def _match_rows(self) -> tuple[np.ndarray, bool]:
        """The match by features, less chance ones, and whether it shows a changed graph."""
        match = _match(self.old_rows, self.rows)
        if self._edges(match).confirm:
            return match, True
        match[np.isin(self.rows, signatures.one_hot_hashes(self.graph.num_features))] = NONE
        # Good and Turing's estimate of how many unrelated nodes have a row that was seen once.
        seen_twice = np.count_nonzero(np.unique(self.old_rows, return_counts=True)[1] == 2)
        by_chance = 2 * seen_twice * len(self.rows) / len(self.old_rows)
        found = int(np.count_nonzero(self._places(match) != NONE))
        if found > 2 * by_chance + 3 * by_chance**0.5:
            return match, 2 * found >= min(len(self.rows), len(self.old_rows))
        return match if self._edges(match).allow else np.full_like(match, NONE), False

    def _ids_hold(self) -> bool:
        """Whether an id stands for the node that it stood for in training."""
        if not self._ids_are_serial:
            return True
        if not self._ids_may_hold:
            return False
        edges, added = self._id_edges, len(self.rows) - len(self.old_rows)
        if self._conflicts.any():
            return edges.share > self._edges(self.by_row).share or (edges.share == 1 and not added)
        if not self._ids_are_positions or edges.share == 1:
            return True
        # Removing a node renumbers the later ones, while the earlier ones still match.
        named = self.by_id != NONE
        same_rows = np.array_equal(self.old_rows[self.by_id[named]], self.rows[named])
        return added >= 0 and (self._rows_stayed or same_rows or np.array_equal(*self._labels))

    @cached_property
    def _ids_are_serial(self) -> bool:
        return self.record.serial_ids or signatures.has_serial_ids(self.graph)

    @cached_property
    def _ids_are_positions(self) -> bool:
        return np.array_equal(self.keys, signatures.node_keys(None, len(self.keys)))

    @cached_property
    def _ids_may_hold(self) -> bool:
        return self._ids_show_kinship or self._rows_stayed or self._id_edges.allow

    @cached_property
    def _ids_show_kinship(self) -> bool:
        if not self._ids_are_serial:
            return bool((self.by_id != NONE).any())
        old, new = (labels[:: len(labels) // _SAMPLED_LABELS + 1] for labels in self._labels)
        shifts = range(1, min(len(old), _SHIFTS + self.graph.num_classes))  # labels may cycle
        by_chance = (np.sum(old == np.roll(new, shift)) for shift in shifts)
        return self._id_edges.beyond_chance or _beyond_chance(np.sum(old == new), by_chance)

    @cached_property
    def _id_edges(self) -> _Edges:
        return self._edges(self.by_id)

    @cached_property
    def _labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The old and new labels of the ids that have both."""
        old, new = self.record.labels.numpy(force=True)[self.by_id], label_codes(self.graph).numpy()
        both = (self.by_id != NONE) & (old != UNLABELLED) & (new != UNLABELLED)
        return old[both], new[both]

    @cached_property
    def _rows_stayed(self) -> bool:
        return bool(np.any((self.by_row != NONE) & (self.by_row == self.by_id)))

    @cached_property
    def _conflicts(self) -> np.ndarray:
        """The nodes with the id of one recorded node and the features that another has lost."""
        stayed = self.by_row[self.by_row == self.by_id]
        return (self.by_id != NONE) & (self.by_row != NONE) & ~np.isin(self.by_row, stayed)

    def _traits_show_kinship(self, by_id: np.ndarray) -> bool:
        """Whether nodes that no id accounts for are joined as recorded ones like them were."""
        named_ends = self._places(by_id)[self.old_edges]
        open_edges = (named_ends == NONE).any(0)
        nodes = np.flatnonzero(by_id == NONE)
        new_traits = signatures.traits(self.graph, self.rows, nodes)
        for old, new in zip(self.record.traits.numpy(force=True), new_traits, strict=True):
            alike = np.append(nodes, NONE)[_match(new, old)]
            ends = np.where(named_ends == NONE, alike, named_ends)
            if self._look_up(ends[:, open_edges]).confirm:
                return True
        return False

    def _is_trained(self, match: np.ndarray) -> np.ndarray:
        return (match != NONE) & self.trained[match]

    def _places(self, match: np.ndarray) -> np.ndarray:
        """The inverse of a match: for each recorded node, a node of the graph or ``NONE``."""
        places = np.full(len(self.trained), NONE)
        places[match[match != NONE]] = np.flatnonzero(match != NONE)
        return places

    def _edges(self, match: np.ndarray) -> _Edges:
        return self._look_up(self._places(match)[self.old_edges])

    def _look_up(self, ends: np.ndarray) -> _Edges:
        """Graphs are often sorted by class or by degree, so chance is measured in two ways: on
        shifted node numbers, and from the degrees of the ends."""
        ends, size = np.unique(np.sort(ends[:, (ends != NONE).all(0)], 0), axis=1), len(self.rows)
        if not ends.size:
            return _Edges(0, 0, False)
        shifts = range(min(_SHIFTS + 1, size))
        found, *by_chance = (int(self.matrix[*((ends + by) % size)].sum()) for by in shifts)
        degrees = self.graph.adjacency.degree.numpy()[ends]
        by_chance.append(int((degrees.prod(0) / max(self.matrix.nnz, 1)).clip(max=1).sum()))
        return _Edges(ends.shape[1], found, _beyond_chance(found, by_chance))


def _beyond_chance(count: int, by_chance: Iterable[int]) -> bool:
    most = max(by_chance, default=count)
    return bool(count > most + 2 * (most + 1) ** 0.5)


def _match(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of ``wanted`` is in ``known``, or ``NONE`` unless it is there exactly once."""
    values, first, counts = np.unique(known, return_index=True, return_counts=True)
    at = values.searchsorted(wanted).clip(max=len(values) - 1)
    return np.where((values[at] == wanted) & (counts[at] == 1), first[at], NONE)


def _count(wanted: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How often each of ``wanted`` is among ``values``."""
    values = np.sort(values)
    return values.searchsorted(wanted, "right") - values.searchsorted(wanted)
