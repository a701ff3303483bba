"""Choosing the encoder for a column."""

from typing import Self

from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import Block, Column, ColumnEncoder, State
from d2gcn_pl.features.category import Category
from d2gcn_pl.features.codes import Codes
from d2gcn_pl.features.date import Date
from d2gcn_pl.features.embedding import Embedding
from d2gcn_pl.features.numbers import NUMBER_ENCODERS
from d2gcn_pl.features.text import Text
from d2gcn_pl.features.time import Time
from d2gcn_pl.features.vector import Vector


class LeftOut(ColumnEncoder):
    """Takes any column that no other encoder wants, and makes no features of it."""

    kind = description = "left out"

    @classmethod
    def fit(cls, data: Column, notes: list[str]) -> Self:
        reason = "no name" if data.holds == "no name" else "empty"
        if data.holds == "text" and data.text.null_count < len(data.text):
            reason = "unique text"
        return cls.because(reason)

    @classmethod
    def because(cls, reason: str) -> Self:
        return cls({"kind": cls.kind, "reason": reason})

    def transform(self, data: Column, notes: list[str]) -> list[Block]:
        return []

    def feature_names(self, name: str) -> list[str]:
        return []

    def describe(self) -> tuple[str, list[str]]:
        return self.description, [self.state["reason"]]


# They are tried in this order, and the first that accepts a column encodes it.
COLUMN_ENCODERS: list[type[ColumnEncoder]] = [
    Time,
    Date,
    Vector,
    Codes,
    *NUMBER_ENCODERS,
    Embedding,
    Text,
    Category,
    LeftOut,
]


def fit_column(column: Column, notes: list[str]) -> ColumnEncoder:
    """Fit the first encoder that accepts ``column``."""
    return next(filter(None, (kind.fit(column, notes) for kind in COLUMN_ENCODERS)))


def restore_column(state: State) -> ColumnEncoder:
    """Restore an encoder that :func:`fit_column` fitted."""
    for kind in COLUMN_ENCODERS:
        if kind.owns(state):
            return kind(state)
    raise InputError(
        f"A column was encoded as {state['kind']!r}, which this release does not know; upgrade "
        "d2gcn-pl."
    )
