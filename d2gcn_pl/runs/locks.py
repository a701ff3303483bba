"""Locks on a folder, which the operating system releases when their process ends."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from d2gcn_pl.errors import InputError

FOREVER = -1
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)

log = logging.getLogger(__name__)


class FolderInUse(InputError):
    """Another process holds the folder's lock."""


@contextmanager
def locked(path: Path, wait: float = 0) -> Iterator[None]:
    """Hold the lock file ``path``, waiting up to ``wait`` seconds for it.

    A file system without locks gets a warning and no lock. A marker file in its place would
    outlive a killed job, and keep that job out when it is requeued on another machine.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(timeout=wait)
    except Timeout as error:
        raise FolderInUse(
            f"Another process is writing to {path.parent}; wait for it to end, or choose another "
            "--trainer.default_root_dir."
        ) from error
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        log.warning("The file system has no locks, so never run two jobs at once in one folder.")
    try:
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    """Whether some process, which may be this one, holds the lock file ``path``."""
    try:
        with locked(path):
            return False
    except FolderInUse:
        return True
