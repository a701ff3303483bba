"""New nodes with their edges, and what they change in the graph that they join."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_pl.data.lookup import distinct, ids_of
from d2gcn_pl.data.matrices import from_scipy, to_scipy
from d2gcn_pl.data.originals import ends_of
from d2gcn_pl.features.edge_summaries import SUMMARIES, Events, SummaryEncoder
from d2gcn_pl.features.structural import StructuralEncoder, Structure
from d2gcn_pl.graph import Adjacency, Graph

SUMMARY_HOPS = 2  # a new edge changes a neighbour's mean, which its own neighbours compare with


class Entries(NamedTuple):
    """What the neighbour lists gain. Each edge is listed for both of its ends."""

    rows: np.ndarray
    columns: np.ndarray
    weight: np.ndarray
    relations: np.ndarray


@dataclass(frozen=True, eq=False)
class Addition:
    """Nodes that are added to a graph of N nodes. Here the i-th of them has the number N + i.

    Attributes:
        graph: the graph that they join, which stays as it is.
        nodes: they alone, in the order of their ids. Features that are made of edges are zero.
        places: for each, how many old nodes would come before it if the joined graph were read.
        order: the i of each, in the order in which the user listed them.
        entries: the new edges, each of which has a new node at one end or both.
        edges: their records, if the features summarise the edges.
    """

    graph: Graph
    nodes: Graph
    places: np.ndarray
    order: np.ndarray
    entries: Entries
    edges: np.ndarray | None

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(self.nodes.num_nodes) + self.graph.num_nodes

    @property
    def has_summaries(self) -> bool:
        return bool(self.graph.schema.get(SUMMARIES))

    def positions(self, nodes: np.ndarray) -> np.ndarray:
        """Where old or new nodes would be if the joined graph were read."""
        return joined_positions(nodes, self.graph.num_nodes, self.places)

    def features(self, old: np.ndarray, around: np.ndarray | None, changed: int) -> Tensor:
        """The features of the new nodes, and then of the ``old`` ones.

        Args:
            old: some old nodes.
            around: if there are summaries, the nodes within ``SUMMARY_HOPS + 1`` hops of a new one,
                in the same order as far as both go.
            changed: how many of those are within ``SUMMARY_HOPS``.
        """
        x, own = self.graph.x, self.nodes.x
        if x.is_sparse_csr:
            rows = sp.vstack([_sparse(own), to_scipy(x)[old]], format="csr")
        else:
            rows = np.concatenate([own.to_dense().to(x.dtype).numpy(), x.numpy()[old]])
        if around is not None:
            summaries = self._summaries(around, min(changed, rows.shape[0]))
            rows = _overwritten(rows, summaries, x.shape[1] - summaries.shape[1])
        return _tensor(rows)

    def joined(self) -> Graph:
        """The whole joined graph, without a split. It costs as much as the graph is large."""
        graph, old = self.graph, np.arange(self.graph.num_nodes)
        listed = np.r_[self.numbers, old]
        order = self.positions(listed).argsort()
        x = self.features(old, listed if self.has_summaries else None, len(listed))
        rows = (to_scipy(x) if x.is_sparse_csr else x.numpy())[order]
        ids = pa.concat_arrays([self.nodes.ids, ids_of(graph, old)]).take(order)
        adjacency = self._joined_lists()
        if state := graph.schema.get("structure"):
            walks = StructuralEncoder(state).transform(Structure(adjacency, ids), [])
            block = np.hstack([b.toarray() if sp.issparse(b) else b for b in walks])
            later = len(graph.schema.get("node_types", ())) + len(graph.schema.get(SUMMARIES, ()))
            rows = _overwritten(rows, block, rows.shape[1] - later - block.shape[1])
        y = torch.cat([self.nodes.y, graph.y])[order]
        joined = replace(graph, adjacency=adjacency, x=_tensor(rows), y=y, splits=self.nodes.splits)
        ids = None if graph.ids is None else ids
        return replace(joined, ids=ids, target_nodes=None, originals=None)

    def _summaries(self, around: np.ndarray, count: int) -> np.ndarray:
        """Summarise the edges at the nodes ``around`` as a graph, and keep ``count`` rows."""
        originals = self.graph.originals
        edges = originals.edges_at(around)
        if self.edges is not None:
            edges = np.concatenate([edges, self.edges.astype(edges.dtype)])
        ends = ends_of(edges)
        members = distinct(np.concatenate([around.astype(ends.dtype), ends.ravel()]))
        numbers = np.empty(members[-1] + 1, np.int32)  # only the pages that are written cost time
        # Estimates of triangles depend on the nodes' order, so the joined graph's is kept.
        numbers[members[self.positions(members).argsort()]] = np.arange(len(members))
        ends = numbers.take(ends)
        lists = Adjacency.from_edges(torch.from_numpy(ends), len(members))
        events = Events(ends, lists, self.graph.directed, originals.measures_of(edges))
        [block] = SummaryEncoder(self.graph.schema[SUMMARIES]).transform(events, [])
        return block[numbers[around[:count]]]

    def _joined_lists(self) -> Adjacency:
        old, added = self.graph.adjacency, self.entries
        columns, rows = old.edge_index().numpy()
        rows = self.positions(np.r_[rows, added.rows])
        columns = self.positions(np.r_[columns, added.columns])
        order = np.argsort(rows << 32 | columns, kind="stable")
        counts = np.bincount(rows, minlength=old.num_nodes + self.nodes.num_nodes)
        weight, relations = (
            None if before is None else torch.from_numpy(np.r_[before.numpy(), more][order])
            for before, more in ((old.weight, added.weight), (old.relations, added.relations))
        )
        indptr, indices = np.r_[0, counts.cumsum()], columns[order].astype(np.int32)
        return Adjacency(torch.from_numpy(indptr), torch.from_numpy(indices), weight, relations)


def joined_positions(nodes: np.ndarray, num_old: int, places: np.ndarray) -> np.ndarray:
    """See :meth:`Addition.positions`."""
    positions, is_new = nodes + places.searchsorted(nodes, "right"), nodes >= num_old
    new = nodes[is_new] - num_old
    positions[is_new] = places[new] + new
    return positions


def _overwritten(rows: Any, block: np.ndarray, start: int) -> Any:
    """``rows``, with ``block`` in place of its first rows from the column ``start`` on."""
    height, stop = len(block), start + block.shape[1]
    if not sp.issparse(rows):
        rows[:height, start:stop] = block
        return rows
    top = sp.hstack([rows[:height, :start], sp.csr_array(block), rows[:height, stop:]])
    return sp.vstack([top, rows[height:]], format="csr")


def _sparse(x: Tensor) -> sp.csr_array:
    return to_scipy(x) if x.is_sparse_csr else sp.csr_array(x.numpy())


def _tensor(rows: Any) -> Tensor:
    return from_scipy(rows) if sp.issparse(rows) else torch.from_numpy(rows)
