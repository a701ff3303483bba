"""What every network must do, in full batches, in mini-batches and on two ranks.

A new stack joins these tests by being in ``STACKS``.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from torch.testing import assert_close

import d2gcn_pl
from d2gcn_pl.cli.main import main
from d2gcn_pl.loading import batch
from d2gcn_pl.nn import STACKS
from tests.cli.conftest import metrics, weights
from tests.cli.jobs import Job

OWN = "examples.own_network.Repelling"
NETWORKS = {name: [f"--model.stack={name}"] for name in STACKS}
NETWORKS |= {f"{name} alone": [*NETWORKS[name], "--data.negatives=null"] for name in ("mlp", "gat")}
NETWORKS["sage with nearby negatives"] = [
    *NETWORKS["sage"],
    "--data.negatives.pool=dfs",
    "--model.shared_weights=false",
]
PATHS = ["torch_geometric.nn.GraphSAGE", "torch_geometric.nn.GAT", OWN]
NETWORKS |= {path.rpartition(".")[2]: [f"--model.network={path}"] for path in PATHS}
COMMON = [
    "--data.graph=synthetic",
    "--data.synthetic.num_nodes=240",
    "--data.synthetic.num_classes=3",
    "--data.synthetic.num_features=12",
    "--data.synthetic.noise=0.3",
    "--data.synthetic.homophily=0.9",
    "--model.num_layers=2",
    "--model.hidden_channels=24",
    "--model.lr=0.03",
    "--trainer.accelerator=cpu",
    "--trainer.logger=false",
]
MINI = ["--data.batch_size=50", "--data.num_neighbors=5"]
MODES = {"full batch": ([], 1, 14), "mini-batches": (MINI, 1, 6), "two ranks": (MINI, 2, 6)}
on_two_ranks = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="starts ranks as Linux does"),
    pytest.mark.skipif(sys.version_info >= (3, 15), reason="PyG's layers need a patch there"),
]


@pytest.mark.parametrize(
    "mode", ["full batch", "mini-batches", pytest.param("two ranks", marks=on_two_ranks)]
)
@pytest.mark.parametrize("name", NETWORKS)
def test_the_contract(name, mode, tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "CHUNK_NODES", 70)
    flags, ranks, epochs = MODES[mode]
    again = NETWORKS[name] if OWN in NETWORKS[name][0] else []

    def command(folder, *args, ranks=ranks):
        if ranks > 1:
            Job(folder, *args, ranks=ranks).succeeds()
        else:
            assert main([*args, f"--trainer.default_root_dir={folder}"]) == 0

    def fit(folder, epochs):
        command(folder, "fit", *COMMON, *NETWORKS[name], *flags, f"--trainer.max_epochs={epochs}")

    # It learns, where a third would be chance.
    fit(whole := tmp_path / "whole", epochs)
    reported = metrics(whole)
    assert reported["test/acc"] > 0.8

    # It resumes exactly.
    fit(cut := tmp_path / "cut", 2)
    fit(cut, epochs)
    assert_close(weights(cut), weights(whole), rtol=0, atol=0)
    assert metrics(cut) == reported

    # A checkpoint predicts the same, from the command line and from Python.
    best = f"--ckpt_path={shutil.copy(whole / 'checkpoints/best.ckpt', tmp_path)}"
    command(tmp_path / "unused", "predict", best, *again, f"--output={tmp_path}/all.csv")
    written = pd.read_csv(tmp_path / "all.csv", dtype={"id": str, "label": str})
    predicted = d2gcn_pl.load(whole, network=OWN if again else None).predict()
    pd.testing.assert_frame_equal(predicted, written, check_dtype=False, atol=1e-5)

    # It evaluates exactly: one process, with the whole graph at once, gets the reported metrics.
    command(Path(tmp_path, "scored"), "test", best, *again, "--data.batch_size=null", ranks=1)
    scored = metrics(tmp_path / "scored")
    assert scored == pytest.approx({key: reported[key] for key in scored}, rel=1e-4, abs=1e-6)
