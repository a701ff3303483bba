"""All of a graph's negatives, beside a DPPy loop on the same pools."""

from functools import partial

import numpy as np
import torch
from dppy.finite_dpps import FiniteDPP
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch_geometric.nn import GCN

from benchmarks.harness import Row, Setup, seconds, timed, versus
from benchmarks.samplers import MAX_NEGATIVES
from benchmarks.targets import CITATION_GRAPHS
from d2gcn_kernels import Features, cosine_kernel
from d2gcn_pl import mad
from d2gcn_pl.graph import Adjacency, Graph
from d2gcn_pl.negatives import DPPSampler

SAMPLED_POOLS = 400


def from_features(setup: Setup) -> list[Row]:
    names = setup.size((*CITATION_GRAPHS, "Photo", "tolokers", "github_musae"), ("Cora",))
    rows = []
    for name in setup.available(*names):
        graph = setup.graph(name)
        for pool in ("global", "dfs") if name in CITATION_GRAPHS else ("global",):
            sampler = DPPSampler(pool, max_negatives=MAX_NEGATIVES)
            times = against_dppy(graph.adjacency, graph.x, sampler)
            rows.append({"graph": name, "pool": pool} | times)
    return rows


def from_hidden_states(setup: Setup) -> list[Row]:
    rows = []
    for name in setup.size(CITATION_GRAPHS, ("Cora",)):
        graph = setup.graph(name)
        for width in (16, 64, 128):
            x = smooth_states(graph, width)
            sampler = DPPSampler("global", max_negatives=MAX_NEGATIVES)
            times = against_dppy(graph.adjacency, x, sampler)
            rows.append({"graph": name, "width": width, "MAD": mad(x)} | times)
    return rows


@torch.no_grad()
def smooth_states(graph: Graph, width: int) -> Tensor:
    """What the fifth layer of a new GCN is given."""
    torch.manual_seed(0)
    return GCN(graph.num_features, width, 4)(graph.x, graph.adjacency.edge_index()).relu()


def against_dppy(graph: Adjacency, x: Tensor, sampler: DPPSampler) -> Row:
    """DPPy is handed a random sample of the pools with their kernels, and its time is scaled up."""
    features, random = Features(x), np.random.RandomState(0)
    nodes = torch.from_numpy(random.choice(graph.num_nodes, SAMPLED_POOLS, replace=False))
    pools, sizes, counts = sampler.pools(graph, nodes, 0)
    kernels = cosine_kernel(features, pools, sizes).double().numpy()
    kernels = [l[:n, :n] for l, n in zip(kernels, sizes.tolist(), strict=True)]

    def loop(count: int) -> list[list[int]]:
        return [
            FiniteDPP("likelihood", L=l).sample_exact_k_dpp(k, random_state=random)
            for l, k in zip(kernels[:count], counts[:count].tolist(), strict=True)
        ]

    loop(10)
    took, theirs = timed(partial(loop, SAMPLED_POOLS))
    with threadpool_limits(1, "blas"):  # which can be faster on matrices this small
        took = min(took, timed(partial(loop, SAMPLED_POOLS))[0])
    drawn = sampler.sample(graph, features, nodes, 0)
    ours = [np.flatnonzero(np.isin(p, d[d >= 0])) for p, d in zip(pools, drawn, strict=True)]
    _check_same_law(kernels, ours, theirs)
    own = seconds(lambda: sampler.draw(graph, Features(x), 0))
    return versus(own, DPPy=took * graph.num_nodes / SAMPLED_POOLS)


def _check_same_law(kernels: list[np.ndarray], ours: list, theirs: list) -> None:
    """Two exact draws from one law have one size, and one log-determinant on average."""
    assert list(map(len, ours)) == list(map(len, theirs))
    first, second = (
        np.array(
            [np.linalg.slogdet(l[np.ix_(s, s)])[1] for l, s in zip(kernels, sets, strict=True)]
        )
        for sets in (ours, theirs)
    )
    gap = first - second
    assert abs(gap.mean()) <= 4 * gap.std() / len(gap) ** 0.5, "The draws disagree with DPPy's."
