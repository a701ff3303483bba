"""Real processes that run a command, forked from a server that has paid for the imports."""

import atexit
import contextlib
import multiprocessing
import os
import signal
import socket
import sys
import time
from pathlib import Path

import psutil
import torch
from pytorch_lightning import Callback

from d2gcn_pl.atomic import write_text
from d2gcn_pl.cli.main import main

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [__name__, "d2gcn_pl.cli.sweep", "d2gcn_pl.cli.predict", "d2gcn_pl.loading.neighbor_loader"]
)
PATIENCE = 300  # seconds, after which a job counts as hung


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, log, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.005)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _rank(args, environment, log, workers):
    multiprocessing.set_start_method(workers, force=True)
    os.setpgrp()
    os.environ.update(environment)
    torch.set_num_threads(1)
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    try:
        sys.exit(main(args))
    finally:
        if os.environ.get("RUN_EXIT_HANDLERS"):  # which multiprocessing's children may skip
            atexit._run_exitfuncs()


class Job:
    """One process a rank, in the environment that srun gives them."""

    def __init__(self, run, *args, ranks=1, environment=None, workers="fork"):
        self.log = run.with_suffix(".log")
        self.log.write_text("")
        args = [*map(str, args), f"--trainer.default_root_dir={run}", f"--trainer.devices={ranks}"]
        shared = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(free_port()),
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            "SLURM_JOB_ID": "42",
            "SLURM_JOB_NAME": "test",
            "SLURM_NODEID": "0",
            "SLURM_NTASKS": str(ranks),
            "SLURM_NTASKS_PER_NODE": str(ranks),
            **(environment or {}),
        }
        self.ranks = []
        for rank in map(str, range(ranks)):
            own = shared | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank}
            self.ranks.append(CONTEXT.Process(target=_rank, args=(args, own, self.log, workers)))
            self.ranks[-1].start()

    def training(self, sign="\nepoch "):
        """Wait until the log shows that training is under way, or the job has ended."""
        wait_until(lambda: sign in self.log.read_text() or not self.ranks[0].is_alive(), self.log)
        return self

    def send(self, number, ranks=slice(None)):
        """Signal the ranks, and their workers with them."""
        for process in self.ranks[ranks]:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)
        return self

    def statuses(self, seconds=PATIENCE):
        for process in self.ranks:
            process.join(seconds)
        statuses = [process.exitcode for process in self.ranks]
        self.send(signal.SIGKILL)
        return statuses

    def succeeds(self):
        assert set(self.statuses()) == {0}, self.log.read_text()


class KeepNegatives(Callback):
    """Saves the negatives that each rank holds in each epoch."""

    def on_train_epoch_end(self, trainer, module):
        name = f"negatives-{trainer.current_epoch}-{trainer.global_rank}.pt"
        torch.save(
            trainer.datamodule.draws.latest.edge_index().cpu(), Path(trainer.default_root_dir, name)
        )


class Pause(Callback):
    """Where the variable PAUSE names a file, creates it in the second epoch, and waits for its end.

    The file holds the process's id.
    """

    def on_train_epoch_start(self, trainer, module):
        if "PAUSE" in os.environ and trainer.current_epoch == 1 and trainer.is_global_zero:
            write_text(flag := Path(os.environ["PAUSE"]), str(os.getpid()))
            wait_until(lambda: not flag.exists(), flag)


class Terminate(Callback):
    """Sends SIGTERM in the step that the variable AT names."""

    def on_train_batch_start(self, trainer, module, batch, step):
        if str(trainer.global_step + 1) == os.environ.get("AT"):
            signal.raise_signal(signal.SIGTERM)
