"""Check each part's answer, time it beside its peer, and write the figures into the docs."""

import argparse
import os
import pkgutil
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

from benchmarks import report
from benchmarks.harness import Setup
from d2gcn_pl.private import repair_pyg_layers

# Each takes a Setup and returns a table. They load late, as some need packages of their own.
PARTS = {
    "logdet": "kernels:cpu_logdet",
    "k_dpp": "kernels:cpu_k_dpp",
    "negatives": "negatives:from_features",
    "hidden": "negatives:from_hidden_states",
    "samplers": "samplers:every_sampler",
    "algorithm1": "samplers:algorithm_1",
    "layer": "model:layer",
    "evaluation": "model:evaluation",
    "mad": "model:mean_average_distance",
    "epoch": "epoch:default_depth",
    "paper_epoch": "epoch:paper_configs",
    "shallow": "epoch:two_layers",
    "baselines": "baselines:epochs",
    "fit": "epoch:whole_process",
    "minibatch": "minibatch:small_epoch",
    "convert": "reading:small_files",
    "commands": "commands:every_command",
    "startup": "commands:start_up",
    "quick_commands": "commands:quick_commands",
    "serving": "serving:new_nodes",
    "growth": "growth:every_feature",
}
GPU_PARTS = {
    "gpu_logdet": "kernels:gpu_logdet",
    "gpu_k_dpp": "kernels:gpu_k_dpp",
    "gpu_pools": "kernels:gpu_pools",
    "gpu_epoch": "epoch:on_gpu",
}
LARGE_PARTS = {
    "baseline_accuracy": "baselines:accuracy",
    "tasks": "tasks:accuracy",
    "noise": "tasks:noise",
    "large_edge_columns": "edge_columns:cost",
    "tuning": "tuning:accuracy",
    "other_graphs": "tuning:other_graphs",
    "other_searches": "tuning:other_searches",
    "retraining": "retraining:accuracy",
    "labelling": "labelling:accuracy",
    "planted_causes": "reasons:planted",
    "planted_trees": "reasons:planted_for_trees",
    "removed_reasons": "reasons:removal",
    "calibration": "calibration:on_random_splits",
    "large_minibatch": "minibatch:large_epoch",
    "gpu_minibatch": "minibatch:gpu_epoch",
    "large_loader": "minibatch:against_pyg",
    "large_ranks": "minibatch:ranks",
    "large_convert": "reading:large_files",
    "large_loading": "reading:loading",
}
ALL_PARTS = PARTS | GPU_PARTS | LARGE_PARTS


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=ALL_PARTS,
        default=list(PARTS),
        metavar="NAME",
        help=f"of {', '.join(PARTS)}; or of those run only if named: "
        + ", ".join(GPU_PARTS | LARGE_PARTS),
    )
    parser.add_argument(
        "--root", default=os.environ.get("D2GCN_TEST_DATA"), help="the folder of data sets"
    )
    parser.add_argument("--quick", action="store_true", help="try tiny sizes, and write nothing")
    options = parser.parse_args(argv)
    setup = Setup(options.root and str(Path(options.root).absolute()), options.quick)
    results, failed = {}, []
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, D2GCN_CACHE=cache, PYTHONWARNINGS="ignore"),
        warnings.catch_warnings(action="ignore"),
    ):
        repair_pyg_layers()
        for name in options.only:
            start = time.perf_counter()
            try:
                rows = pkgutil.resolve_name(f"benchmarks.{ALL_PARTS[name]}")(setup)
            except Exception:
                traceback.print_exc()
                failed.append(name)
                continue
            took = round(time.perf_counter() - start)
            print(f"\n{name}, in {took} s\n\n{report.table(rows)}", flush=True)
            results[name] = {"machine": report.machine(), "seconds": took, "rows": rows}
            if not setup.quick:
                results = report.record(name, results[name])
    print(f"\n{report.table(report.verdicts(results))}")
    if failed:
        sys.exit(f"These parts failed, and keep any figures that they had: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
