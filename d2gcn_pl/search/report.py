"""A sweep's report: a CSV, tables, a plot and TensorBoard's hyperparameters."""

from pathlib import Path

import pyarrow as pa
from pyarrow import csv
from pytorch_lightning.loggers import TensorBoardLogger

from d2gcn_pl.atomic import replacing, write_text
from d2gcn_pl.data.predictions import inert
from d2gcn_pl.errors import InputError
from d2gcn_pl.search.comparison import CHOSEN_BY, Result, compare
from d2gcn_pl.search.grid import Sweep
from d2gcn_pl.search.markdown import tables
from d2gcn_pl.search.trials import Plan


def write_report(sweep: Sweep, plan: Plan, output: Path) -> str:
    """Report the trials that have finished, and return the tables."""
    from d2gcn_pl.search.plot import write_plot  # workers have no use for Matplotlib

    results: list[Result] = []
    statuses: list[str] = []
    measured = []
    for cell, trial in plan:
        if trial.seed == sweep.first_seed:
            results.append(Result(cell.labels, cell.seeds))
        statuses.append(trial.status)
        if statuses[-1] == "finished":
            results[-1].figures[trial.seed] = trial.figures()
        measured.append(results[-1].figures.get(trial.seed, {}))
    columns = _columns(sweep, measured)
    _write_csv(sweep, plan, statuses, measured, columns, output)
    panels = compare(sweep, results)
    text = tables(sweep, panels)
    write_text(output / f"{sweep.name}.md", text)
    write_plot(sweep, panels, output / f"{sweep.name}.png")
    _write_hyperparameters(sweep, results, output / "tensorboard" / sweep.name)
    return text


def _columns(sweep: Sweep, measured: list[dict[str, float]]) -> list[str]:
    """The sweep's metrics and each split's own, leaving out those of single classes and layers."""
    known = dict.fromkeys(name for figures in measured for name in figures)
    usual = [name for name in known if name.count("/") == 1]
    if known and (unknown := [name for name in sweep.metrics if name not in known]):
        raise InputError(
            f"No trial of the sweep {sweep.name} measured {unknown[0]}; set its metrics to some of "
            f"{usual}, and run it again. The finished trials are kept."
        )
    return list(dict.fromkeys([*usual, *sweep.metrics]))


def _write_csv(
    sweep: Sweep,
    plan: Plan,
    statuses: list[str],
    measured: list[dict[str, float]],
    columns: list[str],
    output: Path,
) -> None:
    arrays = [inert(pa.array([cell.labels[axis] for cell, _ in plan])) for axis in sweep.axes]
    arrays += [
        [trial.seed for _, trial in plan],
        statuses,
        [trial.folder.relative_to(output).as_posix() for _, trial in plan],
        *(pa.array([row.get(name) for row in measured], pa.float32()) for name in columns),
    ]
    names = inert(pa.array([*sweep.axes, "seed", "status", "folder", *columns]))
    with replacing(output / f"{sweep.name}.csv") as scratch:
        csv.write_csv(pa.table(arrays, names.to_pylist()), scratch)


def _write_hyperparameters(sweep: Sweep, results: list[Result], folder: Path) -> None:
    """A TensorBoard run for each cell, with its means over seeds."""
    for earlier in folder.glob("cell-*/events.out.tfevents.*"):
        earlier.unlink()
    for number, result in enumerate(results):
        estimates = {name: result.estimate(name) for name in (CHOSEN_BY, *sweep.metrics)}
        if means := {name: estimate.mean for name, estimate in estimates.items() if estimate}:
            logger = TensorBoardLogger(folder, name="", version=f"cell-{number}")
            logger.log_hyperparams(result.labels, means)
            logger.experiment.close()
