"""SLURM and NCCL, against stand-ins: scripts for srun and scontrol, and gloo with NCCL's exit."""

import atexit
import os
import signal
import subprocess
import sys
import threading

import pytest
from pytorch_lightning import Callback

from d2gcn_pl.errors import InputError
from tests.cli.conftest import TINY, metrics
from tests.cli.jobs import Job

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="starts ranks as Linux does"),
]

FIT = ["fit", *TINY, "--data.batch_size=64"]


class SignalLastRank(Callback):
    """Sends SLURM's warning in the hook that the variable AT names, once training is over."""

    def send(self, trainer, hook):
        if os.environ.get("AT") == hook and trainer.global_rank == trainer.world_size - 1:
            signal.raise_signal(signal.SIGUSR1)

    def on_train_end(self, trainer, module):
        self.send(trainer, "train_end")

    def setup(self, trainer, module, stage):
        self.send(trainer, f"{stage.value}_setup")

    def on_validation_batch_start(self, trainer, *args):
        self.send(trainer, f"{trainer.state.fn.value}_batch")

    def on_test_batch_start(self, trainer, *args):
        self.send(trainer, "test_batch")


class FailAsUnderNccl(Callback):
    """Fails on one rank, whose normal exit would then wait forever, as NCCL's clean-up does."""

    def on_train_batch_start(self, trainer, module, batch, step):
        if step == 1 and trainer.global_rank == int(os.environ["FAILING_RANK"]):
            atexit.register(threading.Event().wait)
            kinds = {kind.__name__: kind for kind in (InputError, RuntimeError, SystemExit)}
            raise kinds[os.environ["FAILURE"]]("the cause")


def stand_in(folder, program):
    """Put a ``program`` on the path that notes its arguments in the file ``calls``."""
    (folder / program).write_text(f'#!/bin/sh\necho "$@" >> {folder}/calls\n')
    (folder / program).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize(
    ("hook", "ranks"),
    [
        ("train_end", 1),
        ("validate_batch", 2),
        ("test_setup", 1),
        ("test_batch", 1),
        ("test_batch", 2),
    ],
)
def test_a_signal_after_training_requeues_once(tmp_path, hook, ranks):
    run, fit = tmp_path / "run", [*FIT, f"--trainer.callbacks+={__name__}.SignalLastRank"]
    job = Job(run, *fit, ranks=ranks, environment=stand_in(tmp_path, "scontrol") | {"AT": hook})
    assert job.statuses() == [138] * ranks, job.log.read_text()
    assert (tmp_path / "calls").read_text() == "requeue 42\n"
    Job(run, *fit, ranks=ranks).succeeds()
    assert metrics(run)["epochs"] == 4 and "test/acc" in metrics(run)


def test_a_task_of_an_array_requeues_only_itself(tmp_path):
    array = {"SLURM_ARRAY_JOB_ID": "42", "SLURM_ARRAY_TASK_ID": "0", "AT": "fit_batch"}
    fit = [*FIT, f"--trainer.callbacks+={__name__}.SignalLastRank"]
    job = Job(tmp_path / "run", *fit, environment=stand_in(tmp_path, "scontrol") | array)
    assert job.statuses() == [138]
    assert (tmp_path / "calls").read_text() == "requeue 42_0\n"


def test_the_batch_script_passes_its_cpus_to_srun(request, tmp_path):
    job = {"SLURM_CPUS_PER_TASK": "6", "SLURM_NTASKS_PER_NODE": "4", "SLURM_JOB_NUM_NODES": "1"}
    script = request.config.rootpath / "configs/slurm.sbatch"
    subprocess.run(["bash", script], env=stand_in(tmp_path, "srun") | job, check=True)
    options_of_srun = (tmp_path / "calls").read_text().partition("python")[0]
    assert "--cpus-per-task=6" in options_of_srun.split()


@pytest.mark.parametrize(
    ("rank", "failure"), [(0, "InputError"), (1, "RuntimeError"), (1, "SystemExit")]
)
def test_an_error_on_one_rank_ends_it_without_waiting_for_the_others(tmp_path, rank, failure):
    environment = {"FAILING_RANK": str(rank), "FAILURE": failure, "RUN_EXIT_HANDLERS": "1"}
    failing = f"--trainer.callbacks+={__name__}.FailAsUnderNccl"
    job = Job(tmp_path / "run", *FIT, failing, ranks=2, environment=environment)
    assert job.statuses(seconds=60) == [1, 1]
    assert "the cause" in job.log.read_text()
