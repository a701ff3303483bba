"""The cache, which keeps converted graphs as stores so that the next load takes milliseconds.

An entry's folder is named ``<recipe>-<state>``. The recipe is a hash of the settings, and the state
is a hash of the input files and of this package's code. A change to either gives a new name, so an
entry is never out of date.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from d2gcn_pl.data.store import open_store, write_store
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph

MAX_ENTRIES = 64
MAX_BYTES = 32 * 2**30
ENTRY = re.compile(r"(?P<recipe>[0-9a-f]{16})-[0-9a-f]{16}")

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """The folder of converted graphs, under ``$D2GCN_CACHE`` or the user's cache folder."""
    base = os.environ.get("D2GCN_CACHE") or platformdirs.user_cache_dir("d2gcn_pl")
    return Path(base).expanduser() / "graphs"


def cached(build: Callable[[], Graph], recipe: Any, files: Iterable[Path]) -> Graph:
    """Return the graph that ``build`` makes, building it once however many processes ask.

    Args:
        build: Makes the graph.
        recipe: Every setting that ``build`` depends on, as plain data.
        files: Every file that it reads.
    """
    state = [_stamp(path) for path in files], _code_digest()
    entry = cache_folder() / f"{_digest(recipe)}-{_digest(state)}"
    with suppress(InputError):
        return _open(entry)
    # The name's first two digits choose one of 256 locks, so that lock files never pile up.
    lock = FileLock(entry.parent / ".locks" / entry.name[:2])
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        _warn_uncached(error)
        return build()
    try:
        with suppress(InputError):
            return _open(entry)  # another process built it while this one waited
        graph = build()
        _make_room(entry)
        try:
            write_store(graph, entry)
        except InputError as error:
            _warn_uncached(error.__cause__ or error)
            return graph
        return _open(entry)
    finally:
        lock.release()


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


@cache
def _code_digest() -> str:
    """Hash all the source of both packages, since any part of it may help to read a graph."""
    folders = [Path(str(resources.files(name))) for name in ("d2gcn_pl", "d2gcn_kernels")]
    sources = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    contents = (path.read_bytes() for path in sources if path.is_file())
    return hashlib.sha256(b"\0".join(contents)).hexdigest()


def _stamp(path: Path) -> tuple[str, int, int, int]:
    status = path.stat()  # the change time also moves when a copy keeps the old modified time
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _open(entry: Path) -> Graph:
    graph = open_store(entry)
    with suppress(OSError):
        os.utime(entry)  # marks it as recently used
    return graph


def _make_room(new: Path) -> None:
    """Delete older entries of the same recipe, and the least recently used beyond the limits."""
    usage = []
    for path in new.parent.iterdir():
        if not (match := ENTRY.fullmatch(path.name)):
            continue
        with suppress(OSError):  # another process is deleting it
            if new.name.startswith(match["recipe"]):
                shutil.rmtree(path)
            else:
                size = sum(file.stat().st_size for file in path.iterdir())
                usage.append((path.stat().st_mtime_ns, size, path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(usage, reverse=True), start=2):
        total += size
        if count > MAX_ENTRIES or total > MAX_BYTES:
            shutil.rmtree(path, ignore_errors=True)


def _warn_uncached(reason: BaseException) -> None:
    log.warning("The graph is not cached (%s); set D2GCN_CACHE to a folder with room.", reason)
