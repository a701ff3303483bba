"""Loader workers that outlive a signal sent to the whole job, so that their rank can save first."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker

# Where a signal's sender cannot be told, as on macOS and Windows, workers obey every signal.
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGUSR1} if hasattr(signal, "sigwaitinfo") else set()


def start_method() -> str:
    """Python's start method, but ``spawn`` in place of a fork server, the default from 3.14.

    A worker must be its rank's own child. It tells the rank's signals by its parent's process id,
    and torch ends it when its parent dies. A fork server would also die of the job's signal.
    """
    method = multiprocessing.get_start_method()
    return "spawn" if method == "forkserver" else method


@contextmanager
def stop_signals_blocked() -> Iterator[None]:
    """Workers that start in this block have the signals blocked from the outset, in all threads."""
    if not _STOP_SIGNALS:
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        if start_method() == "spawn":  # which starts a helper process, and unblocks SIGTERM then
            resource_tracker.ensure_running()
            signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def leave_signals_to_parent(worker: int) -> None:
    """In a worker that started with the signals blocked, exit on those that its parent sends."""
    parent = os.getppid()

    def obey_parent() -> None:
        while signal.sigwaitinfo(_STOP_SIGNALS).si_pid != parent:
            pass
        os._exit(0)

    if _STOP_SIGNALS:
        threading.Thread(target=obey_parent, daemon=True).start()
