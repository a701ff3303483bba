"""An epoch with per-layer draws beside a DPPy loop, and each rival sampler beside the DPP."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.harness import Row, arguments, report, seconds
from benchmarks.negatives import dppy_loop
from d2gcn_kernels import Features, cosine_kernel, logdet
from d2gcn_pl import D2GCN, GraphDataModule
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.graph import Adjacency, Graph
from d2gcn_pl.negatives import (
    DPPSampler,
    MetropolisSampler,
    PageRankSampler,
    Sampler,
    UniformSampler,
)
from d2gcn_pl.nn.stack import last


class DPPyLoop(DPPSampler):
    """The same pools and kernels, with one call of DPPy for each node."""

    def __init__(self) -> None:
        super().__init__("dfs")
        self.draws: list[tuple[Features, Tensor]] = []

    def sample(self, graph: Adjacency, features: Features, nodes: Tensor, seed: int) -> Tensor:
        _, drawn = dppy_loop(Graph(graph, features.x, torch.empty(0), {}, []), self)
        self.draws.append((features, drawn))
        return drawn

    def check(self, graph: Adjacency) -> None:
        """Two exact draws from one law have the same log-determinant on average."""
        nodes = torch.arange(graph.num_nodes)
        for features, theirs in self.draws:
            ours, sizes = super().sample(graph, features, nodes, 0), theirs.ge(0).sum(1)
            assert torch.equal(ours.ge(0).sum(1), sizes)
            first, second = (
                logdet(cosine_kernel(features, s, sizes), sizes) for s in (ours, theirs)
            )
            gap = first - second
            assert gap.mean().abs() <= 4 * gap.std() / len(gap) ** 0.5


def per_layer_epochs(graph: Graph, trained: int) -> list[Row]:
    """The paper's 5-layer model when new and once trained, as its states set a draw's cost."""
    torch.manual_seed(0)
    paper = {"input_dropout": 0.0, "omega": 1.0, "learn_omega": True, "shared_weights": False}
    model = D2GCN(graph.num_features, 16, graph.num_classes, 5, "plain", **paper)
    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)

    def epoch(data: GraphDataModule, lr: float = 0.0) -> None:
        """At a rate of 0, every timed epoch has the same weights."""
        data.draws.latest = None  # with no trainer to count epochs, the first draw would be kept
        optimizer.param_groups[0]["lr"] = lr
        optimizer.zero_grad()
        (batch,) = data.train_dataloader()
        F.cross_entropy(last(batch.states(model))[batch.rows], batch.y).backward()
        optimizer.step()

    rows, ours = [], GraphDataModule(graph, negatives=DPPSampler("dfs"), per_layer=True)
    for epochs in (0, trained):
        for _ in range(epochs):
            epoch(ours, lr=0.01)
        own, loop = seconds(partial(epoch, ours), repeats=7), DPPyLoop()
        theirs = GraphDataModule(graph, negatives=loop, per_layer=True)
        peer = seconds(partial(epoch, theirs), repeats=1, warmups=0)
        loop.check(graph.adjacency)
        times = {"ours (ms)": own * 1e3, "DPPy (ms)": peer * 1e3, "ratio": peer / own}
        rows.append({"epochs trained": epochs} | times)
    return rows


def draw_times(num_nodes: int) -> list[Row]:
    samplers: dict[str, Sampler] = {
        "DPP, global pool": DPPSampler("global"),
        "DPP, DFS pool": DPPSampler("dfs"),
        "uniform": UniformSampler("global"),
        "uniform, DFS pool": UniformSampler("dfs"),
        "Metropolis-Hastings": MetropolisSampler(),
        "PageRank": PageRankSampler(),
    }
    graph = load_graph(Source("synthetic", synthetic=SyntheticOptions(num_nodes)))
    adjacency, features, nodes = graph.adjacency, Features(graph.x), torch.arange(num_nodes)
    rows: list[Row] = []
    for name, sampler in samplers.items():
        _check(sampler, adjacency, sampler.draw(adjacency, features, 0, range(min(num_nodes, 500))))
        row: Row = {"sampler": name}
        if isinstance(sampler, PageRankSampler):
            row["set-up (s)"] = seconds(partial(sampler.windows, adjacency, nodes), 1, warmups=0)
        row["draw (s)"] = seconds(partial(sampler.draw, adjacency, features, 1), 1, warmups=0)
        rows.append(row)
    fastest_dpp = min(row["draw (s)"] for row in rows[:2])
    return [row | {"over the faster DPP": row["draw (s)"] / fastest_dpp} for row in rows]


def _check(sampler: Sampler, graph: Adjacency, negatives: Adjacency) -> None:
    """The first nodes have the right number of distinct non-neighbours."""
    counts = sampler.counts(graph, torch.arange(negatives.num_nodes)).tolist()
    for node, drawn in enumerate(negatives.indices.split(negatives.degree.tolist())):
        near = {node, *graph.indices[graph.indptr[node] : graph.indptr[node + 1]].tolist()}
        assert len(set(drawn.tolist()) - near) == len(drawn) == counts[node]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=["epoch", "draws"], help="one of the two tables")
    parser.add_argument("--nodes", type=int, default=1_000_000, help="of the generated graph")
    options = parser.parse_args()
    tables = {}
    if options.only != "draws":
        graph = load_graph(Source("CiteSeer", options.root, largest_component=True))
        tables["A 5-layer CiteSeer epoch with per-layer draws"] = per_layer_epochs(graph, 100)
    if options.only != "epoch":
        title = f"{options.nodes:,} generated nodes, mean degree 10, 32 dense features"
        tables[title] = draw_times(options.nodes)
    report(tables, options.json)


if __name__ == "__main__":
    main()
