"""Each feature's time and peak memory at one size, and at ten times that."""

import contextlib
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
import torch

from benchmarks.commands import sweep
from benchmarks.harness import Row, Setup, generated, isolated, peak_bytes, seconds
from benchmarks.kernels import definite
from benchmarks.samplers import SAMPLERS
from benchmarks.workflow import Workflow, bare_trainer
from d2gcn_kernels import logdet, sample_k_dpp
from d2gcn_pl import D2GCNConv, D2GCNModule, GraphDataModule, draw_negatives, mad
from d2gcn_pl.graph import Graph

Cost = tuple[float, int]  # seconds and bytes
LEAST_BYTES = 4e6  # two huge pages: a smaller rise cannot be told from none
_WARM_UP_NODES = 300


def every_feature(setup: Setup) -> list[Row]:
    size = setup.size(10_000, 400)
    small, large = (isolated(_costs, nodes) for nodes in (size, 10 * size))
    small["`sweep`"], large["`sweep`"] = _sweep_cost(1), _sweep_cost(10)
    return [_row(name, small[name], large[name]) for name in small]


def _row(feature: str, small: Cost, large: Cost) -> Row:
    return {
        "feature": feature,
        "1× (ms)": 1e3 * small[0],
        "10× (ms)": 1e3 * large[0],
        "time ratio": large[0] / small[0],
        "1× (MB)": small[1] / 1e6,
        "10× (MB)": large[1] / 1e6,
        "memory ratio": max(large[1], LEAST_BYTES) / max(small[1], LEAST_BYTES),
    }


def _costs(nodes: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        for job in _jobs(Workflow(Path(folder, "tiny"), _WARM_UP_NODES), _WARM_UP_NODES).values():
            job()  # so that no library or kernel is loaded on the clock
        flow, costs = Workflow(Path(folder, "timed"), nodes), {}
        for name, job in _jobs(flow, nodes).items():
            peak = peak_bytes(job)[0]
            costs[name] = seconds(job, repeats=1, warmups=0), peak
        flow.check(flow.accuracy)
    return costs


def _jobs(flow: Workflow, nodes: int) -> dict[str, Callable[[], object]]:
    graph, matrices = generated(nodes), definite("cpu", nodes, 16, torch.float32)
    edges, hidden, conv = graph.adjacency.edge_index(), torch.randn(nodes, 64), D2GCNConv(64, 64)
    negatives = draw_negatives(edges, graph.x, sampler=SAMPLERS["DPP, global pool"]())

    def draw(name: str) -> None:
        draw_negatives(edges, graph.x, sampler=SAMPLERS[name]())

    return {
        "`logdet`": partial(logdet, matrices),
        "`sample_k_dpp`": partial(sample_k_dpp, matrices, 4),
        **{f"negatives: {name}": partial(draw, name) for name in SAMPLERS},
        "the layer": lambda: conv(hidden, edges, negatives).sum().backward(),
        "`mad`": partial(mad, hidden),
        **{f"`{name}`": step for name, step in flow.steps.items()},
        "a mini-batch epoch": partial(_mini_batch_epoch, graph),
    }


def _mini_batch_epoch(graph: Graph) -> None:
    graph = replace(graph, splits=graph.splits | {"train": graph.splits["train"][::8].clone()})
    data = GraphDataModule(graph, batch_size=256, num_neighbors=5)
    bare_trainer(max_epochs=1).fit(D2GCNModule(num_layers=2), datamodule=data)


def _sweep_cost(trials: int) -> Cost:
    """With one worker. Memory is that of the command and its worker, less what they share."""
    others, peak = set(psutil.Process().children(recursive=True)), 0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        job = pool.submit(sweep, Path(folder), "synthetic", trials, "--workers=1")
        while not job.done():
            time.sleep(0.25)
            with contextlib.suppress(psutil.Error):  # a process may end while it is read
                family = set(psutil.Process().children(recursive=True)) - others
                memory = [process.memory_info() for process in family]
                peak = max(peak, sum(own.rss - own.shared for own in memory))
        return job.result(), peak
