"""The encoder that embeds free text with a sentence-transformers model."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow.compute as pc
import xxhash
from tqdm.auto import tqdm

from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import Block, Column, ColumnEncoder, evenly_spaced
from d2gcn_pl.features.coverage import check_coverage, coverage, training_coverage
from d2gcn_pl.features.text import ROW_NORM, is_free_text

_PROBE = "This sentence's embedding tells one model from another."
_FITTED_CELLS = 2000
_TEXTS_AT_ONCE = 256

log = logging.getLogger(__name__)


class Embedding(ColumnEncoder):
    """Free text as a model's embeddings, centred and scaled as TF-IDF is. No text gives zeros."""

    kind, description = "embedding", "text, embedded"

    @classmethod
    def fit(cls, data: Column, notes: list[str]) -> Self | None:
        if data.text_model is None or not is_free_text(data):
            return None
        model, filled = TextModel(data.text_model, data.cache), data.text.drop_null()
        sample = model.embed(evenly_spaced(filled, _FITTED_CELLS).to_pylist(), data.name)
        spread = max(float(np.sqrt(sample.var(0).sum())), 0.1)
        return cls(
            {
                "kind": cls.kind,
                "model": model.name,
                "probe": model.probe.tolist(),
                "mean": sample.mean(0).tolist(),
                "factor": ROW_NORM / spread,
                "missing": data.text.null_count,
            }
            | coverage(len(filled), len(data.text))
        )

    def transform(self, data: Column, notes: list[str]) -> list[Block]:
        cells, name = data.text, self.state["model"]
        filled = len(cells) - cells.null_count
        check_coverage(data.where, training_coverage(self.state), filled, len(cells))
        has_moved = Path(name).is_absolute() and not Path(name).is_dir()
        model = TextModel(data.text_model if has_moved and data.text_model else name, data.cache)
        probe = np.array(self.state["probe"])
        if probe.shape != model.probe.shape or probe @ model.probe < 0.999:
            raise InputError(
                f"The text model {model.name} is not the one that embedded {data.where} in "
                "training; restore that one, or train again."
            )
        distinct = cells.drop_null().unique()
        table = np.zeros((len(distinct) + 1, len(probe)), np.float32)
        table[:-1] = model.embed(distinct.to_pylist(), data.name)
        table[:-1] -= np.float32(self.state["mean"])
        table *= self.state["factor"]
        return [table[pc.index_in(cells, distinct).fill_null(len(distinct)).to_numpy()]]

    def feature_names(self, name: str) -> list[str]:
        return [f"{name}: embedding {number}" for number in range(len(self.state["mean"]))]

    def describe(self) -> tuple[str, list[str]]:
        description, details = super().describe()
        return description, [self.state["model"], *details]


class TextModel:
    """A sentence-transformers model whose embeddings are kept under ``cache``, text by text.

    Code that comes with a model is never run, since a checkpoint may name any model.
    """

    def __init__(self, name: str, cache: Path) -> None:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise InputError(
                f"Embedding text with {name} needs sentence-transformers; run "
                "pip install 'd2gcn-pl[text]'."
            ) from error
        folder = Path(name).expanduser()
        self.name = str(folder.resolve()) if folder.is_dir() else name
        try:
            self._model = SentenceTransformer(self.name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the text model {name} ({str(error).splitlines()[0]}); set "
                "--data.files.text_model to the name or folder of one with no code of its own."
            ) from error
        self.probe = self._encode([_PROBE])[0]
        identity = self.name.encode() + np.rint(self.probe * 1000).astype(np.int16).tobytes()
        self._file = cache / f"{xxhash.xxh3_64_hexdigest(identity)}.sqlite"

    def embed(self, texts: list[str], title: str) -> np.ndarray:
        """Return a row of length 1 for each text. Each batch is saved as soon as it is done."""
        rows = np.empty((len(texts), len(self.probe)), np.float32)
        keys = [xxhash.xxh3_128_digest(text.encode()) for text in texts]
        with self._saved() as saved:
            new = []
            for number, key in enumerate(keys):
                if found := saved.execute("SELECT row FROM texts WHERE key = ?", [key]).fetchone():
                    rows[number] = np.frombuffer(found[0], np.float32)
                else:
                    new.append(number)
            with tqdm(desc=f"Embedding {title}", total=len(new), unit="text", delay=1) as bar:
                for start in range(0, len(new), _TEXTS_AT_ONCE):
                    batch = new[start : start + _TEXTS_AT_ONCE]
                    rows[batch] = self._encode([texts[number] for number in batch])
                    with saved:
                        pairs = ((keys[number], rows[number].tobytes()) for number in batch)
                        saved.executemany("INSERT OR REPLACE INTO texts VALUES (?, ?)", pairs)
                    bar.update(len(batch))
        return rows

    def _encode(self, texts: list[str]) -> np.ndarray:
        rows = self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(rows, np.float32)

    @contextmanager
    def _saved(self) -> Iterator[sqlite3.Connection]:
        """Open the model's saved embeddings, or a temporary table if they cannot be written."""
        table = "CREATE TABLE IF NOT EXISTS texts (key BLOB PRIMARY KEY, row BLOB)"
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._file, timeout=60)) as trial:
                trial.executescript(f"{table}; PRAGMA user_version = 1")
            place = str(self._file)
        except (OSError, sqlite3.Error) as error:
            log.warning("The embeddings are not cached in %s (%s).", self._file, error)
            place = ""
        with closing(sqlite3.connect(place, timeout=60)) as saved:
            saved.execute(table)
            yield saved
