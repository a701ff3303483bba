"""A graph without its edges, on which a control shows what they add."""

from dataclasses import replace

import torch

from d2gcn_pl.data.feature_names import made_from_edges
from d2gcn_pl.graph import Adjacency, Graph


def without_edges(graph: Graph) -> Graph:
    """The same nodes, labels and split. Features that were computed from the edges become zero."""
    x, kept = graph.x, torch.ones(graph.num_features, dtype=graph.x.dtype)
    kept[made_from_edges(graph.schema, graph.num_features)] = 0
    if x.is_sparse_csr:
        values = x.values() * kept[x.col_indices()]
        x = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)
    elif not kept.all():  # or a mapped store is left where it is
        x = x * kept
    lists = Adjacency(torch.zeros_like(graph.adjacency.indptr), graph.adjacency.indices[:0].clone())
    return replace(graph, adjacency=lists, x=x, relations=[], originals=None)
