"""``tune``: search for the best model within a time limit."""

import os
import sys

from d2gcn_pl.cli.arguments import command_parser
from d2gcn_pl.cli.summary import summary
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.search.shards import own_shard
from d2gcn_pl.search.tuning.job import DEFAULT_MINUTES, Job
from d2gcn_pl.search.tuning.report import findings
from d2gcn_pl.search.workers import stopping_on_sigterm
from d2gcn_pl.training.checkpoints import Stopped


def main(name: str, args: list[str]) -> int:
    parser = command_parser(name)
    parser.add_argument(
        "--minutes", type=float, default=DEFAULT_MINUTES, help="How long the search may take."
    )
    parser.add_argument(
        "--workers",
        type=int | None,
        help="How many trials run at once. The default is one for each GPU that trainer.devices "
        "names, or else for each CPU, up to 8.",
    )
    parser.add_argument(
        "--trials", type=int | None, help="Stop after this many trials, even if time is left."
    )
    parser.add_argument(
        "--shard",
        type=str | None,
        help="I/N makes this job I, from 0, of N that share the search. The default is this "
        "task's place in a SLURM job array.",
    )
    config = RunConfig.from_args(args, parser)
    options = config.parsed
    number = own_shard(options.shard, os.environ).start or 0
    job = Job(config, options.minutes, options.workers, options.trials, number)
    try:
        with stopping_on_sigterm():
            result = job.finish()
    except Stopped as stop:
        print(f"Stopped by {stop.signal.name}; run the same command to resume.", file=sys.stderr)
        return 128 + stop.signal
    if result is None:
        print(f"Other jobs are still searching. The last will write the model to {job.folder.path}")
        return 0
    print(f"Best of {len(result.entries)} trials: {result.name}")
    print(*summary(result.metrics, result.run.module), *findings(result).values(), sep="\n")
    print(f"Run folder: {job.folder.path}\nReport: {job.folder.path / 'report.html'}")
    return 0
