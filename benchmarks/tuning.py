"""``tune`` beside ``fit``, its rivals and the best published figures.

Runs are kept under ``runs/benchmarks/tuning``, so an interrupted part goes on where it stopped.
Delete that folder after a change to the code.
"""

import json
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
import torch

from benchmarks.harness import Row, Setup, flags, python, spread
from d2gcn_pl.data.store import write_store

RUNS = Path("runs", "benchmarks", "tuning")
GRAPHS = {  # the metric, the number of splits, the minutes for each, and the published figure
    "Photo": ("acc", 1, 10, 96.78),
    "CS": ("acc", 1, 10, 96.38),
    "minesweeper": ("roc_auc", 3, 10, 97.86),
    "tolokers": ("roc_auc", 3, 10, 85.9),
    "chameleon_filtered": ("acc", 10, 2, 46.3),
    "Cora": ("acc", 1, 10, 85.5),
    "CiteSeer": ("acc", 1, 10, 75.4),
    "PubMed": ("acc", 1, 10, 82.7),
}
COMMANDS = {
    "`fit`": ["fit"],
    "`fit` without negatives": ["fit", "--data.negatives=null"],
    "trees": ["fit", "--model.stack=trees"],
    "GraphSAGE": ["fit", "--model.stack=sage", "--data.negatives=null"],
    "`tune`": ["tune", "--workers=2"],
}


def accuracy(setup: Setup) -> list[Row]:
    rows = []
    for name in setup.size(list(GRAPHS), ["chameleon_filtered"]):
        metric, splits, minutes, published = GRAPHS[name]
        row: Row = {"graph": name, "metric": f"`{metric}`", "splits": setup.size(splits, 1)}
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(setup.size(RUNS, temporary), name)
            shared = {"data.graph": _source(setup, name, folder), "data.root": setup.root}
            shared |= setup.size({}, {"trainer.max_epochs": 2})
            for number, (title, command) in enumerate(COMMANDS.items()):
                if command[0] == "tune":
                    command = [*command, f"--minutes={minutes}", *setup.size([], ["--trials=7"])]
                runs = (
                    _run([*command, *flags(shared)], split, folder / f"{number}-{split}")
                    for split in range(row["splits"])
                )
                scores = [run[f"test/{metric}"] for run in runs]
                row[title] = spread(scores) if len(scores) > 1 else f"{100 * mean(scores):.1f}"
        rows.append(row | {"published": f"{published:.1f}"})
    return rows


def _source(setup: Setup, name: str, folder: Path) -> str:
    """The graph, with the split of its published figure if the folder of data sets has that."""
    if not (file := Path(setup.root or ".", "splits", f"{name}.npz")).exists():
        return name
    with np.load(file) as stored:
        parts = {"train": stored["train"], "val": stored["valid"], "test": stored["test"]}
    splits = {part: torch.from_numpy(np.sort(nodes)).long() for part, nodes in parts.items()}
    write_store(setup.graph(name).with_splits(splits), store := folder / "graph")
    return str(store)


def _run(command: list[str], split: int, folder: Path) -> dict[str, float]:
    if not (metrics := folder / "metrics.json").exists():
        own = {"data.split.index": split, "trainer.default_root_dir": folder}
        python("-m", "d2gcn_pl", *command, *flags(own))
    return json.loads(metrics.read_bytes())
