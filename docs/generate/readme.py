"""Fills the README's tables from the recorded results."""

import csv
from decimal import Decimal
from pathlib import Path
from statistics import geometric_mean, mean, stdev

from benchmarks import report
from benchmarks.harness import Row
from benchmarks.targets import EPOCH_GRAPHS
from docs.generate import ROOT

PATH = ROOT / "README.md"


def render(results: Path = ROOT / "docs" / "results") -> str:
    """Return the README with its tables computed from the files in the folder ``results``."""
    tables = {
        "defaults": _defaults(results),
        "tuned": _with_and_without(results / "citation.csv", "Tuned config"),
        "deep": _with_and_without(results / "plain_deep.csv", "8 plain layers"),
        "speed": _speed(report.recorded(results / "benchmarks.json")),
    }
    return report.with_tables(PATH.read_text(encoding="utf-8"), tables)


def _accuracies(path: Path, negatives: str | None = None) -> dict[str, list[Decimal]]:
    """Read each graph's test accuracies in percent, as decimals that round alike everywhere."""
    found: dict[str, list[Decimal]] = {}
    for run in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
        if run["test/acc"] and run.get("negatives") == negatives:
            found.setdefault(run["graph"], []).append(100 * Decimal(run["test/acc"]))
    return found


def _cell(accuracies: list[Decimal]) -> str:
    return f"{mean(accuracies):.1f} ± {stdev(accuracies):.1f}"


def _with_and_without(path: Path, title: str) -> list[Row]:
    dpp, control = _accuracies(path, "DPP"), _accuracies(path, "none")
    return [
        {title: name} | {graph: _cell(runs[graph]) for graph in dpp | control}
        for name, runs in (("with negatives", dpp), ("without negatives", control))
    ]


def _defaults(results: Path) -> list[Row]:
    ours = _accuracies(results / "default_recipe.csv", "DPP")
    control = _accuracies(results / "default_recipe.csv", "none")
    models = {
        "The defaults": ours,
        "The defaults without negatives": control,
        "PyG's 2-layer `GCN`": _accuracies(results / "pyg_gcn.csv"),
    }
    graphs = ours | control
    rows = [
        {"Graph": graph} | {name: _cell(runs[graph]) for name, runs in models.items()}
        for graph in graphs
    ]
    means = {name: mean(mean(runs[graph]) for graph in graphs) for name, runs in models.items()}
    return [*rows, {"Graph": "Mean"} | {name: f"{value:.1f}" for name, value in means.items()}]


def _speed(parts: dict[str, Row]) -> list[Row]:
    def row(part: str, **where: str) -> Row:
        (found,) = [each for each in parts[part]["rows"] if where.items() <= each.items()]
        return found

    tuned = geometric_mean(row("epoch", graph=graph)["ratio to its best"] for graph in EPOCH_GRAPHS)
    draw = row("samplers", sampler="DPP, all non-neighbours")
    pooled = row("negatives", graph="Cora", pool="global")
    measured = {
        "An epoch of `fit`, with the draw and logging (geometric mean over nine graphs)": (
            f"{tuned:.1f}× as fast as PyG's `GCN` with a sparse, cached adjacency matrix"
        ),
        "`fit` on Cora, as a whole process": f"{row('fit')['ratio']:.1f}× as fast as a PyG script",
        "Up to 16 negatives for each of 100,000 nodes, from the default pool, `all`": (
            f"{draw['later (ms)']:,.0f} ms"
        ),
        "Up to 16 negatives for each node of Cora, from `global` pools (not the default)": (
            f"{pooled['ours (ms)']:.1f} ms, {pooled['ratio']:,.0f}× as fast as a loop over DPPy"
        ),
    }
    return [{"Work": work, "Speed": speed} for work, speed in measured.items()]
