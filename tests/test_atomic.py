"""Real processes are stopped in the middle of a write."""

import errno
import os
import signal
import subprocess
import sys

import pytest

from d2gcn_pl.atomic import replacing, write_text
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.store import open_store, write_store
from tests.data.graphs import assert_same, random_graph

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

FILE_WRITER = """
import sys
from pathlib import Path
from d2gcn_pl.atomic import replacing
with replacing(Path(sys.argv[1])) as scratch:
    scratch.write_text("new")
    print(flush=True)
    input()
"""
STORE_WRITER = """
import os, sys
from d2gcn_pl.data.store import write_store
from tests.data.graphs import random_graph
moves = 0
def stop_at_a_move(event, args):
    global moves
    if event == "os.rename" and (moves := moves + 1) == int(sys.argv[2]):
        os.kill(os.getpid(), int(sys.argv[3]))
graph = random_graph(seed=1)
sys.addaudithook(stop_at_a_move)
write_store(graph, sys.argv[1])
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def writer(tmp_path):
    """A process that waits for a line, part of the way through replacing out.csv."""
    (tmp_path / "out.csv").write_text("old")
    command = sys.executable, "-c", FILE_WRITER, tmp_path / "out.csv"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


def test_the_next_write_removes_what_a_killed_one_left(writer, tmp_path):
    (tmp_path / ".partial-thesis").write_text("mine")
    writer.kill()
    writer.wait()
    write_text(tmp_path / "other.csv", "")
    assert names(tmp_path) == [".partial-thesis", "other.csv", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "old"


def test_a_live_writer_is_left_to_finish(writer, tmp_path):
    write_text(tmp_path / "out.csv", "meanwhile")
    writer.communicate(b"\n")
    assert (writer.returncode, names(tmp_path)) == (0, ["out.csv"])
    assert (tmp_path / "out.csv").read_text() == "new"


def test_a_write_inside_another_leaves_it_alone(tmp_path):
    with replacing(tmp_path / "outer") as scratch:
        scratch.write_text("outer")
        write_text(tmp_path / "inner", "inner")
    assert names(tmp_path) == ["inner", "outer"]


def test_sigterm_leaves_nothing(writer, tmp_path):
    writer.terminate()
    assert (writer.wait(), names(tmp_path)) == (-signal.SIGTERM, ["out.csv"])
    assert (tmp_path / "out.csv").read_text() == "old"


def test_a_file_system_without_locks_is_written_to_but_never_tidied(tmp_path, monkeypatch):
    def unsupported(*args, **kwargs):
        raise OSError(errno.ENOSYS, "no locks")

    monkeypatch.setattr("fcntl.flock", unsupported)
    (tmp_path / ".partial-01234567-a").touch()
    write_text(tmp_path / "a", "")
    assert {".partial-01234567-a", "a"} == set(names(tmp_path)) - {".writing-01234567-a"}


@pytest.mark.parametrize(("move", "stop"), [(1, "SIGKILL"), (2, "SIGKILL"), (2, "SIGTERM")])
@pytest.mark.slow
def test_a_store_outlasts_a_writer_stopped_at_either_rename(tmp_path, move, stop):
    store, number = tmp_path / "store", getattr(signal, stop)
    write_store(random_graph(), store)
    command = sys.executable, "-c", STORE_WRITER, store, str(move), str(int(number))
    assert subprocess.run(command, check=False).returncode == -number
    assert (names(tmp_path) == ["store"]) == (stop == "SIGTERM")
    assert_same(load_graph(Source(store)), random_graph())
    write_store(random_graph(seed=2), store)
    assert names(tmp_path) == ["store"]
    assert_same(open_store(store), random_graph(seed=2))
