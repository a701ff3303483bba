"""Clocks, processes and inputs for every part. Memory is read as Linux accounts for it."""

import ctypes
import gc
import math
import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.graph import Graph
from d2gcn_pl.search.comparison import Estimate

Row = dict[str, Any]
FILE_GRAPHS = ("github_musae", "lastfm_asia")
_LEAST_SECONDS = 0.25
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@dataclass(frozen=True)
class Setup:
    """What each part is given: the folder of data sets, whether to use tiny sizes, and a device."""

    root: str | None = None
    quick: bool = False
    device: str = "cpu"

    def on_gpu(self) -> "Setup":
        if not torch.cuda.is_available():
            raise SystemExit("There is no CUDA device, so no GPU part was measured.")
        return replace(self, device="cuda")

    def size[Value](self, full: Value, quick: Value) -> Value:
        return quick if self.quick else full

    def source(self, name: str) -> str:
        """The value of ``data.graph`` for a graph."""
        return str(Path(self.root or ".", "files", name)) if name in FILE_GRAPHS else name

    def available(self, *names: str) -> list[str]:
        """Named sets are downloaded if need be. A graph in files of its own may be absent."""
        absent = [n for n in names if n in FILE_GRAPHS and not Path(self.source(n)).exists()]
        for name in absent:
            print(f"Leaving out {name}, as there is no {self.source(name)}.", file=sys.stderr)
        return [name for name in names if name not in absent]

    def graph(self, name: str) -> Graph:
        return load_graph(Source(self.source(name), self.root))


@cache
def generated(num_nodes: int) -> Graph:
    """Mean degree 10, and 32 dense features."""
    return load_graph(Source("synthetic", synthetic=SyntheticOptions(num_nodes)))


def timed[Value](work: Callable[[], Value]) -> tuple[float, Value]:
    """The wall time of one call, with any GPU work that it queued, and its result."""
    start, result = time.perf_counter(), work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def seconds(work: Callable[[], object], repeats: int = 3, warmups: int = 1) -> float:
    """The median wall time of ``repeats`` calls, or of more if they are short."""
    for _ in range(warmups):
        timed(work)
    times, end = [], time.perf_counter() + _LEAST_SECONDS
    while len(times) < repeats or time.perf_counter() < end:
        times.append(timed(work)[0])
    return statistics.median(times)


def peak_bytes[Value](work: Callable[[], Value]) -> tuple[int, Value]:
    """How far ``work`` raises this process's resident memory, and its result."""

    def status(key: str) -> int:
        return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) * 1024

    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would hide the rise
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, result = status("VmRSS"), work()
    return status("VmHWM") - before, result


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks in place of unmapping them. It lasts, so use `isolated`."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def isolated[Value](work: Callable[..., Value], *args: Any) -> Value:
    """Call ``work`` in a new process, with its own heap and with the libraries imported already."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.harness", "benchmarks.peer", "d2gcn_pl.cli.fit"])
    with ProcessPoolExecutor(1, context, initializer=gc.freeze) as pool:  # as the command line does
        return pool.submit(work, *args).result()


def python(*args: object, env: dict[str, str] | None = None) -> tuple[float, str]:
    """The wall time of a whole Python process, and all that it printed."""
    command = [sys.executable, *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    took, process = timed(lambda: subprocess.run(command, env=env, text=True, **pipes))
    assert process.returncode == 0, process.stdout
    return took, process.stdout


def flags(settings: Row) -> list[str]:
    return [f"--{key}={'null' if value is None else value}" for key, value in settings.items()]


def spread(scores: list[float]) -> str:
    """The mean and the standard deviation, in percent."""
    return f"{100 * statistics.mean(scores):.1f} ± {100 * statistics.stdev(scores):.1f}"


def mean_gain(graphs: list[Iterable[float]]) -> str:
    """The mean over graphs of their paired gains, with its 95% interval.

    The graphs' repeats are independent, so their margins add in squares.
    """
    estimates = [Estimate.of(list(gains)) for gains in graphs]
    margin = math.hypot(*(estimate.margin for estimate in estimates)) / len(graphs)
    return f"{statistics.mean(estimate.mean for estimate in estimates):+.1f} ± {margin:.1f}"


def versus(ours: float, **peers: float) -> Row:
    """Times in milliseconds, and how many times as long the fastest peer takes."""
    times = {f"{name} (ms)": 1e3 * took for name, took in {"ours": ours, **peers}.items()}
    return times | {"ratio": min(peers.values()) / ours}
