"""Processes that pay for the imports once, and then run one trial after another."""

import gc
import io
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from multiprocessing.connection import Connection, wait
from types import FrameType, ModuleType
from typing import Any

import torch

from d2gcn_pl import startup
from d2gcn_pl.atomic import write_text
from d2gcn_pl.errors import InputError
from d2gcn_pl.runs.cluster import threads_for_rank
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.fit import Run
from d2gcn_pl.runs.folder import RunFolder
from d2gcn_pl.runs.locks import FOREVER, FolderInUse
from d2gcn_pl.runs.trainer import quieten_libraries
from d2gcn_pl.search.trials import Trial
from d2gcn_pl.training.checkpoints import Stopped

_SECONDS_TO_SAVE = 5  # that a worker gets once its sweep has died
_MOST_DEFAULT_WORKERS = 8  # each holds its own libraries and graph


def default_workers() -> int:
    """How many trials share the CPUs."""
    return min(threads_for_rank(1), _MOST_DEFAULT_WORKERS)


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Within the block, SIGTERM unwinds, so that the workers are stopped and waited for."""

    def stop(number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_IGN)  # a second signal must not cut that short
        raise Stopped(number)

    handler = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)


def run_trials(
    trials: list[Trial], workers: int, threads: int
) -> Generator[tuple[Trial, str | None], None, None]:
    """Yield each trial as it ends, with what went wrong, if anything.

    A worker that dies, as when memory runs out, costs its one trial and is replaced. A trial
    that another process is running goes to the back of the queue, and is then waited for.
    """
    waiting = deque(trials)
    postponed: set[Trial] = set()
    busy: dict[Connection, tuple[Worker, Trial]] = {}
    idle: list[Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                is_first = len(waiting) == len(trials) and not postponed
                worker = idle.pop() if idle else Worker(threads, is_first)
                trial = waiting.popleft()
                busy[worker.pipe] = worker, trial
                worker.send(_attempt_alone, trial, FOREVER if trial in postponed else 0)
            pipe = wait(list(busy))[0]
            assert isinstance(pipe, Connection)
            worker, trial = busy.pop(pipe)
            try:
                problem = pipe.recv()
                idle.append(worker)
            except (EOFError, ConnectionError):
                problem = f"Its process ended with status {worker.close()}."
                write_text(trial.error_file, problem + "\n")
            if isinstance(problem, FolderInUse):
                print(f"Another process is running {trial.folder}.", file=sys.stderr)
                postponed.add(trial)
                waiting.append(trial)
            else:
                yield trial, problem
    finally:
        for worker, _ in busy.values():
            worker.process.terminate()  # at which a trial saves its checkpoint
            idle.append(worker)
        for worker in idle:
            worker.close()


class Worker:
    """A process that calls each function that it is sent, and returns the result on ``pipe``."""

    def __init__(self, threads: int, is_first: bool) -> None:
        context = multiprocessing.get_context("spawn")  # neither CUDA nor OpenMP survives a fork
        self.pipe, theirs = context.Pipe()
        task = __name__, _serve.__name__, theirs, threads, is_first
        self.process = context.Process(target=startup.call, args=task)
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:  # without the user's script, which the new process would run again
            self.process.start()
        finally:
            sys.modules["__main__"] = script
        theirs.close()

    def send(self, function: Callable[..., Any], *args: Any) -> None:
        with suppress(ConnectionError):  # reading will find that it has died
            self.pipe.send((function, args))

    def close(self) -> int | None:
        """Wait for the process to end, and return its exit status."""
        self.pipe.close()
        self.process.join()
        return self.process.exitcode


def _serve(pipe: Connection, threads: int, is_first: bool) -> None:
    """Run trials until the sweep closes the pipe or dies, or a signal comes."""
    quieten_libraries()
    threading.Thread(target=_end_with_sweep, daemon=True).start()
    torch.set_num_threads(min(threads, torch.get_num_threads()))
    handler = logging.StreamHandler() if is_first else logging.NullHandler()
    logging.getLogger("d2gcn_kernels").addHandler(handler)  # one worker tells of compiling, at once
    said: set[str] = set()  # every trial has the same notes on its graph, which are shown once
    with suppress(EOFError, ConnectionError, KeyboardInterrupt, Stopped):
        while True:
            function, args = pipe.recv()
            with redirect_stderr(io.StringIO()) as notes:
                result = function(*args)
            if notes.getvalue() not in said:
                said.add(notes.getvalue())
                print(notes.getvalue(), end="", file=sys.stderr, flush=True)
            pipe.send(result)
            gc.collect()  # a trainer is a cycle, which holds the graph


def _end_with_sweep() -> None:
    """When the sweep dies without stopping this worker, save a checkpoint if that is quick."""
    sweep = multiprocessing.parent_process()
    assert sweep is not None
    sweep.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_SECONDS_TO_SAVE)
    os._exit(1)


def _attempt_alone(trial: Trial, wait: float) -> str | FolderInUse | None:
    """Run a trial under its folder's lock, unless another process has finished it by then."""
    try:
        with RunFolder(trial.folder).locked(wait):
            return None if trial.status == "finished" else _attempt(trial)
    except FolderInUse as error:
        return error


def _attempt(trial: Trial) -> str | None:
    trial.error_file.unlink(missing_ok=True)
    try:
        run = Run(RunConfig.from_args(trial.args))
        if run.fingerprint != trial.fingerprint:
            raise InputError(
                "The graph has changed since the sweep started; restore it to keep the finished "
                "trials, or run the sweep again to train them all on the new data."
            )
        run.finish(has_lock=True)
    except Stopped:
        raise
    except Exception as error:
        write_text(trial.error_file, traceback.format_exc())
        return " ".join(str(error).split()) or type(error).__name__
    return None
