"""A folder holds one run, whatever else is pointed at it."""

import errno
import json
import shutil
import signal
import sys
from pathlib import Path

import pytest
import yaml

from tests.cli.conftest import TINY, metrics
from tests.cli.jobs import Job, has_ended, wait_until

RUN = "--trainer.default_root_dir=run"
SCORED = "--trainer.default_root_dir=scored"
BEST, LAST = (f"--ckpt_path=run/checkpoints/{name}.ckpt" for name in ("best", "last"))
PAUSING = ["fit", *TINY, "--trainer.callbacks+=tests.cli.jobs.Pause"]
linux = pytest.mark.skipif(sys.platform != "linux", reason="starts ranks as Linux does")


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name != ".lock"}


def convert(cli, seed):
    cli("convert", *TINY, "--output=store", f"--data.synthetic.seed={seed}")


def paused(run, *flags, ranks=1):
    """A job that waits in its second epoch until the file ``paused`` is deleted."""
    flag = run.with_name("paused")
    job = Job(run, *PAUSING, *flags, ranks=ranks, environment={"PAUSE": str(flag)})
    wait_until(flag.exists, job.log)
    return job


@pytest.mark.parametrize(
    ("saves", "deleted"),
    [
        ("false", []),
        ("true", ["checkpoints/last.ckpt", "metrics.json"]),
        ("true", ["checkpoints/last.ckpt", "inputs.json"]),
    ],
)
def test_changed_data_is_refused_without_a_checkpoint_to_resume(cli, saves, deleted):
    fit = "fit", *TINY, RUN, "--data.graph=store", f"--trainer.enable_checkpointing={saves}"
    convert(cli, 0)
    cli(*fit)
    for name in deleted:
        Path("run", name).unlink(missing_ok=True)
    before = contents("run")
    convert(cli, 1)
    assert "graph has changed" in cli(*fit, fails=True)
    assert contents("run") == before
    convert(cli, 0)
    assert "Run folder: run" in cli(*fit)


def test_results_of_an_unknown_graph_are_not_overwritten(cli):
    fit = "fit", *TINY, RUN, "--trainer.enable_checkpointing=false"
    cli(*fit)
    Path("run/inputs.json").unlink(missing_ok=True)
    assert "no record of their graph" in cli(*fit, fails=True)


@pytest.mark.parametrize(
    ("key", "value", "default"),
    [
        ("data.split.per_class", "3", "null"),
        ("model.label_smoothing", "0.1", "0.0"),
        ("model.patience", "null", "100"),
        ("data.negatives.init_args.max_negatives", "2", "4"),
    ],
)
def test_a_setting_that_the_config_lacks_counts_as_its_default(cli, key, value, default):
    cli("fit", *TINY, RUN)
    section = config = yaml.safe_load(Path("run/config.yaml").read_text())
    *groups, name = key.split(".")
    for group in groups:
        section = section[group]
    del section[name]
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    again = "fit", "--config=run/config.yaml", "--trainer.max_epochs=5"
    assert f"{key} was {default} and is now {value}" in cli(*again, f"--{key}={value}", fails=True)
    assert "Best of 5" in cli(*again)


@linux
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.slow
def test_a_second_fit_is_refused_while_the_first_runs(tmp_path, ranks):
    run, batches = tmp_path / "run", "--data.batch_size=64"
    first = paused(run, batches, ranks=ranks)
    try:
        before = contents(run).keys()
        second = Job(run, *PAUSING, batches, ranks=ranks)
        assert second.statuses() == [1] * ranks
        assert f"error: Another process is writing to {run}" in second.log.read_text()
        assert contents(run).keys() == before
    finally:
        (tmp_path / "paused").unlink()
        first.succeeds()
    assert metrics(run)["epochs"] == 4


@linux
def test_a_killed_fit_leaves_no_lock_even_while_its_loader_workers_live(tmp_path):
    run, flags = tmp_path / "run", ["--data.batch_size=64", "--data.num_workers=1"]
    first = paused(run, *flags).send(signal.SIGSTOP)
    try:
        first.ranks[0].kill()
        wait_until(lambda: has_ended(first.ranks[0].pid), first.log)
        Job(run, *PAUSING, *flags).succeeds()
    finally:
        first.send(signal.SIGKILL)
    assert metrics(run)["epochs"] == 4


@linux
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_gets_a_warning(cli, monkeypatch, caplog, number):
    def flock(*args):
        raise OSError(number, "no locks")

    monkeypatch.setattr("fcntl.flock", flock)
    Path("run").mkdir()
    Path("run/.lock").write_text("left by a killed job")
    assert "Run folder: run" in cli("fit", *TINY, RUN)
    assert "has no locks" in caplog.text


@pytest.mark.parametrize("command", ["validate", "test"])
@pytest.mark.parametrize("saves", ["true", "false"])
def test_scores_never_go_into_another_run(cli, command, saves):
    other = "--trainer.default_root_dir=other"
    cli("fit", *TINY, RUN)
    cli("fit", *TINY, other, "--seed_everything=1", f"--trainer.enable_checkpointing={saves}")
    before = contents("other")
    assert "holds another run" in cli(command, BEST, other, fails=True)
    assert contents("other") == before


@pytest.mark.parametrize(
    "flags", [[LAST], [BEST, "--data.negatives=null"], [BEST, "--data.synthetic.seed=1"]]
)
def test_other_scores_replace_neither_a_runs_own_nor_saved_ones(cli, flags):
    cli("fit", *TINY, RUN)
    cli("validate", BEST, SCORED)
    before = contents("run"), contents("scored")
    for own_folder in (RUN, "--config=run/config.yaml"):
        assert "test  acc" in cli("test", own_folder, *flags)
    assert "another checkpoint, graph or settings" in cli("test", SCORED, *flags, fails=True)
    assert (contents("run"), contents("scored")) == before


def test_a_longer_runs_best_epoch_does_not_mix_with_the_shorter_runs_metrics(cli):
    fit = "fit", *TINY, RUN, "--model.monitor=loss", "--trainer.limit_test_batches=0"
    cli(*fit)
    shutil.copy("run/metrics.json", "short.json")
    cli(*fit, "--trainer.max_epochs=8")
    assert "Wrote" in cli("test", BEST) and "test/acc" in metrics(Path("run"))
    shutil.copy("short.json", "run/metrics.json")  # as if it was killed before its report
    cli("test", BEST)
    assert json.loads(Path("run/metrics.json").read_text()) == json.loads(
        Path("short.json").read_text()
    )


@linux
def test_test_leaves_a_running_fits_folder_alone(cli, tmp_path):
    job = paused(tmp_path / "run")
    try:
        assert "test  acc" in cli("test", BEST)
        assert not Path("run/metrics.json").exists()
    finally:
        job.send(signal.SIGKILL).statuses()
    assert "Wrote" in cli("test", BEST)
