"""Optional changes to a graph. Each returns a new graph and leaves the old one as it was."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.data.matrices import csr_tensor, from_scipy, join_rows, row_chunks, to_scipy
from d2gcn_pl.graph import Adjacency, DrawnSplits, Graph

NORMALIZED = "rows_normalized"  # the key in Graph.schema that normalize_features sets


def normalize_features(graph: Graph) -> Graph:
    """Scale each node's features so that their absolute values sum to 1. Zero rows stay zero."""
    x = graph.x
    if x.is_sparse_csr:
        indptr, values = x.crow_indices(), x.values()
        sums = torch.segment_reduce(values.double().abs(), "sum", offsets=indptr)
        values = _divide(values, sums.repeat_interleave(indptr.diff()))
        x = csr_tensor(indptr, x.col_indices(), values, x.shape)
    else:
        chunks = (_divide(rows, rows.double().abs().sum(1, True)) for rows in row_chunks(x))
        x = join_rows(chunks, len(x))
    return replace(graph, x=x, schema={**graph.schema, NORMALIZED: True})


def _divide(values: Tensor, sums: Tensor) -> Tensor:
    return (values / sums.where(sums > 0, 1)).to(values.dtype)


def largest_component(graph: Graph) -> Graph:
    """Keep the largest connected component. Its nodes keep their order, ids and splits."""
    from scipy.sparse.csgraph import connected_components

    old = graph.adjacency
    matrix = old.to_scipy(np.broadcast_to(1.0, len(old.indices)))
    # On an undirected graph, strong components are the same as weak ones but need no transpose.
    count, component = connected_components(matrix, connection="strong")
    if count == 1:
        return graph
    first_of_largest = np.bincount(component)[component].argmax()
    kept = torch.from_numpy(component == component[first_of_largest])
    nodes = kept.nonzero().flatten()
    number = kept.cumsum(0) - 1

    kept_edges = np.repeat(kept.numpy(), old.degree.numpy())
    adjacency = Adjacency(
        torch.nn.functional.pad(old.degree[nodes].cumsum(0), (1, 0)),
        torch.from_numpy(number.int().numpy()[old.indices.numpy()[kept_edges]]),
        *(
            None if values is None else torch.from_numpy(values.numpy()[kept_edges])
            for values in (old.weight, old.relations)
        ),
    )
    if graph.x.is_sparse_csr:
        x = from_scipy(to_scipy(graph.x)[nodes.numpy()])
    else:
        x = join_rows(row_chunks(graph.x, nodes), len(nodes))
    splits = {name: number[split[kept[split]]] for name, split in graph.splits.items()}
    note = f"Kept the largest of {count:,} components: {len(nodes):,} of {len(kept):,} nodes."
    return replace(
        graph,
        adjacency=adjacency,
        x=x,
        y=graph.y[nodes],
        target_nodes=None if graph.target_nodes is None else graph.target_nodes[nodes],
        originals=graph.originals and graph.originals.of_component(kept.numpy()),
        splits=splits if graph.has_own_split else DrawnSplits(splits),
        ids=nodes.numpy() if graph.ids is None else graph.ids.take(nodes.numpy()),
        notes=[*graph.notes, note],
    )
