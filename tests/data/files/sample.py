"""A small graph with every kind of column, and the means to read and compare it."""

import numpy as np
import pandas as pd
import torch

from d2gcn_pl.data.files import FileOptions, read_files, read_objects
from d2gcn_pl.data.reading import Reading

NODES = "id,label,size\na,x,1.5\nb,y,2.5\nc,x,4\n"
EDGES = "source,target\na,b\nb,c\n"


def frames(n=30):
    rng = np.random.default_rng(0)
    ids = ["007", "7", "NA", "Zoë", "#tag", *(f"n{i}" for i in range(n - 5))]
    nodes = pd.DataFrame(
        {
            "id": ids,
            "label": np.where(np.arange(n) % 7, rng.choice(["café", "thé", "eau"], n), None),
            "age": np.where(np.arange(n) % 5, rng.integers(18, 80, n), np.nan),
            "income": np.exp(rng.normal(8, 3, n)).round(2),
            "city": rng.choice(["Paris", "São Paulo", "Oslo, Norway"], n),
            "member": rng.random(n) < 0.5,
            "name": [f"name {i}" for i in range(n)],
        }
    )
    source, target = np.triu_indices(n, 1)
    pairs = rng.choice(len(source), 3 * n, replace=False)
    source, target = np.sort(np.take(ids, [source[pairs], target[pairs]]), axis=0)  # undirected
    ends = {"source": source, "target": target}
    return nodes, pd.DataFrame(ends | {"weight": rng.integers(1, 40, 3 * n) / 4})


def read(path, schema=None, **options):
    return read_files(path, FileOptions(**options), Reading(schema=schema))


def read_object(obj, schema=None, **options):
    return read_objects(obj, FileOptions(**options), Reading(schema=schema))


def read_text(folder, nodes=NODES, edges=EDGES, schema=None, **options):
    for name, text in (("nodes.csv", nodes), ("edges.csv", edges)):
        if text is not None:
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(folder, schema, **options)


def edge_weights(graph):
    """Each undirected edge, by its ids."""
    ids, adjacency = graph.ids.to_pylist(), graph.adjacency
    weight = torch.ones(len(adjacency.indices)) if adjacency.weight is None else adjacency.weight
    edges = zip(*adjacency.edge_index().tolist(), weight.tolist(), strict=True)
    return {(ids[u], ids[v]): w for u, v, w in edges if u < v}


def assert_same(graph, expected):
    assert graph.ids.to_pylist() == expected.ids.to_pylist()
    assert graph.class_names == expected.class_names
    assert edge_weights(graph) == edge_weights(expected)
    assert graph.x.layout == expected.x.layout
    torch.testing.assert_close(graph.x.to_dense(), expected.x.to_dense(), rtol=0, atol=0)
    torch.testing.assert_close((graph.y, graph.splits), (expected.y, expected.splits))
