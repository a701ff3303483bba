import shutil
from pathlib import Path

import pytest

from d2gcn_pl import GraphDataModule
from tests.cli.conftest import TINY, metrics

BEST = "--ckpt_path=run/checkpoints/best.ckpt"
FIT = ["fit", *TINY, "--data.graph=shop"]
RUN = "--trainer.default_root_dir=run"


@pytest.fixture
def nodes(tmp_path):
    return (
        shutil.copytree(Path(__file__).parents[2] / "examples/shop", tmp_path / "shop")
        / "nodes.csv"
    )


def add_rows(nodes, label):
    rows = (f"00000{number},{label},new{number},44,139.45,west,1\n" for number in range(5))
    nodes.write_text(nodes.read_text() + "".join(rows))


def test_trained_nodes_are_never_scored(cli, nodes):
    cli(*FIT, RUN)
    before = metrics(Path("run"))
    assert "Wrote run" in cli("test", BEST).replace(f"{Path.cwd()}/", "")
    assert "was trained on" in cli("validate", BEST, "--data.split.seed=1", fails=True)
    add_rows(nodes, "family")
    assert "was trained on" in cli("test", BEST, fails=True)
    assert "245 predictions" in cli("predict", BEST)
    assert metrics(Path("run")) == pytest.approx(before)


def test_edited_files_start_a_new_run_but_never_continue_an_old_one(cli, nodes):
    cli(*FIT, RUN)
    first = cli(*FIT).splitlines()[-1]
    assert cli(*FIT).splitlines()[-1] == first
    add_rows(nodes, "charity")
    assert cli(*FIT).splitlines()[-1] != first
    assert "graph has changed" in cli(*FIT, RUN, fails=True)


def test_a_graph_may_move(cli, nodes):
    cli(*FIT, RUN)
    nodes.parent.rename("moved")
    assert "give --data.graph" in cli("predict", BEST, fails=True)
    assert "Best of 6" in cli(*FIT, RUN, "--data.graph=moved", "--trainer.max_epochs=6")


def test_the_same_width_is_not_the_same_features(cli, nodes):
    cli(*FIT, RUN)
    width = GraphDataModule("shop").graph.num_features
    plain = ["--data.graph=synthetic", f"--data.synthetic.num_features={width}"]
    assert "named columns" in cli("predict", BEST, *plain, fails=True)
    cli(*FIT, *plain, "--trainer.default_root_dir=plain")
    other = "--ckpt_path=plain/checkpoints/best.ckpt"
    assert "named columns" in cli("predict", other, "--data.graph=shop", fails=True)


def test_predictions_never_replace_the_graphs_files(cli, nodes):
    cli(*FIT, RUN)
    before = nodes.read_bytes()
    assert "graph's own files" in cli("predict", BEST, f"--output={nodes}", fails=True)
    assert nodes.read_bytes() == before


def test_another_graph_is_refused_where_no_checkpoint_knows_the_first(cli, nodes):
    unsaved = [RUN, "--trainer.enable_checkpointing=false"]
    cli(*FIT, *unsaved)
    assert "data.graph was" in cli(*FIT, *unsaved, "--data.graph=synthetic", fails=True)
