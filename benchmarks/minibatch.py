"""Mini-batch training at scale, on the graph and settings of configs/minibatch.yaml.

Parts: ``epoch`` (one whole epoch: the draw's share, and peak memory), ``ranks`` (what a second rank
gains and costs) and ``pyg`` (beside NeighborLoader and GCN; it needs pyg-lib). Linux only.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
import torch
from pytorch_lightning import Callback, Trainer
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GCN
from torch_geometric.typing import WITH_PYG_LIB

from benchmarks.harness import Row, arguments, report
from d2gcn_pl.cli.parser import Command

CONFIG = ["--config", str(Path(__file__).parents[1] / "configs" / "minibatch.yaml")]
WARM_UP_STEPS = 2


class Clock(Callback):
    """Writes clock.json: the times of an epoch's parts."""

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self.start, self.steps = time.perf_counter(), []

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        self.steps.append(time.perf_counter())

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        data, end, timed = module.data, time.perf_counter(), self.steps[WARM_UP_STEPS:]
        figures = {
            "draw (s)": data.draws.seconds,
            "steps (s)": self.steps[-1] - self.start - data.draws.seconds,
            "evaluation (s)": end - self.steps[-1],
            "step (ms)": 1e3 * (timed[-1] - timed[0]) / (len(timed) - 1),
            "val/acc": module.figures.get("val/acc"),
        }
        if trainer.is_global_zero:
            Path(trainer.default_root_dir, "clock.json").write_text(json.dumps(figures))


def fit(*flags: str, threads: int | None = None) -> Row:
    """One epoch of the real command, and the peak of its processes' proportional set size."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads or torch.get_num_threads())}
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "d2gcn_pl", "fit", *CONFIG, *flags]
        command += [f"--trainer.default_root_dir={run}", "--trainer.accelerator=cpu"]
        command += ["--trainer.max_epochs=1", "--trainer.callbacks+=benchmarks.minibatch.Clock"]
        command += ["--trainer.limit_test_batches=0", "--model.diagnose_every=0"]
        job, peak = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL), 0
        while job.poll() is None:
            try:
                family = [job, *job.children(recursive=True)]
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
            except psutil.Error:
                pass  # a process ended while it was being read
            time.sleep(0.5)
        assert job.returncode == 0
        return json.loads(Path(run, "clock.json").read_text()) | {"peak PSS (GB)": peak / 1e9}


def seeds_per_second(row: Row, command: Command) -> float:
    """Training nodes over the time of the epoch's draw and steps."""
    data = command.datamodule
    count = len(data.graph.splits["train"])
    return count / (row["draw (s)"] + row["step (ms)"] / 1e3 * count / data.batch_size)


def epoch(flags: list[str], steps: int) -> list[Row]:
    row = fit(*flags)
    total = row["draw (s)"] + row["steps (s)"] + row["evaluation (s)"]
    return [row | {"draw's share": row["draw (s)"] / total}]


def ranks(flags: list[str], steps: int) -> list[Row]:
    command, rows = Command("fit", [*CONFIG, *flags]), []
    size = sum(path.stat().st_size for path in command.datamodule.graph.store.iterdir()) / 1e9
    for count in (1, 2):
        own = [*flags, f"--trainer.devices={count}", f"--trainer.limit_train_batches={steps}"]
        row = fit(*own, threads=1)
        tiny = fit(*own, "--data.synthetic.num_nodes=2000", "--data.batch_size=16", threads=1)
        rows.append(
            {
                "ranks": count,
                "seed nodes a second": seeds_per_second(row, command),
                **{key: row[key] for key in ("draw (s)", "step (ms)", "evaluation (s)")},
                "peak PSS (GB)": row["peak PSS (GB)"],
                "beyond a tiny graph's (GB)": row["peak PSS (GB)"] - tiny["peak PSS (GB)"],
            }
        )
    one, two = rows
    added = two["beyond a tiny graph's (GB)"] - one["beyond a tiny graph's (GB)"]
    two["speed-up"] = two["seed nodes a second"] / one["seed nodes a second"]
    two[f"added, as a share of the graph's {size:.2f} GB"] = added / size
    return rows


def pyg(flags: list[str], steps: int) -> list[Row]:
    assert WITH_PYG_LIB, "this part needs pyg-lib"
    command = Command("fit", [*CONFIG, *flags])
    data, settings = command.datamodule, command.config.model
    graph, size = data.graph, data.batch_size
    own = fit(*flags, f"--trainer.limit_train_batches={steps}", "--trainer.limit_val_batches=0")

    fanouts = [sum(pair) for pair in zip(data.num_neighbors, data.num_negatives, strict=True)]
    whole = Data(graph.x, graph.adjacency.edge_index(), y=graph.y)
    loader = NeighborLoader(
        whole, fanouts, graph.splits["train"], is_sorted=True, batch_size=size, shuffle=True
    )
    widths = graph.num_features, settings.hidden_channels, settings.num_layers, graph.num_classes
    model = GCN(*widths, dropout=settings.dropout)
    optimizer = torch.optim.Adam(model.parameters())

    def train(batch: Data, trimmed: bool) -> None:
        hops = (batch.num_sampled_nodes, batch.num_sampled_edges) if trimmed else (None, None)
        out = model(batch.x, batch.edge_index, None, None, None, None, *hops)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(out[:size], batch.y[:size]).backward()
        optimizer.step()

    def rate(batches: Any, work: Any = lambda batch: None) -> float:
        times = [(work(b), time.perf_counter())[1] for b in itertools.islice(batches, steps)]
        return size * (steps - 1 - WARM_UP_STEPS) / (times[-1] - times[WARM_UP_STEPS])

    training = seeds_per_second(own, command)
    rates = {
        "training": (training, rate(loader, lambda batch: train(batch, False))),
        "training, PyG trimming layers": (training, rate(loader, lambda batch: train(batch, True))),
        "loader alone": (rate(data.train_dataloader()), rate(loader)),
    }
    return [
        {"seed nodes a second": work, "ours": ours, "PyG": theirs, "ratio": ours / theirs}
        for work, (ours, theirs) in rates.items()
    ]


def main() -> None:
    parts = {"epoch": epoch, "ranks": ranks, "pyg": pyg}
    parser = arguments(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--steps", type=int, default=30, help="timed in ranks and pyg")
    options, flags = parser.parse_known_args()  # the rest are flags of fit
    report({part: parts[part](flags, options.steps) for part in options.parts}, options.json)


if __name__ == "__main__":
    main()
