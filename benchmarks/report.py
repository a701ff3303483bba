"""Stores the benchmark results as JSON, one part at a time, and renders them as tables."""

import json
import os
import platform
import re
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import psutil
import torch

import d2gcn_pl
from benchmarks.harness import Row
from benchmarks.targets import verdicts
from d2gcn_pl.atomic import write_text

DOCS = Path(__file__).parents[1] / "docs"
RESULTS, PAGE = DOCS / "results" / "benchmarks.json", DOCS / "benchmarks.md"
FORMAT_VERSION = 1
_PACKAGES = ("torch", "torch-geometric", "pytorch-lightning", "numba", "triton", "dppy", "pandas")
_BLOCK = re.compile(r"<!-- (\w+) -->\n(.*?)\n<!-- /\1 -->", re.DOTALL)


def machine() -> Row:
    """Describe the machine and the library versions that a benchmark runs on."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES}
    return {
        "CPU": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "threads": torch.get_num_threads(),
        "memory (GB)": round(psutil.virtual_memory().total / 1e9),
        "GPU": torch.cuda.get_device_name() if torch.cuda.is_available() else "none",
        "versions": {"d2gcn_pl": d2gcn_pl.__version__, "Python": platform.python_version()}
        | {name: package.version for name, package in installed.items() if package},
    }


def recorded(path: Path | None = None) -> dict[str, Row]:
    """Return the stored results: each part's machine, duration in seconds and table rows."""
    path = path or RESULTS
    return json.loads(path.read_bytes())["parts"] if path.exists() else {}


def record(name: str, part: Row) -> dict[str, Row]:
    """Replace one part in the JSON file, update the page to match, and return all parts."""
    parts = recorded() | {name: part}
    stored = {"format_version": FORMAT_VERSION, "parts": parts}
    write_text(RESULTS, json.dumps(stored, indent=1) + "\n")
    write_text(PAGE, filled(PAGE.read_text(encoding="utf-8"), parts))
    return parts


def filled(page: str, parts: dict[str, Row]) -> str:
    """Return the page with the tables of ``parts``, of the targets and of the machines."""
    tables = {name: part["rows"] for name, part in parts.items()}
    return with_tables(page, tables | {"targets": verdicts(parts), "machines": _machines(parts)})


def with_tables(page: str, tables: dict[str, list[Row]]) -> str:
    """Put each table between the markers that bear its name, and leave other blocks unchanged."""

    def block(found: re.Match[str]) -> str:
        name = found[1]
        if not tables.get(name):
            return found[0]
        return f"<!-- {name} -->\n\n{table(tables[name])}\n\n<!-- /{name} -->"

    return _BLOCK.sub(block, page)


def table(rows: list[Row]) -> str:
    """Render the rows as a Markdown table, with a column for every key."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[_cell(row.get(column, "")) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{key} {item}" for key, item in value.items())
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)


def _machines(parts: dict[str, Row]) -> list[Row]:
    names = defaultdict(list)
    for name, part in parts.items():
        names[json.dumps(part["machine"])].append(f"`{name}`")
    return [json.loads(key) | {"parts": ", ".join(group)} for key, group in names.items()]
