"""What a graph keeps of the user's tables, so that nodes can be added to it later.

A new edge changes the summaries of an old node's edges, and its relation may depend on that node's
type. Neither can be worked out from the neighbour lists and the features.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from d2gcn_pl.data.lookup import distinct
from d2gcn_pl.data.relations import Types
from d2gcn_pl.features.base import State
from d2gcn_pl.features.edge_summaries import Events, Measure

_ENDS = "source", "target"
_ARRAYS = "values", "amounts", "times"  # a measure's fields that have a number for each edge


@dataclass(frozen=True, eq=False)
class Originals:
    """The value of ``Graph.originals``.

    Attributes:
        node_types: the nodes' types, if they have any.
        edges: if the features summarise the edges, a record for each: its ends and its measures.
        measures: the other fields of each measure.
    """

    node_types: Types | None
    edges: np.ndarray | None
    measures: list[State]

    @classmethod
    def of(cls, node_types: Types | None, events: Events | None) -> Self | None:
        if events is None:
            return None if node_types is None else cls(node_types, None, [])
        columns, measures = dict(zip(_ENDS, events.ends.astype(np.int32), strict=True)), []
        for number, measure in enumerate(events.measures):
            own = {f"{name}{number}": getattr(measure, name) for name in _ARRAYS}
            columns |= {name: values for name, values in own.items() if values is not None}
            measures.append({k: v for k, v in vars(measure).items() if k not in _ARRAYS})
        fields = [(name, values.dtype) for name, values in columns.items()]
        edges = np.rec.fromarrays(list(columns.values()), fields)
        return cls(node_types, np.asarray(edges), measures)

    @classmethod
    def restored(cls, state: State, codes: np.ndarray | None, edges: np.ndarray | None) -> Self:
        """From :meth:`state`, the codes of the nodes' types, and the edges."""
        types = None if codes is None else Types(state["node_types"], codes)
        return cls(types, edges, state["measures"])

    def state(self) -> State:
        """All but the arrays, as plain data."""
        return {"node_types": self.node_types and self.node_types.names, "measures": self.measures}

    def edges_at(self, nodes: np.ndarray) -> np.ndarray:
        """The records of the edges that have an end among ``nodes``, in their listed order."""
        assert self.edges is not None
        at_nodes = self._incidence[nodes[nodes < self._incidence.shape[0]]]
        return self.edges.take(distinct(at_nodes.indices))

    def measures_of(self, edges: np.ndarray) -> list[Measure]:
        """The measures that some records hold."""
        measures, held = [], set(edges.dtype.names or ())
        for number, rest in enumerate(self.measures):
            names = [name for name in _ARRAYS if f"{name}{number}" in held]
            arrays: State = {name: edges[f"{name}{number}"].copy() for name in names}
            measures.append(Measure(**rest, **arrays))
        return measures

    def of_component(self, kept: np.ndarray) -> Self:
        """For the nodes that a mask marks, none of which has an edge to another node."""
        types, edges = self.node_types, self.edges
        if edges is not None:
            edges = renumbered(edges[kept[edges["source"]]], kept.cumsum() - 1)
        types = types and replace(types, codes=types.codes[kept])
        return replace(self, node_types=types, edges=edges)

    @cached_property
    def _incidence(self) -> sp.csr_array:
        assert self.edges is not None
        nodes, count = ends_of(self.edges).ravel(), len(self.edges)
        entries = np.ones(len(nodes), bool), (nodes, np.tile(np.arange(count), 2))
        return sp.csr_array(entries, (nodes.max(initial=0) + 1, max(count, 1)))


def ends_of(edges: np.ndarray) -> np.ndarray:
    """The ``[2, E]`` node numbers of some records."""
    return np.stack([edges[end] for end in _ENDS])


def renumbered(edges: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """A copy of some records, in which node i has become ``numbers[i]``."""
    edges = edges.copy()
    for end in _ENDS:
        edges[end] = numbers[edges[end]]
    return edges
