"""Choosing a subcommand, and turning what goes wrong into one line and an exit status."""

import argparse
import os
import sys
import time
import traceback
from pathlib import Path

from d2gcn_pl import __version__, startup
from d2gcn_pl.errors import InputError

COMMANDS = {
    "fit": ("fit", "train, or resume a run; then test the best epoch"),
    "tune": ("tune", "search for the best model within a time limit, and report on it"),
    "validate": ("evaluate", "score a checkpoint on the validation nodes"),
    "test": ("evaluate", "score a checkpoint on the test nodes"),
    "predict": ("predict", "write a checkpoint's prediction for every node, or for some"),
    "explain": ("explain", "write the reasons for nodes' predictions, or rank the columns"),
    "suggest": ("suggest", "write the nodes that are most worth labelling next"),
    "inspect": ("inspect", "describe a graph, and the memory that training needs"),
    "convert": ("convert", "write a graph as a memory-mapped store"),
    "sweep": ("sweep", "train a grid of settings over seeds, and compare them"),
}
_SECONDS_FOR_RANK_ZERO = 10  # to load the libraries, and to find the same mistake
_SECONDS_ONCE_CONNECTED = 1  # from then on the ranks run in step


def _is_lightnings_refusal(error: Exception) -> bool:
    """Lightning checks many trainer settings late, and raises a built-in error with a message."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return "pytorch_lightning" in Path(frame.filename).parts and str(frame.line).startswith("raise")


def _is_closed_output(error: Exception) -> bool:
    """Whether a command printed its result to a reader that had seen enough, as ``head`` does."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        isinstance(error, BrokenPipeError) and Path(frame.filename).parent == Path(__file__).parent
    )


def _has_other_ranks() -> bool:
    """Whether this process is connected to other ranks. It imports nothing."""
    dist = sys.modules.get("torch.distributed")
    return bool(
        dist and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1
    )


def script() -> int:
    """The ``d2gcn`` command. As under ``python -m``, modules in the working folder are found."""
    sys.path.append(str(Path.cwd()))
    return main()


def main(argv: list[str] | None = None) -> int:
    """Run ``python -m d2gcn_pl``, and return the exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        "d2gcn",
        description="Classify a graph's nodes with D2GCN and exact DPP negatives.",
        epilog="Each command has its own --help. python -m d2gcn_pl is the same program.",
    )
    parser.add_argument("--version", action="version", version=f"d2gcn_pl {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(argv[:1]).command
    try:
        return startup.call(f"d2gcn_pl.cli.{COMMANDS[command][0]}", "main", command, argv[1:]) or 0
    except KeyboardInterrupt:
        status = 130
    except SystemExit as error:  # Lightning's answer to Ctrl-C, or a callback's
        if not _has_other_ranks():
            raise
        if isinstance(error.code, str):
            print(error.code, file=sys.stderr)
        status = error.code if isinstance(error.code, int) and error.code else 1
    except Exception as error:
        if _is_closed_output(error):
            startup.drop_output(sys.stdout)
            return 0
        _report(error)
        status = 1
    if _has_other_ranks():
        # At a normal exit Lightning destroys NCCL's process group, which waits for the other ranks
        # while they wait for this one. Their launcher ends them only once this process is gone.
        startup.exit_now(status)
    return status


def _report(error: Exception) -> None:
    """Print bad input as one line, and anything else with its traceback."""
    connected = _has_other_ranks()
    # Rank 0 usually has the same error or its cause, and its exit ends the other ranks.
    if any(os.environ.get(name, "0") != "0" for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID")):
        time.sleep(_SECONDS_ONCE_CONNECTED if connected else _SECONDS_FOR_RANK_ZERO)
    if isinstance(error, InputError | OSError) or _is_lightnings_refusal(error):
        print("error:", " ".join(str(error).split()), file=sys.stderr)
    elif connected:
        traceback.print_exception(error)
    else:
        raise error
