"""Atomic writes, which either finish or leave the old file or folder as it was.

A write to ``NAME`` uses up to three hidden paths beside it, which share a random tag:

- ``.writing-TAG-NAME`` is locked while the writer runs. The OS unlocks it if the writer is killed.
- ``.partial-TAG-NAME`` is the new content.
- ``.replaced-TAG-NAME`` is the old folder, while the new one takes its place.
"""

import os
import re
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_HIDDEN = re.compile(r"\.(?:writing|partial|replaced)-([0-9a-f]{8})-(.+)")
_active: set["_Write"] = set()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and on success move the file or folder made there to ``path``."""
    with _writing(path) as write:
        yield write.partial
        is_folder = write.partial.is_dir()
        for file in write.partial.iterdir() if is_folder else [write.partial]:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        if is_folder and path.is_dir():
            path.rename(write.replaced)
        write.partial.replace(path)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty temporary folder in ``parent``, which is cleaned up like a partial write."""
    with _writing(parent / "scratch") as write:
        write.partial.mkdir()
        yield write.partial


def write_text(path: Path, text: str) -> None:
    """Replace ``path`` with UTF-8 ``text``."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def recover(folder: Path) -> None:
    """Remove what killed writers left in ``folder``, and restore folders they had moved aside."""
    try:
        names = [path.name for path in folder.iterdir()]
    except (OSError, ValueError):
        return
    for tag, name in {match.groups() for match in map(_HIDDEN.fullmatch, names) if match}:
        write = _Write(folder / name, tag)
        with suppress(OSError):  # the writer is still running, or locks do not work here
            write.lock.acquire(blocking=False)
            write.close()


class _Write:
    def __init__(self, path: Path, tag: str) -> None:
        self.path = path
        self.writing, self.partial, self.replaced = (
            path.with_name(f".{role}-{tag}-{path.name}")
            for role in ("writing", "partial", "replaced")
        )
        self.lock = FileLock(self.writing, fallback_to_soft=False)

    def close(self) -> None:
        """Remove the hidden paths, wherever the write stopped. This is safe to interrupt."""
        with suppress(OSError):
            _remove(self.partial)
            if self.replaced.exists():
                # Renaming first ensures that a half-deleted folder is never put back.
                self.replaced.rename(self.partial if self.path.exists() else self.path)
                _remove(self.partial)
        _remove(self.writing)
        self.lock.release()
        _remove(self.writing)  # Windows cannot delete a file while it is open


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def _writing(path: Path) -> Iterator[_Write]:
    path.parent.mkdir(parents=True, exist_ok=True)
    recover(path.parent)
    with _closing_on_sigterm():
        while True:
            _active.add(write := _Write(path, uuid.uuid4().hex[:8]))
            try:
                if _claim(write):
                    yield write
                    return
            finally:
                write.close()
                _active.discard(write)


def _claim(write: _Write) -> bool:
    """Take the lock. This fails if another process has just mistaken it for a stale one."""
    try:
        write.lock.acquire(blocking=False)
    except Timeout:
        return False
    except OSError:  # locks do not work here; any other error will recur in the write
        return True
    return write.writing.exists()


@contextmanager
def _closing_on_sigterm() -> Iterator[None]:
    """Clean up on SIGTERM, which by default skips ``finally`` blocks, unless it has a handler."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _close_and_terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _close_and_terminate(number: int, frame: object) -> None:
    for write in list(_active):
        write.close()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # the first process of a container ignores the signal
