"""The encoder for columns of dates."""

from typing import Self

from d2gcn_pl.features.base import Block, Column, ColumnEncoder, NumberColumn, State
from d2gcn_pl.features.numbers import fit_numbers, restore_numbers


class Date(ColumnEncoder):
    """Dates, counted in days since 1970 and then encoded as any other numbers are.

    The state is that of the encoder for those numbers, so its ``kind`` is that encoder's.
    """

    @classmethod
    def owns(cls, state: State) -> bool:
        return state.get("reads") == "dates"

    @classmethod
    def fit(cls, data: Column, notes: list[str]) -> Self | None:
        if data.holds != "dates":
            return None
        days = fit_numbers(NumberColumn(data.where, data.numbers), notes)
        return cls({"reads": "dates"} | days.state)

    def transform(self, data: Column, notes: list[str]) -> list[Block]:
        return restore_numbers(self.state).transform(data, notes)

    def feature_names(self, name: str) -> list[str]:
        return restore_numbers(self.state).feature_names(name)

    def describe(self) -> tuple[str, list[str]]:
        description, details = restore_numbers(self.state).describe()
        return description, ["dates", *details]
