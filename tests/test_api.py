"""``d2gcn_pl.fit`` and ``d2gcn_pl.load``."""

import json
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from pytorch_lightning.callbacks import LambdaCallback
from torch_geometric.nn import GraphSAGE, SAGEConv

import d2gcn_pl
from d2gcn_pl.cli.main import main
from d2gcn_pl.errors import InputError
from d2gcn_pl.negatives import UniformSampler
from tests.small import random_data

EXAMPLES = Path(__file__).parents[1] / "examples"
SHORT = {"trainer.max_epochs": 5, "trainer.accelerator": "cpu"}


@pytest.fixture(autouse=True)
def empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frames():
    ids = {"id": str, "source": str, "target": str}
    return tuple(pd.read_csv(EXAMPLES / "shop" / f"{n}.csv", dtype=ids) for n in ("nodes", "edges"))


def test_frames_give_what_the_command_line_gives_on_the_files(frames):
    model = d2gcn_pl.fit(frames, SHORT)
    flags = [f"--{key}={value}" for key, value in SHORT.items()]
    assert (
        main(["fit", f"--data.graph={EXAMPLES}/shop", *flags, "--trainer.default_root_dir=r"]) == 0
    )
    assert main(["predict", "--ckpt_path=r/checkpoints/best.ckpt", "--output=out.parquet"]) == 0
    expected = pd.read_parquet("out.parquet")
    for predicted in (model.predict(), d2gcn_pl.load(model.folder).predict(frames)):
        pd.testing.assert_frame_equal(predicted, expected)
    assert model.class_names == ["business", "family", "student"]
    assert model.metrics == json.loads((model.folder / "metrics.json").read_text())
    assert d2gcn_pl.load("r").metrics["test/loss"] == model.metrics["test/loss"]
    assert d2gcn_pl.load("r/checkpoints/last.ckpt").metrics == {}


def test_nodes_are_chosen_by_id_and_in_order(frames):
    model = d2gcn_pl.fit(frames, SHORT)
    expected = model.predict().set_index("id").loc[["1224", "0389"]].reset_index()
    pd.testing.assert_frame_equal(model.predict(nodes=[1224, "0389"]), expected)
    with pytest.raises(InputError, match="no node with the id '389'"):
        model.predict(nodes=[389])
    with pytest.raises(InputError, match="it was a Python object; give graph="):
        d2gcn_pl.load(model.folder).predict()


def test_the_same_call_resumes_and_other_data_does_not(frames):
    first, second = (d2gcn_pl.fit(frames, SHORT) for _ in range(2))
    assert first.folder == second.folder
    assert d2gcn_pl.fit((frames[0], frames[1][1:]), SHORT).folder != first.folder


def test_settings_may_be_nested_or_objects_or_a_config():
    epochs = []
    settings = {
        "model": {"stack": "sage", "hidden_channels": 8},
        "data.negatives": UniformSampler(max_negatives=2),
        "trainer.callbacks": [LambdaCallback(on_train_epoch_end=lambda *_: epochs.append(1))],
        "optimizer": torch.optim.RMSprop,
        "optimizer.lr": 0.02,
        "config": "configs/demo.yaml",
    }
    model = d2gcn_pl.fit(None, SHORT | settings)
    config = yaml.safe_load((model.folder / "config.yaml").read_text())
    assert (len(epochs), model.settings.stack, model.network.num_layers) == (5, "sage", 4)
    assert config["data"]["negatives"]["init_args"]["max_negatives"] == 2
    assert config["optimizer"]["init_args"]["lr"] == 0.02


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model.num_layer": 3}, "did you mean model.num_layers"),
        ({"model.lr": object()}, "model.lr"),
    ],
)
def test_a_bad_setting_raises_one_error(settings, words):
    with pytest.raises(InputError, match=words):
        d2gcn_pl.fit("synthetic", settings)


@pytest.mark.parametrize("as_instance", [False, True])
def test_a_local_network_with_lazy_layers_trains_and_must_be_given_again(as_instance):
    class Lazy(torch.nn.Module):
        def __init__(self, out_channels=3):
            super().__init__()
            self.conv = SAGEConv(-1, out_channels)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    graph, network = random_data(), (lambda: Lazy() if as_instance else Lazy)
    model = d2gcn_pl.fit(graph, SHORT | {"model.network": network()})
    expected = model.network.module(graph.x, graph.edge_index).softmax(1).detach().numpy()
    with pytest.raises(InputError, match="name it again"):
        d2gcn_pl.load(model.folder)
    found = d2gcn_pl.load(model.folder, network=network()).predict(graph)
    assert found[["p_0", "p_1", "p_2"]].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_an_mlp_takes_a_table_with_no_edges(frames):
    settings = {"model.stack": "mlp", "data.negatives": None, "trainer.max_epochs": 60}
    model = d2gcn_pl.fit(frames[0], SHORT | settings)
    assert model.metrics["test/acc"] > 0.5
    some = d2gcn_pl.load(model.folder).predict(frames[0][:20].drop(columns="label"))
    own, checks = model.predict(nodes=some["id"]), ["split", "known_label", "disagreement"]
    assert some[checks].isna().all(axis=None)
    pd.testing.assert_frame_equal(some.drop(columns=checks), own.drop(columns=checks), atol=1e-6)


@pytest.mark.parametrize("precision", ["bf16-mixed", "64-true"])
def test_a_loaded_model_keeps_its_precision(precision):
    settings = {"trainer.precision": precision, "data.synthetic.num_nodes": 100}
    model = d2gcn_pl.fit("synthetic", SHORT | settings)
    best = f"--ckpt_path={model.folder}/checkpoints/best.ckpt"
    assert main(["predict", best, "--trainer.accelerator=cpu", "--output=out.parquet"]) == 0
    for each in (model, d2gcn_pl.load(model.folder)):
        pd.testing.assert_frame_equal(each.predict(), pd.read_parquet("out.parquet"))


def test_fit_runs_outside_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(d2gcn_pl.fit, random_data(), SHORT).result().metrics["epochs"] == 5


@pytest.mark.slow
def test_loading_and_predicting_never_import_lightning():
    folder = d2gcn_pl.fit(EXAMPLES / "shop", SHORT).folder
    code = f"import sys, d2gcn_pl; d2gcn_pl.load({str(folder)!r}).predict(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch" in modules
    assert "pytorch_lightning" not in modules


@pytest.mark.filterwarnings("ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning")
def test_the_example_of_a_users_own_module_learns():
    trainer = runpy.run_path(str(EXAMPLES / "own_module.py"), run_name="__main__")["trainer"]
    assert trainer.callback_metrics["val/acc"] > 0.6


def test_instances_that_were_built_differently_are_different_runs():
    graph = random_data()
    first, second = (
        d2gcn_pl.fit(graph, SHORT | {"model.network": GraphSAGE(7, 8, 3, 3, aggr=kind)})
        for kind in ("mean", "max")
    )
    assert first.folder != second.folder
    assert second.network.num_layers == 3
    with pytest.raises(InputError, match="was an instance of"):
        d2gcn_pl.load(second.folder)
    again = d2gcn_pl.load(second.folder, network=GraphSAGE(7, 8, 3, 3, aggr="max"))
    pd.testing.assert_frame_equal(again.predict(graph), second.predict())


def test_a_network_with_the_wrong_output_is_refused():
    with pytest.raises(InputError, match=r"returns \[60, 8\]"):
        d2gcn_pl.fit(random_data(), SHORT | {"model.network": GraphSAGE(7, 8, 2)})
