"""Counter-based random numbers (Philox). Each depends only on a seed and its coordinates."""

import triton
import triton.language as tl


@triton.jit
def random_bits(
    seed: tl.tensor, ids: tl.tensor, attempts: tl.tensor, slots: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Return four independent uint32 ``[P, N]`` arrays of random bits.

    Their coordinates are the int64 ``ids [P]``, ``attempts [P]`` and ``slots [N]``. Callers that
    share a seed use different arrays of the four.
    """
    low, slot = tl.broadcast(ids.to(tl.int32)[:, None], slots[None, :])
    high = tl.broadcast_to((ids >> 32).to(tl.int32)[:, None], slot.shape)
    attempt = tl.broadcast_to(attempts.to(tl.int32)[:, None], slot.shape)
    return tl.philox(seed, low, high, attempt, slot)


@triton.jit
def uniform(bits: tl.tensor) -> tl.tensor:
    """Turn a random uint32 into a uniform float32 in (0, 1)."""
    return tl.minimum((bits.to(tl.float32) + 0.5) * 2.0**-32, 1 - 2.0**-24)


@triton.jit
def below(high: tl.tensor, low: tl.tensor, bound: tl.tensor) -> tl.tensor:
    """Turn two random uint32 into an int32 in [0, bound). One would bias bounds in the millions."""
    bound = bound.to(tl.int64)
    return ((high.to(tl.int64) * bound + (low.to(tl.int64) * bound >> 32)) >> 32).to(tl.int32)
