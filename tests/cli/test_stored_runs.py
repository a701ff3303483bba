"""Runs as each format version stored them. Later releases must open them; never regenerate one."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml
from torch.testing import assert_close

from d2gcn_kernels import derive_seed
from d2gcn_pl import D2GCNModule, GraphDataModule, draw_negatives
from d2gcn_pl.inference.checkpoint import read_checkpoint
from d2gcn_pl.migrations import FORMAT_KEY
from d2gcn_pl.training.selection import BestEpoch
from tests.cli.conftest import metrics, weights

V1, V2 = (Path(__file__).with_name(f"run_v{version}") for version in (1, 2))


@pytest.mark.parametrize("stored", [V1, V2], ids=lambda path: path.name)
def test_its_checkpoint_gives_its_figures(cli, stored):
    cli("test", f"--ckpt_path={stored}/checkpoints/best.ckpt", "--trainer.default_root_dir=scored")
    found, expected = metrics(Path("scored")), metrics(stored)
    assert found.keys() >= {key for key in expected if key.startswith("test/")}
    assert found["test/loss"] == pytest.approx(expected["test/loss"], rel=2e-3)  # one draw's noise


@pytest.mark.parametrize("stored", [V1, V2], ids=lambda path: path.name)
def test_its_weights_give_its_exact_loss_with_the_draw_that_its_release_evaluated_on(stored):
    path = stored / "checkpoints/best.ckpt"
    model = D2GCNModule.load_from_checkpoint(path, weights_only=True).eval()
    data = GraphDataModule.load_from_checkpoint(path, weights_only=True)
    graph, edges = data.graph, data.graph.adjacency.edge_index()
    drawn = draw_negatives(edges, graph.x, derive_seed(data.seed, "evaluate"), data.sampler)
    nodes = graph.splits["test"]
    loss = torch.nn.functional.cross_entropy(model(graph.x, edges, drawn)[nodes], graph.y[nodes])
    assert loss.item() == pytest.approx(metrics(stored)["test/loss"], rel=1e-5)


@pytest.mark.parametrize(("stored", "consistency"), [(V1, 0), (V2, 1)], ids=["v1", "v2"])
def test_it_resumes_from_its_config_with_the_loss_that_it_had(cli, stored, consistency):
    shutil.copytree(stored, "run")
    for epochs in (8, 9):
        output = cli("fit", "--config=run/config.yaml", f"--trainer.max_epochs={epochs}")
        assert f"Best of {epochs}" in output
    assert (
        yaml.safe_load(Path("run/config.yaml").read_text())["model"]["consistency"] == consistency
    )


@pytest.mark.parametrize(("given", "expected"), [({}, 0), ({"consistency": 3.0}, 3)])
def test_a_module_from_version_1_has_no_consistency_unless_asked(given, expected):
    path = V1 / "checkpoints/best.ckpt"
    model = D2GCNModule.load_from_checkpoint(path, weights_only=True, **given)
    assert model.hparams["consistency"] == expected


@pytest.mark.parametrize("name", ["run_v1_plain", "run_v1_many_labels"])
def test_it_goes_on_to_the_weights_of_its_own_release(cli, name):
    """``longer.pt`` is where that release got in 9 epochs. These learn ω, and have no dropout."""
    shutil.copytree(V1.with_name(name), "run")
    cli("fit", "--config=run/config.yaml", "--trainer.max_epochs=9")
    found = {key: value for key, value in weights(Path("run")).items() if key.startswith("model.")}
    assert_close(found, torch.load("run/longer.pt", weights_only=True))


def test_todays_defaults_do_not_resume_it_silently(cli):
    shutil.copytree(V1, "run")
    message = cli("fit", "--data.graph=synthetic", "--trainer.default_root_dir=run", fails=True)
    assert "--config run/config.yaml" in message


def test_it_resumes_if_its_max_epochs_was_null(cli):
    config = shutil.copytree(V2, Path("run")) / "config.yaml"
    settings = yaml.safe_load(config.read_text())
    settings["trainer"] |= {"max_epochs": None, "max_steps": 9}
    config.write_text(yaml.safe_dump(settings))
    assert "Best of 9" in cli("fit", f"--config={config}")


@pytest.mark.parametrize("stored", [V1, V2], ids=lambda path: path.name)
def test_its_patience_goes_on_running_out(stored):
    best = BestEpoch(**read_checkpoint(stored / "checkpoints/last.ckpt")[FORMAT_KEY]["best"])
    before = best.checks_since
    best.consider({"loss": 9.0, "acc": 0.0}, "acc", torch.nn.Identity(), 9, 9)
    assert best.checks_since == before + 1
