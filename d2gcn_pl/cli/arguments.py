"""The parser of each command that takes a run's settings."""

from d2gcn_pl.cli.main import COMMANDS
from d2gcn_pl.runs.parser import Parser
from d2gcn_pl.runs.trainer import quieten_libraries


def command_parser(name: str) -> Parser:
    quieten_libraries()
    return Parser.of_runs(prog=f"d2gcn {name}", description=COMMANDS[name][1])
