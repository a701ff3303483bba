"""``fit`` and ``tune`` beside their rivals and the best published figures.

Runs are kept under ``runs/benchmarks/tuning``, so an interrupted part goes on where it stopped.
Delete that folder after a change to the code.
"""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import torch

import d2gcn_pl
from benchmarks import baseline, tasks
from benchmarks.harness import Row, Setup, spread
from d2gcn_pl.atomic import write_text
from d2gcn_pl.data.store import is_store, write_store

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
OTHER_GRAPHS = {  # under files/, with the number of seeds
    "football/football.gml": 3,
    "email_eu_core": 3,
    "cora_linqs": 3,
    "lastfm_asia": 2,
    "blogcatalog.npz": 1,
    "github_musae": 1,
}
_LONGER_SEARCHES = {"github_musae": 4, "blog_groups": 4, "amlsim": 2}  # minutes, in place of one
Side = Callable[[None, Row], object]  # trains as the settings say, and writes metrics.json


def accuracy(setup: Setup) -> list[Row]:
    rows = []
    for name in setup.size(list(GRAPHS), ["chameleon_filtered"]):
        metric, splits, minutes, published = GRAPHS[name]
        tune = partial(d2gcn_pl.tune, minutes=minutes, trials=setup.size(None, 7))
        sides = _SIMPLE_RIVALS | _FITS | {"tune": tune}
        row = _compare(setup, name, metric, setup.size(splits, 1), sides)
        rows.append(row | {"published": f"{published:.1f}"})
    return rows


def other_graphs(setup: Setup) -> list[Row]:
    """Each side trains on the graph's default split."""
    root, graphs = Path(setup.root or ".", "files"), list(OTHER_GRAPHS.items())
    sides = {name: _FITS[name] for name in ("GCN", "without negatives", "fit")}
    return [
        _compare(setup, str(root / name), "acc", seeds, sides, "seed_everything")
        for name, seeds in setup.size(graphs, [(graphs[0][0], 1)])
    ]


def other_searches(setup: Setup) -> list[Row]:
    """One short search on each graph that the recipes were not chosen on."""
    metrics = {f"files/{name}": "acc" for name in OTHER_GRAPHS}
    metrics |= {f"tasks/{name}": metric for name, metric in tasks.METRICS.items()}
    rows, rivals = [], {name: _FITS[name] for name in ("GraphSAGE", "trees", "fit")}
    for name in setup.size(list(metrics), list(metrics)[:1]):
        source, minutes = Path(setup.root or ".", name), _LONGER_SEARCHES.get(Path(name).stem, 1)
        tune = partial(d2gcn_pl.tune, minutes=minutes, trials=setup.size(None, 7))
        sides = _SIMPLE_RIVALS | rivals | {"tune": tune}
        row = _compare(setup, str(source), metrics[name], 1, sides, "seed_everything")
        rows.append({key: row[key] for key in row if key != "runs"} | {"minutes": minutes})
    return rows


def _gcn(_: None, settings: Row) -> None:
    data = d2gcn_pl.GraphDataModule(
        settings["data.graph"],
        settings["data.root"],
        split={"index": settings.get("data.split.index", 0)},
    )
    scores = baseline.score(data.graph, settings.get("seed_everything", 0))
    write_text(settings["trainer.default_root_dir"] / "metrics.json", json.dumps(scores))


def _fit_with(changes: Row) -> Side:
    return lambda _, settings: d2gcn_pl.fit(None, settings | changes)


_SIMPLE_RIVALS = {
    "features alone": _fit_with({"model.stack": "mlp", "data.negatives": None}),
    "label propagation": _fit_with({"model.stack": "label_propagation"}),
}
_FITS: dict[str, Side] = {
    "GCN": _gcn,
    "GraphSAGE": _fit_with({"model.stack": "sage", "data.negatives": None}),
    "trees": _fit_with({"model.stack": "trees"}),
    "without negatives": _fit_with({"data.negatives": None}),
    "fit": d2gcn_pl.fit,
}


def _compare(
    setup: Setup,
    source: str,
    metric: str,
    repeats: int,
    sides: dict[str, Side],
    varied: str = "data.split.index",
) -> Row:
    row: Row = {"graph": Path(source).stem, "metric": f"`{metric}`", "runs": repeats}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(setup.size(RUNS, temporary), row["graph"])
        shared = {"data.graph": _source(setup, source, folder), "data.root": setup.root}
        shared |= {"trainer.enable_progress_bar": False} | setup.size({}, {"trainer.max_epochs": 2})
        for title, side in sides.items():
            scores = []
            for number in range(repeats):
                if not (metrics := folder / f"{title}-{number}" / "metrics.json").exists():
                    own = {varied: number, "trainer.default_root_dir": metrics.parent}
                    side(None, shared | own)
                scores.append(json.loads(metrics.read_bytes())[f"test/{metric}"])
            row[title] = spread(scores) if repeats > 1 else f"{100 * mean(scores):.1f}"
    return row


def _source(setup: Setup, name: str, folder: Path) -> str:
    """The graph, with the split of its published figure if the folder of data sets has that."""
    file = Path(setup.root or ".", "splits", f"{name}.npz")
    if name not in GRAPHS or not file.exists():
        return name
    if not is_store(store := folder / "graph"):
        with np.load(file) as stored:
            parts = {"train": stored["train"], "val": stored["valid"], "test": stored["test"]}
        splits = {part: torch.from_numpy(np.sort(nodes)).long() for part, nodes in parts.items()}
        write_store(setup.graph(name).with_splits(splits), store)
    return str(store)
