"""``sweep``: train a grid of settings over seeds, and compare them."""

import argparse
import os
import sys
from contextlib import closing
from pathlib import Path

import torch
from tqdm import tqdm

from d2gcn_pl.cli.main import COMMANDS
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.runs.cluster import threads_for_rank
from d2gcn_pl.runs.config_files import SHIPPED_HELP
from d2gcn_pl.runs.locks import FOREVER, locked
from d2gcn_pl.runs.trainer import quieten_libraries
from d2gcn_pl.search.grid import Sweep
from d2gcn_pl.search.report import write_report
from d2gcn_pl.search.shards import own_shard
from d2gcn_pl.search.trials import Plan, plan
from d2gcn_pl.search.workers import default_workers, run_trials, stopping_on_sigterm
from d2gcn_pl.training.checkpoints import Stopped


def main(name: str, args: list[str]) -> int:
    quieten_libraries()
    options, flags = _parser(name).parse_known_args(args)
    output = options.output.expanduser()
    shard = own_shard(options.shard, os.environ)
    require_range("--workers", options.workers, 1)
    sweeps = [Sweep.read(path, flags) for path in options.sweeps]
    if len({sweep.name for sweep in sweeps}) < len(sweeps):
        raise InputError("Two sweeps have one file name, which their reports take; rename one.")
    fingerprints: dict[str, int] = {}
    plans = [plan(sweep, output, fingerprints) for sweep in sweeps]
    try:
        with stopping_on_sigterm():
            failures = 0 if options.report_only else _train(sweeps, plans, shard, options.workers)
    except Stopped as stop:
        print(f"Stopped by {stop.signal.name}; run the same command to resume.", file=sys.stderr)
        return 128 + stop.signal
    with locked(output / ".report.lock", FOREVER):  # so the last shard to finish writes last
        for sweep, trials in zip(sweeps, plans, strict=True):
            print(write_report(sweep, trials, output))
    print(f"Tables and plots: {output}")
    if failures:
        raise InputError(
            f"{failures} of the trials failed; run the same command to try them again."
        )
    return 0


def _parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"d2gcn {name}",
        description=COMMANDS[name][1],
        epilog="Any flags of fit that follow go to every trial, such as --data.root DIR.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "sweeps",
        type=Path,
        nargs="+",
        metavar="SWEEP.yaml",
        help=f"such as configs/sweeps/citation.yaml. {SHIPPED_HELP}",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("runs/sweeps"),
        help="the folder of trials and reports (default: %(default)s)",
    )
    parser.add_argument(
        "--workers",
        type=int,
        default=1 if torch.cuda.is_available() else default_workers(),
        help="trials that run at once (default: %(default)s)",
    )
    parser.add_argument(
        "--shard",
        metavar="I/N",
        help="run only part I of N, from 0 (default: this task's part of a SLURM job array)",
    )
    parser.add_argument(
        "--report_only", action="store_true", help="report the finished trials, and train nothing"
    )
    return parser


def _train(sweeps: list[Sweep], plans: list[Plan], shard: slice, workers: int) -> int:
    """Run this shard's unfinished trials, and return how many failed."""
    names, order = {}, {}
    for sweep, trials in zip(sweeps, plans, strict=True):
        for cell, trial in trials:
            names[trial] = f"{', '.join(filter(None, cell.labels.values()))}, seed {trial.seed}"
            # By seed and split, so that a sweep that is cut short still compares like with like.
            order[trial] = trial.seed, [cell.labels[axis] for axis in sweep.split_axes]
    own = list(names)[shard]
    waiting = sorted((t for t in own if t.status != "finished"), key=order.__getitem__)
    print(f"{len(own)} trials, {len(own) - len(waiting)} finished already", file=sys.stderr)
    failures, threads = 0, max(threads_for_rank(1) // workers, 1)
    with (
        closing(run_trials(waiting, workers, threads)) as outcomes,
        tqdm(outcomes, total=len(waiting), unit="trial", disable=None) as bar,
    ):
        for done, (trial, problem) in enumerate(bar, 1):
            line = f"{done}/{len(waiting)} {names[trial]}"
            if problem:
                failures += 1
                bar.write(f"{line} failed: {problem} See {trial.error_file}", sys.stderr)
            elif bar.disable:  # a log file gets plain lines
                bar.write(line, sys.stderr)
    return failures
