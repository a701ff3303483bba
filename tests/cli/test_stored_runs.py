"""A run as format version 1 stored it. Every later release must open it; never regenerate it."""

import shutil
from pathlib import Path

import pytest

from tests.cli.conftest import metrics

STORED = Path(__file__).with_name("run_v1")


def test_its_checkpoint_gives_its_figures(cli):
    cli("test", f"--ckpt_path={STORED}/checkpoints/best.ckpt", "--trainer.default_root_dir=scored")
    expected = {key: value for key, value in metrics(STORED).items() if key.startswith("test/")}
    assert metrics(Path("scored")) == pytest.approx(expected, rel=1e-4)


def test_it_resumes_from_its_config(cli):
    shutil.copytree(STORED, "run")
    assert "Best of 9" in cli("fit", "--config=run/config.yaml", "--trainer.max_epochs=9")
