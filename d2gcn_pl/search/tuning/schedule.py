"""Which trial comes next, and how long it may take.

The default and the rivals always run. Then the search explores: the starting recipes, and
variations of the best. Its last third confirms: it trains the leaders without negatives and with
other seeds, and the best without edges. That measures what each adds, and gives the ensemble its
members.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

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
        of: the trial that this is the control of.
    """

    recipe: Recipe
    seed: int
    role: Role
    seconds: float
    base: Entry | None = None
    of: Entry | None = None

    @property
    def max_steps(self) -> int | None:
        """The control of a trial that ran out of time takes as many steps as that did."""
        return self.of.steps if self.of and self.of.status == "out of time" else None

    def is_answered_by(self, entry: Entry) -> bool:
        """Whether a trial is a run of this, and not one that a longer search should repeat."""
        is_cut = entry.status == "out of time" and 2 * entry.allowed < self.seconds
        is_stale = self.of is not None and entry.number < self.of.number
        is_same = (entry.recipe.name, entry.seed) == (self.recipe.name, self.seed)
        return is_same and entry.status != "interrupted" and not is_cut and not is_stale


def next_step(problem: Problem, entries: list[Entry], budget: Budget) -> Step | None:
    """The trial to start now, if any is worth its time."""
    for step in _steps(problem, entries, budget):
        statuses = [each.status for each in entries if step.is_answered_by(each)]
        if step.base or (set(statuses) <= {"failed"} and len(statuses) < _ATTEMPTS):
            return step
    return None


def _steps(problem: Problem, entries: list[Entry], budget: Budget) -> Iterator[Step]:
    """Every trial that is wanted now, the most urgent first, whether or not it has been run."""
    seed, left = problem.seed, max(budget.left, _SHORTEST)
    longest = min(_LONGEST_TRIAL * budget.seconds, left / 3)  # which leaves time for its controls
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

    firsts = [runs[0] for runs in leaders if runs[0].resolved["stack"] not in _ALWAYS_THE_SAME]
    has_control = any(e.role == "control" and e.recipe.edges and e.has_model for e in entries)
    if (best := next((each for each in firsts if each.recipe.negatives), None)) and (
        best.seconds <= budget.left or not has_control
    ):
        yield _control(best, left)
    is_settled = all(e.status != "running" or e.role in ("control", "repeat") for e in entries)
    if firsts and is_settled:  # or the first trial to end would pass for the leader
        yield _without_edges(firsts, entries, left)
    if budget.trials is None or held < budget.trials:
        yield from _confirming(leaders, budget.left)


def _without_edges(firsts: list[Entry], entries: list[Entry], left: float) -> Step:
    """One such control is enough, so it stays with its recipe even if another takes the lead."""
    begun = {each.recipe.name for each in entries if not each.recipe.edges}
    of = next((each for each in firsts if each.recipe.without_edges().name in begun), firsts[0])
    recipe = of.recipe.without_edges()  # whose stack would otherwise be chosen anew
    recipe = replace(recipe, model=recipe.model | {"stack": of.resolved["stack"]})
    return Step(recipe, of.seed, "control", left, of=of)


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
    return Step(entry.recipe.control(), entry.seed, "control", left, of=entry)
