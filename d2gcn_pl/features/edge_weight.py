"""The encoder that scales edge weights, so that a few heavy edges cannot drown out the others."""

from typing import Self

import numpy as np

from d2gcn_pl.features.base import HEAVY_KURTOSIS, Block, Encoder

_MAX_SPREAD = 0.35  # the standard deviation divided by the mean, once a heavy tail is compressed
_CEILING = 10  # as a multiple of the upper quartile
_POWERS = [0.9**step for step in range(60)]
_SAMPLE = 2**17


class EdgeWeightEncoder(Encoder[np.ndarray]):
    """Turns a weight ``w`` into ``factor * min(w, ceiling) ** power``.

    The three numbers are fitted so that the weights have a mean of 1 and no heavy tail. The data is
    ``Adjacency.weight``: positive float32 values, in which every undirected edge occurs twice.
    """

    @classmethod
    def fit(cls, data: np.ndarray, notes: list[str]) -> Self:
        if not len(data):
            return cls({"ceiling": _CEILING, "power": 1.0, "factor": 1.0})
        sample = data[:: len(data) // _SAMPLE + 1].astype(np.float64)
        quartile, top_percentile = np.quantile(sample, [0.75, 0.99], method="lower")
        # The ceiling deals with rare outliers, so they need not flatten all the other weights.
        power = _fit_power(np.minimum(sample, top_percentile) / top_percentile)
        ceiling = min(float(quartile) * _CEILING ** min(1 / power, 38), float(np.finfo("f4").max))
        state = {"ceiling": ceiling, "power": power, "factor": 1.0}
        return cls(state | {"factor": 1 / float(cls(state)._scale(data).mean(dtype=np.float64))})

    def transform(self, data: np.ndarray, notes: list[str]) -> list[Block]:
        """Scale the weights, with a note for anything that changes more than their unit."""
        if (power := self.state["power"]) < 1:
            notes.append(
                f"Edge weights have a heavy tail, so they are raised to the power {power:.2g}."
            )
        if capped := np.count_nonzero(data > self.state["ceiling"]) // 2:
            notes.append(
                f"Capped the weights of {capped:,} edges at {_CEILING} times the upper quartile in "
                "training."
            )
        return [self._scale(data)[:, None]]

    def _scale(self, weight: np.ndarray) -> np.ndarray:
        scaled = np.minimum(weight, np.float32(self.state["ceiling"]))
        scaled **= self.state["power"]
        scaled *= self.state["factor"]
        return scaled


def _fit_power(weight: np.ndarray) -> float:
    """Return 1 if the tail is not heavy, or else the largest power that makes the spread small."""
    squares = np.square(weight - weight.mean())
    if np.square(squares).mean() <= HEAVY_KURTOSIS * squares.mean() ** 2:
        return 1.0
    for power in _POWERS:
        compressed = weight**power
        if compressed.std() <= _MAX_SPREAD * compressed.mean():
            break
    return power
