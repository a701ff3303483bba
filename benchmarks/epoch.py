"""Full-batch training by ``fit``, beside PyG's GCN of the same depth and width."""

import contextlib
import json
import statistics
import tempfile
from pathlib import Path

import yaml
from torch_geometric.data import Data

from benchmarks import peer
from benchmarks.harness import (
    Row,
    Setup,
    flags,
    isolated,
    keep_freed_memory,
    python,
    seconds,
    versus,
)
from benchmarks.targets import CITATION_GRAPHS, EPOCH_GRAPHS, SHALLOW_GRAPHS
from d2gcn_pl import D2GCNModule, ModelSettings
from d2gcn_pl.cli.main import main
from d2gcn_pl.data.named import catalogue, raw_files
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.graph import Graph

PAPER_CONFIGS = Path(__file__).parents[1] / "configs" / "paper"
DEFAULTS = D2GCNModule().hparams
_LARGE_NODES = 5000  # larger graphs are timed over fewer epochs


def default_depth(setup: Setup) -> list[Row]:
    names = setup.size(EPOCH_GRAPHS, ("Cora", "lastfm_asia"))
    return [_compare(setup, name, DEFAULTS.num_layers) for name in setup.available(*names)]


def on_gpu(setup: Setup) -> list[Row]:
    return default_depth(setup.on_gpu())


def two_layers(setup: Setup) -> list[Row]:
    return [_compare(setup, name, 2) for name in setup.size(SHALLOW_GRAPHS, ("Cora",))]


def paper_configs(setup: Setup) -> list[Row]:
    """The peer gets the config's graph, depth and width."""
    rows = []
    for name in setup.size(CITATION_GRAPHS, ("Cora",)):
        path = PAPER_CONFIGS / f"{name.lower()}.yaml"
        config = yaml.safe_load(path.read_bytes())
        data, model = config["data"], config["model"]
        shape = model["num_layers"], model["hidden_channels"]
        source = Source(name, setup.root, data["largest_component"], data["normalize_features"])
        ours = isolated(_ours, setup, name, f"--config={path}")
        theirs = isolated(_theirs, source, *shape, setup.device)[1]
        rows.append(
            {"graph": name, "layers × width": "{} × {}".format(*shape)} | versus(ours, PyG=theirs)
        )
    return rows


def peer_data(graph: Graph) -> Data:
    return Data(graph.x, graph.adjacency.edge_index(), y=graph.y, **graph.splits)


def _compare(setup: Setup, name: str, layers: int) -> Row:
    ours = isolated(_ours, setup, name, f"--model.num_layers={layers}")
    source = Source(setup.source(name), setup.root)
    plain, best = isolated(_theirs, source, layers, DEFAULTS.hidden_channels, setup.device)
    return {
        "graph": name,
        "our stack": ModelSettings().sized_for(setup.graph(name)).stack,
        "layers × width": f"{layers} × {DEFAULTS.hidden_channels}",
        "ours (ms)": 1e3 * ours,
        "PyG (ms)": 1e3 * plain,
        "ratio": plain / ours,
        "PyG at its best (ms)": 1e3 * best,
        "ratio to its best": best / ours,
    }


def _ours(setup: Setup, name: str, flag: str) -> float:
    graph = setup.graph(name)
    epochs = 12 if setup.quick or (graph.num_nodes > _LARGE_NODES and setup.device == "cpu") else 40
    with tempfile.TemporaryDirectory() as run, contextlib.redirect_stdout(None):
        assert main(["fit", flag, *fit_flags(setup, name, epochs, run)]) == 0
        figures = metrics(run)
    assert figures["val/acc"] > 1.2 / graph.num_classes, "The timed run did not learn."
    return figures["seconds_per_epoch"]


def _theirs(source: Source, layers: int, width: int, device: str) -> tuple[float, float]:
    """The plain loop; then the tuned one, with whichever form of the features is faster."""
    data = peer_data(load_graph(source)).to(device)

    def epoch(tuned: bool) -> float:
        loop = peer.Loop(data, layers, width, tuned)
        return seconds(lambda: loop.accuracy(loop.epoch(), data.val))

    plain = epoch(tuned=False)
    keep_freed_memory()
    best = epoch(tuned=True)
    if data.x.is_sparse_csr:
        data.x = data.x.to_dense()
        best = min(best, epoch(tuned=True))
    return plain, min(plain, best)


def whole_process(setup: Setup) -> list[Row]:
    """The two take turns. Neither stops early."""
    epochs, ours, theirs = setup.size(200, 12), [], []
    layers, width = DEFAULTS.num_layers, DEFAULTS.hidden_channels
    isolated(_ours, setup, "Cora", f"--model.num_layers={layers}")  # caches the graph and kernels
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "Cora").mkdir()  # PyG writes beside the raw files
        Path(folder, "Cora", "raw").symlink_to(
            raw_files(catalogue.find("Cora"), setup.root)[0].parent
        )
        peer.cora(folder)
        for turn in range(setup.size(2, 1)):
            run = Path(folder, str(turn))
            ours.append(python("-m", "d2gcn_pl", "fit", *fit_flags(setup, "Cora", epochs, run))[0])
            took, output = python("-P", peer.__file__, folder, epochs, layers, width)
            theirs.append(took)
        figures = metrics(run)
    assert figures["epochs"] == epochs and figures["test/acc"] > setup.size(0.75, 0.2)
    own, other = statistics.median(ours), statistics.median(theirs)
    row = {"epochs": epochs, "layers × width": f"{layers} × {width}", "ours (s)": own}
    row |= {"PyG (s)": other, "ratio": other / own, "our test accuracy": figures["test/acc"]}
    return [row | {"PyG's": float(output.split()[-1])}]


def fit_flags(setup: Setup, name: str, epochs: int, run: str | Path) -> list[str]:
    """The defaults, for a set number of epochs."""
    return flags(
        {
            "data.graph": setup.source(name),
            "data.root": setup.root,
            "model.patience": None,
            "trainer.accelerator": setup.device,
            "trainer.max_epochs": epochs,
            "trainer.default_root_dir": run,
        }
    )


def metrics(run: str | Path) -> Row:
    return json.loads(Path(run, "metrics.json").read_bytes())
