"""Loading the libraries, which is most of a short command's time. This file needs none of them."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn


def use_huge_pages() -> None:
    """Have torch, if it is yet to start, put large tensors in huge pages.

    Faulting in small pages otherwise takes about half of a large mini-batch's step.
    """
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def call(module: str, function: str, *args: Any) -> Any:
    """Import ``module``, and call one of its functions.

    The libraries make about a million objects that live as long as the process. The garbage
    collector is kept from searching them, while they load, afterwards and at exit.
    """
    if module not in sys.modules:
        use_huge_pages()
        atexit.register(_end_quietly)  # before the libraries' handlers, so that it runs after them
        gc.disable()
        try:
            import_module(module)
        finally:
            gc.freeze()
            gc.enable()
    return getattr(sys.modules[module], function)(*args)


def drop_output(stream: Any) -> None:
    """Discard what a file has yet to write, so that Python does not try again as it ends."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def exit_now(status: int) -> NoReturn:
    """End the process with its files flushed, but without running any exit handler."""
    try:
        _end_quietly()
    finally:
        os._exit(status)


def _end_quietly() -> None:
    """Python will not free the frozen objects, which saves over a second, but has two effects."""
    for thing in [sys.stdout, *gc.get_objects()]:  # a user's callback may have left a file open
        if type(thing) in (io.TextIOWrapper, io.BufferedWriter):
            try:
                thing.flush()
            except ValueError:
                pass  # it is closed
            except BrokenPipeError:  # its reader has seen enough, as head does
                drop_output(thing)
            except OSError as error:
                print(f"error: Cannot write {thing.name}: {error.strerror}.", file=sys.stderr)
    if "triton" in sys.modules:  # and Triton would list its own objects as leaks
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
