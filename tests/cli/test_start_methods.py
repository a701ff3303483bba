"""Loader workers under a fork server, which is Python's default on Linux from 3.14."""

import signal
import sys

import psutil
import pytest
from torch.testing import assert_close

from tests.cli.conftest import TINY, weights
from tests.cli.jobs import Job, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="starts ranks as Linux does"),
]

FIT = ["fit", *TINY, "--data.batch_size=32", "--data.num_workers=1", "--model.patience=null"]
LONG = [*FIT, "--trainer.max_epochs=2000"]


def test_fit_exits_with_the_weights_that_forked_workers_give(tmp_path):
    for method in ("fork", "forkserver"):
        Job(tmp_path / method, *FIT, workers=method).succeeds()
    assert_close(weights(tmp_path / "forkserver"), weights(tmp_path / "fork"), rtol=0, atol=0)


@pytest.mark.parametrize("moment", ["starting", "training"])
def test_a_signal_to_the_whole_job_saves_the_run_and_ends_it(tmp_path, moment):
    job = Job(tmp_path / "run", *LONG, workers="forkserver")
    if moment == "training":
        job.training()
    else:  # the worker has yet to import its libraries
        wait_until(psutil.Process(job.ranks[0].pid).children, job.log)
    assert job.send(signal.SIGTERM).statuses() == [143], job.log.read_text()
    assert "Traceback" not in job.log.read_text()
    assert weights(tmp_path / "run")


def test_workers_end_when_their_rank_is_killed(tmp_path):
    job = Job(tmp_path / "run", *LONG, workers="forkserver").training()
    descendants = psutil.Process(job.ranks[0].pid).children(recursive=True)
    job.ranks[0].kill()
    try:
        wait_until(lambda: not any(map(is_alive, descendants)), job.log)
    finally:
        job.send(signal.SIGKILL)
    assert descendants


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
