"""Embedding text with a real sentence-transformers model, on a few rows."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from d2gcn_pl.data.files import FileOptions, read_objects
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.embedding import TextModel
from d2gcn_pl.features.text import ROW_NORM

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["A dog barks", "The puppy is barking", "Interest rates rose", "Banks lend less", None]


def read(texts, schema=None, model=None):
    nodes = pd.DataFrame({"label": None, "bio": texts})
    reading = Reading(schema=schema, needs_edges=False)
    return read_objects(nodes, FileOptions(text_model=model and str(model)), reading)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("D2GCN_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def model():
    library = pytest.importorskip("sentence_transformers")
    try:
        return library.SentenceTransformer(NAME)
    except OSError:
        pytest.skip(f"{NAME} is not available")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"pip install 'd2gcn-pl\[text\]'"):
        read(TEXTS, model=NAME)


@pytest.mark.slow
def test_rows_are_the_models_embeddings_and_each_text_is_embedded_once(model, monkeypatch):
    embedded, encode = [], TextModel._encode
    monkeypatch.setattr(TextModel, "_encode", lambda *a: embedded.extend(a[1]) or encode(*a))
    graph = read(TEXTS, model=NAME)
    expected = model.encode(TEXTS[:4], normalize_embeddings=True)
    expected -= expected.mean(0)
    expected *= ROW_NORM / np.sqrt(np.square(expected).sum(1).mean())
    np.testing.assert_allclose(graph.x[:4], expected, atol=1e-4)
    assert not graph.x[4].any()
    later = read(["A new text", TEXTS[2]], json.loads(json.dumps(graph.schema)))
    assert later.x[1].equal(graph.x[2])
    assert [embedded.count(text) for text in [*TEXTS[:4], "A new text"]] == [1] * 5


@pytest.mark.slow
def test_a_folder_may_move_but_not_change_or_run_code(model, tmp_path):
    model.save(str(tmp_path / "first"), create_model_card=False)
    graph = read(TEXTS, model=tmp_path / "first")
    folder = shutil.move(tmp_path / "first", tmp_path / "second")
    with pytest.raises(InputError, match="Cannot load the text model"):
        read(TEXTS, graph.schema)
    np.testing.assert_allclose(read(TEXTS, graph.schema, folder).x, graph.x, atol=1e-4)

    graph.schema["columns"][0]["probe"].reverse()
    with pytest.raises(InputError, match="is not the one that embedded"):
        read(TEXTS, graph.schema, folder)

    modules = json.loads((folder / "modules.json").read_text())
    modules[1]["type"] = "own_code.Pooling"
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "own_code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="no code of its own"):
        read(TEXTS, graph.schema, folder)
    assert not (tmp_path / "ran").exists()
