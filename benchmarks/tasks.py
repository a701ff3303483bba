"""The defaults on graphs as users bring them, beside gradient-boosted trees.

Runs are kept under ``runs/benchmarks``, so an interrupted part goes on where it stopped. Delete
that folder after a change to the code.
"""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import metrics
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.multioutput import MultiOutputClassifier
from sklearn.preprocessing import normalize

import d2gcn_pl
from benchmarks import baseline
from benchmarks.harness import Row, Setup, spread
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.graph import Graph

METRICS = {
    "bank": "average_precision",
    "amlsim": "roc_auc",
    "bitcoin_otc": "roc_auc",
    "cora_text": "acc",
    "us_county": "r2",
    "acm": "acc",
    "blog_groups": "average_precision",
}
RUNS = Path("runs", "benchmarks")
_TREE_COLUMNS = 128


def accuracy(setup: Setup) -> list[Row]:
    rows, seeds = [], range(10, setup.size(15, 12))  # tuning used lower seeds
    for name in setup.size(list(METRICS), ["us_county"]):
        folder, metric = Path(setup.root or ".", "tasks", name), METRICS[name]
        ours = [_fit(setup, folder, seed) for seed in seeds]
        control = [_fit(setup, folder, seed, negatives=False) for seed in seeds]
        graph = load_graph(Source(str(folder)))
        peers = {"trees": spread([_trees(graph, metric, seed) for seed in seeds])}
        if graph.task == "classes":
            peers["GCN"] = spread([baseline.score(graph, seed)[f"test/{metric}"] for seed in seeds])
        for key in (metric, "rare_f1") if name == "bank" else (metric,):
            row = {"graph": name, "metric": f"`{key}`"}
            for side, runs in {"defaults": ours, "without negatives": control}.items():
                row[side] = spread([run[f"test/{key}"] for run in runs])
            rows.append(row | peers if key == metric else row)
    return rows


def noise(setup: Setup) -> list[Row]:
    """What a direction or a column that means nothing costs, on an undirected graph."""
    rows, seeds = [], range(10, setup.size(15, 12))
    for name, metric in setup.size({"Cora": "acc", "us_county": "r2"}, {"us_county": "r2"}).items():
        row = {"graph": name, "metric": f"`{metric}`"}
        for change, apply in _CHANGES.items():
            with tempfile.TemporaryDirectory() as temporary:
                folder = Path(temporary, f"{name}, {change}")
                folder.mkdir()
                nodes, edges = _tables(setup, name)
                apply(nodes, edges, np.random.default_rng(0))
                nodes.to_csv(folder / "nodes.csv", index=False)
                edges.to_csv(folder / "edges.csv", index=False)
                row[change] = spread(
                    [_fit(setup, folder, seed)[f"test/{metric}"] for seed in seeds]
                )
        rows.append(row)
    return rows


def _reverse_half(nodes: pd.DataFrame, edges: pd.DataFrame, rng: np.random.Generator) -> None:
    turned = rng.random(len(edges)) < 0.5
    edges.loc[turned, ["source", "target"]] = edges.loc[turned, ["target", "source"]].to_numpy()


_CHANGES: dict[str, Callable[[pd.DataFrame, pd.DataFrame, np.random.Generator], None]] = {
    "unchanged": lambda nodes, edges, rng: None,
    "half reversed": _reverse_half,
    "noise on nodes": lambda nodes, edges, rng: nodes.insert(1, "z", rng.normal(size=len(nodes))),
    "noise on edges": lambda nodes, edges, rng: edges.insert(2, "z", rng.normal(size=len(edges))),
}


def _tables(setup: Setup, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A graph's nodes and edges. Each edge is listed once, with the smaller id first."""
    if name in METRICS:
        folder = Path(setup.root or ".", "tasks", name)
        nodes, edges = (
            pd.read_csv(folder / f"{part}.csv", dtype=str) for part in ("nodes", "edges")
        )
        return nodes, edges
    graph = setup.graph(name)
    split = np.full(graph.num_nodes, "", object)
    for part, members in graph.splits.items():
        split[members.numpy()] = part
    words = pd.DataFrame((graph.x.to_dense() > 0).int().numpy()).add_prefix("word_")
    known = pd.DataFrame({"id": words.index, "label": graph.y.numpy(), "split": split})
    edges = pd.DataFrame(graph.adjacency.edge_index().T.numpy(), columns=["source", "target"])
    return known.join(words), edges.query("source < target").reset_index(drop=True)


def _fit(setup: Setup, folder: Path, seed: int, negatives: bool = True) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as temporary:
        run = Path(setup.size(RUNS, temporary), folder.name, f"negatives {negatives}, seed {seed}")
        if not (run / "metrics.json").exists():
            settings = {"seed_everything": seed, "trainer.default_root_dir": str(run)}
            settings |= {"trainer.enable_progress_bar": False}
            settings |= {} if negatives else {"data.negatives": None}
            d2gcn_pl.fit(folder, settings | setup.size({}, {"trainer.max_epochs": 2}))
        return json.loads((run / "metrics.json").read_bytes())


def _trees(graph: Graph, metric: str, seed: int) -> float:
    """The trees get our features, edge summaries included, and their one- and two-hop means."""
    x = graph.x.to_dense().numpy()
    if x.shape[1] > _TREE_COLUMNS * 4:
        x = TruncatedSVD(_TREE_COLUMNS, random_state=seed).fit_transform(sp.csr_array(x))
    mean = normalize(graph.adjacency.to_scipy(np.ones(len(graph.adjacency.indices))), "l1")
    x, y = np.hstack([x, near := mean @ x, mean @ near]), graph.y.numpy()
    train, test = graph.splits["train"].numpy(), graph.splits["test"].numpy()
    if graph.task == "regression":
        model = HistGradientBoostingRegressor(random_state=seed).fit(x[train], y[train])
        return metrics.r2_score(y[test], model.predict(x[test]))
    model = HistGradientBoostingClassifier(random_state=seed, early_stopping=len(train) > 1000)
    if graph.task == "multilabel":
        each = MultiOutputClassifier(model).fit(x[train], y[train]).predict_proba(x[test])
        return metrics.average_precision_score(y[test], np.stack(each)[..., 1].T)
    probabilities = model.fit(x[train], y[train]).predict_proba(x[test])
    if metric == "acc":
        return metrics.accuracy_score(y[test], probabilities.argmax(1))
    rare = np.bincount(y[train]).argmin()
    score = getattr(metrics, f"{metric}_score")
    return score(y[test] == rare, probabilities[:, rare])
