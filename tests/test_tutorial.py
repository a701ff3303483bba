"""The tutorial's commands, as written, and what users are promised about their own files."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from d2gcn_pl.cli.main import main

ROOT = Path(__file__).parents[1]


def blocks(language):
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    return "".join(re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)).splitlines()


def run(command):
    return main(shlex.split(command.removeprefix("python -m d2gcn_pl ")))


def table(path):
    return pd.read_csv(path, dtype={"id": str, "source": str, "target": str})


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "shop", tmp_path / "examples" / "shop")
    monkeypatch.chdir(tmp_path)
    return table("examples/shop/nodes.csv")


def test_commands(nodes, capsys):
    assert [run(command) for command in blocks("sh")] == [0] * 4
    assert set(blocks("text")) <= set(capsys.readouterr().out.splitlines())
    predictions = table("runs/shop/predictions.csv").set_index("id")
    assert sorted(predictions.index) == sorted(nodes["id"])
    known = nodes.dropna(subset="label").set_index("id")["label"]
    assert (predictions["label"][known.index] == known).mean() > 0.85
    assert "embedding_0" in pd.read_parquet("runs/shop/predictions.parquet")

    # A new customer, referred by five students, in files that have changed since they were cached.
    students = known.index[known == "student"][:5]
    with Path("examples/shop/nodes.csv").open("a") as file:
        file.write("=new,,someone,22,40,south,0\n")
    with Path("examples/shop/edges.csv").open("a") as file:
        file.writelines(f"{student},=new,2\n" for student in students)
    assert run(blocks("sh")[2]) == 0
    assert table("runs/shop/predictions.csv").set_index("id")["label"]["'=new"] == "student"

    nodes.drop(columns="age").to_csv("examples/shop/nodes.csv", index=False)
    Path("examples/shop/edges.csv").write_text("source,target,weight\n0389,1224,1\n")
    assert run(blocks("sh")[2]) == 1
    assert "lacks the columns age" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags", ["", "--model.class_weights balanced --data.files.structural true"]
)
def test_held_out_labels_change_no_weight(nodes, flags):
    nodes["split"] = np.resize(["train", "train", "val", "test"], len(nodes))
    held_out = (nodes["split"] != "train") & nodes["label"].notna()

    def weights(name, labels):
        nodes.assign(label=labels).to_csv("examples/shop/nodes.csv", index=False)
        trainer = f"--trainer.max_epochs 5 --trainer.default_root_dir {name}"
        assert run(f"fit --data.graph examples/shop {trainer} {flags}") == 0
        state = torch.load(f"{name}/checkpoints/last.ckpt", weights_only=True)["state_dict"]
        return {key: value for key, value in state.items() if not key.startswith("fitted.")}

    original = weights("original", nodes["label"])
    changed = weights("changed", nodes["label"].mask(held_out, "student"))
    torch.testing.assert_close(changed, original, rtol=0, atol=0)
    retrained = weights("retrained", nodes["label"].mask(~held_out & (nodes.index < 20), "student"))
    assert not all(torch.equal(retrained[name], original[name]) for name in original)
