"""Accuracy against labels spent, for ``suggest`` and for other ways to choose nodes to label.

In each repeat, a random half of the nodes may be labelled and the other half is scored. Every
method trains the default model on all the labels that it has chosen so far, holding none back.
"""

import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from torch_geometric.data import Data

import d2gcn_pl
from benchmarks.harness import Row, Setup, mean_gain
from benchmarks.report import DOCS
from d2gcn_pl.atomic import replacing, write_text
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.graph import UNLABELLED, Graph
from d2gcn_pl.inference.suggest.embedding import embed
from d2gcn_pl.runs.length import FEWEST_EPOCHS
from d2gcn_pl.search.comparison import Estimate

REPEATS = {"Cora": 10, "CiteSeer": 10, "PubMed": 5, "Photo": 5, "CS": 5, "lastfm_asia": 5}
BUDGETS = 3, 5, 10, 20  # labels a class, after each round
RESULTS, PLOT = DOCS / "results" / "labelling.csv", DOCS / "results" / "labelling.png"
UNFINISHED = DOCS.parent / "runs" / "labelling.csv"
_SETTINGS = {
    "config": DOCS.parent / "configs" / "quiet.yaml",
    "data.split.train": 1,
    "data.split.val": 0,
    "trainer.max_epochs": FEWEST_EPOCHS,  # the default up to 10 labels a class
    "trainer.enable_progress_bar": False,
}


def accuracy(setup: Setup) -> list[Row]:
    """A run that is interrupted goes on from its last finished repeat."""
    if setup.quick:
        repeat = Repeat(setup.graph("synthetic"), 0, {"trainer.max_epochs": 2})
        return comparisons(pd.DataFrame(repeat.rows()).assign(graph="synthetic"))
    rows = pd.read_csv(UNFINISHED).to_dict("records") if UNFINISHED.exists() else []
    for name in setup.available(*REPEATS):
        graph, done = setup.graph(name), {row["seed"] for row in rows if row["graph"] == name}
        for seed in sorted(set(range(1, REPEATS[name] + 1)) - done):  # tuning used seed 0
            rows += [{"graph": name} | row for row in Repeat(graph, seed).rows()]
            write_text(UNFINISHED, pd.DataFrame(rows).to_csv(index=False))
    plot(results := pd.DataFrame(rows))
    UNFINISHED.replace(RESULTS)
    return comparisons(results)


class Repeat:
    """One random halving of a graph, which all the methods share."""

    def __init__(self, graph: Graph, seed: int, settings: Row | None = None) -> None:
        self.graph, self.seed = graph, seed
        self.settings = _SETTINGS | {"seed_everything": seed} | (settings or {})
        order = np.random.default_rng(seed).permutation(graph.num_nodes)
        self.pool, self.test = np.array_split(order, 2)

    def rows(self) -> list[Row]:
        rows, models = [], {}
        methods = {
            "suggest": self.suggested,
            "random": self.random,
            "least margin": self.least_margin,
            "k-means medoids": self.medoids,
        }
        for method, choose in methods.items():
            nodes, model = np.empty(0, np.int64), None
            for budget in BUDGETS[:1] if choose == self.medoids else BUDGETS:
                count = budget * self.graph.num_classes - len(nodes)
                nodes = np.r_[nodes, choose(nodes, count, model)]
                if (key := nodes.tobytes()) not in models:  # least margin starts as random does
                    models[key] = self.fit(nodes)
                model, score = models[key]
                rows.append({"seed": self.seed, "method": method, "budget": budget, "acc": score})
        return rows

    def labelled(self, nodes: np.ndarray) -> Data:
        """The graph as a user has it, who knows only these nodes' labels and classes."""
        y = torch.full_like(self.graph.y, UNLABELLED)
        y[nodes] = self.graph.y[nodes].unique(return_inverse=True)[1]
        return Data(self.graph.x, self.graph.adjacency.edge_index(), y=y)

    def fit(self, nodes: np.ndarray) -> tuple[d2gcn_pl.Model, float]:
        """A model of these nodes' labels, and its test accuracy."""
        with tempfile.TemporaryDirectory() as run:
            settings = self.settings | {"trainer.default_root_dir": run}
            model = d2gcn_pl.fit(self.labelled(nodes), settings)
        y, numbers = self.graph.y, model.predict(nodes=self.test)["label"].astype(int).tolist()
        is_right = y[nodes].unique()[numbers] == y[self.test]
        return model, round(100 * float(is_right.double().mean()), 3)

    def suggested(self, nodes: np.ndarray, count: int, model: d2gcn_pl.Model | None) -> np.ndarray:
        allowed = torch.from_numpy(np.isin(np.arange(self.graph.num_nodes), self.pool))
        graph = replace(load_graph(Source(self.labelled(nodes))), target_nodes=allowed)
        return d2gcn_pl.suggest(graph, count, model)["id"].to_numpy(np.int64)

    def random(self, nodes: np.ndarray, count: int, model: d2gcn_pl.Model | None) -> np.ndarray:
        return self.pool[len(nodes) : len(nodes) + count]

    def least_margin(
        self, nodes: np.ndarray, count: int, model: d2gcn_pl.Model | None
    ) -> np.ndarray:
        if model is None:
            return self.random(nodes, count, model)
        free = np.setdiff1d(self.pool, nodes)
        ordered = np.sort(model.predict(nodes=free).filter(regex="^p_").to_numpy())
        return free[np.argsort(ordered[:, -1] - ordered[:, -2], kind="stable")[:count]]

    def medoids(self, nodes: np.ndarray, count: int, model: d2gcn_pl.Model | None) -> np.ndarray:
        """The node nearest to each cluster's centre, in the embeddings that ``suggest`` uses."""
        points = embed(self.graph)[self.pool].numpy()
        distances = KMeans(count, n_init=10, random_state=self.seed).fit_transform(points)
        distances[distances > distances.min(1, keepdims=True)] = np.inf
        return self.pool[distances.argmin(0)]


def comparisons(results: pd.DataFrame) -> list[Row]:
    """How many points ``suggest`` gains on each graph, paired by repeat, with 95% intervals."""
    acc = results.pivot(index=["graph", "seed"], columns=["method", "budget"], values="acc")
    ours, first = acc["suggest"], BUDGETS[0]
    gains = {
        f"over random, at {first}": ours[first] - acc["random", first],
        f"over medoids, at {first}": ours[first] - acc["k-means medoids", first],
        **{
            f"at {half}, over random at {2 * half}": ours[half] - acc["random", 2 * half]
            for half in BUDGETS
            if 2 * half in BUDGETS
        },
        "over least margin, later rounds": (ours - acc["least margin"])
        .drop(columns=first)
        .mean(axis=1),
    }
    rows = [
        {"graph": name, f"accuracy at {first}": ours[first][name].mean()}
        | {title: mean_gain([gain[name]]) for title, gain in gains.items()}
        for name in results["graph"].unique()
    ]
    means = {
        title: mean_gain([gain[row["graph"]] for row in rows]) for title, gain in gains.items()
    }
    return [*rows, {"graph": "mean"} | means]


def plot(results: pd.DataFrame) -> None:
    """A panel for each graph, with the 95% interval of each mean."""
    figure = Figure((10, 5.6), 90, layout="constrained")
    for place, (name, own) in enumerate(results.groupby("graph", sort=False), 1):
        axes = figure.add_subplot(2, 3, place, title=name, xticks=BUDGETS)
        for marker, (method, rows) in zip("os^D", own.groupby("method", sort=False), strict=True):
            points = {at: Estimate.of(acc.tolist()) for at, acc in rows.groupby("budget")["acc"]}
            means, margins = zip(*((p.mean, p.margin) for p in points.values()), strict=True)
            axes.errorbar(list(points), means, margins, marker=marker, label=method, elinewidth=0.8)
        axes.grid(axis="y", alpha=0.3)
    figure.supxlabel("Labels spent, for each class")
    figure.supylabel("Test accuracy (%)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    with replacing(PLOT) as scratch:
        figure.savefig(scratch)
