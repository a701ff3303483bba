"""Our ``sage`` and ``gat`` beside PyG's models in a plain script."""

import tempfile
from itertools import product

import torch

import d2gcn_pl
from benchmarks.epoch import peer_data
from benchmarks.harness import Row, Setup, isolated, seconds, spread
from benchmarks.peer import BaselineLoop

STACKS = "sage", "gat"


def epochs(setup: Setup) -> list[Row]:
    """Ours have their defaults, with the draw, logging and checkpoints."""
    rows = []
    for name, stack in product(setup.size(("Cora", "Photo"), ("Cora",)), STACKS):
        ours, theirs = (isolated(side, setup, name, stack) for side in (_our_epoch, _their_epoch))
        times = {"ours (ms)": 1e3 * ours, "PyG (ms)": 1e3 * theirs, "ratio": theirs / ours}
        rows.append({"graph": name, "stack": stack} | times)
    return rows


def accuracy(setup: Setup) -> list[Row]:
    """Both sides have the script's settings, with no negatives and no dropout on the features."""
    rows, most_epochs = [], setup.size(200, 3)
    script = {"data.negatives": None, "model.input_dropout": 0, "model.diagnose_every": 0}
    for name, stack in product(setup.size(("Cora", "Photo"), ("Cora",)), STACKS):
        data, ours, theirs = peer_data(setup.graph(name)), [], []
        for seed in range(setup.size(5 if name == "Cora" else 3, 2)):
            settings = script | {"seed_everything": seed, "trainer.max_epochs": most_epochs}
            ours.append(_fit(setup, name, stack, settings)["test/acc"])
            torch.manual_seed(seed)
            loop = BaselineLoop(data, stack, sparse=stack == "sage")
            theirs.append(loop.accuracy(loop.fit(most_epochs, patience=100)[0], data.test))
        row = {"graph": name, "stack": stack, "seeds": len(ours)}
        rows.append(row | {"ours": spread(ours), "PyG": spread(theirs)})
    return rows


def _fit(setup: Setup, name: str, stack: str, settings: Row) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as run:
        common = {"data.root": setup.root, "model.stack": stack, "trainer.default_root_dir": run}
        quiet = {"trainer.accelerator": "cpu", "trainer.enable_progress_bar": False}
        return d2gcn_pl.fit(name, common | quiet | settings).metrics


def _our_epoch(setup: Setup, name: str, stack: str) -> float:
    metrics = _fit(setup, name, stack, {"trainer.max_epochs": 30})
    assert metrics["val/acc"] > 0.5, "The timed run did not learn."
    return metrics["seconds_per_epoch"]


def _their_epoch(setup: Setup, name: str, stack: str) -> float:
    """With ``edge_index`` or with a sparse matrix, whichever is faster."""
    data = peer_data(setup.graph(name))

    def epoch(sparse: bool) -> float:
        loop = BaselineLoop(data, stack, sparse)
        return seconds(lambda: loop.accuracy(loop.epoch(), data.val))

    return min(epoch(sparse) for sparse in (False, True))
