"""Mini-batch training, on the graph and settings of configs/minibatch.yaml."""

import contextlib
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

from benchmarks.harness import Row, Setup, isolated, keep_freed_memory
from d2gcn_pl.loading.module import GraphDataModule
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.fit import metrics_of

CONFIG = ["--config", str(Path(__file__).parents[1] / "configs" / "minibatch.yaml")]
WARM_UP_STEPS = 2
CLASSES = 47
TINY = ["--data.synthetic.num_nodes=4000", "--data.batch_size=16"]


class Clock(Callback):
    """Writes clock.json: the times of an epoch's parts.

    Reading PSS slows a job that has every core, so a file named ``timing`` pauses that during the
    draw and after the warm-up steps.
    """

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self.start, self.steps = time.perf_counter(), []
        self.timing = Path(trainer.default_root_dir, "timing")
        self.timing.touch()

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, step: int) -> None:
        if step == 0:
            self.timing.unlink(missing_ok=True)
        elif step == WARM_UP_STEPS:
            self.timing.touch()

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        self.steps.append(time.perf_counter())
        if trainer.is_last_batch:
            self.timing.unlink(missing_ok=True)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        data, end, timed = trainer.datamodule, time.perf_counter(), self.steps[WARM_UP_STEPS:]
        figures = {
            "draw (s)": data.draws.seconds,
            "steps (s)": self.steps[-1] - self.start - data.draws.seconds,
            "evaluation (s)": end - self.steps[-1],
            "step (ms)": 1e3 * (timed[-1] - timed[0]) / (len(timed) - 1),
            "val/acc": metrics_of(module).get("val/acc"),
        }
        if trainer.is_global_zero:
            Path(trainer.default_root_dir, "clock.json").write_text(json.dumps(figures))


def fit(*flags: str, threads: int | None = None) -> Row:
    """One epoch of the real command, and the peak of its processes' proportional set size."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads or torch.get_num_threads())}
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "d2gcn_pl", "fit", *CONFIG, "--trainer.accelerator=cpu"]
        command += [*flags, f"--trainer.default_root_dir={run}"]
        command += ["--trainer.max_epochs=1", "--trainer.callbacks+=benchmarks.minibatch.Clock"]
        command += ["--trainer.limit_test_batches=0", "--model.diagnose_every=0"]
        job, peak = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL), 0
        while job.poll() is None:
            time.sleep(0.5)
            if not Path(run, "timing").exists():
                with contextlib.suppress(psutil.Error):  # a process may end while it is read
                    family = [job, *job.children(recursive=True)]
                    peak = max(peak, sum(process.memory_full_info().pss for process in family))
        assert job.returncode == 0
        return json.loads(Path(run, "clock.json").read_text()) | {"peak PSS (GB)": peak / 1e9}


def seeds_per_second(row: Row, data: GraphDataModule, batch_size: int) -> float:
    """Training nodes over the time of the epoch's draw and steps."""
    count = len(data.graph.splits["train"])
    return count / (row["draw (s)"] + row["step (ms)"] / 1e3 * count / batch_size)


def small_epoch(setup: Setup) -> list[Row]:
    return _epoch(setup, "--data.synthetic.num_nodes=100000")


def large_epoch(setup: Setup) -> list[Row]:
    return _epoch(setup)


def gpu_epoch(setup: Setup) -> list[Row]:
    """Without workers, and with one for every other core."""
    on_gpu, rows = f"--trainer.accelerator={setup.on_gpu().device}", []
    data = RunConfig.from_args([*CONFIG, *setup.size([], TINY)]).make_data()
    for workers in (0, os.cpu_count() // 2):
        (row,) = _epoch(setup, on_gpu, f"--data.num_workers={workers}")
        rate = seeds_per_second(row, data, data.batch_size)
        rows.append({"workers": workers} | row | {"seed nodes a second": rate})
    return rows


def _epoch(setup: Setup, *flags: str) -> list[Row]:
    tiny = fit(*flags, *TINY)  # which leaves the kernels cached
    row = tiny if setup.quick else fit(*flags)
    assert setup.quick or row["val/acc"] > 1 / CLASSES, "The timed run did not learn."
    total = row["draw (s)"] + row["steps (s)"] + row["evaluation (s)"]
    return [row | {"draw's share (%)": 100 * row["draw (s)"] / total}]


def ranks(setup: Setup) -> list[Row]:
    """Two ranks on one rank's batch, with evaluation's memory; then with that batch for each."""
    flags, steps = setup.size(([], 20), (TINY, 5))
    data, rows = RunConfig.from_args([*CONFIG, *flags]).make_data(), []
    graph_size = sum(path.stat().st_size for path in data.graph.store.iterdir()) / 1e9
    for count, size in [(1, data.batch_size), (2, data.batch_size), (2, 2 * data.batch_size)]:
        own = [*flags, f"--trainer.devices={count}", f"--trainer.limit_train_batches={steps}"]
        evaluates = size == data.batch_size
        own += [f"--data.batch_size={size}", f"--trainer.limit_val_batches={int(evaluates)}"]
        timed = fit(*own, threads=1)
        rate = seeds_per_second(timed, data, size)
        row = {"ranks": count, "batch": size, "seed nodes a second": rate}
        row["speed-up"] = rate / (rows or [row])[0]["seed nodes a second"]
        row |= {key: timed[key] for key in ("draw (s)", "step (ms)")}
        if evaluates:
            tiny = fit(*own, *TINY, threads=1)
            row |= {key: timed[key] for key in ("evaluation (s)", "peak PSS (GB)")}
            row["beyond a tiny graph's"] = beyond = timed["peak PSS (GB)"] - tiny["peak PSS (GB)"]
            added = beyond - (rows or [row])[0]["beyond a tiny graph's"]
            row[f"added, over the graph's {graph_size:.2f} GB"] = added / graph_size
        rows.append(row)
    return rows


def against_pyg(setup: Setup) -> list[Row]:
    assert WITH_PYG_LIB, "This part needs pyg-lib."
    return isolated(_against_pyg, *setup.size(([], 14), (TINY, 5)))


def _against_pyg(flags: list[str], steps: int) -> list[Row]:
    config = RunConfig.from_args([*CONFIG, *flags])
    data, settings = config.make_data(), config.model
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

    keep_freed_memory()  # as fit does
    training = seeds_per_second(own, data, size)
    rates = {
        "training": (training, rate(loader, lambda batch: train(batch, False))),
        "training, PyG trimming layers": (training, rate(loader, lambda batch: train(batch, True))),
        "loader alone": (rate(data.train_dataloader()), rate(loader)),
    }
    return [
        {"seed nodes a second": work, "ours": ours, "PyG": theirs, "ratio": ours / theirs}
        for work, (ours, theirs) in rates.items()
    ]
