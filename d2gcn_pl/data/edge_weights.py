"""Scaling edge weights so that a few heavy edges cannot drown out the others.

A weight ``w`` becomes ``factor * min(w, ceiling) ** power``. The three numbers are fitted once and
kept as plain data, so on a later graph each weight depends on its own value alone.
"""

import numpy as np

WeightScaling = dict[str, float]
WEIGHT_SCALING = "weight_scaling"  # its key in Graph.schema
HEAVY_KURTOSIS = 8  # a normal distribution has 3
_MAX_SPREAD = 0.35  # standard deviation over mean, once a heavy tail is compressed
_CEILING = 10  # times the upper quartile
_POWERS = [0.9**step for step in range(60)]
_SAMPLE = 2**17


def fit_weight_scaling(weight: np.ndarray) -> WeightScaling:
    """The scaling that gives these positive weights a mean of 1 and no heavy tail."""
    if not len(weight):
        return {"ceiling": _CEILING, "power": 1.0, "factor": 1.0}
    sample = weight[:: len(weight) // _SAMPLE + 1].astype(np.float64)
    quartile, top_percentile = np.quantile(sample, [0.75, 0.99], method="lower")
    # The ceiling deals with rare outliers, so they need not flatten all the other weights.
    power = _fit_power(np.minimum(sample, top_percentile) / top_percentile)
    ceiling = min(float(quartile) * _CEILING ** min(1 / power, 38), float(np.finfo("f4").max))
    scaling = {"ceiling": ceiling, "power": power, "factor": 1.0}
    return scaling | {"factor": 1 / float(scale_weights(weight, scaling).mean(dtype=np.float64))}


def scale_weights(weight: np.ndarray, scaling: WeightScaling) -> np.ndarray:
    """Apply a fitted scaling to float32 weights."""
    scaled = np.minimum(weight, np.float32(scaling["ceiling"]))
    scaled **= scaling["power"]
    scaled *= scaling["factor"]
    return scaled


def compression_notes(weight: np.ndarray, scaling: WeightScaling) -> list[str]:
    """What the scaling does to these weights, beyond changing their unit."""
    notes = []
    if (power := scaling["power"]) < 1:
        notes.append(
            f"Edge weights have a heavy tail, so they are raised to the power {power:.2g}."
        )
    if capped := np.count_nonzero(weight > scaling["ceiling"]) // 2:  # each edge is listed twice
        notes.append(
            f"Capped the weights of {capped:,} edges at {_CEILING} times the upper quartile in "
            "training."
        )
    return notes


def _fit_power(weight: np.ndarray) -> float:
    """1 unless the tail is heavy, and then the largest power that makes the spread small."""
    squares = np.square(weight - weight.mean())
    if np.square(squares).mean() <= HEAVY_KURTOSIS * squares.mean() ** 2:
        return 1.0
    for power in _POWERS:
        compressed = weight**power
        if compressed.std() <= _MAX_SPREAD * compressed.mean():
            break
    return power
