"""The encoder for columns of free text, and the test that tells text from names and categories."""

import unicodedata
from collections.abc import Iterator
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from d2gcn_pl.features.base import Block, Column, ColumnEncoder, evenly_spaced
from d2gcn_pl.features.category import MAX_CATEGORIES
from d2gcn_pl.features.coverage import check_coverage

MAX_TERMS = 10_000
ROW_NORM = 3.0  # so that a text weighs as much as nine standardised columns
_MAX_TERM_LENGTH = 40
_FITTED_CELLS = 50_000
_CELLS_AT_ONCE = 10_000
# The scripts that put no spaces between words, and Korean, which joins particles to its words.
_UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_SEVERAL_WORDS = rf"[\pL\pM]\S*[\s\pZ].*\pL|[\pL\pM\pN] ?[,;|] ?[\pL\pN]|{_UNSPACED}{{4}}"
_RUN = "#"  # marks a run of unspaced characters, once all punctuation has been removed


class Text(ColumnEncoder):
    """Free text as TF-IDF, with logarithmic counts and rows of length ``ROW_NORM``."""

    kind, description = "tf-idf", "text, as TF-IDF"

    @classmethod
    def fit(cls, data: Column, notes: list[str]) -> Self | None:
        if not is_free_text(data):
            return None
        from sklearn.feature_extraction.text import TfidfVectorizer

        cells = evenly_spaced(data.text.drop_null(), _FITTED_CELLS)
        vectorizer = TfidfVectorizer(analyzer=_terms, min_df=2, max_df=0.95, max_features=MAX_TERMS)
        try:
            matrix = vectorizer.fit_transform(_cleaned(cells))
        except ValueError:  # no term is in several cells without being in nearly all
            return None
        covered = np.count_nonzero(np.diff(matrix.indptr)) / len(cells)
        if covered < 0.25 and not data.is_text:
            return None
        missing = data.text.null_count
        return cls(
            {
                "kind": cls.kind,
                "terms": vectorizer.get_feature_names_out().tolist(),
                "weights": vectorizer.idf_.tolist(),
                "norm": ROW_NORM,
                "missing": missing,
                "filled": float(covered * (1 - missing / len(data.text))),
            }
        )

    def transform(self, data: Column, notes: list[str]) -> list[Block]:
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(
            analyzer=_terms, vocabulary=self.state["terms"], sublinear_tf=True, dtype=np.float32
        )
        vectorizer.idf_ = np.array(self.state["weights"], np.float32)
        cells = data.text.fill_null("")
        distinct = cells.unique()
        matrix = sp.csr_array(vectorizer.transform(_cleaned(distinct)))
        matrix = matrix[pc.index_in(cells, distinct).to_numpy()] * np.float32(self.state["norm"])
        filled = int(np.count_nonzero(np.diff(matrix.indptr)))
        check_coverage(data.where, self.state["filled"], filled, len(cells))
        return [matrix]

    def feature_names(self, name: str) -> list[str]:
        return [f"{name}: {term}" for term in self.state["terms"]]

    def describe(self) -> tuple[str, list[str]]:
        description, details = super().describe()
        return description, [f"{len(self.state['terms']):,} terms", *details]


def is_free_text(column: Column) -> bool:
    """Whether a column's cells often have several words, and are too varied to be categories.

    Hashes, UUIDs, addresses and handles are single words, so they are not text.
    """
    if column.holds != "text" or column.is_categorical:
        return False
    filled = column.text.drop_null()
    if column.is_text or not len(filled):
        return len(filled) > 0
    distinct, counts = evenly_spaced(filled, _FITTED_CELLS).value_counts().flatten()
    unique = np.count_nonzero(counts.to_numpy() == 1) / pc.sum(counts).as_py()
    if unique <= 0.5 and len(distinct) <= MAX_CATEGORIES:
        words = pc.count_substring_regex(distinct, rf"{_UNSPACED}{{2}}|[\pL\pM]+")
        if unique <= 0.1 or pc.mean(words).as_py() < 4:
            return False
    several = pc.match_substring_regex(distinct, f"(?s){_SEVERAL_WORDS}")
    return bool(np.mean(several.to_numpy(zero_copy_only=False)) >= 0.5)


def _cleaned(cells: pa.Array | pa.ChunkedArray) -> Iterator[str]:
    """Yield each cell in lower case, with only spaces between its words and unspaced runs."""
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        texts = cells[start : start + _CELLS_AT_ONCE].to_pylist()
        part = pa.array([unicodedata.normalize("NFKC", text).casefold() for text in texts])
        part = pc.replace_substring_regex(part, r"[^\pL\pM\pN ]+", " ")
        yield from pc.replace_substring_regex(part, f"{_UNSPACED}+", rf" {_RUN}\0 ").to_pylist()


def _terms(text: str) -> list[str]:
    """The words of cleaned text, and the character n-grams of its unspaced runs."""
    words = text.split()
    terms = [word for word in words if len(word) <= _MAX_TERM_LENGTH and word[0] != _RUN]
    for run in (word[1:] for word in words if word[0] == _RUN) if _RUN in text else ():
        # A character of Thai or its neighbours is only a letter, while a Chinese one has a meaning.
        for size in (2, 3) if run[0] < "\u1800" else (1, 2):
            terms += [run[start : start + size] for start in range(len(run) - size + 1)]
    return terms
