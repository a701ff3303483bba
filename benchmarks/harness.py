"""Timing and reporting for every benchmark."""

import argparse
import ctypes
import json
import os
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from d2gcn_pl.atomic import write_text

Row = dict[str, Any]


def arguments(description: str | None) -> argparse.ArgumentParser:
    """A parser with the options that all benchmarks take."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    parser.add_argument(
        "--root", default=os.environ.get("D2GCN_TEST_DATA"), help="the folder of named data sets"
    )
    return parser


def seconds(work: Callable[[], object], repeats: int = 5, warmups: int = 1) -> float:
    """The median wall time of ``work``, with any GPU work that it queued."""
    times = []
    for _ in range(warmups + repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warmups:])


def peak_bytes(work: Callable[[], Any]) -> tuple[int, Any]:
    """How far ``work`` raises this process's resident memory, and its result. Linux only."""

    def status(key: str) -> int:
        return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) * 1024

    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would hide the rise
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, result = status("VmRSS"), work()
    return status("VmHWM") - before, result


def machine() -> Row:
    """What the figures were measured on."""
    return {
        "platform": platform.machine(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "torch": torch.__version__,
    }


def report(tables: dict[str, list[Row]], path: Path | None) -> None:
    """Print each table as Markdown, and write them all as JSON if ``path`` is given."""
    print(machine())
    for title, rows in tables.items():
        columns = list(dict.fromkeys(column for row in rows for column in row))
        lines = [columns, ["---"] * len(columns)]
        lines += [[_cell(row.get(column, "")) for column in columns] for row in rows]
        print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n")
    if path is not None:
        write_text(path, json.dumps({"machine": machine(), **tables}, indent=2) + "\n")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return str(value)
