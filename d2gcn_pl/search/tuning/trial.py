"""Running one trial: a run of ``fit`` that is never tested, and keeps its validation outputs."""

import io
import time
import traceback
from contextlib import ExitStack, redirect_stderr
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
from d2gcn_pl.runs.fit import Run
from d2gcn_pl.runs.folder import RunFolder
from d2gcn_pl.runs.locks import FOREVER, locked
from d2gcn_pl.search.tuning.journal import Entry, Journal
from d2gcn_pl.search.tuning.problem import Problem
from d2gcn_pl.search.tuning.recipes import vary
from d2gcn_pl.search.tuning.schedule import Budget, Step, next_step
from d2gcn_pl.training.checkpoints import Stopped

OUTPUTS = "validation.npy"
_FIRST_RUNG = 80  # steps; a trial may be pruned then, and whenever its steps have doubled
_CURVE_POINTS = 100
_FINISHING_PASSES = 8  # in epochs: what it takes to calibrate and score an ensemble


def run_next(problem: Problem, budget: Budget, deadline: float, devices: Any) -> Entry | None:
    """Take the search's next trial and run it, if there is one.

    Args:
        problem: the search.
        budget: this job's.
        deadline: when that runs out, by ``time.monotonic``.
        devices: the value of ``trainer.devices``.
    """
    with ExitStack() as held:
        with locked(problem.folder / ".lock", FOREVER):
            (journal := Journal(problem.folder)).bury()
            entries = journal.entries()
            epoch = max((e.seconds / e.epochs for e in entries if e.epochs > 9), default=0)
            left = deadline - time.monotonic() - _FINISHING_PASSES * epoch
            if (step := next_step(problem, entries, replace(budget, left=left))) is None:
                return None
            journal.study.sampler = optuna.samplers.TPESampler(
                seed=derive_seed(problem.seed, "tune", len(entries)) % 2**32, multivariate=False
            )
            trial = journal.study.ask()
            held.enter_context(RunFolder(journal.folder_of(trial.number)).locked())
            recipe = vary(trial, step.recipe, step.base.resolved) if step.base else step.recipe
            journal.write(trial, entry := Entry(trial.number, recipe, step.seed, step.role))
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
    run.trainer.callbacks.append(watch)  # type: ignore[attr-defined]
    metrics = run.finish(has_lock=True)
    run.module.best.weights = None  # which are the module's own by now
    run.trainer.save_checkpoint(folder.best, weights_only=True)
    with replacing(folder.path / OUTPUTS) as scratch, scratch.open("wb") as file:
        np.save(file, watch.outputs.numpy())
    entry.score, entry.loss = problem.sign * metrics[f"val/{problem.monitor}"], metrics["val/loss"]
    entry.epochs, entry.resolved = int(metrics["epochs"]), run.module.state.resolved or {}
    entry.curve = watch.curve[:: len(watch.curve) // _CURVE_POINTS + 1]
    entry.status, entry.steps = watch.status, run.trainer.global_step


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
