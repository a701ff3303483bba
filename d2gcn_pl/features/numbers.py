"""Encoders for columns of numbers, which differ only in how they scale the values.

A missing value becomes 0 after scaling, which is the mean or the median where values are centred.
If any value was missing in training, a second feature marks the missing ones, unless
:class:`SharedGaps` found that an earlier column already marks the same nodes.

scikit-learn fits the scalers. It is imported only then, so that predicting does not wait for it.
"""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import xxhash

from d2gcn_pl.features.base import HEAVY_KURTOSIS, SPARSE_SHARE, Block, Column, ColumnEncoder, State
from d2gcn_pl.features.coverage import check_coverage, coverage, training_coverage

_QUANTILES = 101


class NumberEncoder(ColumnEncoder):
    """Handles missing values, and leaves the scaling to a subclass."""

    @classmethod
    def fit(cls, data: Column, notes: list[str]) -> Self | None:
        if data.holds != "numbers" or not len(data.known_numbers):
            return None
        if (scaler := cls.fit_scaler(data.known_numbers[:, None])) is None:
            return None
        filled, total = len(data.known_numbers), len(data.numbers)
        return cls({"missing": total - filled, "kind": cls.kind} | scaler | coverage(filled, total))

    def transform(self, data: Column, notes: list[str]) -> list[Block]:
        missing = np.isnan(data.numbers)
        filled = len(missing) - np.count_nonzero(missing)
        check_coverage(data.where, training_coverage(self.state), int(filled), len(missing))
        features = [np.where(missing, 0, self.scale(data.numbers))]
        features += [missing] if self._marks_missing else []
        return [_as_block(values.astype(np.float32)) for values in features]

    def feature_names(self, name: str) -> list[str]:
        return [name, f"{name} is missing"] if self._marks_missing else [name]

    @property
    def _marks_missing(self) -> bool:
        return bool(self.state["missing"]) and not self.state.get("shares_gaps")

    @classmethod
    @abstractmethod
    def fit_scaler(cls, known: np.ndarray) -> State | None:
        """Fit to values of shape [N, 1], none missing, or return None if they do not suit."""

    @abstractmethod
    def scale(self, values: np.ndarray) -> np.ndarray:
        """Scale a vector of values. The result is ignored where a value is NaN."""


class Flag(NumberEncoder):
    """A column of only 0 and 1, which stay as they are."""

    kind, description = "flag", "0 or 1, as it is"

    @classmethod
    def fit_scaler(cls, known: np.ndarray) -> State | None:
        return {} if np.all((known == 0) | (known == 1)) else None

    def transform(self, data: Column, notes: list[str]) -> list[Block]:
        outside = (data.numbers > 1) | (data.numbers < 0)
        data.check(outside, "is not 0 or 1, as this column was in training; correct it")
        return super().transform(data, notes)

    def scale(self, values: np.ndarray) -> np.ndarray:
        return values


class MostlyZero(NumberEncoder):
    """Numbers that are mostly zero, as logarithms divided by the largest. Zeros stay zeros."""

    kind, description = "sparse", "number that is mostly 0, as logarithms"

    @classmethod
    def fit_scaler(cls, known: np.ndarray) -> State | None:
        return (
            fit_log_scale(known) if np.count_nonzero(known) <= SPARSE_SHARE * len(known) else None
        )

    def scale(self, values: np.ndarray) -> np.ndarray:
        return signed_log(values) / self.state["fitted"]["scale_"][0]


class Standard(NumberEncoder):
    """Numbers without heavy tails, standardised to mean 0 and variance 1."""

    kind, description = "number", "number, standardised"

    @classmethod
    def fit_scaler(cls, known: np.ndarray) -> State | None:
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler().fit(known)
        kurtosis = np.mean(np.square(np.square((known - scaler.mean_) / scaler.scale_)))
        return _fitted(scaler, "mean_", "scale_") if kurtosis < HEAVY_KURTOSIS else None

    def scale(self, values: np.ndarray) -> np.ndarray:
        fitted = self.state["fitted"]
        return (values - fitted["mean_"][0]) / fitted["scale_"][0]


class HeavyTailed(NumberEncoder):
    """Any other numbers, each as the quantile of a normal distribution that its rank gives.

    No outlier can then dominate, and the values in the tail stay apart, as they do on a log scale.
    """

    kind, description = "skewed", "number with heavy tails, as quantiles"

    @classmethod
    def fit_scaler(cls, known: np.ndarray) -> State | None:
        from scipy.special import ndtr, ndtri

        ordered, count = np.sort(known[:, 0]), len(known)
        levels = ndtr(np.linspace(-1, 1, _QUANTILES) * ndtri(1 - 0.5 / count))
        knots = np.unique(ordered[(levels * count).astype(int)])
        ranks = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
        return {"knots": knots.tolist(), "scores": ndtri(ranks / count).tolist()}

    def scale(self, values: np.ndarray) -> np.ndarray:
        if "knots" in self.state:
            return np.interp(values, self.state["knots"], self.state["scores"])
        # Checkpoints of version 0.2 hold quantiles of a uniform distribution with variance 1.
        knots, levels = (np.ravel(self.state["fitted"][k]) for k in ("quantiles_", "references_"))
        # A value that fills several quantiles gets the midpoint of its highest and lowest level,
        # except that the smallest and largest values always get 0 and 1.
        highest = np.interp(values, knots, levels)
        lowest = np.interp(-values, -knots[::-1], levels[::-1])
        level = np.select([values == knots[0], values == knots[-1]], [0, 1], (highest + lowest) / 2)
        return (level - 0.5) * np.sqrt(12)


NUMBER_ENCODERS: tuple[type[NumberEncoder], ...] = Flag, MostlyZero, Standard, HeavyTailed


class SharedGaps:
    """Lets columns that are missing for the same nodes, such as those of one type, share a mark."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def marked_once(self, state: State, column: Column) -> State:
        """Return a column's fitted state, without its mark if an earlier column had its gaps."""
        if column.holds not in ("numbers", "dates") or not state.get("missing"):
            return state
        gaps = xxhash.xxh3_64_intdigest(np.packbits(np.isnan(column.numbers)).data)
        is_shared = gaps in self._seen
        self._seen.add(gaps)
        return state | {"shares_gaps": True} if is_shared else state


def fit_numbers(column: Column, notes: list[str]) -> NumberEncoder:
    """Fit the first encoder that suits the numbers. If all are missing, they count as a flag."""
    for kind in NUMBER_ENCODERS:
        if encoder := kind.fit(column, notes):
            return encoder
    return Flag({"missing": len(column.numbers), "kind": Flag.kind, "filled": 0.0})


def restore_numbers(state: State) -> NumberEncoder:
    """Restore an encoder that :func:`fit_numbers` fitted."""
    return next(kind for kind in NUMBER_ENCODERS if kind.owns(state))(state)


def signed_log(values: Any) -> Any:
    """``sign(x) * log(1 + |x|)`` in float64, of a dense or CSR array."""
    if sp.issparse(values):
        return sp.csr_array((signed_log(values.data), values.indices, values.indptr), values.shape)
    return np.copysign(np.log1p(np.abs(values, dtype=np.float64)), values)


def fit_log_scale(values: Any) -> State:
    """Find the largest :func:`signed_log` in size of each column of a dense or CSR matrix."""
    from sklearn.preprocessing import MaxAbsScaler

    return _fitted(MaxAbsScaler().fit(signed_log(values)), "scale_")


def _as_block(values: np.ndarray) -> Block:
    if np.count_nonzero(values) > SPARSE_SHARE * len(values):
        return values[:, None]
    rows = np.flatnonzero(values).astype(np.int32)
    return sp.csc_array((values[rows], rows, np.array([0, len(rows)], np.int32)), (len(values), 1))


def _fitted(scaler: Any, *names: str) -> State:
    return {"fitted": {name: getattr(scaler, name).tolist() for name in names}}
