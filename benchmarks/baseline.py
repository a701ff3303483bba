"""The accuracy of PyG's 2-layer GCN on the graph, features and split that ``fit`` uses.

Width 64, up to 500 epochs with patience 100, and the scores of the best validation epoch. Each
graph and seed is a row of the CSV, and rows that are there already are not run again.
"""

import argparse
import os
from pathlib import Path

import pandas as pd
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.epoch import peer_data
from benchmarks.peer import Loop
from d2gcn_pl import GraphDataModule
from d2gcn_pl.atomic import write_text
from d2gcn_pl.graph import Graph

OUTPUT = Path(__file__).parents[1] / "docs" / "results" / "pyg_gcn.csv"
SEEDS = dict.fromkeys(["Cora", "CiteSeer", "chameleon_filtered"], 10)
SEEDS |= dict.fromkeys(["PubMed", "Photo", "CS", "tolokers"], 5)


def score(graph: Graph, seed: int) -> dict[str, object]:
    torch.manual_seed(seed)
    data = peer_data(graph)
    loop = Loop(data, layers=2, width=64, tuned=True)
    logits, best_epoch = loop.fit(epochs=500, patience=100)
    row: dict[str, object] = {"seed": seed, "best_epoch": best_epoch}
    for split in ("val", "test"):
        nodes = data[split]
        row[f"{split}/acc"] = loop.accuracy(logits, nodes)
        if graph.num_classes == 2:
            rare = int(graph.y[data.train].bincount().argmin())
            scored = graph.y[nodes] == rare, logits[nodes].softmax(1)[:, rare]
            row[f"{split}/roc_auc"] = roc_auc_score(*scored)
            row[f"{split}/average_precision"] = average_precision_score(*scored)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default=os.environ.get("D2GCN_TEST_DATA"), help="of named sets")
    parser.add_argument("--graphs", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--output", type=Path, default=OUTPUT)
    options = parser.parse_args()
    rows = pd.read_csv(options.output).to_dict("records") if options.output.exists() else []
    done = {(row["graph"], row["seed"]) for row in rows}
    for name in options.graphs:
        for seed in range(SEEDS[name]):
            if (name, seed) not in done:
                graph = GraphDataModule(name, options.root, seed=seed).graph
                rows.append({"graph": name} | score(graph, seed))
                print(rows[-1], flush=True)
                write_text(options.output, pd.DataFrame(rows).round(5).to_csv(index=False))


if __name__ == "__main__":
    main()
