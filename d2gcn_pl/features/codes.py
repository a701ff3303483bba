"""The encoder for whole numbers that could be amounts or codes."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.features.base import Block, Column, ColumnEncoder, State
from d2gcn_pl.features.category import MAX_CATEGORIES, one_hot
from d2gcn_pl.features.numbers import MostlyZero, fit_numbers, restore_numbers

_MAX_CODES = 256  # codes that all have the same number of digits may reach MAX_CATEGORIES
_MIN_REPEATS = 5  # the mean number of cells for each value


class Codes(ColumnEncoder):
    """Few distinct whole numbers, encoded both as numbers and as categories.

    The model thus learns from a region's code as well as from an age. A value that is new or was
    seen only once counts only as a number. The state adds ``codes`` to that of the number encoder.
    """

    description = "whole number, scaled and one-hot"

    @classmethod
    def owns(cls, state: State) -> bool:
        return "codes" in state

    @classmethod
    def fit(cls, data: Column, notes: list[str]) -> Self | None:
        if data.holds != "numbers" or not data.is_whole or np.ptp(data.known_numbers) < 2:
            return None
        found = pa.array(data.known_numbers + 0).value_counts()  # adding 0 turns -0.0 into 0.0
        values, counts = (part.to_numpy() for part in found.flatten())
        if not 3 <= len(values) <= min(MAX_CATEGORIES, counts.sum() / _MIN_REPEATS):
            return None
        same_length = len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
        has_tail = np.mean(counts == 1) > 0.2  # as counts have, and codes seldom do
        if not same_length and (len(values) > _MAX_CODES or has_tail):
            return None
        number = fit_numbers(data, notes)
        if isinstance(number, MostlyZero):  # such as a word's count
            return None
        return cls(number.state | {"codes": sorted(values[counts > 1].tolist())})

    def transform(self, data: Column, notes: list[str]) -> list[Block]:
        codes = self.state["codes"]
        places = pc.index_in(pa.chunked_array([data.numbers + 0]), pa.array(codes, pa.float64()))
        return [*restore_numbers(self.state).transform(data, notes), one_hot(places, len(codes))]

    def feature_names(self, name: str) -> list[str]:
        codes = [f"{name} = {code:.0f}" for code in self.state["codes"]]
        return restore_numbers(self.state).feature_names(name) + codes

    def describe(self) -> tuple[str, list[str]]:
        description, details = super().describe()
        return description, [f"{len(self.state['codes']):,} values", *details]
