"""Counter-based random numbers (Philox): each is a pure function of a seed and its coordinates."""

import triton
import triton.language as tl


@triton.jit
def random_bits(
    seed: tl.tensor, ids: tl.tensor, attempts: tl.tensor, slots: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Four independent uint32 ``[P, N]``, for int64 ``ids [P]``, ``attempts [P]``, ``slots [N]``.

    Different uses of one seed take different ones of the four.
    """
    low, slot = tl.broadcast(ids.to(tl.int32)[:, None], slots[None, :])
    high = tl.broadcast_to((ids >> 32).to(tl.int32)[:, None], slot.shape)
    attempt = tl.broadcast_to(attempts.to(tl.int32)[:, None], slot.shape)
    return tl.philox(seed, low, high, attempt, slot)


@triton.jit
def uniform(bits: tl.tensor) -> tl.tensor:
    """float32 in (0, 1), from uint32."""
    return tl.minimum((bits.to(tl.float32) + 0.5) * 2.0**-32, 1 - 2.0**-24)


@triton.jit
def below(high: tl.tensor, low: tl.tensor, bound: tl.tensor) -> tl.tensor:
    """int32 in [0, bound), from two uint32: one would be uneven over millions of nodes."""
    bound = bound.to(tl.int64)
    return ((high.to(tl.int64) * bound + (low.to(tl.int64) * bound >> 32)) >> 32).to(tl.int32)
