"""``explain`` on a user's files: directed edges with a column, text, categories and odd ids."""

import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
import torch
from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.image import imread

import d2gcn_pl
from benchmarks.reasons import found_share, plant
from d2gcn_pl.cli.main import main
from d2gcn_pl.data.files.locate import data_files
from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.explain import picture

ODD_IDS = {"n20": "007", "n21": "=1+1", "n22": "$\\x{ <&> 節点"}


@pytest.fixture(scope="module")
def planted(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    truth = plant("a word", folder, 300, seed=0)
    for file in folder.iterdir():
        pd.read_csv(file).replace(ODD_IDS).to_csv(file, index=False)
    settings = {"trainer.max_epochs": 40, "model.hidden_channels": 16, "model.num_layers": 2}
    truth = {node: cause for node, cause in truth.items() if node not in ODD_IDS}
    return fit(folder, settings | {"model.stack": "relational"}), folder, truth


@pytest.fixture
def explain(planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    best = planted[0].folder / "checkpoints" / "best.ckpt"
    return lambda *args: main(["explain", f"--ckpt_path={best}", *args])


def test_the_planted_word_is_a_reason_and_leads_the_ranking(planted, explain):
    model, _, truth = planted
    assert found_share(model, truth, 5) == 1
    assert explain("--top=2") == 0
    ranking = pd.read_csv("reasons.csv")
    assert list(ranking["kind"]) == ["column", "column", "word", "word"]
    assert list(ranking.query("rank == 1")["reason"]) == ["note", "note: refund"]


@pytest.mark.slow
def test_trees_find_a_neighbour_without_a_gradient(fit, tmp_path):
    truth = plant("a neighbour", tmp_path, 400, seed=0)
    assert found_share(fit(tmp_path, {"model.stack": "trees"}), truth, 2) == 1


def test_reasons_agree_with_the_users_files(planted, monkeypatch):
    monkeypatch.setattr("d2gcn_pl.inference.explain.reasons._NEGLIGIBLE", 0)  # as far nodes are
    model, folder, _ = planted
    table = model.explain(["007"], top=30)
    own = table.query("kind == 'own column'").set_index("reason")["value"]
    row = pd.read_csv(folder / "nodes.csv", index_col="id").loc["007"]
    assert own["region"] == row["region"]
    assert {name[6:] for name in own.index if name.startswith("note: ")} == set(row["note"].split())
    edges = set(pd.read_csv(folder / "edges.csv")[["source", "target"]].itertuples(False, None))
    links = table.query("kind == 'neighbour'").set_index("reason")["link"]
    for other, link in links.items():
        ways = {"in": (other, "007"), "out": ("007", other)}
        if held := [way for way, edge in ways.items() if edge in edges]:
            assert link == f"edge: {', '.join(held)}"
        else:
            assert {(other, link[4:]), (link[4:], other)} & edges
    assert links.str.startswith("edge").any() and links.str.startswith("via").any()
    assert table["effect"].is_monotonic_decreasing and table["effect"].iloc[-1] < 0


def test_the_command_writes_what_python_returns_and_keeps_text_as_text(planted, explain):
    assert explain("--nodes", "[007, =1+1]", "--top=1") == 0
    written = pd.read_csv("reasons.csv", dtype={"id": str})
    assert list(written["id"].unique()) == ["007", "'=1+1"]
    returned = planted[0].explain(["007", "=1+1"], top=1)
    assert list(written["effect"]) == pytest.approx(list(returned["effect"]), abs=1e-6)
    assert imread("reasons.png").shape[:2] == (900, 1200)
    assert explain("--nodes=007", "--top=1") == 0  # which replaces both files
    assert imread("reasons.png").shape[:2] == (450, 1200)


def test_a_picture_shows_any_id_as_it_is(planted, tmp_path):
    for _ in range(2):
        planted[0].explain([ODD_IDS["n22"]], top=1, picture=tmp_path / "why.svg")
    assert ODD_IDS["n22"] in "".join(ElementTree.parse(tmp_path / "why.svg").getroot().itertext())


@pytest.mark.slow
def test_threads_that_draw_keep_their_style_and_leave_the_users(tmp_path, monkeypatch):
    seen = []

    def draw(graph, pauses, unit):
        time.sleep(pauses[0])
        seen.append(rcParams["text.parse_math"])
        return Figure((1, 1))

    monkeypatch.setattr(picture, "draw", draw)
    with ThreadPoolExecutor(2) as pool:
        for pause in (0.05, 0.3):
            pool.submit(picture.write_picture, tmp_path / f"{pause}.svg", None, [pause], "")
    assert seen == [False, False] and rcParams["text.parse_math"]


def test_reasons_in_the_graphs_folder_are_not_read_as_data(planted, explain, tmp_path):
    folder = shutil.copytree(planted[1], tmp_path / "copy")
    assert explain(f"--data.graph={folder}", "--nodes=007", f"--output={folder}/labels.csv") == 0
    pd.read_csv(folder / "labels.csv").to_csv(folder / "saved.csv", sep=";", index=False)
    assert [file.name for file in data_files(folder)] == ["edges.csv", "nodes.csv"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--nodes=[7]"], "no node with the id '7'"),
        (["--nodes=[]"], "give ids as"),
        (["--nodes=[a, [b"], "give ids as"),
        (["--nodes=007", "--label=maybe"], "no label 'maybe'"),
        (["--nodes=007", "--top=0"], "top is 0"),
        (["--nodes=007", "--output=mine.csv"], "mine.csv exists"),
        (["--nodes=007", "--picture=mine.png"], "mine.png exists"),
        (["--nodes=007", "--picture=why.gif"], ".png or .svg"),
        (["--output=mine.csv/reasons.csv"], "no writable folder"),
        (["--label=yes"], "give --nodes too"),
        (["--ckpt_path=null"], "needs a model"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(args, message, explain, tmp_path, capsys):
    mine = dict.fromkeys(["mine.csv", "mine.png"], "id,label\n1,yes\n")
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    assert explain(*args) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == mine


def test_calls_agree_across_threads_and_modes_and_leave_the_model_unchanged(planted):
    model = planted[0]
    model.network.zero_grad()
    with torch.inference_mode():
        first = model.explain(["007"], top=1)
    with ThreadPoolExecutor(2) as pool:
        for table in pool.map(lambda node: model.explain([node], top=1), ["007"] * 2):
            pd.testing.assert_frame_equal(table, first)
    assert all(parameter.grad is None for parameter in model.network.parameters())
    with pytest.raises(InputError, match="no node"):
        model.explain(["nobody"])


@pytest.mark.slow
def test_the_manuals_examples_run(fit, tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    shutil.copytree(fit(root / "examples" / "shop").folder, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    page = (root / "docs" / "explain.md").read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, {"d2gcn_pl": d2gcn_pl})
    assert imread("reasons.png").shape[:2] == (900, 1200)
