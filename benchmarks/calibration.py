"""Whether the default model's probabilities and conformal sets hold on the test nodes."""

import statistics
import tempfile

import numpy as np
import torch

import d2gcn_pl
from benchmarks.harness import Row, Setup, spread
from benchmarks.report import DOCS
from d2gcn_pl.graph import SPLITS, Graph
from d2gcn_pl.tasks.task import SEPARATOR

REPEATS = {"Cora": 5, "PubMed": 3, "Photo": 3, "tolokers": 2}
COVERAGE = 0.9
_QUIET = {"config": DOCS.parent / "configs" / "quiet.yaml", "trainer.enable_progress_bar": False}


def on_random_splits(setup: Setup) -> list[Row]:
    rows, settings = [], setup.size({}, {"trainer.max_epochs": 2})
    for name, repeats in setup.size(REPEATS, {"synthetic": 2}).items():
        runs = [_run(setup.graph(name), seed, settings) for seed in range(repeats)]
        errors, covered, sizes = map(list, zip(*runs, strict=True))
        row = {"graph": name, "splits": repeats, "calibration error (%)": spread(errors)}
        rows.append(row | {"coverage (%)": spread(covered), "labels a set": statistics.mean(sizes)})
    return rows


def _run(graph: Graph, seed: int, settings: Row) -> tuple[float, float, float]:
    """Train on a random split of the same sizes as the graph's own."""
    labelled, sizes = graph.labelled.nonzero()[:, 0], [len(graph.splits[part]) for part in SPLITS]
    drawn = labelled[torch.from_numpy(np.random.default_rng(seed).permutation(len(labelled)))]
    parts = [part.sort().values for part in drawn[: sum(sizes)].split(sizes)]
    with tempfile.TemporaryDirectory() as folder:
        own = {"seed_everything": seed, "trainer.default_root_dir": folder}
        graph = graph.with_splits(dict(zip(SPLITS, parts, strict=True)))
        model = d2gcn_pl.fit(graph, _QUIET | own | settings)
    test = model.predict(coverage=COVERAGE).query("split == 'test'")
    assert abs((test.label == test.known_label).mean() - model.metrics["test/acc"]) < 1e-3
    sets = [text.split(SEPARATOR) if text else [] for text in test.label_set]
    covered = [known in labels for known, labels in zip(test.known_label, sets, strict=True)]
    return model.metrics["test/ece"], statistics.mean(covered), statistics.mean(map(len, sets))
