"""The nodes within a few hops of some seed nodes, and their rows of the normalised graph."""

import numpy as np
import torch

from d2gcn_pl.data.additions.addition import Addition
from d2gcn_pl.data.lookup import distinct
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.loading.rows import sample_rows
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.sparse import Pattern, SparseMatrix


def new_slots(num_nodes: int) -> np.ndarray:
    """The working memory of a :class:`Reach`, which leaves it as it was found."""
    return np.arange(num_nodes, dtype=np.int32 if num_nodes < 2**29 else np.int64)


class Reach:
    """A breadth-first search, in time that grows only with the edges that it reads.

    In the rows of a graph of N nodes, the i-th node that was reached has the column N + i. Any
    other node has its own number.

    Args:
        lists: the graph's neighbour lists.
        seeds: distinct old nodes, or an addition, whose edges are then part of the graph.
        radius: how many hops to go. That is at least one for an addition.
        depth: read the rows of the nodes that are fewer hops away. It is the radius, or one more.
        slots: from :func:`new_slots`. No other thread may use it meanwhile.
        limit: give up once more nodes than this have been reached.

    Attributes:
        nodes: those that were reached, the nearest first.
        sizes: how many of them lie within each number of hops.
        is_cut: whether the search gave up, in which case it has no rows.
        degree: each node's number of neighbours.
        scale: each node's ``1 / √d``.
    """

    def __init__(
        self,
        lists: Adjacency,
        seeds: np.ndarray | Addition,
        radius: int,
        depth: int,
        slots: np.ndarray,
        limit: float = np.inf,
    ) -> None:
        addition = seeds if isinstance(seeds, Addition) else None
        self._lists, self._first = lists, lists.num_nodes
        self._num_new = 0 if addition is None else len(addition.numbers)
        rings = [seeds.numbers if isinstance(seeds, Addition) else seeds]
        self._blocks: dict[tuple[int, int, int], Block] = {}
        try:
            self._search(rings, addition, radius, depth, slots, limit)
        finally:
            for ring in rings[addition is not None :]:
                slots[ring] = ring

    @property
    def old(self) -> np.ndarray:
        """The ``nodes`` after the new ones."""
        return self.nodes[self._num_new :]

    def block(self, height: int, width: int, first: int) -> Block:
        """The first ``height`` rows, with the column ``first + i`` for the i-th node."""
        if (key := (height, width, first)) not in self._blocks:
            indptr = self._indptr[: height + 1]
            columns, values, relations = (each[: indptr[-1]] for each in self._entries)
            columns = columns if first == self._first else columns + (first - self._first)
            pattern = Pattern(torch.from_numpy(indptr), torch.from_numpy(columns), width)
            masks = None if self._lists.relations is None else torch.from_numpy(relations)
            matrix = SparseMatrix(pattern, torch.from_numpy(values))
            self._blocks[key] = Block(matrix, first=first, relations=masks)
        return self._blocks[key]

    def _search(
        self,
        rings: list[np.ndarray],
        addition: Addition | None,
        radius: int,
        depth: int,
        slots: np.ndarray,
        limit: float,
    ) -> None:
        first, self.sizes, parts = self._first, [len(rings[0])], []
        if addition is None:
            slots[rings[0]] = first + np.arange(len(rings[0]))
        for hop in range(depth):
            if self.sizes[-1] > limit:
                break
            parts.append(self._old_rows(rings[hop][rings[hop] < first]))
            if hop < radius:
                found = parts[-1][1]
                if addition is not None and not hop:
                    found = addition.entries.columns[addition.entries.columns < first]
                rings.append(distinct(found[slots.take(found) < first]).astype(np.int64))
                slots[rings[-1]] = first + self.sizes[-1] + np.arange(len(rings[-1]))
                self.sizes.append(self.sizes[-1] + len(rings[-1]))
        self.nodes, self.is_cut = np.concatenate(rings), self.sizes[-1] > limit
        if self.is_cut:
            return
        lengths, columns, values, relations = map(np.concatenate, zip(*parts, strict=True))
        self._indptr = np.r_[np.zeros(self._num_new + 1, np.int64), lengths.cumsum()]
        self._entries = [slots.take(columns), values, relations]
        old = torch.from_numpy(self.old)
        degree = self._lists.indptr[old + 1] - self._lists.indptr[old]
        self.degree = torch.nn.functional.pad(degree, (self._num_new, 0))
        self.scale = torch.nn.functional.pad(self._lists.scale[old], (self._num_new, 0), value=1)
        if addition is not None:
            self._add(addition, slots)

    def _old_rows(self, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rows' lengths, and their entries' columns, values and relations."""
        matrix, masks = sample_rows(self._lists, self._lists.scale, torch.from_numpy(nodes), True)
        parts = matrix.pattern.indptr.diff(), matrix.pattern.columns, matrix.values
        return *(part.numpy() for part in parts), np.empty(0) if masks is None else masks.numpy()

    def _add(self, addition: Addition, slots: np.ndarray) -> None:
        """Normalise anew where degrees have grown, and insert the new entries and self-loops."""
        first, added, changed = self._first, addition.entries, self.sizes[1]
        rows, columns = (
            np.where(nodes < first, slots.take(nodes, mode="clip"), nodes) - first
            for nodes in (added.rows, added.columns)
        )
        scale, before = self.scale.numpy(), self.scale[:changed].double().numpy()
        scale[:changed] = (before**-2 + np.bincount(rows, added.weight, changed)) ** -0.5
        self.degree[:changed] += torch.from_numpy(np.bincount(rows, minlength=changed))

        ratio, indptr, (old_columns, values, _) = (
            scale[:changed] / before,
            self._indptr,
            self._entries,
        )
        lengths = np.diff(indptr[: changed + 1])
        values[: lengths.sum()] *= np.repeat(ratio[: len(lengths)], lengths)
        at = np.flatnonzero((old_columns >= first) & (old_columns < first + changed))
        values[at] *= ratio[old_columns[at] - first]

        loops, height = np.arange(self._num_new), len(indptr) - 1
        rows, columns = np.r_[loops, rows], np.r_[loops, columns]
        weight = np.r_[np.ones(len(loops)), added.weight] * scale[rows] * scale[columns]
        more = columns + first, weight, np.r_[0 * loops, added.relations]
        kept = np.flatnonzero(rows < height)
        kept = kept[rows[kept].argsort(kind="stable")]
        for number in range(2 if self._lists.relations is None else 3):
            entries = self._entries[number]
            self._entries[number] = np.insert(entries, indptr[rows[kept]], more[number][kept])
        indptr[1:] += np.bincount(rows[kept], minlength=height).cumsum()
