"""What every network and every task must do, in full batches, in mini-batches and on two ranks."""

import shutil
import sys

import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import d2gcn_pl
from d2gcn_pl.cli.main import main
from tests.cli.conftest import metrics, weights
from tests.cli.jobs import Job

SMALL = [
    "--model.num_layers=2",
    "--model.hidden_channels=24",
    "--model.lr=0.03",
    "--trainer.accelerator=cpu",
    "--trainer.logger=false",
]
MINI = ["--data.batch_size=50", "--data.num_neighbors=5"]
MODES = {"full batch": ([], 1, 14), "mini-batches": (MINI, 1, 6), "two ranks": (MINI, 2, 6)}
ON_GPU = {
    f"{name} on a GPU": ([*flags, "--trainer.accelerator=cuda"], ranks, epochs)
    for name, (flags, ranks, epochs) in MODES.items()
    if ranks == 1
}
MODES |= ON_GPU
on_a_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]
on_two_ranks = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="starts ranks as Linux does"),
]
in_every_mode = pytest.mark.parametrize(
    "mode",
    [
        "full batch",
        "mini-batches",
        pytest.param("two ranks", marks=on_two_ranks),
        *(pytest.param(name, marks=on_a_gpu) for name in ON_GPU),
    ],
)


def command(folder, ranks, *args):
    if ranks > 1:
        Job(folder, *args, ranks=ranks).succeeds()
    else:
        assert main([*args, f"--trainer.default_root_dir={folder}"]) == 0


def check_contract(settings, mode, tmp_path, network=None, epochs=None):
    """Train with ``settings``, and return the metrics. ``network`` is one to be named again."""
    flags, ranks, usual = MODES[mode]
    epochs = epochs or usual

    def fit(folder, epochs):
        command(folder, ranks, "fit", *SMALL, *settings, *flags, f"--trainer.max_epochs={epochs}")

    fit(whole := tmp_path / "whole", epochs)
    reported = metrics(whole)

    # Validation during training, which may leave nodes out, agrees with the final one on all.
    stored = torch.load(whole / "checkpoints/best.ckpt", weights_only=True)
    if score := stored["d2gcn"]["best"]["score"]:
        assert -score[1] == pytest.approx(reported["val/loss"], rel=1e-4)

    # It resumes, and on the CPU exactly. A GPU adds in no fixed order.
    fit(cut := tmp_path / "cut", 2)
    fit(cut, epochs)
    latest = "last" if reported["epochs"] else "best"
    assert metrics(cut)["epochs"] == reported["epochs"]
    if mode not in ON_GPU:
        assert_close(weights(cut, latest), weights(whole, latest), rtol=0, atol=0)
        assert metrics(cut) == reported
    check_checkpoint(whole, tmp_path, ranks, network)
    return reported


def check_checkpoint(whole, tmp_path, ranks=1, network=None):
    """What the best checkpoint of the run folder ``whole`` must do."""
    again, reported = [f"--model.network={network}"] if network else [], metrics(whole)

    # A checkpoint predicts the same, from the command line and from Python.
    best = f"--ckpt_path={shutil.copy(whole / 'checkpoints/best.ckpt', tmp_path)}"
    command(tmp_path / "unused", ranks, "predict", best, *again, f"--output={tmp_path}/all.csv")
    predicted = d2gcn_pl.load(whole, network=network).predict()
    texts = predicted.select_dtypes(exclude="number").columns
    written = pd.read_csv(tmp_path / "all.csv", dtype=dict.fromkeys(texts, str))
    for table in (predicted, written):
        table[texts] = table[texts].fillna("")
    pd.testing.assert_frame_equal(predicted, written, check_dtype=False, rtol=1e-4, atol=1e-4)

    # It evaluates exactly: one process, with the whole graph at once, gets the reported metrics.
    command(tmp_path / "scored", 1, "test", best, *again, "--data.batch_size=null")
    scored = metrics(tmp_path / "scored")
    assert scored == pytest.approx({key: reported[key] for key in scored}, rel=1e-4, abs=1e-6)
