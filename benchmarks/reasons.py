"""Whether ``explain`` finds planted causes, and whether its reasons carry a real prediction."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import d2gcn_pl
from benchmarks.harness import Row, Setup
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.explain.reasons import NEARBY, NEIGHBOUR, OWN

CAUSES = "a number", "a category", "a word", "a neighbour", "a sender"
MODELS: dict[str, Row] = {"default": {}, "no negatives": {"data.negatives": None}}
_QUIET = {"trainer.logger": False, "trainer.enable_progress_bar": False}
_REMOVED = 3


def planted(setup: Setup, models: dict[str, Row] = MODELS) -> list[Row]:
    """The share of the test nodes with a cause that have it among their top three reasons."""
    rows = []
    for cause in CAUSES:
        row: Row = {"cause": cause}
        for title, settings in models.items():
            shares = []
            for seed in range(setup.size(3, 1)):
                with tempfile.TemporaryDirectory() as folder:
                    truth = plant(cause, Path(folder), setup.size(1000, 300), seed)
                    model = _fit(
                        folder, settings | {"trainer.max_epochs": setup.size(100, 2)}, seed
                    )
                    shares.append(found_share(model, truth, setup.size(15, 2)))
            row[f"{title} (%)"] = _spread(100 * np.array(shares), ".0f")
        rows.append(row)
    return rows


def planted_for_trees(setup: Setup) -> list[Row]:
    return planted(setup, {"trees": {"model.stack": "trees"}})


def plant(cause: str, folder: Path, size: int, seed: int) -> dict[str, tuple[str, str]]:
    """Write a random graph in which one input decides each label, among many that do not.

    Returns:
        For each node that is labelled ``yes``, the kind and the name of the reason.
    """
    random, ids = np.random.default_rng(seed), np.array([f"n{node}" for node in range(size)])
    nodes = pd.DataFrame({f"noise_{each}": random.normal(size=size) for each in range(8)})
    nodes["amount"], nodes["region"] = random.normal(size=size), random.choice(list("ABCDE"), size)
    words = random.choice([f"word{each}" for each in range(60)], (size, 6))
    words[:, 0] = np.where(random.random(size) < 0.25, "refund", words[:, 0])
    nodes["note"], nodes["blocked"] = list(map(" ".join, words)), np.arange(size) < size // 20
    others = np.flatnonzero(~nodes["blocked"])
    edges = random.choice(others, (2 * size, 2))
    # No node has two blocked neighbours, so that each label has one cause.
    linked = random.permutation(others)[: size // 2]
    pairs = np.c_[random.integers(size // 20, size=len(linked)), linked]
    half = len(pairs) // 2
    if cause == "a sender":  # and as many nodes only send to a blocked node
        edges = np.r_[edges, pairs[half:, ::-1]]
    edges = np.r_[edges, pairs[:half]]
    if cause == "a neighbour":
        edges = np.r_[edges, edges[:, ::-1]]
    own = {
        "a number": ("amount", nodes["amount"] > 0.5),
        "a category": ("region", nodes["region"] == "A"),
        "a word": ("note: refund", words[:, 0] == "refund"),
    }
    if cause in own:
        truth = dict.fromkeys(ids[np.asarray(own[cause][1])], (OWN, own[cause][0]))
    else:
        truth = {ids[node]: (NEIGHBOUR, ids[source]) for source, node in pairs[:half]}
    nodes["id"], nodes["label"] = ids, np.where(np.isin(ids, list(truth)), "yes", "no")
    nodes.astype({"blocked": int}).to_csv(folder / "nodes.csv", index=False)
    table = pd.DataFrame(ids[edges], columns=["source", "target"])
    table.assign(fee=random.random(len(table))).to_csv(folder / "edges.csv", index=False)
    return truth


def found_share(model: d2gcn_pl.Model, truth: dict[str, tuple[str, str]], count: int) -> float:
    """Nodes that the model gets wrong count too."""
    nodes = model.predict(nodes=list(truth)).query("split == 'test'")["id"][:count]
    top = model.explain(nodes, label="yes", top=3).query("rank <= 3 and effect > 0")
    return sum(truth[row.id] == (row.kind, row.reason) for row in top.itertuples()) / len(nodes)


def removal(setup: Setup) -> list[Row]:
    """How far the predicted class's probability falls, once three reasons are edited out."""
    graph, rows = setup.graph("Cora"), []
    for title, settings in MODELS.items():
        seeds = range(setup.size(3, 1))
        settings = settings | {"trainer.max_epochs": setup.size(200, 2)}
        falls = pd.DataFrame(
            {"seed": seed} | row
            for seed in seeds
            for row in _falls(_fit(graph, settings, seed), graph, setup.size(30, 2), seed)
        )
        for removed, own in falls.groupby("removed", sort=False):
            means = own.groupby("seed")[["top", "random"]].mean()
            rows.append(
                {"model": title, "removed": removed}
                | {f"fall, {name}": _spread(means[name], ".3f") for name in means}
                | {"ratio": float(means["top"].mean() / means["random"].mean())}
            )
    return rows


def _falls(model: d2gcn_pl.Model, graph: Graph, count: int, seed: int) -> Iterator[Row]:
    """Random reasons are of the same kinds: own words, direct neighbours, or their words."""
    random, lists, x = np.random.default_rng(seed), graph.adjacency, graph.x.to_dense()
    nodes = random.choice(graph.splits["test"].numpy(), count, replace=False)

    def words(nodes: list[int]) -> list[str]:
        return [f"feature {word}" for word in x[nodes].any(0).nonzero()[:, 0].tolist()]

    for node, table in model.explain(nodes).query("effect > 0").groupby("id"):
        adjacent = lists.indices[lists.indptr[int(node)] : lists.indptr[int(node) + 1]].tolist()
        pools = {OWN: words([int(node)]), NEARBY: words(adjacent), NEIGHBOUR: adjacent}
        fall = _editor(model, graph, int(node), table.iloc[0])
        for removed, kinds in (("any reasons", list(pools)), ("own words", [OWN])):
            top = table[table["kind"].isin(kinds)][:_REMOVED]
            drawn = [
                (kind, str(reason))
                for kind, number in top["kind"].value_counts().items()
                for reason in random.permutation(pools[kind])[:number]
            ]
            strongest = list(zip(top["kind"], top["reason"], strict=True))
            yield {"removed": removed, "top": fall(strongest), "random": fall(drawn)}


def _editor(
    model: d2gcn_pl.Model, graph: Graph, node: int, first: pd.Series
) -> Callable[[list[tuple[str, str]]], float]:
    """Deletes words from the data, and predicts again. It shares no code with ``explain``."""
    rows = np.repeat(np.arange(graph.num_nodes), graph.x.crow_indices().diff().numpy())
    columns = graph.x.col_indices().numpy()

    def fall(reasons: list[tuple[str, str]]) -> float:
        x = graph.x.clone()
        for kind, reason in reasons:
            number = int(reason.split()[-1])
            of_word = (columns == number) & ((rows == node) == (kind == OWN))
            x.values().numpy()[rows == number if kind == NEIGHBOUR else of_word] = 0
        left = model.predict(replace(graph, x=x), [node])[f"p_{first['label']}"][0]
        return float(first["prediction"] - left)

    return fall


def _fit(graph: object, settings: Row, seed: int) -> d2gcn_pl.Model:
    with tempfile.TemporaryDirectory() as run:
        own = {"seed_everything": seed, "trainer.default_root_dir": run}
        return d2gcn_pl.fit(graph, _QUIET | own | settings)


def _spread(values: np.ndarray, form: str) -> str:
    return f"{np.mean(values):{form}} ± {np.std(values, ddof=len(values) > 1):{form}}"
