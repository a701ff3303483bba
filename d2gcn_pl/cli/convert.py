"""``convert``. It takes the flags and configs of ``fit``."""

import shlex

from d2gcn_pl.cli.arguments import command_parser
from d2gcn_pl.data.store import write_store
from d2gcn_pl.runs.config import RunConfig


def main(name: str, args: list[str]) -> None:
    parser = command_parser(name)
    parser.add_argument("--output", type=str, required=True, help="The store's folder.")
    parser.add_switch("--half", "Keep dense features as float16.")
    config = RunConfig.from_args(args, parser)
    graph, output = config.make_data().read_as(None, config.model.needs_edges), config.parsed.output
    write_store(graph, output, config.parsed.half)
    done = f"Wrote {graph.num_nodes:,} nodes; use them with --data.graph {shlex.quote(output)}"
    print(*graph.notes, done, sep="\n")
