"""Networks, samplers and optimisers that are given by class path."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from torch.testing import assert_close

import d2gcn_pl
from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.errors import InputError
from tests.cli.conftest import TINY, metrics, weights
from tests.cli.jobs import Job

RUN, BEST = "--trainer.default_root_dir=run", "--ckpt_path=run/checkpoints/best.ckpt"
GAT = "--model.network=torch_geometric.nn.GAT"
HUBS = "--data.negatives=examples.hub_sampler.HubSampler"


@pytest.mark.parametrize(
    "flags",
    [
        [GAT, "--model.network.heads=4"],
        ['--model.network={"class_path": "torch_geometric.nn.GAT", "dict_kwargs": {"heads": 4}}'],
        [GAT, "--model.network.init_args.heads", "4"],
        ['--model.network={"class_path": "torch_geometric.nn.GAT", "init_args": {"heads": 4}}'],
    ],
)
def test_a_networks_own_arguments_reach_it_and_its_checkpoint(cli, flags):
    cli("fit", *TINY, RUN, *flags)
    assert weights(Path("run"))["model.module.convs.0.att_src"].shape == (1, 4, 5)
    assert "Wrote" in cli("test", BEST)
    assert "Best of 6" in cli("fit", "--config=run/config.yaml", "--trainer.max_epochs=6")
    assert "network_args is" in cli("test", BEST, "--model.network.heads=2", fails=True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model.network=no.Such"], "cannot be imported"),
        (["--model.network=pathlib.Path"], "not a Module"),
        (["--model.network=torch.nn.Linear"], "does not take (x, edge_index)"),
        (["--model.network=torch_geometric.nn.MLP"], "use --model.stack mlp"),
        ([GAT, "--model.network.heads=3"], "cannot be built"),
        ([GAT, "--model.network.out_channels=2"], "the model has 32 and 2"),
        (["--model.network.heads=3"], "set model.network"),
        (["--model.network=examples.own_network.Repelling", "--data.per_layer=true"], "per_layer"),
        ([GAT, "--model.stack=mlp"], "set only one"),
        ([GAT, "--model.network.num_layers=3"], "set only one"),
        (
            [
                "--model.network=torch_geometric.nn.LINKX",
                "--model.network.num_nodes=200",
                "--data.batch_size=9",
            ],
            "renumber",
        ),
        (["--lr_scheduler=StepLR"], "step_size"),
    ],
)
def test_a_class_that_cannot_work_gets_one_message(cli, flags, words):
    assert words in cli("fit", *TINY, *flags, fails=True)


@pytest.mark.parametrize("place", ["network", "sampler", "arguments"])
def test_a_checkpoint_alone_imports_nothing(cli, monkeypatch, place):
    cli("fit", *TINY, RUN, GAT)
    Path("unwanted.py").write_text("open('imported', 'w').close()\nclass Thing: ...\n")
    monkeypatch.syspath_prepend(Path.cwd())
    path = Path("run/checkpoints/best.ckpt")
    content, spec = torch.load(path, weights_only=True), {"class_path": "unwanted.Thing"}
    if place == "sampler":
        content["datamodule_hyper_parameters"]["negatives"] = spec
    else:
        change = (
            {"network": "unwanted.Thing"}
            if place == "network"
            else {"network_args": {"v2": spec, "act": spec}}
        )
        content["hyper_parameters"].update(change)
    torch.save(content, path)
    for command in ("test", "predict"):
        cli(command, BEST, fails=True)
    kind = GraphDataModule if place == "sampler" else D2GCNModule
    for load in (d2gcn_pl.load, kind.load_from_checkpoint):
        with pytest.raises((InputError, RuntimeError)):  # the latter for weights that differ
            load(path)
    assert not Path("imported").exists()


def test_a_sampler_of_ones_own_is_named_again(cli):
    cli("fit", *TINY, RUN, HUBS, "--data.negatives.pool_size=8")
    assert HUBS.replace("=", " ") in cli("test", BEST, fails=True)
    assert "Wrote" in cli("test", BEST, HUBS)  # so its settings are the run's own
    assert "Wrote" not in cli("test", BEST, "--data.negatives=null")
    assert len(d2gcn_pl.load("run", negatives=HUBS.partition("=")[2]).predict()) == 200


def test_an_optimizer_and_a_scheduler_by_class_path_are_used_and_resume(cli):
    flags = [*TINY, "--optimizer=torch.optim.SGD", "--optimizer.lr=0.4", "--optimizer.momentum=0.5"]
    flags += ["--lr_scheduler=StepLR", "--lr_scheduler.step_size=2", "--lr_scheduler.gamma=0.5"]
    cli("fit", *flags, RUN)
    saved = torch.load("run/checkpoints/last.ckpt", weights_only=True)["optimizer_states"][0]
    found = {group["name"]: (group["lr"], group["momentum"]) for group in saved["param_groups"]}
    assert found == {"other": (0.1, 0.5), "layers": (0.1, 0.5)}
    cli("fit", "--config=run/config.yaml", "--trainer.max_epochs=7")
    cli("fit", *flags, "--trainer.max_epochs=7", "--trainer.default_root_dir=direct")
    assert_close(weights(Path("run")), weights(Path("direct")), rtol=0, atol=0)
    assert "optimizer was" in cli("fit", *TINY, RUN, "--trainer.max_epochs=7", fails=True)
    assert "another --optimizer" in cli("fit", *TINY, BEST, fails=True)
    assert "Wrote" in cli("test", BEST)


def test_a_plateau_scheduler_watches_the_validation_loss(cli):
    plateau = ["--lr_scheduler=torch.optim.lr_scheduler.ReduceLROnPlateau"]
    plateau += ["--lr_scheduler.patience=0", "--lr_scheduler.threshold=0.9"]
    cli("fit", *TINY, RUN, *plateau)
    saved = torch.load("run/checkpoints/last.ckpt", weights_only=True)["optimizer_states"][0]
    assert saved["param_groups"][0]["lr"] < 0.002


def test_the_automatic_values_are_recorded_and_give_the_same_run(cli):
    few = [*TINY, "--data.split.train=0.05"]
    cli("fit", *few, RUN)
    resolved = yaml.safe_load(Path("run/resolved.yaml").read_text())["model"]
    assert [resolved[key] for key in ("consistency", "confidence", "in_channels")] == [2, 1, 32]
    cli("fit", *few, "--config=run/resolved.yaml", "--trainer.default_root_dir=stated")
    assert metrics(Path("stated")) == metrics(Path("run"))


@pytest.mark.slow
def test_the_short_command_finds_a_network_in_the_working_folder(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self, in_channels, out_channels):\n"
        "        super().__init__(in_channels, out_channels)\n"
        "    def forward(self, x, edge_index):\n"
        "        return super().forward(x)\n"
    )
    command = [Path(sys.executable).with_name("d2gcn"), "fit", *TINY, "--model.network=mine.Net"]
    assert "Best of 4" in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_cached_layers_give_the_uncached_result(cli):
    flags = [*TINY, "--model.network=torch_geometric.nn.GCN", "--data.batch_size=50"]
    cli("fit", *flags, RUN)
    cli("fit", *flags, "--model.network.cached=true", "--trainer.default_root_dir=cached")
    assert metrics(Path("cached")) == metrics(Path("run"))


OWN_CODE = """import torch
class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.used, self.unused = (torch.nn.Linear(in_channels, out_channels) for _ in range(2))
    def forward(self, x, edge_index):
        return self.used(x.{}())  # {}
"""


def test_a_network_whose_code_has_changed_neither_resumes_nor_rewrites_its_run(
    cli, monkeypatch, caplog
):
    def write(function, comment):
        Path("edited.py").write_text(OWN_CODE.format(function, comment))
        monkeypatch.delitem(sys.modules, "edited", raising=False)
        return "--model.network=edited.Net"

    monkeypatch.syspath_prepend(Path.cwd())
    cli("fit", *TINY, RUN, own := write("relu", "first"))
    before, folder = metrics(Path("run")), cli("fit", *TINY, own).splitlines()[-1]
    assert cli("fit", *TINY, write("relu", "only the comment")).splitlines()[-1] == folder
    assert cli("fit", *TINY, write("cos", "")).splitlines()[-1] != folder
    assert "code or arguments have changed" in cli("fit", *TINY, RUN, own, fails=True)
    assert "Wrote" not in cli("test", BEST, own)
    assert "are not those that the checkpoint was trained with" in caplog.text
    assert metrics(Path("run")) == before


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="starts ranks as Linux does")
def test_unused_parameters_do_not_stop_two_ranks(monkeypatch, tmp_path):
    (tmp_path / "spare.py").write_text(OWN_CODE.format("relu", ""))
    monkeypatch.syspath_prepend(tmp_path)
    flags = [*TINY, "--model.network=spare.Net", "--data.batch_size=50"]
    Job(tmp_path / "run", "fit", *flags, ranks=2).succeeds()
    assert metrics(tmp_path / "run")["epochs"] == 4
