"""Merging the stores of a ``HeteroData`` into one graph, whose ids are like ``paper:17``."""

from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_pl.data.matrices import from_scipy, to_scipy
from d2gcn_pl.data.pyg.contents import WEIGHT, Contents, read_edges
from d2gcn_pl.data.pyg.fields import read_x
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.features.notes import listing

HETERO = "hetero"  # the key in Graph.schema
Edges = dict[str, tuple[np.ndarray, dict[str, np.ndarray]]]  # each type's ends and attributes


def heterogeneous_contents(data: Any, known: State | None) -> Contents:
    """Read a ``HeteroData``. ``known`` is what the schema recorded of the one in training."""
    stores = {name: data[name] for name in sorted(data.node_types)}
    if not stores or (unsized := [name for name in stores if stores[name].num_nodes is None]):
        what = f"The node type {unsized[0]}" if stores else "The graph"
        raise InputError(f"{what} has no nodes; set its x, or num_nodes if it has no features.")
    sizes = [store.num_nodes for store in stores.values()]
    spans = {
        name: range(stop - size, stop)
        for name, size, stop in zip(stores, sizes, accumulate(sizes), strict=True)
    }
    features = {name: read_x(store) for name, store in stores.items() if "x" in store}
    widths = {name: x.shape[1] for name, x in features.items()}
    target = known["target"] if known else _target_type(stores)
    if known and (widths != known["widths"] or target not in {*stores, None}):
        raise InputError(
            f"The graph's node types have {widths} features, but the model was trained with "
            f"{known['widths']}, and labels on {target}; give the same types and features."
        )
    edges = _edges(data, spans)
    mirrors = _mirrors(edges)
    if known and (changed := sorted((edges.keys() - mirrors) & set(known["mirrors"]))):
        raise InputError(
            f"In training, the edges {listing(changed)} only mirrored another type's, and here "
            "they do not; list each edge in both types, or remove that one."
        )
    mirrors = known["mirrors"] if known else mirrors
    notes = [f"Left out {listing(mirrors)}, which only mirror other edges."] if mirrors else []
    edge_index, columns = _merged({name: edges[name] for name in edges if name not in mirrors})
    types = pa.array(list(stores)).take(np.repeat(np.arange(len(sizes)), sizes))
    numbers = pa.array(np.concatenate(list(map(np.arange, sizes)))).cast(pa.string())
    return Contents(
        num_nodes=sum(sizes),
        x=_block_diagonal(features, spans) if features else None,
        edge_index=edge_index,
        columns=columns,
        labels=stores[target].to_dict() if target in stores else {},
        labelled=spans.get(target, range(sum(sizes))),
        node_types=types,
        ids=pc.binary_join_element_wise(types, numbers, ":"),
        directed=True,
        state={HETERO: known or {"widths": widths, "target": target, "mirrors": mirrors}},
        notes=notes,
    )


def _target_type(stores: dict[str, Any]) -> str | None:
    """Two types may number their classes differently, so only one can have labels."""
    labelled = [name for name, store in stores.items() if "y" in store]
    masked = [name for name in labelled if any(key.startswith("train_") for key in stores[name])]
    if len(found := masked or labelled) > 1:
        raise InputError(
            f"The node types {listing(found)} all have labels; keep y on the one to predict."
        )
    return found[0] if found else None


def _block_diagonal(features: dict[str, Tensor], spans: dict[str, range]) -> Tensor:
    """Give each type's features columns of their own."""
    blocks = []
    for name, span in spans.items():
        x = features.get(name, torch.empty(len(span), 0))
        if len(x) != len(span):
            raise InputError(f"The x of {name} has {len(x):,} rows for {len(span):,} nodes.")
        blocks.append(sp.csr_array(x.float().numpy()) if x.layout == torch.strided else to_scipy(x))
    return from_scipy(sp.block_diag(blocks, format="csr"))


def _edges(data: Any, spans: dict[str, range]) -> Edges:
    """The types that PyG's ``ToUndirected`` would have added come last."""
    edges: Edges = {}
    for kind in sorted(data.edge_types, key=lambda kind: (kind[1].startswith("rev_"), kind)):
        name, (edge_index, columns) = " ".join(kind), read_edges(data[kind].to_dict())
        sides = [spans.get(end, range(0)) for end in kind[::2]]
        for end, numbers, side in zip(kind[::2], edge_index, sides, strict=True):
            if len(wrong := numbers[(numbers < 0) | (numbers >= len(side))]):
                raise InputError(
                    f"The edges {name} name node {int(wrong[0])} of {end}, which has "
                    f"{len(side):,} nodes; remove the edge or add the node."
                )
        if edge_index.numel():
            edges[name] = (
                edge_index.long().numpy() + np.array([[side.start] for side in sides]),
                columns,
            )
    return edges


def _mirrors(edges: Edges) -> list[str]:
    """The types whose edges are those of an earlier type, reversed."""
    mirrors = []
    reversed_types: list[np.ndarray] = []
    for name, (ends, _) in edges.items():
        forward, backward = (np.sort(one << 32 | other) for one, other in (ends, ends[::-1]))
        if any(np.array_equal(forward, earlier) for earlier in reversed_types):
            mirrors.append(name)
        else:
            reversed_types.append(backward)
    return mirrors


def _merged(edges: Edges) -> tuple[Tensor, dict[str, Any]]:
    """One list of all edges. Weights and times are shared, and other attributes are by type."""
    sizes = [ends.shape[1] for ends, _ in edges.values()]
    columns: dict[str, Any] = {}
    for (kind, (_, own)), size, stop in zip(edges.items(), sizes, accumulate(sizes), strict=True):
        for name, values in own.items():
            title = f"{kind} {name}" if name.startswith("edge_attr") else name
            if title not in columns:
                columns[title] = np.full(sum(sizes), 1.0 if name == WEIGHT else np.nan)
            columns[title][stop - size : stop] = values
    columns["edge_type"] = pa.array(edges, pa.string()).take(
        np.repeat(np.arange(len(sizes)), sizes)
    )
    ends = np.hstack([np.empty((2, 0), np.int64), *(ends for ends, _ in edges.values())])
    return torch.from_numpy(ends), columns
