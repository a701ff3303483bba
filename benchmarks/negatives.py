"""All of a graph's negatives beside a DPPy loop on the same pools, and how the draw scales."""

import time
from functools import partial

import numpy as np
import torch
from dppy.finite_dpps import FiniteDPP

from benchmarks.harness import Row, arguments, peak_bytes, report, seconds
from d2gcn_kernels import Features, cosine_kernel, logdet
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.graph import Graph
from d2gcn_pl.negatives import DPPSampler


def dppy_loop(graph: Graph, sampler: DPPSampler) -> tuple[float, torch.Tensor]:
    """DPPy's time and draws. It gets the pools and their kernels for free."""
    features, random = Features(graph.x), np.random.RandomState(0)
    drawn, spent = torch.full((graph.num_nodes, sampler.max_negatives), -1), 0.0
    for nodes in torch.arange(graph.num_nodes).split(1024):
        pools, sizes, counts = sampler.pools(graph.adjacency, nodes, 0)
        kernels = cosine_kernel(features, pools, sizes).double().numpy()
        start = time.perf_counter()
        subsets = [
            FiniteDPP("likelihood", L=l[:n, :n]).sample_exact_k_dpp(k, random_state=random)
            for l, n, k in zip(kernels, sizes.tolist(), counts.tolist(), strict=True)
        ]
        spent += time.perf_counter() - start
        for node, pool, subset in zip(nodes, pools, subsets, strict=True):
            drawn[node, : len(subset)] = pool[subset]
    return spent, drawn


def against_dppy(name: str, root: str, sampler: DPPSampler) -> Row:
    graph = load_graph(Source(name, root))
    features, nodes = Features(graph.x), torch.arange(graph.num_nodes)
    peer, theirs = dppy_loop(graph, sampler)
    ours, sizes = sampler.sample(graph.adjacency, features, nodes, 0), (theirs >= 0).sum(1)
    assert torch.equal((ours >= 0).sum(1), sizes)
    first, second = (logdet(cosine_kernel(features, s, sizes), sizes) for s in (ours, theirs))
    gap = first - second  # two exact draws from one law: their log-determinants agree on average
    assert gap.mean().abs() < 4 * gap.std() / len(gap) ** 0.5
    own = seconds(partial(sampler.draw, graph.adjacency, features, 0), repeats=15)
    return {
        "graph": name,
        "pool": sampler.pool,
        "ours (ms)": own * 1e3,
        "DPPy (ms)": peer * 1e3,
        "ratio": peer / own,
    }


def scaling(sampler: DPPSampler) -> Row:
    row: Row = {"pool": sampler.pool}
    for size in (100_000, 1_000_000):
        graph = load_graph(Source("synthetic", synthetic=SyntheticOptions(size)))
        draw = partial(sampler.draw, graph.adjacency, Features(graph.x), 0)
        row[f"{size:,} nodes (s)"] = seconds(draw, repeats=3)
    small, large = list(row.values())[1:]
    peak, negatives = peak_bytes(draw)
    output = negatives.indptr.nbytes + negatives.indices.nbytes
    return row | {"ratio": large / small, "beyond inputs and output (MB)": (peak - output) / 1e6}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--graphs", nargs="*", default=["Cora", "CiteSeer", "PubMed"])
    parser.add_argument("--pools", nargs="*", default=["global", "dfs"])
    options = parser.parse_args()
    samplers = [DPPSampler(pool) for pool in options.pools]
    tables = {
        "All negatives": [
            against_dppy(g, options.root, s) for s in samplers for g in options.graphs
        ],
        "Generated graphs, mean degree 10, 32 dense features": [scaling(s) for s in samplers],
    }
    report(tables, options.json)


if __name__ == "__main__":
    main()
