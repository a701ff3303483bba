"""``fit``."""

import errno
import threading

from d2gcn_pl.cli.arguments import command_parser
from d2gcn_pl.cli.summary import summary
from d2gcn_pl.runs import cluster
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.fit import Run
from d2gcn_pl.training.checkpoints import Stopped


def main(name: str, args: list[str]) -> int:
    run = Run(RunConfig.from_args(args, command_parser(name)))
    threading.excepthook = _unless_disk_is_full
    try:
        metrics = run.finish()
    except Stopped as stop:
        return cluster.leave(run.trainer, stop.signal)
    if run.trainer.is_global_zero:
        line = f"Best of {metrics['epochs']} epochs: epoch {metrics['best_epoch'] + 1}"
        if "seconds_per_epoch" in metrics:
            line += f"; {metrics['seconds_per_epoch']:.3g} s an epoch"
        print(line if metrics["epochs"] else "No epoch was run")
        print(*summary(metrics, run.module), sep="\n")
        if not run.is_trial:
            print(f"Run folder: {run.folder.path}")
    return 0


def _unless_disk_is_full(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's writer raises that error again in the main thread, which reports it."""
    if getattr(failure.exc_value, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
        threading.__excepthook__(failure)
