"""Counter-based random numbers (SplitMix64). A stream depends only on a seed and an id."""

import numpy as np

from d2gcn_kernels.cpu.compiler import routine

_STEP = np.uint64(0x9E3779B97F4A7C15)


@routine
def mix(value: np.uint64) -> np.uint64:
    """Scramble 64 bits."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@routine
def start_stream(state: np.ndarray, seed: int, identity: int) -> None:
    """Point ``state``, a uint64 ``[1]``, at the start of the stream of ``(seed, identity)``."""
    state[0] = mix(np.uint64(seed) ^ mix(np.uint64(identity) * _STEP))


@routine
def uniform(state: np.ndarray) -> float:
    """Return the stream's next number, which is uniform in [0, 1)."""
    state[0] += _STEP
    return float(np.int64(mix(state[0]) >> np.uint64(11))) * 2.0**-53


@routine
def below(state: np.ndarray, bound: int) -> int:
    """Return the stream's next integer, which is uniform in [0, bound)."""
    return int(uniform(state) * bound)
