"""Ending a search: choosing on validation data, and then testing the winner once."""

import io
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.fit import Run
from d2gcn_pl.runs.folder import RunFolder
from d2gcn_pl.search.combine import CombinedRun
from d2gcn_pl.search.tuning.journal import Entry, Journal, ranked
from d2gcn_pl.search.tuning.problem import Problem, prepared_task
from d2gcn_pl.search.tuning.recipes import Recipe
from d2gcn_pl.search.tuning.selection import choose
from d2gcn_pl.search.tuning.trial import OUTPUTS
from d2gcn_pl.search.tuning.validation import Difference, Validation


@dataclass(frozen=True)
class Effect:
    """What something added on the validation nodes.

    Attributes:
        difference: the metric with it, less the metric without.
        trials: the trials with it.
        controls: those without.
    """

    difference: Difference
    trials: list[Entry]
    controls: list[Entry]


@dataclass(frozen=True)
class Result:
    """A finished search.

    Attributes:
        problem: what was searched.
        entries: every trial.
        winners: the trials that the model is made of, with the factor on each one's outputs.
        edges: the best recipe that has a control without edges, against that control.
        negatives: likewise.
        run: the run that holds the model.
        metrics: that run's.
        tested: what the model predicted for the test nodes, if there are any.
    """

    problem: Problem
    entries: list[Entry]
    winners: list[tuple[Entry, float]]
    edges: Effect | None
    negatives: Effect | None
    run: Run
    metrics: dict[str, float]
    tested: dict[str, Tensor]

    @property
    def name(self) -> str:
        count = len(self.winners)
        return f"an ensemble of {count} models" if count > 1 else self.winners[0][0].recipe.name


def conclude(problem: Problem, config: RunConfig, graph: Graph, further: dict[str, Any]) -> Result:
    """Choose the winner, and write it as a run with the ``further`` settings."""
    (journal := Journal(problem.folder)).bury()
    entries = journal.entries()
    groups = {runs[0].recipe.name: runs for runs in ranked(entries)}
    trained = dict(sorted((each.number, each) for runs in groups.values() for each in runs))
    if all(each.role == "rival" or not each.recipe.edges for each in trained.values()):
        problems = [each.problem for each in entries if each.problem] or ["It was interrupted."]
        raise InputError(f"No network could be trained. {problems[0]}")
    outputs = {n: torch.from_numpy(np.load(journal.folder_of(n) / OUTPUTS)) for n in trained}
    task, monitor = prepared_task(config.model, graph)
    validation = Validation(task, graph.y[graph.splits["val"]], monitor)

    barred = "label_propagation" if problem.settings["model"].get("label_inputs") is False else ""
    allowed = {
        n: outputs[n]
        for n, e in trained.items()
        if e.recipe.edges and e.resolved["stack"] != barred
    }
    names = problem.default.name, problem.default.control().name
    usual = [number for number in allowed if trained[number].recipe.name in names]
    weights = choose(allowed, validation, usual, [n for n in allowed if trained[n].role == "rival"])
    winners = [(trained[number], weight) for number, weight in weights.items()]

    first, uses_negatives = winners[0][0], any(each.recipe.negatives for each, _ in winners)
    recipe = first.recipe if len(winners) == 1 else Recipe("ensemble", negatives=uses_negatives)
    checkpoints = {RunFolder(journal.folder_of(n)).best: weight for n, weight in weights.items()}
    run = CombinedRun(problem.config_of(recipe, first.seed, further), checkpoints)
    run.trainer.callbacks.append(kept := _KeepPredictions())  # type: ignore[attr-defined]
    with redirect_stderr(io.StringIO()):  # the graph's notes have been shown once
        metrics = run.finish()
    edges = _effect(Recipe.without_edges, groups, outputs, validation)
    negatives = _effect(Recipe.control, groups, outputs, validation)
    return Result(problem, entries, winners, edges, negatives, run, metrics, kept.found)


def _effect(
    control_of: Callable[[Recipe], Recipe],
    groups: dict[str, list[Entry]],
    outputs: dict[int, Tensor],
    validation: Validation,
) -> Effect | None:
    for runs in groups.values():
        controls = {each.seed: each for each in groups.get(control_of(runs[0].recipe).name, [])}
        # A control that came before its trial belongs to an earlier, shorter run of it.
        if paired := [e for e in runs if e.seed in controls and controls[e.seed].number > e.number]:
            without = [controls[each.seed] for each in paired]
            pairs = [(outputs[each.number], outputs[controls[each.seed].number]) for each in paired]
            return Effect(validation.difference(pairs), paired, without)
    return None


class _KeepPredictions(Callback):
    def __init__(self) -> None:
        self.found: dict[str, Tensor] = {}

    def on_test_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, *indices: int
    ) -> None:
        with trainer.precision_plugin.forward_context():
            self.found = module.predictor.predict(batch) | {"y": batch.y.cpu()}
