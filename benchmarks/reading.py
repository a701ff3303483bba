"""Reading CSV files with text ids beside pandas and PyG, and loading graphs through the cache."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.utils import to_undirected

from benchmarks.harness import Row, Setup, isolated, peak_bytes, seconds, timed
from benchmarks.workflow import write_files
from d2gcn_pl.data.files import FileOptions, read_files
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.synthetic import SyntheticOptions

FEATURES = 4
PUBLISHED_EDGES = {"PubMed": 44_324, "CS": 81_894, "Photo": 119_081}
# Gives the ids and edge_index, once the clock has stopped.
Answer = Callable[[], tuple[Any, Tensor]]


def small_files(setup: Setup) -> list[Row]:
    return _compare(setup.size(100_000, 1000))


def large_files(setup: Setup) -> list[Row]:
    return _compare(setup.size(1_000_000, 1000))


def _compare(num_nodes: int) -> list[Row]:
    readers = {
        "d2gcn_pl": (ours,),
        "pandas (C engine) and PyG": (with_pandas, "c", object),
        "pandas (pyarrow engine) and PyG": (with_pandas, "pyarrow", str),
    }
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), num_nodes, 10 * num_nodes, FEATURES)
        results = {
            name: isolated(_measure, reader, Path(folder), *rest)
            for name, (reader, *rest) in readers.items()
        }
    assert len({digest for *_, digest in results.values()}) == 1, "The readers' edges differ."
    own = results["d2gcn_pl"][0]
    return [
        {"reader": name, "seconds": took, "over ours": took / own, "peak (MiB)": peak / 2**20}
        for name, (took, peak, _) in results.items()
    ]


def ours(folder: Path) -> Answer:
    """Also checks every cell, orders the nodes, scales the features and makes the split."""
    graph = read_files(folder, FileOptions(), Reading())
    return lambda: (graph.ids.to_pandas(), graph.adjacency.edge_index())


def with_pandas(folder: Path, engine: str, text: type) -> Answer:
    """An index is the id map, as a dict is slower."""
    options = {"engine": engine, "keep_default_na": False}
    nodes = pd.read_csv(folder / "nodes.csv", dtype={"id": text}, **options)
    edges = pd.read_csv(folder / "edges.csv", dtype=text, **options)
    index = pd.Index(nodes["id"], dtype=text)
    ends = [index.get_indexer(edges[end]) for end in ("source", "target")]
    edge_index = torch.from_numpy(np.stack(ends))
    del edges, ends
    edge_index = to_undirected(edge_index, num_nodes=len(nodes))
    return lambda: (nodes["id"], edge_index)


def _measure(reader: Callable[..., Answer], folder: Path, *args: Any) -> tuple[float, int, str]:
    """Seconds, peak bytes, and a digest of the edges that no numbering of nodes changes."""
    with tempfile.TemporaryDirectory() as tiny:  # so that no library is loaded on the clock
        write_files(Path(tiny), 100, 1000, FEATURES)
        reader(Path(tiny), *args)
    peak, (took, answer) = peak_bytes(partial(timed, partial(reader, folder, *args)))
    ids, edge_index = answer()
    source, target = pd.util.hash_array(ids.to_numpy(), categorize=False)[edge_index.numpy()]
    return took, peak, hashlib.sha256(np.sort(3 * source + target)).hexdigest()


def loading(setup: Setup) -> list[Row]:
    nodes = setup.size(2_400_000, 40_000)
    options = SyntheticOptions(nodes, mean_degree=50, num_features=100, num_classes=47)
    cases = [(Source(name, setup.root), edges) for name, edges in PUBLISHED_EDGES.items()]
    cases.append((Source("synthetic", synthetic=options), options.num_edges))
    return [isolated(_load, *case) for case in cases]


def _load(source: Source, edges: int) -> Row:
    load = partial(load_graph, source)
    with tempfile.TemporaryDirectory() as os.environ["D2GCN_CACHE"]:
        peak, (first, graph) = peak_bytes(partial(timed, load))
        found = len(graph.adjacency.indices) // 2
        assert graph.store is not None and 0.999 * edges <= found <= edges
        row = {"graph": source.graph, "nodes": graph.num_nodes, "edges": found}
        row |= {"first load (s)": first, "its peak (MiB)": peak / 2**20}
        return row | {"cached (ms)": 1e3 * seconds(load)}
