import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from d2gcn_pl import GraphDataModule
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.runs.config import RunConfig
from tests.cli.conftest import TINY, metrics, weights

CONFIGS = Path(__file__).parents[2] / "configs"
BEST = "--ckpt_path=run/checkpoints/best.ckpt"
RUN = "--trainer.default_root_dir=run"


def test_help_and_version_import_nothing_heavy():
    check = (
        "import sys, contextlib; from d2gcn_pl.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", check], capture_output=True, text=True, check=True
    )
    assert "predict" in result.stdout


def test_the_demo_learns_and_fills_its_folder(cli):
    out = cli("fit", "--config", CONFIGS / "demo.yaml", "--trainer.max_epochs=30")
    run = Path(out.split("Run folder: ")[1].strip())
    figures = json.loads((run / "metrics.json").read_text())
    assert figures["test/acc"] > 0.8
    assert {"val/acc", "test/loss", "test/mad", "test/recall/0", "seconds_per_epoch"} < set(figures)
    assert {path.name for path in (run / "checkpoints").iterdir()} == {"best.ckpt", "last.ckpt"}

    events = EventAccumulator(str(run)).Reload()
    assert [event.step for event in events.Scalars("val/acc")] == list(range(30))
    assert max(event.value for event in events.Scalars("val/acc")) == pytest.approx(
        figures["val/acc"]
    )
    for tag in (
        "val/mad_by_layer/4",
        "omega/layer_4",
        "negatives/logdet",
        "negatives/logdet_uniform",
    ):
        assert [event.step for event in events.Scalars(tag)] == [0, 25]
    assert len(events.Scalars("negatives/draw_seconds")) == len(events.Scalars("train/loss")) == 30
    assert events.Tags()["images"] == ["test/confusion"]
    assert events.PluginTagToContent("hparams")
    assert len(next(run.rglob("tensors.tsv")).read_text().splitlines()) == 3000


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.name)
def test_every_config_parses_with_and_without_negatives(path):
    args = ["--data.graph=synthetic", "--config", str(path)]
    assert RunConfig.from_args(args).make_data().sampler.reads_features
    assert RunConfig.from_args([*args, "--data.negatives=null"]).make_data().draws is None


@pytest.mark.slow
def test_cora_learns_from_its_config(cli, real_data, tmp_path):
    cli(
        "fit",
        "--config",
        CONFIGS / "cora.yaml",
        f"--data.root={real_data}",
        RUN,
        "--trainer.max_epochs=100",
    )
    assert metrics(tmp_path / "run")["val/acc"] > 0.75


def test_a_seed_gives_the_same_run_again_and_so_does_its_saved_config(cli, tmp_path):
    cli("fit", *TINY, RUN)
    cli("fit", "--config=run/config.yaml", "--trainer.default_root_dir=again")
    cli("fit", *TINY, "--seed_everything=1", "--trainer.default_root_dir=other")
    assert metrics(tmp_path / "run") == metrics(tmp_path / "again") != metrics(tmp_path / "other")


@pytest.mark.parametrize(
    "flags",
    [
        ["--data.negatives.pool=dfs", "--model.omega=1", "--seed_everything=7"],
        ["--data.negatives=null", "--model.stack=plain"],
        ["--data.batch_size=32", "--trainer.precision=bf16-mixed", "--data.split.seed=3"],
    ],
)
def test_a_checkpoint_alone_gives_fits_figures(cli, tmp_path, flags):
    cli("fit", *TINY, RUN, *flags)
    for command in ("validate", "test"):
        cli(command, BEST, "--trainer.default_root_dir=scored", "--trainer.accelerator=cpu")
    expected = {k: v for k, v in metrics(tmp_path / "run").items() if "/" in k}
    assert metrics(tmp_path / "scored") == expected


def test_flags_beside_a_checkpoint_are_honoured_or_refused(cli, tmp_path):
    cli("fit", *TINY, RUN, "--model.omega=1")
    before, own = metrics(tmp_path / "run"), cli("test", BEST).splitlines()[0]
    assert cli("test", BEST, "--config=run/config.yaml").startswith(own)
    for flag in ("--data.negatives=null", "--data.negatives.pool=dfs"):
        assert not cli("test", BEST, flag).startswith(own)
    assert metrics(tmp_path / "run") == pytest.approx(before)  # other settings leave it alone
    assert "model.num_layers is 3, but" in cli("test", BEST, "--model.num_layers=3", fails=True)
    assert "9 features" in cli("test", BEST, "--data.synthetic.num_features=9", fails=True)


def test_predictions_agree_with_the_test_accuracy(cli, tmp_path):
    cli("fit", *TINY, RUN)
    cli("predict", BEST, "--output=out.csv", "--embeddings")
    table = pd.read_csv("out.csv")
    graph = GraphDataModule("synthetic", synthetic=SyntheticOptions(200)).graph
    right = (torch.tensor(table["label"]) == graph.y)[graph.splits["test"]]
    assert right.float().mean() == pytest.approx(metrics(tmp_path / "run")["test/acc"])
    assert table.filter(like="p_").sum(axis=1).tolist() == pytest.approx([1] * 200, abs=1e-4)
    assert table.filter(like="embedding_").shape == (200, 20)


def test_a_converted_graph_trains_as_its_source_does(cli, tmp_path):
    cli("convert", *TINY, "--output=store")
    cli("fit", *TINY, RUN)
    cli("fit", *TINY, "--data.graph=store", "--trainer.default_root_dir=stored")
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "stored"), rtol=0, atol=0)
    assert "Suggested: full-batch" in cli("inspect", "--data.graph=store")


@pytest.mark.parametrize("flag", ["fast_dev_run=true", "enable_checkpointing=false"])
def test_no_checkpoint_is_written_when_none_is_wanted(cli, tmp_path, flag):
    assert "test  acc" in cli("fit", *TINY, RUN, f"--trainer.{flag}")
    assert not list(tmp_path.rglob("*.ckpt"))
