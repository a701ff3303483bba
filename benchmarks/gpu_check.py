"""Run every GPU test and benchmark from a checkout, within 8 minutes, and write gpu-check.json.

The benchmarks also fill the GPU rows of docs/benchmarks.md.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import torch

from benchmarks.__main__ import GPU_PARTS
from benchmarks.harness import Row
from benchmarks.report import machine, recorded
from d2gcn_pl.atomic import write_text

CHECKOUT = Path(__file__).parents[1]
TEST_SECONDS, BENCHMARK_SECONDS = 300, 160


def marked_paths(tests: Path) -> list[Path]:
    """The kernels' tests, and the files that take a device. Others may need absent packages."""
    files = sorted(tests.rglob("test_*.py"))
    takes_device = re.compile(rb"\(accelerator|@in_every_mode").search
    return [tests / "kernels", *(path for path in files if takes_device(path.read_bytes()))]


def run_module(limit: float, *command: str | Path) -> Row:
    """Run ``python -m command`` on the checkout's sources, with Triton's interpreter off."""
    sources = [str(CHECKOUT), str(CHECKOUT / "kernels"), *sys.path]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sources), "TRITON_INTERPRET": "0"}
    start = time.perf_counter()
    try:
        process = subprocess.run(
            [sys.executable, "-m", *command], cwd=CHECKOUT, env=environment, timeout=limit
        )
        outcome = "failed" if process.returncode else "passed"
    except subprocess.TimeoutExpired:
        outcome = "timed out"
    return {"outcome": outcome, "seconds": round(time.perf_counter() - start, 1)}


def run_tests(tests: Path, scratch: Path) -> Row:
    results = scratch / "tests.xml"
    options = ("-q", "-m", "gpu", "-n", "auto", "--maxprocesses", "8", "--junitxml", results)
    run = run_module(TEST_SECONDS, "pytest", *options, *marked_paths(tests))
    cases = ElementTree.parse(results).iter("testcase") if results.exists() else ()
    outcomes = {f"{case.get('classname')}::{case.get('name')}": _outcome(case) for case in cases}
    others = {name: outcome for name, outcome in outcomes.items() if outcome != "passed"}
    return {**run, "counts": Counter(outcomes.values()), "not passed": others}


def _outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    return next((tag for tag in ("error", "failure", "skipped") if tag in tags), "passed")


def run_benchmarks() -> Row:
    before = recorded()
    run = run_module(BENCHMARK_SECONDS, "benchmarks", "--only", *GPU_PARTS)
    return run | {name: part for name, part in recorded().items() if part != before.get(name)}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--root", help="the folder of data sets, for the tests on real graphs")
    options = parser.parse_args(argv)
    if not torch.cuda.is_available():
        sys.exit("There is no CUDA device, so nothing was checked.")
    if options.root:
        os.environ["D2GCN_TEST_DATA"] = str(Path(options.root).resolve())
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "tests": run_tests(CHECKOUT / "tests", Path(scratch)),
            "benchmarks": run_benchmarks(),
        }
    write_text(options.json, json.dumps({"machine": machine(), **parts}, indent=2) + "\n")
    print(*(f"{name} {part['outcome']};" for name, part in parts.items()), f"see {options.json}")
    sys.exit(any(part["outcome"] != "passed" for part in parts.values()))


if __name__ == "__main__":
    main()
