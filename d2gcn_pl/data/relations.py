"""Relations, by which a layer tells a node's neighbours apart: a kind of edge and a direction."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_pl.features.base import State
from d2gcn_pl.features.notes import listing
from d2gcn_pl.graph import MAX_RELATIONS

RELATIONS = "relations"  # the key in Graph.schema, which a plain undirected graph lacks
_MIN_SHARE = 0.001  # of the edges' ends; a kind that is rarer is pooled with the others


@dataclass(frozen=True)
class Types:
    """The type of each node or edge, as an index into ``names``."""

    names: list[str]
    codes: np.ndarray


@dataclass(frozen=True)
class Kinds:
    """What each end of an edge hears from the other: the edge's type, or that node's.

    Attributes:
        names: the kinds. A graph without types has one, whose name is empty.
        codes: ``[2, E]``: an index into ``names`` for the source, and one for the target.
    """

    names: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, ends: np.ndarray, types: Types | None, by: Literal["edge", "node"]) -> "Kinds":
        if types is None:
            return cls([""], np.broadcast_to(np.int32(0), ends.shape))
        codes = types.codes[ends[::-1]] if by == "node" else types.codes
        return cls([name or "untyped" for name in types.names], np.broadcast_to(codes, ends.shape))


def fit_relations(
    kinds: Kinds, ends: np.ndarray, node_types: Types | None, directed: bool
) -> State:
    """Give the commonest kinds relations of their own, and pool the rest.

    A kind gets two relations, in and out, only if nodes of some one type are at both its ends.
    Otherwise a node's own type tells the direction, as it does for authors who write papers.

    The state has the relations' ``names``, and for each kind the ``bits`` of the source's relation
    and the target's. Under ``others`` are those of all other kinds, if any were pooled.
    """
    count = len(kinds.names)
    sizes = np.sum([np.bincount(codes, minlength=count) for codes in kinds.codes], axis=0)
    two_way = np.full(count, directed)
    if directed and node_types is not None:
        heard = node_types.codes[ends].astype(np.int64) * count + kinds.codes
        two_way = np.isin(np.arange(count), heard[0][np.isin(heard[0], heard[1])] % count)
    order = np.lexsort((np.array(kinds.names), -sizes))[: np.count_nonzero(sizes)]
    needed = np.cumsum(1 + two_way[order])
    fits = sizes[order] >= _MIN_SHARE * sizes.sum()
    if not (fits & (needed <= MAX_RELATIONS)).all():
        fits &= needed <= MAX_RELATIONS - 1 - directed

    names: list[str] = []

    def add(name: str, has_two: bool) -> list[int]:
        names.extend(f"{name} {way}".strip() for way in (("in", "out") if has_two else ("",)))
        return [len(names) - 1, len(names) - 1 - int(has_two)]

    kept = sorted(order[fits], key=kinds.names.__getitem__)
    bits = {kinds.names[kind]: add(kinds.names[kind], two_way[kind]) for kind in kept}
    others = None if fits.all() else add("other types", directed)
    return {"names": names, "bits": bits, "others": others}


def relation_masks(
    kinds: Kinds, ends: np.ndarray, num_nodes: int, state: State, notes: list[str]
) -> Tensor:
    """Return ``Adjacency.relations`` for the neighbour lists of exactly these edges.

    A kind that the state does not know joins the pooled ones. If there were none, it takes every
    kind's relation, which makes it a plain neighbour.
    """
    known, others = state["bits"], state["others"]
    table = np.zeros((2, len(kinds.names)), np.uint16)
    for code, name in enumerate(kinds.names):
        for bits in [known[name]] if name in known else [others] if others else known.values():
            table[:, code] |= np.array([1 << bit for bit in bits], np.uint16)
    used = [kinds.names[code] for code in np.flatnonzero(np.bincount(kinds.codes.ravel()))]
    if unknown := sorted(set(used) - set(known)):
        fate = "share one relation" if others else "are new, and count as every known type"
        notes.append(f"The types {listing(map(repr, unknown), 4)} {fate}.")

    shape, masks = (num_nodes, num_nodes), np.take_along_axis(table, kinds.codes, 1)
    total = sp.csr_array(shape, dtype=np.uint16)
    for bit in (np.uint16(1 << number) for number in range(len(state["names"]))):
        holds = masks & bit > 0
        entries = np.ones(np.count_nonzero(holds), bool), (ends[holds], ends[::-1][holds])
        total += sp.csr_array(entries, shape) * bit
    total.sort_indices()
    return torch.from_numpy(total.data.view(np.int16))
