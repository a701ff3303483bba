"""``convert``. It takes the flags and configs of ``fit``."""

import shlex

from pytorch_lightning.cli import LightningArgumentParser

from d2gcn_pl.data.store import write_store
from d2gcn_pl.runs.parser import Command, add_switch


class _Convert(Command):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument("--output", type=str, required=True, help="The store's folder.")
        add_switch(parser, "--half", "Keep dense features as float16.")


def main(name: str, args: list[str]) -> None:
    command = _Convert(name, args)
    graph, output = command.datamodule.graph, command.config.output
    write_store(graph, output, command.config.half)
    done = f"Wrote {graph.num_nodes:,} nodes; use them with --data.graph {shlex.quote(output)}"
    print(*graph.notes, done, sep="\n")
