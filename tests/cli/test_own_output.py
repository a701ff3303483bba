"""What predict replaces, and that its output is never taken for a node table."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from d2gcn_pl.cli.main import main
from d2gcn_pl.inference.predictor import Predictor

NODES = pd.DataFrame({"id": range(40), "label": ["=a", "b"] * 20, "size": np.arange(40.0)})
CHECKS = ["split", "known_label", "disagreement"]
EDGES = pd.DataFrame({"source": range(38), "target": range(2, 40)})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A graph, its checkpoint, and predictions in both formats."""
    root = tmp_path_factory.mktemp("trained")
    NODES.to_csv(root / "labels.csv", index=False)
    EDGES.to_csv(root / "edges.csv", index=False)
    run = root / "run"
    flags = "--trainer.max_epochs=1", "--trainer.accelerator=cpu"
    assert main(["fit", f"--data.graph={root}", f"--trainer.default_root_dir={run}", *flags]) == 0
    for name in ("out.csv", "out.parquet"):
        best = f"--ckpt_path={run}/checkpoints/best.ckpt"
        assert main(["predict", best, f"--output={run / name}", "--embeddings"]) == 0
    return root


def predict(cli, trained, output, **options):
    best = f"--ckpt_path={trained}/run/checkpoints/best.ckpt"
    return cli("predict", best, f"--output={output}", **options)


def read_table(path):
    return pd.read_csv(path) if Path(path).suffix == ".csv" else pd.read_parquet(path)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_earlier_output_is_replaced(cli, trained, name):
    shutil.copy(trained / "run" / name, name)
    predict(cli, trained, name)
    assert list(read_table(name)) == ["id", "label", "p_=a", "p_b", *CHECKS]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize(
    "change",
    [
        lambda table: NODES,
        lambda table: table[["id", "label"]],
        lambda table: table.assign(checked_by="me"),
        lambda table: table.assign(p_b=table.p_b + 1),
        lambda table: table.assign(label=[*table.label[:-1], "corrected"]),
    ],
    ids=["nodes", "labels", "annotated", "no probabilities", "corrected"],
)
def test_a_users_table_is_kept_and_nothing_is_computed(cli, trained, monkeypatch, name, change):
    table = change(read_table(trained / "run" / name))
    if name == "out.csv":
        table.to_csv(name, index=False, quoting=2)  # quoted as our own output is
    else:
        table.to_parquet(name, index=False)
    before = Path(name).read_bytes()
    monkeypatch.setattr(Predictor, "predict", lambda *_, **__: pytest.fail("It predicted."))
    assert "not an unchanged file of predictions" in predict(cli, trained, name, fails=True)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("name", ["node_classes.csv", "nodes.parquet", "nodes.txt.gz"])
def test_an_output_is_never_read_as_the_node_table(cli, trained, name):
    for table in ("labels.csv", "edges.csv"):
        shutil.copy(trained / table, table)
    content = (trained / "run" / f"out.{'parquet' if 'parquet' in name else 'csv'}").read_bytes()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert "the labels from labels.csv" in cli("inspect", "--data.graph=.")
    for flags in (["--data.graph=.", f"--data.files.nodes={name}"], [f"--data.graph={name}"]):
        assert "holds a model's predictions" in cli("inspect", *flags, fails=True)


def test_a_users_columns_may_start_as_ours_do(cli):
    NODES[["id", "label"]].assign(p_value=0.5, p_b=0.1).to_csv("nodes.csv", index=False)
    EDGES.to_csv("edges.csv", index=False)
    assert "the nodes from nodes.csv" in cli("inspect", "--data.graph=.")
