"""Which trial comes next, and how long it may take.

The default and the rivals always run. Then the search explores: the starting recipes, and
variations of the best. Its last third confirms: it trains the leaders without negatives and with
other seeds, which measures what the negatives add and gives the ensemble its members.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from d2gcn_pl.nn import is_direct
from d2gcn_pl.search.tuning.journal import Entry, Role, ranked
from d2gcn_pl.search.tuning.problem import Problem
from d2gcn_pl.search.tuning.recipes import RIVALS, Recipe

_EXPLORING = 0.65  # of the time, or of the trials
_LONGEST_TRIAL = 0.3  # of the time
_RIVALS_SHARE = 0.06  # for each, of all the workers' time
_LEADERS, _SEEDS, _ATTEMPTS = 3, 4, 2
_SHORTEST = 1.0  # seconds
_ALWAYS_THE_SAME = "majority", "label_propagation"


@dataclass(frozen=True)
class Budget:
    """What a job may spend on trials.

    Attributes:
        seconds: in all.
        left: the seconds that remain.
        workers: how many trials run at once.
        trials: the most that the search may hold, if that is limited.
    """

    seconds: float
    left: float
    workers: int
    trials: int | None = None


@dataclass(frozen=True)
class Step:
    """A trial to run, for at most ``seconds``.

    Attributes:
        base: the trial that a variation is drawn around.
        max_steps: for the control of a trial that ran out of time, as many as that took.
    """

    recipe: Recipe
    seed: int
    role: Role
    seconds: float
    base: Entry | None = None
    max_steps: int | None = None


def next_step(problem: Problem, entries: list[Entry], budget: Budget) -> Step | None:
    """The trial to start now, if any is worth its time."""
    for step in _steps(problem, entries, budget):
        same = [e for e in entries if (e.recipe.name, e.seed) == (step.recipe.name, step.seed)]
        statuses = [each.status for each in same if each.status != "interrupted"]
        if step.base or (set(statuses) <= {"failed"} and len(statuses) < _ATTEMPTS):
            return step
    return None


def _steps(problem: Problem, entries: list[Entry], budget: Budget) -> Iterator[Step]:
    """Every trial that is wanted now, the most urgent first, whether or not it has been run."""
    seed, left = problem.seed, max(budget.left, _SHORTEST)
    longest = min(_LONGEST_TRIAL * budget.seconds, left / 2)  # which leaves time for its control
    yield Step(problem.default, seed, "default", max(0.4 * left, _SHORTEST))
    for rival in RIVALS:
        share = min(_RIVALS_SHARE * budget.workers * budget.seconds, left / 4)
        yield Step(rival, seed, "rival", max(share, _SHORTEST))

    leaders = ranked(e for e in entries if e.role != "control" and e.status != "pruned")
    held = sum(each.status != "interrupted" for each in entries)
    spent = max(1 - budget.left / budget.seconds, held / budget.trials if budget.trials else 0)
    if spent < _EXPLORING:
        yield from (Step(recipe, seed, "recipe", longest) for recipe in problem.recipes)
        firsts = [runs[0] for runs in leaders if runs[0].role != "variation"]
        bases = [each for each in firsts if not is_direct(each.resolved["stack"])][:2]
        varied = sum(each.role == "variation" for each in entries)
        if bases and varied < problem.most_variations:
            base = bases[-1 if varied % 3 == 2 else 0]
            yield Step(base.recipe, seed, "variation", longest, base)

    has_control = any(each.role == "control" and each.has_model for each in entries)
    is_open = budget.trials is None or held < budget.trials
    if (best := next((runs[0] for runs in leaders if runs[0].recipe.negatives), None)) and (
        not has_control or best.seconds <= budget.left
    ):
        yield _control(best, left)
    if is_open:
        yield from _confirming(leaders, budget.left)


def _confirming(leaders: list[list[Entry]], left: float) -> Iterator[Step]:
    """Take the leaders that there is time for in turn, each without negatives and then anew."""
    useful = [runs for runs in leaders if runs[0].resolved["stack"] not in _ALWAYS_THE_SAME]
    chosen = [runs for runs in useful[: 2 * _LEADERS] if runs[0].seconds <= left][:_LEADERS]
    for turn in range(_SEEDS):
        for runs in chosen:
            first = runs[0]
            seconds = first.seconds if first.status == "out of time" else left
            if turn:
                yield Step(first.recipe, first.seed + turn, "repeat", seconds)
            if first.recipe.negatives:
                yield from (_control(run, left) for run in runs if run.seed == first.seed + turn)


def _control(entry: Entry, left: float) -> Step:
    steps = entry.steps if entry.status == "out of time" else None
    return Step(entry.recipe.control(), entry.seed, "control", left, max_steps=steps)
