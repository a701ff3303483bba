"""A sweep's report: a CSV file, Markdown tables, a plot, and hyperparameters for TensorBoard."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import yaml
from pyarrow import csv
from pytorch_lightning.loggers import TensorBoardLogger

from d2gcn_pl.atomic import replacing, write_text
from d2gcn_pl.data.predictions import inert
from d2gcn_pl.errors import InputError
from d2gcn_pl.runs.folder import RunFolder
from d2gcn_pl.search.comparison import Repeat, Result, compare, selection_metric, usual_metric
from d2gcn_pl.search.grid import Sweep
from d2gcn_pl.search.markdown import tables
from d2gcn_pl.search.trials import Plan


def write_report(sweep: Sweep, plan: Plan, output: Path) -> str:
    """Write the report on the trials that have finished so far, and return its tables."""
    from d2gcn_pl.search.plot import write_plot  # imported late, as workers do not need Matplotlib

    statuses: list[str] = [trial.status for _, trial in plan]
    metrics = [
        trial.metrics() if status == "finished" else {}
        for (_, trial), status in zip(plan, statuses, strict=True)
    ]
    results = _pool(sweep, plan, metrics)
    if sweep.metrics == ["test/acc"]:  # the default, which only classes have
        sweep = replace(sweep, metrics=[f"test/{usual_metric(results)}"])
    _write_csv(sweep, plan, statuses, metrics, output)
    panels = compare(sweep, results)
    text = tables(sweep, panels)
    write_text(output / f"{sweep.name}.md", text)
    write_plot(sweep, panels, output / f"{sweep.name}.png")
    logged = [*dict.fromkeys(map(selection_metric, panels.values())), *sweep.metrics]
    _write_hyperparameters(results, logged, output / "tensorboard" / sweep.name)
    return text


def _pool(sweep: Sweep, plan: Plan, metrics: list[dict[str, float]]) -> list[Result]:
    """Group the trials that differ only in their split and seed.

    Splits that hold the same nodes count as one, or they would narrow the intervals. That happens
    when ``data.split.seed`` varies on a graph that keeps its official split.
    """
    results: dict[tuple[str, ...], Result] = {}
    splits: dict[tuple[Result, int], tuple[str, ...]] = {}
    for (cell, trial), measured in zip(plan, metrics, strict=True):
        labels = {axis: cell.labels[axis] for axis in sweep.axes}
        if (key := tuple(labels.values())) not in results:
            results[key] = Result(labels, _monitor(trial.config))
        result, split = results[key], tuple(cell.labels[axis] for axis in sweep.split_axes)
        if measured and result.monitor is None:
            result.monitor = _monitor(RunFolder(trial.folder).resolved)
        repeat = Repeat(splits.setdefault((result, trial.fingerprint), split), trial.seed)
        result.trials[repeat] = result.trials.get(repeat) or measured
    return list(results.values())


def _monitor(settings: Path) -> str | None:
    return yaml.safe_load(settings.read_text(encoding="utf-8"))["model"]["monitor"]


def _metric_columns(sweep: Sweep, metrics: list[dict[str, float]]) -> list[str]:
    """Return the overall validation and test metrics, and any others that the sweep asks for."""
    known = dict.fromkeys(name for measured in metrics for name in measured)
    overall = [name for name in known if name.count("/") == 1]  # not those of a class or layer
    if known and (unknown := [name for name in sweep.metrics if name not in known]):
        raise InputError(
            f"No trial of the sweep {sweep.name} measured {unknown[0]}; set its metrics to some of "
            f"{overall}, and run it again. The finished trials are kept."
        )
    return list(dict.fromkeys([*overall, *sweep.metrics]))


def _write_csv(
    sweep: Sweep, plan: Plan, statuses: list[str], metrics: list[dict[str, float]], output: Path
) -> None:
    """Write a row for each trial, with its option on every axis, including its split."""
    axes, columns = list(sweep.cells[0].labels), _metric_columns(sweep, metrics)
    arrays = [inert(pa.array([cell.labels[axis] for cell, _ in plan])) for axis in axes]
    arrays += [
        [trial.seed for _, trial in plan],
        statuses,
        [trial.folder.relative_to(output).as_posix() for _, trial in plan],
        *(pa.array([row.get(name) for row in metrics], pa.float32()) for name in columns),
    ]
    names = inert(pa.array([*axes, "seed", "status", "folder", *columns]))
    with replacing(output / f"{sweep.name}.csv") as scratch:
        csv.write_csv(pa.table(arrays, names.to_pylist()), scratch)


def _write_hyperparameters(results: list[Result], metrics: list[str], folder: Path) -> None:
    """Write a TensorBoard run for each setting, with its labels and the means of ``metrics``."""
    for earlier in folder.glob("cell-*/events.out.tfevents.*"):
        earlier.unlink()
    for number, result in enumerate(results):
        estimates = {name: result.estimate(name) for name in metrics}
        if means := {name: estimate.mean for name, estimate in estimates.items() if estimate}:
            logger = TensorBoardLogger(folder, name="", version=f"cell-{number}")
            logger.log_hyperparams(result.labels, means)
            logger.experiment.close()
