"""Test accuracy of ``fit --init_from`` on a graph that has grown, beside a fresh run's."""

import statistics
import tempfile
from pathlib import Path

import torch
from torch_geometric.data import Data
from torch_geometric.utils import index_to_mask

import d2gcn_pl
from benchmarks.harness import Row, Setup
from d2gcn_pl.graph import Graph

GRAPHS = "Cora", "CiteSeer", "chameleon_filtered"
GROWTH, SEEDS = 0.05, 3
_QUIET = {"model.diagnose_every": 0, "trainer.logger": False, "trainer.enable_progress_bar": False}


def accuracy(setup: Setup) -> list[Row]:
    rows = []
    for name in setup.size(GRAPHS, ("synthetic",)):
        graph, limit = setup.graph(name), setup.size({}, {"trainer.max_epochs": 6})
        repeats = [repeat(graph, seed, limit) for seed in range(setup.size(SEEDS, 2))]
        columns = {key: [each[key] for each in repeats] for key in repeats[0]}
        rows.append({"graph": name} | {key: _spread(key, each) for key, each in columns.items()})
    return rows


def repeat(graph: Graph, seed: int, settings: Row) -> Row:
    """All of these runs but the earlier one have the same graph and the same split."""
    earlier, grown = before_and_after(graph, seed)
    with tempfile.TemporaryDirectory() as folder:

        def fit(data: Data, run: str, changes: Row) -> Row:
            own = {"seed_everything": seed, "trainer.default_root_dir": Path(folder, run)}
            model = d2gcn_pl.fit(data, _QUIET | settings | own | changes)
            is_test = model.predict()["split"] == "test"
            assert is_test.tolist() == data.test_mask.tolist(), "The test nodes differ."
            return model.metrics | {"score": 100 * model.metrics["test/acc"]}

        fit(earlier, "earlier", {})
        fresh, start = fit(grown, "fresh", {}), {"init_from": Path(folder, "earlier")}
        epochs, best = fresh["epochs"], fresh["best_epoch"] + 1
        short, long = ({"trainer.max_epochs": max(count // 3, 1)} for count in (best, epochs))
        runs = {
            "fresh, ⅓ of best": fit(grown, "cut", short),
            "init_from, ⅓ of best": fit(grown, "warm", start | short),
            "init_from, ⅓ of epochs": fit(grown, "warm", start | long),  # which resumes that
        }
    gains = {name: run["score"] - fresh["score"] for name, run in runs.items()}
    return {"epochs": epochs, "best epoch": best, "fresh": fresh["score"]} | gains


def before_and_after(graph: Graph, seed: int) -> tuple[Data, Data]:
    """The graph without some random nodes, and with those nodes added at the end."""
    count = graph.num_nodes
    masks = {f"{part}_mask": index_to_mask(nodes, count) for part, nodes in graph.splits.items()}
    whole = Data(graph.x.to_dense(), graph.adjacency.edge_index(), y=graph.y, **masks)
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    return whole.subgraph(order[: round(count / (1 + GROWTH))]), whole.subgraph(order)


def _spread(column: str, values: list[float]) -> str:
    mean, deviation = statistics.mean(values), statistics.stdev(values)
    if column in ("epochs", "best epoch"):
        return f"{mean:.0f} ± {deviation:.0f}"
    return f"{mean:{'' if column == 'fresh' else '+'}.1f} ± {deviation:.1f}"
