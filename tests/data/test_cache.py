import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest

import d2gcn_pl
from d2gcn_pl.data import cache
from d2gcn_pl.data.cache import cache_folder, cached
from tests.data.graphs import assert_same, random_graph


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("D2GCN_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def build():
    return Mock(side_effect=random_graph)


def entries():
    return {path for path in cache_folder().iterdir() if path.name != ".locks"}


def test_a_recipe_is_built_once(build):
    first, again, other = (cached(build, recipe, []) for recipe in ("a", "a", "b"))
    assert build.call_count == 2
    assert first.store == again.store != other.store
    assert_same(again, random_graph())


def test_an_edit_that_keeps_size_and_time_still_replaces_the_entry(build, tmp_path):
    file = tmp_path / "edges.csv"
    file.write_text("1,2")
    before = file.stat()
    old = cached(build, "a", [file])
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # the clock's tick may be coarse
        file.write_text("1,3")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert {cached(build, "a", [file]).store} == entries()
    assert build.call_count == 2
    assert_same(old, random_graph())  # whoever has the old entry open can go on


@pytest.mark.slow
def test_an_edit_to_any_source_file_replaces_the_entry(tmp_path):
    package = shutil.copytree(Path(d2gcn_pl.__file__).parent, tmp_path / "d2gcn_pl")
    script = (
        "from d2gcn_pl.data.sources import Source, SyntheticOptions, load_graph;"
        "load_graph(Source('synthetic', synthetic=SyntheticOptions(1024, num_features=4096)))"
    )
    seen = set()
    for text in ("", "LIMIT = 1"):
        (package / "moved_reader.py").write_text(text)
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
        seen |= entries()
    assert (len(seen), len(entries())) == (2, 1)


@pytest.mark.parametrize("name", ["x.npy", "d2gcn-store.json"])
def test_a_damaged_entry_is_rebuilt(build, name):
    (cached(build, "a", []).store / name).unlink()
    assert_same(cached(build, "a", []), random_graph())
    assert build.call_count == 2


@pytest.mark.parametrize("limit", ["MAX_ENTRIES", "MAX_BYTES"])
def test_the_least_recently_used_go_first(build, monkeypatch, limit):
    stores = [cached(build, recipe, []).store for recipe in "abc"]
    for age, store in enumerate(stores):
        os.utime(store, (age, age))
    size = sum(file.stat().st_size for file in stores[0].iterdir())
    monkeypatch.setattr(cache, limit, 3 if limit == "MAX_ENTRIES" else 2 * size)
    cached(build, "a", [])
    newest = cached(build, "d", []).store
    assert entries() == {stores[0], stores[2], newest}


def test_what_a_killed_writer_left_is_removed_but_not_a_users_folder(build):
    dead, mine = cache_folder() / f".partial-01234567-{'1' * 16}-{'0' * 16}", cache_folder() / "a"
    for folder in (dead, mine):
        folder.mkdir(parents=True)
    store = cached(build, "a", []).store
    assert entries() == {mine, store}


def test_concurrent_askers_share_one_build():
    build = Mock(side_effect=lambda: time.sleep(0.2) or random_graph())
    with ThreadPoolExecutor(4) as pool:
        stores = set(pool.map(lambda _: cached(build, "a", []).store, range(4)))
    assert (build.call_count, stores) == (1, entries())


def test_an_unwritable_cache_costs_only_a_warning(build, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file, so no folder can be made here")
    assert_same(cached(build, "a", []), random_graph())
    assert "set D2GCN_CACHE" in caplog.text
