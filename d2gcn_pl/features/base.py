"""The interface of every encoder, and of the columns that encoders read."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa

State = dict[str, Any]  # only what JSON can hold
Block = Any  # float32 features of shape [rows, width], as a NumPy or SciPy sparse array

HEAVY_KURTOSIS = 8  # a tail counts as heavy from here on; a normal distribution has 3
SPARSE_SHARE = 0.25  # values count as mostly zero if at most this fraction is nonzero
SPARSE_MIN_WIDTH = 128  # a narrower matrix is never worth keeping sparse


@dataclass(frozen=True)
class Encoder[Data](ABC):
    """Turns data into features, using only the values in ``state``.

    Checkpoints and stores hold the state and fingerprints hash it, so the state of an existing
    encoder must keep its keys and their meaning. ``Encoder(state)`` restores a fitted encoder.

    Both methods append to ``notes`` anything that the user should be told about their data.
    """

    state: State

    @classmethod
    @abstractmethod
    def fit(cls, data: Data, notes: list[str]) -> Self | None:
        """Fit an encoder to ``data``, or return None if the data is not of this encoder's kind."""

    @abstractmethod
    def transform(self, data: Data, notes: list[str]) -> list[Block]:
        """Encode ``data`` as blocks of features, which the caller puts side by side."""


class Column(ABC):
    """A column of values, which is parsed only in the ways that an encoder asks for."""

    name: str
    where: str  # how messages refer to the column, such as "nodes.csv, column age"
    holds: str  # what its values look like: "numbers", "dates", "vectors", "text" or "no name"
    is_categorical: bool = False  # whether the user said that its values are categories
    is_text: bool = False  # whether the user said that its values are free text
    text_model: str | None = None  # the model that the user named for embedding text

    @property
    @abstractmethod
    def numbers(self) -> np.ndarray:
        """The values as float64, with NaN where one is missing. Dates are days since 1970."""

    @property
    @abstractmethod
    def text(self) -> "pa.ChunkedArray":
        """The values as text, with null where one is missing."""

    @abstractmethod
    def check(self, faulty: np.ndarray, problem: str) -> None:
        """Raise an InputError that names the first cell marked in ``faulty``, if there is one."""

    @property
    def cache(self) -> Path:
        """The folder in which embeddings are kept. Only a column that can hold text has one."""
        raise NotImplementedError

    @cached_property
    def known_numbers(self) -> np.ndarray:
        """The numbers that are not missing."""
        return self.numbers[~np.isnan(self.numbers)]

    @cached_property
    def is_whole(self) -> bool:
        """Whether it has numbers, and all of them are whole."""
        known = self.known_numbers
        return len(known) > 0 and all((v == np.floor(v)).all() for v in (known[:100], known))


class NumberColumn(Column):
    """Numbers that are not cells of a table, such as one column of a feature matrix."""

    holds = "numbers"

    def __init__(self, where: str, values: np.ndarray) -> None:
        self.name = self.where = where
        self._values = values

    @property
    def numbers(self) -> np.ndarray:
        return self._values

    @property
    def text(self) -> "pa.ChunkedArray":
        import pyarrow as pa

        return pa.chunked_array([pa.array(self._values, from_pandas=True)]).cast(pa.string())

    def check(self, faulty: np.ndarray, problem: str) -> None:
        """Accept every value, since there is no cell that the user could correct."""


class ColumnEncoder(Encoder[Column]):
    """An encoder for one kind of column."""

    kind: ClassVar[str]  # stored as state["kind"], by which the encoder is found again
    description: ClassVar[str]  # the heading under which ``inspect`` lists such columns

    @classmethod
    def owns(cls, state: State) -> bool:
        """Whether ``state`` was fitted by this kind of encoder."""
        return bool(state["kind"] == cls.kind)

    def feature_names(self, name: str) -> list[str]:
        """Name each feature that is made of the column ``name``. By default there is one."""
        return [name]

    def describe(self) -> tuple[str, list[str]]:
        """Return the description, and the details that ``inspect`` shows after the name."""
        missing = self.state.get("missing")
        return self.description, [f"{missing:,} missing"] if missing else []


def evenly_spaced(values: Any, most: int) -> Any:
    """At most ``most`` items from all over a NumPy or Arrow array."""
    if len(values) <= most:
        return values
    return values.take(np.linspace(0, len(values) - 1, most).astype(np.int64))
