"""One job of a search: its folder, its clock and its workers."""

import json
import sys
import time
import warnings
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any

import torch
from tqdm import tqdm

from d2gcn_pl.atomic import write_text
from d2gcn_pl.data.sources import Source
from d2gcn_pl.data.store import is_store, write_store
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.inference.model import Model
from d2gcn_pl.runs.cluster import threads_for_rank
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.folder import ELSEWHERE, FREE_TO_CHANGE, RunFolder, differences
from d2gcn_pl.runs.locks import FOREVER, is_locked, locked
from d2gcn_pl.runs.trainer import quieten_libraries
from d2gcn_pl.search.tuning.journal import Entry
from d2gcn_pl.search.tuning.problem import Problem
from d2gcn_pl.search.tuning.report import write_report
from d2gcn_pl.search.tuning.result import Result, conclude
from d2gcn_pl.search.tuning.schedule import Budget
from d2gcn_pl.search.tuning.trial import run_next
from d2gcn_pl.search.workers import Worker, default_workers
from d2gcn_pl.training.checkpoints import Stopped

DEFAULT_MINUTES = 10.0
_FREE = {*FREE_TO_CHANGE, "trainer.devices", "trainer.accelerator", "data.graph"}
_SECONDS_TO_FINISH, _SHARE_TO_FINISH = 6, 0.015
_MOST_DEATHS = 4  # of workers in a row


def tune(
    graph: Any,
    settings: Mapping[str, Any] | None = None,
    *,
    minutes: float = DEFAULT_MINUTES,
    workers: int | None = None,
    trials: int | None = None,
) -> Model:
    """Search for the best model as the ``tune`` command does, and return it.

    Its folder holds ``report.html``. Calling this again with the same graph and settings resumes
    the search, and more ``minutes`` extend it.

    Args:
        graph: as in :func:`~d2gcn_pl.fit`.
        settings: likewise. Those of the model are the first recipe that is tried.
        minutes: how long the whole search may take.
        workers: how many trials run at once. The default is one for each GPU that
            ``trainer.devices`` names, or else for each CPU, up to 8.
        trials: stop after this many, even if time is left.
    """
    given = dict(settings or {}) | ({} if graph is None else {"data.graph": graph})
    with warnings.catch_warnings():
        quieten_libraries()
        try:
            result = Job(RunConfig.from_settings(given), minutes, workers, trials).finish()
        except Stopped as stop:
            sys.exit(128 + stop.signal)
    if result is None:
        raise InputError("Other jobs are still searching, and the last will write the model.")
    return result.run.model(result.metrics)


class Job:
    """Runs trials for up to ``minutes``. Jobs of different ``number`` may share one search."""

    def __init__(
        self,
        config: RunConfig,
        minutes: float,
        workers: int | None,
        trials: int | None,
        number: int = 0,
    ) -> None:
        self._started = time.monotonic()
        if not 0 < minutes < 1e6:
            raise InputError(f"minutes is {minutes}; give a positive number, such as 10.")
        for name, value in (("workers", workers), ("trials", trials)):
            require_range(name, 1 if value is None else value, 1)
        _check_settings(config)
        self.config, self.seconds, self.trials = config, 60 * minutes, trials
        self.devices = _devices(config.trainer, workers)
        data = config.make_data()
        self.graph = data.read_as(None)
        self.settings = config.plain()
        self.settings["data"] |= {key: data.hparams[key] for key in ("graph", "root")}
        if root := config.trainer["default_root_dir"]:
            self.folder = RunFolder(root)
        else:
            self.folder = RunFolder.named_after(self.settings, self.graph.fingerprint, "tune")
        self.problem = Problem.of(config, self.graph, self.folder.path / "trials")
        self._clock = self.problem.folder / f"job-{number}.seconds"
        self._lock = self.problem.folder / f".job-{number}.lock"
        self._is_shared = len(self.devices) > 1 or number > 0

    def finish(self) -> Result | None:
        """Search, and write the model and the report unless another job is still searching."""
        with ExitStack() as searching, ExitStack() as concluding:
            self._claim_folder()
            searching.enter_context(locked(self._lock, wait=1))  # another job may be probing it
            if self._is_shared and not is_locked(self._lock):
                raise InputError("Sharing a search needs file locks; use one job and --workers 1.")
            self._started -= float(self._clock.read_text()) if self._clock.exists() else 0
            try:
                self._search()
            finally:
                self._note_time()
            concluding.enter_context(locked(self.problem.folder / ".result.lock", FOREVER))
            searching.close()
            if any(map(is_locked, self.problem.folder.glob(".job-*.lock"))):
                return None
            own = {"trainer.default_root_dir": self.folder.path, "trainer.devices": self.devices[0]}
            own["data.graph"] = self.config.objects.get("data.graph", self.config.data["graph"])
            result = conclude(self.problem, self.config, self.graph, own)
            write_report(result, self._elapsed, self.folder.path / "report.html")
        return result

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _note_time(self) -> None:
        write_text(self._clock, f"{self._elapsed:.1f}\n")

    def _claim_folder(self) -> None:
        """Refuse a folder that holds anything but this search."""
        record, path = self.problem.folder / "search.json", self.folder.path
        if self.folder.last.exists() or (self.folder.is_used and not record.exists()):
            raise InputError(f"{path} holds a run that tune did not make; {ELSEWHERE}.")
        with locked(self.problem.folder / ".lock", FOREVER):
            own = json.dumps(self.settings | {"graph": self.graph.fingerprint}, indent=2)
            if not record.exists():
                write_text(record, own + "\n")
            changed = differences(json.loads(record.read_bytes()), json.loads(own)).keys() - _FREE
            if changed:
                raise InputError(
                    f"{path} holds a search with another {', '.join(sorted(changed))}; restore "
                    f"what {record} records to resume it, or {ELSEWHERE}."
                )

    def _for_workers(self) -> Problem:
        """A graph that is a Python object reaches the trials as a store."""
        if "data.graph" not in self.config.objects:
            return self.problem
        if not is_store(store := self.problem.folder / "graph"):
            write_store(self.graph, store)
        data = self.problem.settings["data"] | Source(str(store)).settings()
        return replace(self.problem, settings=self.problem.settings | {"data": data})

    def _search(self) -> None:
        problem, shows = (
            self._for_workers(),
            self.config.trainer["enable_progress_bar"] is not False,
        )
        seconds = max(self.seconds * (1 - _SHARE_TO_FINISH) - _SECONDS_TO_FINISH, self.seconds / 2)
        budget = Budget(seconds, seconds, len(self.devices), self.trials)
        arguments = [(problem, budget, self._started + seconds, each) for each in self.devices]
        for note in self.graph.notes:
            print(note, file=sys.stderr)
        if shows:
            print(f"Tuning in {self.folder.path}, {len(arguments)} at a time", file=sys.stderr)
        layout, hidden = "{bar} {n:.0f}/{total:.0f} s{postfix}", None if shows else True
        with tqdm(total=self.seconds, bar_format=layout, disable=hidden) as bar:

            def tick() -> None:
                bar.update(min(self._elapsed, self.seconds) - bar.n)

            with closing(_outcomes(arguments, tick)) as outcomes:
                for entry in outcomes:
                    self._note_time()
                    tick()
                    if shows or entry.problem:
                        bar.write(self._line(entry), sys.stderr)

    def _line(self, entry: Entry) -> str:
        problem, (minutes, seconds) = self.problem, divmod(round(self._elapsed), 60)
        start = f"{minutes}:{seconds:02}  trial {entry.number}, {entry.recipe.name}"
        if not entry.has_model:
            return f"{start}: failed. {entry.problem}"
        ending = "" if entry.status == "finished" else f", {entry.status}"
        score = f"val/{problem.monitor} {problem.sign * entry.score:.4f}"
        return f"{start}: {score} in {entry.seconds:.0f} s{ending}"


def _outcomes(
    arguments: list[tuple[Any, ...]], tick: Callable[[], None]
) -> Generator[Entry, None, None]:
    """Each trial as it ends. A worker that found nothing to do asks again after each."""
    if len(arguments) == 1:
        yield from iter(lambda: run_next(*arguments[0]), None)
        return
    threads, deaths = max(threads_for_rank(1) // len(arguments), 1), 0
    workers = [Worker(threads, slot == 0) for slot in range(len(arguments))]
    busy: set[int] = set()
    try:
        has_news = True
        while has_news or busy:
            for slot in set(range(len(workers))) - busy if has_news else ():
                workers[slot].send(run_next, *arguments[slot])
                busy.add(slot)
            has_news, ready = False, wait([workers[slot].pipe for slot in busy], timeout=1)
            tick()
            for slot in [slot for slot in busy if workers[slot].pipe in ready]:
                busy.remove(slot)
                try:
                    entry = workers[slot].pipe.recv()
                except (EOFError, ConnectionError) as error:
                    status, deaths = workers[slot].close(), deaths + 1
                    if deaths == _MOST_DEATHS:
                        raise InputError(
                            f"Workers keep ending, the last with status {status}; if memory is "
                            "short, use fewer --workers, or set --data.batch_size."
                        ) from error
                    workers[slot], has_news = Worker(threads, False), True
                    continue
                if entry is not None:
                    has_news, deaths = True, 0
                    yield entry
    finally:
        for slot in busy:
            workers[slot].process.terminate()
        for worker in workers:
            worker.close()


def _devices(trainer: dict[str, Any], workers: int | None) -> list[Any]:
    """Each worker's ``trainer.devices``."""
    given = trainer["devices"]
    if trainer["accelerator"] not in ("auto", "gpu", "cuda") or not torch.cuda.is_available():
        return [1] * (
            workers or (given if isinstance(given, int) and given > 1 else default_workers())
        )
    if given in ("auto", -1, "-1"):
        given = torch.cuda.device_count()
    if isinstance(given, str):
        given = [int(each) for each in given.strip("[]").split(",") if each.strip()]
    gpus = list(range(given)) if isinstance(given, int) else given
    return [[gpus[slot % len(gpus)]] for slot in range(workers or len(gpus))]


def _check_settings(config: RunConfig) -> None:
    objects = config.objects.keys() - {"data.graph", "data.negatives"}
    refused = {
        "model.network": config.model.network is not None,
        "model.members": config.model.stack == "ensemble",
        "ckpt_path": config.ckpt_path,
        "init_from": config.init_from,
        "trainer.max_time": config.trainer["max_time"],
        "trainer.min_epochs": config.trainer["min_epochs"],
        "trainer.min_steps": config.trainer["min_steps"],
        "trainer.limit_val_batches": config.trainer["limit_val_batches"] == 0,
        "trainer.fast_dev_run": config.trainer["fast_dev_run"],
        "trainer.enable_checkpointing": config.trainer["enable_checkpointing"] is False,
        "trainer.num_nodes": config.trainer["num_nodes"] != 1,
    } | dict.fromkeys(objects, True)
    if name := next((name for name, is_given in refused.items() if is_given), None):
        raise InputError(
            f"tune cannot follow {name}: it trains and validates its own networks from scratch, "
            "each on one device and within --minutes. Leave that out, or use fit."
        )
