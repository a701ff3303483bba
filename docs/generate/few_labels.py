"""Fills the tables of what negatives add with few labels, from the sweeps' trials."""

from pathlib import Path

import pandas as pd

from benchmarks import report
from benchmarks.harness import Row, mean_gain, spread
from docs.generate import ROOT

PATH = ROOT / "docs" / "few_labels.md"
_SWEEPS = "few_labels", "few_labels_large"
_CONTROLS = {"none": "None", "none, decoupled": "None, decoupled"}
_MODELS = _CONTROLS | {"uniform": "Uniform", "DPP": "DPP (the default)"}


def render(results: Path = ROOT / "docs" / "results") -> str:
    """Return the page with its tables computed from the files in the folder ``results``."""
    trials = pd.concat(pd.read_csv(results / f"{name}.csv") for name in _SWEEPS)
    tables = {f"at_{labels}": _table(own) for labels, own in trials.groupby("data.split.per_class")}
    return report.with_tables(PATH.read_text(encoding="utf-8"), tables)


def _table(trials: pd.DataFrame) -> list[Row]:
    """A model is left out unless it has run on every split of every graph."""
    acc = trials.pivot(index=["graph", "data.split.seed"], columns="negatives", values="test/acc")
    acc, rows, gains = acc.dropna(axis=1), [], []
    for graph in trials["graph"].unique():
        own, rivals = acc.loc[graph], {"none": "none"}
        if set(_MODELS) <= set(own):
            rivals |= {"better control": own[list(_CONTROLS)].mean().idxmax(), "uniform": "uniform"}
        gains.append({f"Δ {name}": 100 * (own["DPP"] - own[key]) for name, key in rivals.items()})
        scores = {title: spread(own[key].tolist()) for key, title in _MODELS.items() if key in own}
        rows.append({"Graph": graph} | scores | {k: mean_gain([v]) for k, v in gains[-1].items()})
    means = {key: mean_gain([each[key] for each in gains]) for key in gains[0]}
    return [*rows, {"Graph": "Mean"} | means]
