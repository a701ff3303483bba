"""Fills the tables of what negatives add with few labels, from the sweeps' trials."""

from pathlib import Path

import pandas as pd

from benchmarks import report
from benchmarks.harness import Row, mean_gain, spread
from docs.generate import ROOT

PATH = ROOT / "docs" / "few_labels.md"
_SWEEPS = "few_labels", "few_labels_large"
_CONTROLS = {"none": "No negatives", "none, decoupled": "No negatives, decoupled"}
_MODELS = _CONTROLS | {"uniform": "Uniform", "DPP": "DPP (the default)"}


def render(results: Path = ROOT / "docs" / "results") -> str:
    """Return the page with its tables computed from the files in the folder ``results``."""
    trials = pd.concat(pd.read_csv(results / f"{name}.csv") for name in _SWEEPS)
    tables = {f"at_{labels}": _table(own) for labels, own in trials.groupby("data.split.per_class")}
    return report.with_tables(PATH.read_text(encoding="utf-8"), tables)


def _table(trials: pd.DataFrame) -> list[Row]:
    rows, gains = [], []
    for graph, own in trials.groupby("graph", sort=False):
        acc = own.pivot(index="data.split.seed", columns="negatives", values="test/acc")
        rivals = {"none": "none", "the better control": acc[list(_CONTROLS)].mean().idxmax()}
        rivals["uniform"] = "uniform"
        gains.append({f"Δ {name}": 100 * (acc["DPP"] - acc[key]) for name, key in rivals.items()})
        scores = {title: spread(acc[key].tolist()) for key, title in _MODELS.items()}
        rows.append({"Graph": graph} | scores | {k: mean_gain([v]) for k, v in gains[-1].items()})
    means = {key: mean_gain([each[key] for each in gains]) for key in gains[0]}
    return [*rows, {"Graph": "Mean"} | means]
