"""Running one trial: a run of ``fit`` that is never tested, and keeps its validation outputs."""

import io
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import optuna
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from d2gcn_kernels import derive_seed
from d2gcn_pl.atomic import replacing, write_text
from d2gcn_pl.errors import InputError
from d2gcn_pl.nn.trees import Trees
from d2gcn_pl.runs.fit import Run
from d2gcn_pl.runs.folder import RunFolder
from d2gcn_pl.runs.locks import FOREVER, locked
from d2gcn_pl.search.tuning.edgeless import without_edges
from d2gcn_pl.search.tuning.journal import Entry, Journal
from d2gcn_pl.search.tuning.problem import Problem
from d2gcn_pl.search.tuning.recipes import vary
from d2gcn_pl.search.tuning.schedule import Budget, Step, next_step
from d2gcn_pl.training.checkpoints import Stopped

OUTPUTS = "validation.npy"
_FIRST_RUNG = 80  # steps; a trial may be pruned then, and whenever its steps have doubled
_SECONDS_BETWEEN_LOOKS = 0.5
_CURVE_POINTS = 100
_FINISHING_PASSES = 8  # in epochs: what it takes to calibrate and score an ensemble


def run_next(problem: Problem, budget: Budget, deadline: float, devices: Any) -> Entry | None:
    """Run the search's next trial, if there is one or the running trials lead to one.

    Args:
        problem: the search.
        budget: this job's.
        deadline: when that runs out, by ``time.monotonic``.
        devices: the value of ``trainer.devices``.
    """
    with ExitStack() as held:
        with _turn(problem, budget, deadline) as (journal, step):
            if step is None:
                return None
            seed = derive_seed(problem.seed, "tune", len(journal.entries())) % 2**32
            journal.study.sampler = optuna.samplers.TPESampler(seed=seed, multivariate=False)
            trial = journal.study.ask()
            held.enter_context(RunFolder(journal.folder_of(trial.number)).locked())
            recipe = vary(trial, step.recipe, step.base.resolved) if step.base else step.recipe
            entry = Entry(trial.number, recipe, step.seed, step.role, step.seconds)
            journal.write(trial, entry)
        start, entry.status = time.monotonic(), "interrupted"
        try:
            with redirect_stderr(io.StringIO()):  # the graph's notes have been shown once
                _train(problem, journal, trial, entry, step, devices)
        except Stopped:
            raise
        except Exception as error:
            write_text(journal.folder_of(entry.number) / "error.txt", traceback.format_exc())
            entry.status, entry.problem = "failed", " ".join(str(error).split()) or repr(error)
        finally:
            entry.seconds = time.monotonic() - start
            journal.write(trial, entry)
    return entry


@contextmanager
def _turn(
    problem: Problem, budget: Budget, deadline: float
) -> Iterator[tuple[Journal, Step | None]]:
    """Wait until a trial is wanted or none will be, and hold the search's lock for the block."""
    journal = None
    while True:
        with locked(problem.folder / ".lock", FOREVER):
            (journal := journal or Journal(problem.folder)).bury()
            entries = journal.entries()
            epoch = max((e.seconds / e.epochs for e in entries if e.epochs > 9), default=0)
            left = deadline - time.monotonic() - _FINISHING_PASSES * epoch
            step = next_step(problem, entries, replace(budget, left=left))
            if step or left <= 0 or all(each.status != "running" for each in entries):
                yield journal, step
                return
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _train(
    problem: Problem,
    journal: Journal,
    trial: optuna.Trial,
    entry: Entry,
    step: Step,
    devices: Any,
) -> None:
    folder = RunFolder(journal.folder_of(entry.number))
    watch = _Watch(problem, trial, entry, step.seconds)
    further = {
        "trainer.default_root_dir": folder.path,
        "trainer.devices": devices,
        "trainer.max_time": timedelta(seconds=step.seconds),  # for trees, which have no steps
        "trainer.enable_checkpointing": False,
        "trainer.limit_test_batches": 0,
    }
    further |= {"trainer.max_steps": step.max_steps} if step.max_steps else {}
    run = Run(problem.config_of(entry.recipe, entry.seed, further))
    if run.fingerprint != problem.fingerprint:
        raise InputError("The graph has changed since the search started; restore it.")
    if not entry.recipe.edges:
        run.data.graph = without_edges(run.data.graph)
    run.trainer.callbacks.append(watch)  # type: ignore[attr-defined]
    metrics = run.finish(has_lock=True)
    run.module.best.weights = None  # which are the module's own by now
    run.trainer.save_checkpoint(folder.best, weights_only=True)
    with replacing(folder.path / OUTPUTS) as scratch, scratch.open("wb") as file:
        np.save(file, watch.outputs.numpy())
    entry.score, entry.loss = problem.sign * metrics[f"val/{problem.monitor}"], metrics["val/loss"]
    entry.epochs, entry.resolved = int(metrics["epochs"]), run.module.state.resolved or {}
    entry.curve = watch.curve[:: len(watch.curve) // _CURVE_POINTS + 1]
    is_cut = isinstance(network := run.module.model, Trees) and network.ran_out_of_time
    entry.status, entry.steps = "out of time" if is_cut else watch.status, run.trainer.global_step


class _Watch(Callback):
    """Follows the validation metric, stops a trial that is late or poor, and keeps the outputs."""

    outputs: Tensor

    def __init__(self, problem: Problem, trial: optuna.Trial, entry: Entry, seconds: float) -> None:
        self.problem, self.trial, self.role = problem, trial, entry.role
        self.deadline, self.rung = time.monotonic() + seconds, _FIRST_RUNG
        self.curve: list[list[float]] = []
        self.status: Any = "finished"

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if time.monotonic() > self.deadline:
            trainer.should_stop, self.status = True, "out of time"

    def on_validation_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, *indices: int
    ) -> None:
        if trainer.state.fn != "fit":
            with trainer.precision_plugin.forward_context():
                self.outputs = module.predictor.predict(batch)["outputs"]
            return
        value = module.evaluations["val"].summary[self.problem.monitor]
        self.curve.append([trainer.current_epoch + 1, round(value, 5)])
        if trainer.global_step >= self.rung and self.role in ("default", "recipe", "variation"):
            own = max(self.problem.sign * each for _, each in self.curve)
            self.trial.report(own, self.rung)
            if self.role != "default" and self._is_poor(own):
                trainer.should_stop, self.status = True, "pruned"
            self.rung *= 2

    def _is_poor(self, own: float) -> bool:
        """Whether it is below the median at this rung, and behind the best by more than chance.

        Chance is the standard error of an accuracy as high as the best score.
        """
        trials = self.trial.study.get_trials(deepcopy=False)
        best = max(each.intermediate_values.get(self.rung, own) for each in trials)
        error = (max(best * (1 - best), 0) / self.problem.validation_nodes) ** 0.5
        return best - own > error and self.trial.should_prune()
