import csv
import multiprocessing
import os
from pathlib import Path

import pytest
from pytorch_lightning import Callback

from tests.cli.conftest import TINY, metrics

pytestmark = pytest.mark.slow

SWEEP = """
grid:
  method:
    none: {data.negatives: null}
    hubs: {data.negatives: examples.hub_sampler.HubSampler}
seeds: 2
control: {method: none}
"""


class Crash(Callback):
    """Ends the process as a lack of memory would, unless the file ``mended`` exists."""

    def on_train_start(self, trainer, module):
        if not Path("mended").exists():
            os._exit(9)


class NoteProcess(Callback):
    def on_train_start(self, trainer, module):
        Path(f"process-{os.getpid()}").touch()


def rows(name="study"):
    return list(csv.DictReader(Path(f"runs/sweeps/{name}.csv").read_text().splitlines()))


def finish_times():
    return {path: path.stat().st_mtime_ns for path in Path("runs").rglob("metrics.json")}


def test_one_process_runs_every_trial_and_gets_what_fit_gets(cli):
    Path("study.yaml").write_text(SWEEP)
    noting = f"--trainer.callbacks={__name__}.NoteProcess"
    assert "| none | 2 | " in cli("sweep", "study.yaml", "--workers=1", *TINY, noting)
    assert len(list(Path().glob("process-*"))) == 1
    assert not multiprocessing.active_children()
    hubs = "--data.negatives=examples.hub_sampler.HubSampler"
    cli("fit", *TINY, hubs, "--seed_everything=1", "--trainer.default_root_dir=alone")
    alone, last = metrics(Path("alone")), rows()[-1]
    assert metrics(Path("runs/sweeps", last["folder"])) == pytest.approx(alone, rel=1e-4)
    assert float(last["test/loss"]) == pytest.approx(alone["test/loss"], rel=1e-4)
    assert len({row["test/loss"] for row in rows()}) == 4


def test_shards_add_up_and_finished_trials_are_not_run_again(cli, forked):
    Path("study.yaml").write_text(SWEEP)
    assert "0 of 2" in cli("sweep", "study.yaml", "--report_only", *TINY)
    assert "1 of 2" in cli("sweep", "study.yaml", "--shard=0/2", "--workers=2", *TINY)
    first = finish_times()
    assert "of 2" not in cli("sweep", "study.yaml", "--shard=1/2", "--workers=1", *TINY)
    both = finish_times()
    assert (len(first), len(both)) == (2, 4) and first.items() < both.items()

    Path("other.yaml").write_text("{grid: {data.negatives: [null]}, seeds: 2}")
    cli("sweep", "study.yaml", "other.yaml", *TINY)
    assert finish_times() == both
    assert [row["folder"] for row in rows("other")] == [row["folder"] for row in rows()[:2]]


def test_errors_and_dead_workers_cost_one_trial_each_and_are_tried_again(cli, forked):
    Path("study.yaml").write_text(f"""
        settings: {{data.negatives: null}}
        seeds: 1
        grid:
          case:
            dies: {{trainer.callbacks: {__name__}.Crash}}
            refused: {{model.alpha: 2}}
            sound: {{}}
    """)
    command = "sweep", "study.yaml", "--workers=1", *TINY
    assert "2 of the trials failed" in cli(*command, fails=True)
    assert [row["status"] for row in rows()] == ["failed", "failed", "finished"]
    dies, refused, _ = (Path("runs/sweeps", row["folder"], "error.txt") for row in rows())
    assert "status 9" in dies.read_text() and "alpha is 2" in refused.read_text()
    Path("mended").touch()
    assert "1 of the trials failed" in cli(*command, fails=True)
    assert rows()[0]["status"] == "finished" and not dies.exists()


def test_sweeps_whose_reports_would_collide_are_refused(cli):
    Path("study.yaml").write_text(SWEEP)
    assert "rename one" in cli("sweep", "study.yaml", "./study.yaml", fails=True)
