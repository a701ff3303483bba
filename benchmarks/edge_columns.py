"""What direction and edge columns cost on a large graph, through the command line."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import Row, Setup, isolated, timed
from benchmarks.workflow import write_files


def cost(setup: Setup) -> list[Row]:
    nodes, rows = setup.size(1_000_000, 1000), []
    with tempfile.TemporaryDirectory() as temporary:
        files, store, run = (Path(temporary, name) for name in ("files", "store", "run"))
        files.mkdir()
        isolated(write_files, files, nodes, 10 * nodes, 16)
        for name, directed in {"undirected, no columns": "false", "directed, 3": "true"}.items():
            if directed == "true":
                isolated(_add_columns, files / "edges.csv")
            store, run = (path.with_suffix(f".{directed}") for path in (store, run))
            reading = f"--data.graph={files}", f"--data.directed={directed}"
            convert = _command("convert", *reading, f"--output={store}")
            training = f"--data.graph={store}", f"--trainer.default_root_dir={run}"
            fit = _command("fit", *training, "--trainer.max_epochs=1")
            row = {"edges": name, "convert (s)": convert[0], "fit (s)": fit[0]}
            row |= {"convert (GB)": convert[1] / 1e9, "fit (GB)": fit[1] / 1e9}
            rows.append(row | {"both (s)": convert[0] + fit[0]})
    return [row | {"time ratio": row["both (s)"] / rows[0]["both (s)"]} for row in rows]


def _add_columns(path: Path) -> None:
    """An amount, a type and a time."""
    edges, rng = csv.read_csv(path), np.random.default_rng(1)
    columns = {
        "amount": rng.lognormal(4, 1, len(edges)).round(2),
        "type": pa.array(["card", "cash", "wire"]).take(rng.integers(3, size=len(edges))),
        "time": np.datetime64("2025-01-01", "s") + rng.integers(365 * 86_400, size=len(edges)),
    }
    for name, values in columns.items():
        edges = edges.append_column(name, pa.array(values))
    csv.write_csv(edges, path, csv.WriteOptions(quoting_style="none"))


def _command(*args: str) -> tuple[float, int]:
    """The wall time and the peak resident bytes of one command."""
    with subprocess.Popen([sys.executable, "-m", "d2gcn_pl", *args], stdout=sys.stderr) as process:
        took, (_, status, usage) = timed(lambda: os.wait4(process.pid, 0))
    assert status == 0, args
    return took, 1024 * usage.ru_maxrss
