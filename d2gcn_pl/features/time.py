"""The encoder for columns of times: dates with a time of day, and Unix times."""

import re
from typing import Self

import numpy as np

from d2gcn_pl.features.base import Block, Column, ColumnEncoder, NumberColumn, State
from d2gcn_pl.features.numbers import fit_numbers, restore_numbers

_UNIX_UNITS = [86_400 * 1000**power for power in range(4)]  # seconds to nanoseconds, in a day
_UNIX_DAYS = 3652, 25_567  # from 1980 to 2040
_TIME_NAME = re.compile(
    r"time|date|epoch|unix|utc|created|joined|opened|modified|registered|(first|last)_?(seen|login)"
    r"|(^|_)(t|ts|at|on|when|since|start|end)$|^column_\d+$"
)
_CYCLES = "hour (sine)", "hour (cosine)", "weekday (sine)", "weekday (cosine)"


class Time(ColumnEncoder):
    """Times as numbers, and their hour and weekday in UTC, each as a point on a circle.

    Numbers are Unix times if all lie between 1980 and 2040, and the column has no name or one that
    suggests a time. The state adds ``units_a_day`` to that of the number encoder.
    """

    description = "time, with its hour and weekday"

    @classmethod
    def owns(cls, state: State) -> bool:
        return "units_a_day" in state

    @classmethod
    def fit(cls, data: Column, notes: list[str]) -> Self | None:
        if not (unit := _units_a_day(data)):
            return None
        days = data.known_numbers / unit
        if np.ptp(days - np.floor(days)) < 1e-6:  # all have the same time of day
            return None
        number = fit_numbers(NumberColumn(data.where, data.numbers), notes)
        return cls(number.state | {"reads": data.holds, "units_a_day": unit})

    def transform(self, data: Column, notes: list[str]) -> list[Block]:
        days = data.numbers / self.state["units_a_day"]
        if data.holds == "numbers":
            other_unit = (days > 10 * _UNIX_DAYS[1]) | ((days > 0) & (days < _UNIX_DAYS[0] / 10))
            data.check(other_unit, "is not a Unix time in the unit of training; convert it")
        whole = np.floor(days)
        blocks = restore_numbers(self.state).transform(data, notes)
        for turns in (days - whole, whole / 7 - np.floor(whole / 7)):
            angle = (2 * np.pi * turns).astype(np.float32)[:, None]
            blocks += [np.nan_to_num(wave(angle), copy=False) for wave in (np.sin, np.cos)]
        return blocks

    def feature_names(self, name: str) -> list[str]:
        cycles = [f"{name}: {cycle}" for cycle in _CYCLES]
        return restore_numbers(self.state).feature_names(name) + cycles


def _units_a_day(column: Column) -> int | None:
    """How many of a column's units make a day, or None if it holds no times."""
    if column.holds not in ("dates", "numbers") or not len(known := column.known_numbers):
        return None
    if column.holds == "dates":
        return 1
    if not _TIME_NAME.search(column.name):
        return None
    (first, last), lowest, highest = _UNIX_DAYS, known.min(), known.max()
    return next((u for u in _UNIX_UNITS if first * u <= lowest and highest <= last * u), None)
