"""A user's way from CSV files to predictions, through the Python API."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv
from pytorch_lightning import Trainer

from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.data.files import FileOptions, read_files
from d2gcn_pl.data.predictions import write_predictions
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.report import describe
from d2gcn_pl.data.store import open_store, write_store
from d2gcn_pl.inference.table import PredictionTable

EPOCHS = 3


def write_files(folder: Path, num_nodes: int, num_edges: int, num_features: int) -> None:
    """Nodes with text ids and five labels, and edges, in random order and with no self-loops."""
    rng = np.random.default_rng(0)
    ids = pa.array([f"user-{n:x}" for n in rng.choice(2**32, num_nodes, replace=False)])
    nodes = {"id": ids, "label": pa.array(list("abcde")).take(rng.integers(5, size=num_nodes))}
    nodes |= {f"f{at}": rng.normal(size=num_nodes).round(4) for at in range(num_features)}
    source = rng.integers(num_nodes, size=num_edges)
    target = (source + rng.integers(1, num_nodes, size=num_edges)) % num_nodes
    edges = {"source": ids.take(source), "target": ids.take(target)}
    for name, columns in (("nodes.csv", nodes), ("edges.csv", edges)):
        csv.write_csv(pa.table(columns), folder / name, csv.WriteOptions(quoting_style="none"))


def bare_trainer(**settings: Any) -> Trainer:
    """On the CPU, printing and writing nothing."""
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return Trainer(
        accelerator="cpu", num_sanity_val_steps=0, **dict.fromkeys(off, False), **settings
    )


class Workflow:
    """Each step needs those before it. The graph has mean degree 10 and 32 dense features."""

    def __init__(self, folder: Path, num_nodes: int) -> None:
        self.files, self.store = folder / "files", folder / "store"
        self.predictions = folder / "predictions.csv"
        self.files.mkdir(parents=True)
        write_files(self.files, num_nodes, 5 * num_nodes, num_features=32)
        self.steps = {
            "convert": self.convert,
            "inspect": self.inspect,
            "fit": self.fit,
            "test": self.test,
            "predict": self.predict,
        }

    def convert(self) -> None:
        write_store(read_files(self.files, FileOptions(), Reading()), self.store)

    def inspect(self) -> str:
        return describe(open_store(self.store))

    def fit(self) -> None:
        self.model = D2GCNModule()
        bare_trainer(max_epochs=EPOCHS).fit(self.model, datamodule=GraphDataModule(self.store))

    def test(self) -> None:
        data = GraphDataModule(self.store)
        self.accuracy = bare_trainer().test(self.model, datamodule=data, verbose=False)[0][
            "test/acc"
        ]

    def predict(self) -> None:
        data = GraphDataModule(self.store)
        (result,) = bare_trainer().predict(self.model, datamodule=data)
        table = PredictionTable(data.graph, self.model.predictor.task, self.model.provenance)
        write_predictions(self.predictions, table.chunks(result["outputs"]))

    def check(self, accuracy: float) -> None:
        """The predictions, joined to the CSV file by id, have the accuracy that was reported."""
        truth, predicted = (
            dict(zip(*csv.read_csv(path).select(["id", "label"]).to_pydict().values(), strict=True))
            for path in (self.files / "nodes.csv", self.predictions)
        )
        assert truth.keys() == predicted.keys()
        graph = open_store(self.store)
        tested = graph.ids.take(graph.splits["test"].numpy()).tolist()
        assert abs(np.mean([truth[key] == predicted[key] for key in tested]) - accuracy) < 1e-5
