"""The record of a search: an Optuna study in one file, which any number of processes share."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from d2gcn_pl.runs.locks import is_locked
from d2gcn_pl.search.tuning.recipes import Recipe

Role = Literal["default", "rival", "recipe", "variation", "repeat", "control"]
Status = Literal["running", "finished", "out of time", "pruned", "failed", "interrupted"]


@dataclass
class Entry:
    """One trial.

    Attributes:
        number: its place in the study, and its folder's name.
        recipe: what it trains.
        seed: of its run.
        role: why it was run.
        allowed: the seconds that it was given.
        status: how it ended.
        score: its validation metric, with the sign that makes higher better.
        loss: its validation loss.
        epochs: how many it ran.
        steps: likewise.
        seconds: how long it took.
        resolved: its model's settings, with the automatic values.
        curve: epochs, and the validation metric after each.
        problem: why it failed.
    """

    number: int
    recipe: Recipe
    seed: int
    role: Role
    allowed: float = 0.0
    status: Status = "running"
    score: float = 0.0
    loss: float = 0.0
    epochs: int = 0
    steps: int = 0
    seconds: float = 0.0
    resolved: dict[str, Any] = field(default_factory=dict)
    curve: list[list[float]] = field(default_factory=list)
    problem: str = ""

    @property
    def has_model(self) -> bool:
        return self.status in ("finished", "out of time", "pruned")


class Journal:
    """The trials in ``folder``. Each holds its own folder's lock for as long as it runs."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.folder = folder
        self.study = optuna.create_study(
            storage=JournalStorage(JournalFileBackend(str(folder / "journal.log"))),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=0, n_min_trials=2),
            study_name="tune",
            direction="maximize",
            load_if_exists=True,
        )

    def folder_of(self, number: int) -> Path:
        return self.folder / f"{number:03}"

    def entries(self) -> list[Entry]:
        found = []
        for trial in self.study.get_trials(deepcopy=False):
            if stored := trial.user_attrs.get("entry"):
                found.append(entry := Entry(**stored | {"recipe": Recipe(**stored["recipe"])}))
                if entry.status == "running" and trial.state == TrialState.FAIL:
                    entry.status, entry.problem = "failed", "Its process ended."
        return found

    def bury(self) -> None:
        """Mark the trials whose processes have died as failed."""
        for trial in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            if not is_locked(self.folder_of(trial.number) / ".lock"):
                self.study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)

    def write(self, trial: optuna.Trial, entry: Entry) -> None:
        """Record a trial's start or its end."""
        trial.set_user_attr("entry", vars(entry) | {"recipe": vars(entry.recipe)})
        if entry.status == "pruned":
            self.study.tell(trial, state=TrialState.PRUNED)
        elif entry.has_model:
            self.study.tell(trial, entry.score)
        elif entry.status != "running":
            self.study.tell(trial, state=TrialState.FAIL)


def ranked(entries: Iterable[Entry]) -> list[list[Entry]]:
    """The trials that left a model, by recipe. The best mean is first, and the loss breaks ties.

    A trial that was run again, with more time, counts as its last run.
    """
    groups: dict[str, dict[int, Entry]] = defaultdict(dict)
    for entry in entries:
        if entry.has_model:
            groups[entry.recipe.name][entry.seed] = entry
    return sorted(
        (list(by_seed.values()) for by_seed in groups.values()),
        key=lambda runs: (-fmean(run.score for run in runs), fmean(run.loss for run in runs)),
    )
