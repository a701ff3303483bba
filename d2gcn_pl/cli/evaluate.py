"""``validate`` and ``test``."""

from typing import Literal

from d2gcn_pl.cli.arguments import command_parser
from d2gcn_pl.cli.summary import summary
from d2gcn_pl.runs.restored import Restored
from d2gcn_pl.runs.scoring import score


def main(name: Literal["validate", "test"], args: list[str]) -> None:
    run = Restored(args, command_parser(name))
    metrics, file = score(run, name)
    if run.trainer.is_global_zero:
        advice = "To keep these metrics, give a new folder as --trainer.default_root_dir."
        lines = [*run.data.graph.notes, *summary(metrics, run.module)]
        print(*lines, f"Wrote {file}" if file else advice, sep="\n")
