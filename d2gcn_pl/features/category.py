"""The encoder for columns of categories."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from d2gcn_pl.features.base import Block, Column, ColumnEncoder
from d2gcn_pl.features.coverage import check_coverage, coverage, training_coverage
from d2gcn_pl.features.notes import listing, note_lookalikes

MAX_CATEGORIES = 1000


class Category(ColumnEncoder):
    """Text whose values repeat, one-hot encoded. Missing, rare and new values get only zeros.

    A value that occurs once is rare, unless the user said that the column holds categories.
    """

    kind, description = "category", "category, one-hot"

    @classmethod
    def fit(cls, data: Column, notes: list[str]) -> Self | None:
        if data.holds != "text":
            return None
        filled, total = data.text.drop_null(), len(data.text)
        counts = pa.table(filled.value_counts().flatten(), names=["value", "count"])
        common = counts if data.is_categorical else counts.filter(pc.field("count") > 1)
        if not len(common) or 2 * (len(counts) - len(common)) > len(filled):
            return None  # most of the text is unique
        kept = common.sort_by([("count", "descending"), ("value", "ascending")])[:MAX_CATEGORIES]
        note_lookalikes(data.name, counts["value"][: 2 * MAX_CATEGORIES].to_pylist(), notes)
        categories = sorted(kept["value"].to_pylist())
        state = {"kind": cls.kind, "categories": categories, "missing": total - len(filled)}
        return cls(state | coverage(pc.sum(kept["count"]).as_py(), total))

    def transform(self, data: Column, notes: list[str]) -> list[Block]:
        categories = self.state["categories"]
        codes = pc.index_in(data.text, pa.array(categories, pa.string()))
        if others := sorted(data.text.filter(codes.is_null()).drop_null().unique().to_pylist()):
            examples = listing(map(repr, others), 3)
            notes.append(f"Column {data.name}: rare or new values count as missing: {examples}.")
        # If the state records no coverage and categories were dropped, most values may have been
        # rare in training too.
        if "filled" in self.state or len(categories) < MAX_CATEGORIES:
            filled = len(codes) - codes.null_count
            check_coverage(data.where, training_coverage(self.state), filled, len(codes))
        return [one_hot(codes, len(categories))]

    def feature_names(self, name: str) -> list[str]:
        return [f"{name} = {category}" for category in self.state["categories"]]

    def describe(self) -> tuple[str, list[str]]:
        description, details = super().describe()
        return description, [f"{len(self.state['categories']):,} values", *details]


def one_hot(places: pa.ChunkedArray, width: int) -> sp.csr_array:
    """A row for each place, with a 1 there, or with only zeros if the place is null."""
    columns = places.drop_null().to_numpy()
    indptr = np.zeros(len(places) + 1, np.int32)
    np.cumsum(places.is_valid().to_numpy(), out=indptr[1:])
    ones = np.ones(len(columns), np.float32)
    return sp.csr_array((ones, columns, indptr), (len(places), width), copy=True)
