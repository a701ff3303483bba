"""Small models on data frames, and random nodes and edges to add to their graphs."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import d2gcn_pl
from tests.ensembles import QUIET, ensemble_of

SIZE = 300
HUBS = ["n0", "n10"]
WORDS = [f"w{chr(97 + i // 26)}{chr(97 + i % 26)}" for i in range(300)]
SHORT = QUIET | {"trainer.max_epochs": 2, "model.hidden_channels": 8, "model.omega": 0.5}


@dataclass
class Case:
    settings: dict
    node_columns: str = "a b colour label"
    edge_columns: str = ""
    directed: bool = False
    hub_degree: int = 20
    labels: str = "classes"
    members: list = field(default_factory=list)

    def nodes(self, rng, ids):
        count, kinds = len(ids), np.array(["x", "y", "z"])
        labels = {
            "classes": rng.choice(kinds, count),
            "regression": rng.normal(size=count),
            "multilabel": ["|".join(rng.choice(kinds, 2, replace=False)) for _ in ids],
        }
        columns = {
            "a": rng.normal(size=count),
            "b": np.where(rng.random(count) < 0.3, np.nan, rng.lognormal(0, 2, count)),
            "colour": rng.choice(["red", "green", "blue"], count),
            "type": rng.choice(["person", "shop"], count),
            "text": [" ".join(rng.choice(WORDS, 8)) for _ in ids],
            "split": rng.choice(["train", "val", "test"], count),
            "label": labels.get(self.labels),
        }
        return pd.DataFrame(
            {"id": ids} | {name: columns[name] for name in self.node_columns.split()}
        )

    def edges(self, rng, source, target):
        count = len(source)
        columns = {
            "weight": rng.integers(0, 6, count) * 0.7,
            "amount": rng.lognormal(0, 1, count).round(1),
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=count), "D"),
            "type": rng.choice(["pays", "calls"], count),
        }
        own = {name: columns[name] for name in self.edge_columns.split()}
        return pd.DataFrame({"source": source, "target": target} | own)

    def graph(self):
        """It is sparse, so that a few hops reach only a part of it, and has two linked hubs."""
        rng, ids = np.random.default_rng(0), [f"n{10 * i}" for i in range(SIZE)]
        source = [*rng.choice(ids, SIZE), *np.repeat(HUBS, self.hub_degree), HUBS[0]]
        around = (rng.choice(ids, self.hub_degree, replace=False) for _ in HUBS)
        target = [*rng.choice(ids, SIZE), *np.concatenate(list(around)), HUBS[1]]
        return self.nodes(rng, ids), self.edges(rng, source, target)

    def addition(self, seed, count, links):
        """Ids fall between the old ones. Edges may repeat, be reversed, or be self-loops."""
        rng = np.random.default_rng(seed)
        ids = [f"n{10 * i + 5}" for i in rng.choice(SIZE, count, replace=False)]
        others = [*ids, *HUBS, *(f"n{10 * i}" for i in rng.choice(SIZE, 6))]
        ends = np.array([rng.choice(ids, links), rng.choice(others, links)])
        ends = np.where(rng.random(links) < 0.5, ends, ends[::-1])
        nodes = self.nodes(rng, ids).drop(columns=["label", "split"], errors="ignore")
        return nodes, self.edges(rng, *ends)

    def fit(self, folder):
        settings = (
            SHORT | {"data.directed": self.directed, "data.task": self.labels} | self.settings
        )
        if self.members:
            return ensemble_of(self.graph(), folder / "run", settings, self.members)[0]
        return d2gcn_pl.fit(self.graph(), settings | {"trainer.default_root_dir": folder})


def stack(name, layers, **more):
    return {"model.stack": name, "model.num_layers": layers} | {
        key.replace("__", "."): value for key, value in more.items()
    }


CASES = {
    "residual": Case(stack("residual", 4, model__label_inputs=True), edge_columns="weight"),
    "payments": Case(
        stack("relational", 4),
        "a text split label",
        "amount time type weight",
        directed=True,
        labels="regression",
    ),
    "hubs": Case(stack("relational", 1), edge_columns="amount weight", hub_degree=160),
    "types": Case(stack("relational", 3), "a type label", directed=True, labels="multilabel"),
    "decoupled": Case(stack("decoupled", 7, model__learn_omega=True)),
    "plain": Case(
        stack("plain", 2, model__shared_weights=False, data__per_layer=True), "text label"
    ),
    "authors": Case(stack("authors", 1, data__negatives=None)),
    "gat": Case(stack("gat", 3, data__batch_size=100)),
    "sage": Case(stack("sage", 2)),
    "mlp": Case(stack("mlp", 2), edge_columns="amount"),
    "trees": Case(stack("trees", 2)),
    "label_propagation": Case(stack("label_propagation", 5), edge_columns="weight"),
    "majority": Case({"model.stack": "majority"}),
    "ensemble": Case(
        {},
        edge_columns="amount",
        directed=True,
        members=[
            stack("relational", 2),
            {"model.stack": "majority"},
            stack("residual", 4, data__negatives=None),
            stack("trees", 1),
            stack("label_propagation", 3),
        ],
    ),
    "nearby negatives": Case(
        stack("relational", 2, **{"data.negatives.pool": "dfs"}), "a label", "amount weight", True
    ),
    "structural": Case(stack("residual", 2), "label"),
    "embeddings": Case(stack("residual", 2), "a b", labels="embeddings"),
    "external": Case({"model.network": "torch_geometric.nn.GraphSAGE"}),
}
