"""Time and peak memory of reading a graph with text ids from CSV, against pandas and PyG.

Each reader runs in a process of its own. Importing libraries counts for neither time nor memory.
"""

import hashlib
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from pyarrow import csv
from torch import Tensor
from torch_geometric.utils import to_undirected

import d2gcn_pl.data.files.build
import d2gcn_pl.data.files.formats  # noqa: F401 (so that no import is timed)
from benchmarks import harness
from d2gcn_pl.data.files import FileOptions, read_files
from d2gcn_pl.data.splits import SplitOptions

FEATURES = ["f0", "f1", "f2", "f3"]
Answer = Callable[
    [], tuple[Any, Tensor]
]  # gives the ids and edge_index, once the clock has stopped


def write_graph(folder: Path, num_nodes: int, num_edges: int) -> None:
    """Nodes and edges in random order, with no self-loops."""
    rng = np.random.default_rng(0)
    ids = pa.array([f"user-{n:x}" for n in rng.choice(2**32, num_nodes, replace=False)])
    nodes = {"id": ids, "label": pa.array(list("abcde")).take(rng.integers(5, size=num_nodes))}
    nodes |= {name: rng.normal(size=num_nodes).round(4) for name in FEATURES}
    source = rng.integers(num_nodes, size=num_edges)
    target = (source + rng.integers(1, num_nodes, size=num_edges)) % num_nodes
    edges = {"source": ids.take(source), "target": ids.take(target)}
    for name, columns in (("nodes.csv", nodes), ("edges.csv", edges)):
        csv.write_csv(pa.table(columns), folder / name, csv.WriteOptions(quoting_style="none"))


def ours(folder: Path) -> Answer:
    """Also checks every cell, orders the nodes, scales the features and makes the split."""
    graph = read_files(folder, FileOptions(), SplitOptions())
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


def measure(reader: Callable[..., Answer], *args: Any) -> tuple[float, float, str]:
    """Seconds, peak MiB, and a digest of the edges that no numbering of nodes changes."""
    before, start = _mebibytes("VmRSS"), time.perf_counter()
    answer = reader(*args)
    seconds, peak = time.perf_counter() - start, _mebibytes("VmHWM") - before
    ids, edge_index = answer()
    source, target = pd.util.hash_array(ids.to_numpy(), categorize=False)[edge_index.numpy()]
    return seconds, peak, hashlib.sha256(np.sort(3 * source + target)).hexdigest()


def _mebibytes(field: str) -> float:
    """From Linux's account of this process."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--edges", type=int, default=10_000_000)
    args = parser.parse_args()
    readers = {
        "d2gcn_pl": (ours,),
        "pandas (C engine) and PyG": (with_pandas, "c", object),
        "pandas (pyarrow engine) and PyG": (with_pandas, "pyarrow", str),
    }
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        write_graph(Path(folder), args.nodes, args.edges)
        results = {
            name: pool.submit(measure, reader, Path(folder), *rest).result()
            for name, (reader, *rest) in readers.items()
        }
    if len({digest for _, _, digest in results.values()}) != 1:
        raise SystemExit("The readers disagree about the edges.")
    base = results["d2gcn_pl"][0]
    rows = [
        {"reader": name, "seconds": seconds, "times ours": seconds / base, "peak MiB": peak}
        for name, (seconds, peak, _) in results.items()
    ]
    harness.report({f"{args.nodes:,} nodes and {args.edges:,} edges from CSV": rows}, args.json)


if __name__ == "__main__":
    main()
