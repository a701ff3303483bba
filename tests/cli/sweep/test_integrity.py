"""A sweep reports only whole trials of today's data, and shares or stops them safely."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from pytorch_lightning import Callback

from d2gcn_pl.search import trials
from tests.cli.conftest import TINY
from tests.cli.jobs import PATIENCE, Job, has_ended, wait_until
from tests.cli.sweep.test_command import finish_times, rows

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("forked")]
linux = pytest.mark.skipif(sys.platform != "linux", reason="sends signals as Linux does")

SWEEP = "sweep", "study.yaml", "--workers=1", *TINY
PAUSING = "--trainer.callbacks+=tests.cli.jobs.Pause"


class SwapData(Callback):
    def on_test_end(self, trainer, module):
        if Path("new").exists():
            Path("store").rename("old")
            Path("new").rename("store")


@pytest.fixture(autouse=True)
def study(cli):
    Path("study.yaml").write_text("{grid: {data.negatives: [null]}, seeds: 2}")


def statuses():
    return [row["status"] for row in rows()]


def test_trials_of_old_data_are_never_reported_beside_new_ones(cli):
    sweep = *SWEEP, "--data.graph=store"
    cli("convert", *TINY, "--output=store")
    cli("convert", *TINY, "--output=new", "--data.synthetic.seed=1")
    sweep += (f"--trainer.callbacks={__name__}.SwapData",)
    cli(*sweep, fails=True)  # the data changes after the first trial
    first, second = rows()
    assert statuses() == ["finished", "failed"]
    assert "graph has changed" in Path("runs/sweeps", second["folder"], "error.txt").read_text()

    cli(*sweep, "--report_only")
    assert statuses() == ["waiting", "waiting"]
    cli(*sweep)
    assert statuses() == ["finished", "finished"] and rows()[0]["test/loss"] != first["test/loss"]

    Path("store").rename("newer")
    Path("old").rename("store")
    cli(*sweep, "--report_only")
    assert rows() == [first, second]


def test_planning_loads_each_distinct_graph_once(cli, monkeypatch):
    monkeypatch.setattr(trials, "load_graph", load := Mock(wraps=trials.load_graph))
    Path("study.yaml").write_text("grid: {data.synthetic.seed: [0, 1], data.redraw_every: [1, 2]}")
    Path("other.yaml").write_text("grid: {model.lr: [0.1, 0.2]}")
    cli("sweep", "study.yaml", "other.yaml", "--report_only", *TINY)
    assert [call.args[0].synthetic.seed for call in load.call_args_list] == [0, 1]


@linux
def test_testing_a_killed_trial_does_not_finish_it(cli, tmp_path):
    cli(*SWEEP, PAUSING, "--report_only")
    folder = tmp_path / "runs/sweeps" / rows()[0]["folder"]
    job = paused_trial(folder, tmp_path / "paused")
    job.send(signal.SIGKILL).statuses()
    cli("test", f"--ckpt_path={folder}/checkpoints/best.ckpt")
    assert (folder / "metrics.json").exists()
    cli(*SWEEP, PAUSING, "--report_only")
    assert statuses() == ["waiting", "waiting"]
    cli(*SWEEP, PAUSING)
    assert statuses() == ["finished", "finished"]


def paused_trial(folder, flag):
    config = f"--config={folder.parent}/config.yaml"
    job = Job(folder, "fit", config, environment={"PAUSE": str(flag)})
    wait_until(flag.exists, job.log)
    return job


def start_sweep(log, **environment):
    with log.open("w") as file:
        command = [sys.executable, "-m", "d2gcn_pl", *SWEEP, PAUSING]
        root = {"PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.Popen(
            command, stdout=file, stderr=file, env=os.environ | root | environment
        )


@linux
def test_a_trial_that_another_process_runs_is_waited_for_and_not_run_again(cli, tmp_path):
    cli(*SWEEP, PAUSING, "--report_only")
    taken, free = (tmp_path / "runs/sweeps" / row["folder"] for row in rows())
    job = paused_trial(taken, flag := tmp_path / "paused")
    sweep = start_sweep(log := tmp_path / "sweep.log")
    try:
        wait_until((free / "metrics.json").exists, log)
        assert not (taken / "metrics.json").exists()
    finally:
        flag.unlink()
        job.succeeds()
        times = finish_times()
        assert sweep.wait(PATIENCE) == 0, log.read_text()
    assert statuses() == ["finished", "finished"] and finish_times() == times


@linux
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_killed_sweep_leaves_no_worker(tmp_path, number, status):
    """After SIGKILL the worker is stuck within a step, and must end all the same."""
    flag, log = tmp_path / "paused", tmp_path / "sweep.log"
    Path("study.yaml").write_text("grid: {model.patience: [null], trainer.max_epochs: [-1]}")
    sweep = start_sweep(log, PAUSE=str(flag))
    wait_until(flag.exists, log)
    worker = int(flag.read_text())
    try:
        sweep.send_signal(number)
        if number == signal.SIGTERM:
            flag.unlink()
        assert sweep.wait(PATIENCE) == status
        if number == signal.SIGKILL:
            wait_until(lambda: has_ended(worker), log, seconds=60)
        assert has_ended(worker)
    finally:
        sweep.kill()
        if not has_ended(worker):
            os.kill(worker, signal.SIGKILL)
