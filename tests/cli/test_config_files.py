from pathlib import Path

import pytest
import yaml

from d2gcn_pl.errors import InputError
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.config_files import SHIPPED, refuse_repeats
from d2gcn_pl.search.grid import Sweep
from tests.cli.conftest import TINY


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def config_of(cell):
    last = [flag for flag in cell.flags if flag.startswith("--config=")][-1]
    return Path(last.removeprefix("--config=")).resolve()


def test_a_shipped_config_works_anywhere_and_a_local_one_wins():
    assert RunConfig.from_args(["--config", "configs/cora.yaml"]).data["graph"] == "Cora"
    write("configs/cora.yaml", "data: {graph: PubMed}")
    assert RunConfig.from_args(["-c", "./configs/cora.yaml"]).data["graph"] == "PubMed"


def test_a_config_may_be_given_in_place():
    assert RunConfig.from_args(['--config={"data": {"graph": "CS"}}']).data["graph"] == "CS"


def test_a_shipped_sweep_works_anywhere_and_local_configs_win():
    local = write("configs/cora.yaml", "data: {graph: Cora}")
    cells = Sweep.read(Path("configs/sweeps/citation.yaml")).cells
    assert config_of(cells[0]) == local.resolve()
    assert config_of(cells[-1]) == (SHIPPED / "pubmed.yaml").resolve()


def test_a_sweep_of_ones_own_may_name_a_shipped_config():
    sweep = write("mine/sweep.yaml", "grid: {base: {demo: {config: configs/demo.yaml}}}")
    assert config_of(Sweep.read(sweep).cells[0]) == (SHIPPED / "demo.yaml").resolve()
    beside = write("mine/configs/demo.yaml", "")
    assert config_of(Sweep.read(sweep).cells[0]) == beside.resolve()


@pytest.mark.parametrize("args", [["fit", "--config=configs/kora.yaml"], ["sweep", "kora.yaml"]])
def test_a_missing_file_gets_the_list_of_shipped_ones(cli, args):
    message = cli(*args, fails=True)
    assert "kora.yaml" in message
    assert "configs/cora.yaml, " in message
    assert "configs/sweeps/citation.yaml" in message


@pytest.mark.parametrize(
    ("text", "line", "key"),
    [
        ("model:\n  lr: 1\ntrainer: {max_epochs: 1}\nmodel:\n  omega: 1", 4, "model"),
        ("model:\n  lr: 1\n  lr: 2", 3, "model.lr"),
        ("model:\n  lr: 1\nmodel.lr: 2", 3, "model.lr"),
        ("trainer:\n  callbacks:\n  - {class_path: a, class_path: b}", 3, "trainer.callbacks.0."),
    ],
)
def test_a_repeated_key_is_refused_with_its_file_and_line(cli, text, line, key):
    file = write("mine/bad.yaml", text)
    message = cli("fit", *TINY, f"--config={file}", fails=True)
    assert f"Line {line} of {file.resolve()} repeats {key}" in message


def test_a_repeated_key_is_refused_in_a_sweep_and_in_a_sections_own_file(cli):
    write("sweep.yaml", "grid:\n  model.lr: [1]\n  model.lr: [2]")
    message = cli("sweep", "sweep.yaml", fails=True)
    assert "sweep.yaml: Line 3 of the file repeats grid.model.lr from line 2" in message
    write("model.yaml", "lr: 1\nlr: 2")
    assert "repeats lr from line 1" in cli("fit", *TINY, "--model=model.yaml", fails=True)


def test_overriding_a_merged_key_is_no_repeat():
    text = "a: &shared {x: 1, y: 1}\nb: {<<: *shared, x: 2}\nc: [{x: 1}, {x: 2}]\nd: &d [*d]"
    refuse_repeats(text, "the text")
    assert yaml.safe_load(text)["b"] == {"x": 2, "y": 1}
    with pytest.raises(InputError, match="Line 5 of the text repeats a from line 1"):
        refuse_repeats(f"{text}\na: 1", "the text")
