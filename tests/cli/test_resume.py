import json
import os
import random
import signal
import sys
import time
from unittest.mock import Mock

import pytest
import torch
from torch.testing import assert_close

from tests.cli.conftest import TINY, metrics, weights
from tests.cli.jobs import Job

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="starts ranks as Linux does"),
]

FIT = ["fit", *TINY, "--model.scheduler=cosine", "--model.patience=null"]
MINI = [*FIT, "--data.batch_size=16", "--data.num_neighbors=3", "--trainer.max_epochs=20"]
MODES = {
    "full-batch": ([*FIT, "--trainer.max_epochs=150"], 1),
    "mini-batch": ([*MINI, "--data.num_workers=1", "--trainer.accumulate_grad_batches=2"], 1),
    "2 ranks": (MINI, 2),
}


@pytest.fixture(scope="module", params=MODES)
def uninterrupted(request, tmp_path_factory):
    """A command, its ranks, its finished run, and how long that took to train."""
    (args, ranks), run = MODES[request.param], tmp_path_factory.mktemp("whole") / "run"
    Job(run, *args, ranks=ranks).succeeds()
    figures = json.loads((run / "metrics.json").read_text())
    return args, ranks, run, figures["seconds_per_epoch"] * figures["epochs"]


def assert_same_run(actual, expected):
    for name in ("last", "best"):
        assert_close(weights(actual, name), weights(expected, name), rtol=0, atol=0)
    assert metrics(actual) == metrics(expected)
    assert len(list((actual / "checkpoints").iterdir())) == 2


@pytest.mark.parametrize(("number", "times"), [(signal.SIGTERM, 3), (signal.SIGKILL, 10)])
def test_a_job_stopped_at_random_moments_ends_with_the_same_weights(
    uninterrupted, tmp_path, number, times
):
    args, ranks, expected, seconds = uninterrupted
    run, moments, resumed = tmp_path / "run", random.Random(0), 0
    for time_stopped in range(times):
        job = Job(run, *args, ranks=ranks)
        job.training(" classes\n") if time_stopped % 4 == 3 else job.training()  # or just starting
        time.sleep(moments.uniform(0, seconds / 8))
        statuses = job.send(number).statuses()
        resumed += "Resuming" in job.log.read_text()
        if number == signal.SIGTERM:
            assert statuses == [143] * ranks, job.log.read_text()
            assert "Stopped by SIGTERM" in job.log.read_text()
    Job(run, *args, ranks=ranks).succeeds()
    assert resumed
    assert_same_run(run, expected)


def test_slurms_signal_to_one_rank_saves_and_requeues_once(tmp_path):
    (scontrol := tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n')
    scontrol.chmod(0o755)
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    job = Job(tmp_path / "run", *MINI, "--trainer.max_epochs=9999", ranks=2, environment=path)
    assert job.training().send(signal.SIGUSR1, slice(1, 2)).statuses() == [138, 138]
    assert (tmp_path / "calls").read_text() == "requeue 42\n"
    assert weights(tmp_path / "run")


@pytest.mark.parametrize(
    "flags",
    [
        ["--model.patience=2", "--model.lr=0.5", "--trainer.max_epochs=99"],
        ["--trainer.max_steps=11", "--data.batch_size=16"],
        ["--model.monitor=last"],
    ],
)
def test_a_finished_run_trains_no_further(cli, tmp_path, flags):
    for run in ("once", "twice", "twice"):
        cli("fit", *TINY, *flags, f"--trainer.default_root_dir={run}")
    assert metrics(tmp_path / "once")["epochs"] < 99
    assert_same_run(tmp_path / "twice", tmp_path / "once")


@pytest.mark.parametrize("batches", [[], ["--data.batch_size=32"]])
@pytest.mark.parametrize("validation", [[], ["--trainer.check_val_every_n_epoch=2"]])
@pytest.mark.parametrize("step", [3, 4])
def test_a_run_limited_by_steps_resumes_exactly(tmp_path, batches, validation, step):
    args = ["fit", *TINY, "--trainer.max_steps=9", "--trainer.max_epochs=9", *batches, *validation]
    args.append("--trainer.callbacks+=tests.cli.jobs.Terminate")
    Job(whole := tmp_path / "whole", *args).succeeds()
    run = tmp_path / "run"
    assert Job(run, *args, environment={"AT": str(step)}).statuses() == [143]
    Job(run, *args).succeeds()
    assert_same_run(run, whole)


def test_a_finished_schedule_stretches_over_more_epochs(cli, tmp_path):
    cli(*FIT, "--trainer.default_root_dir=run")
    before = weights(tmp_path / "run")["model.encoder.weight"]
    cli(*FIT, "--trainer.default_root_dir=run", "--trainer.max_epochs=5")
    assert not before.equal(weights(tmp_path / "run")["model.encoder.weight"])


def test_resuming_reads_the_checkpoint_once(cli, monkeypatch):
    cli(*FIT, "--trainer.default_root_dir=run")
    monkeypatch.setattr("torch.load", load := Mock(wraps=torch.load))
    cli(*FIT, "--trainer.default_root_dir=run", "--trainer.max_epochs=5")
    assert load.call_count == 1
