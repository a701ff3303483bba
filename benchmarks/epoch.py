"""A whole full-batch epoch of ``fit`` beside PyG's GCN in a plain loop, at equal depth and width.

Ours includes the draw, validation, TensorBoard and checkpoints. The peer's is a step and a
validation, with no input dropout and no logging.
"""

import statistics
import tempfile
from collections.abc import Callable

import torch
from torch_geometric.nn import GCN
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.harness import Row, arguments, report, seconds
from d2gcn_pl.cli.fit import Fit
from d2gcn_pl.graph import Graph


def pyg_epoch(graph: Graph, layers: int, width: int, tuned: bool) -> Callable[[], object]:
    """``tuned`` is the loop at its best: sparse features, and a cached sparse adjacency."""
    x, edges, y = graph.x.to_dense(), graph.adjacency.edge_index(), graph.y
    if tuned:
        x, edges = graph.x, to_torch_csr_tensor(edges, size=graph.num_nodes)
    train, val = graph.splits["train"], graph.splits["val"]
    model = GCN(graph.num_features, width, layers, graph.num_classes, dropout=0.5, cached=tuned)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)

    def epoch() -> float:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model.train()(x, edges)[train], y[train]).backward()
        optimizer.step()
        with torch.no_grad():
            return float((model.eval()(x, edges)[val].argmax(1) == y[val]).float().mean())

    return epoch


def compare(name: str, root: str, layers: int, epochs: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        flags = {
            "data.graph": name,
            "data.root": root,
            "model.num_layers": layers,
            "trainer.accelerator": "cpu",
            "trainer.max_epochs": epochs,
            "trainer.default_root_dir": folder,
        }
        run = Fit([f"--{key}={value}" for key, value in flags.items()])
        figures = run.finish()
    assert figures["val/acc"] > 0.6, "the timed run did not learn"
    graph, width = run.data.graph, run.model.hparams["hidden_channels"]
    ours = figures["seconds_per_epoch"]
    plain, tuned = (seconds(pyg_epoch(graph, layers, width, t), 9, 2) for t in (False, True))
    return {
        "graph": name,
        "ours (ms)": ours * 1e3,
        "PyG (ms)": plain * 1e3,
        "ratio": plain / ours,
        "PyG, sparse and cached (ms)": tuned * 1e3,
        "its ratio": tuned / ours,
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--graphs", nargs="+", default=["Cora", "CiteSeer", "PubMed"])
    parser.add_argument("--layers", type=int, nargs="+", default=[8, 2])
    parser.add_argument("--epochs", type=int, default=100)
    options = parser.parse_args()
    tables = {}
    for layers in options.layers:
        rows = [compare(name, options.root, layers, options.epochs) for name in options.graphs]
        ratios = ("ratio", "its ratio")
        means = {key: statistics.geometric_mean(row[key] for row in rows) for key in ratios}
        tables[f"{layers} layers"] = [*rows, {"graph": "geometric mean", **means}]
    report(tables, options.json)


if __name__ == "__main__":
    main()
