"""The place of each text in a list of distinct texts, for tens of millions of them.

A hash table's lookups wait for memory one after another. Here a cheap hash guesses the places of a
whole chunk at once, a comparison checks every guess, and only the wrong ones go to the hash table.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files.table import text_bytes

_SLOTS_A_TEXT = 8  # about 1 guess in 16 is wrong, at most
_MAX_BITS = 28
_MIX = np.uint64(0x9E3779B97F4A7C15)


def places(texts: pa.ChunkedArray, distinct: pa.Array) -> np.ndarray:
    """Each text's place in ``distinct``, or -1. Neither may hold nulls."""
    found, start = np.full(len(texts), -1, np.int32), 0
    if len(distinct) == 0:
        return found
    bits = min((_SLOTS_A_TEXT * len(distinct)).bit_length(), _MAX_BITS)
    guesses = np.zeros(2**bits, np.int32)
    guesses[_slots(distinct, bits)] = np.arange(len(distinct))
    for chunk in filter(len, texts.chunks):
        guess = guesses[_slots(chunk, bits)]
        right = pc.equal(distinct.take(guess), chunk).to_numpy(zero_copy_only=False)
        found[start : start + len(chunk)] = np.where(right, guess, -1)
        start += len(chunk)
    if (wrong := found < 0).any():
        found[wrong] = pc.index_in(texts.filter(wrong), distinct).fill_null(-1).to_numpy()
    return found


def _slots(texts: pa.Array, bits: int) -> np.ndarray:
    """A hash of each text's first and last eight bytes."""
    offsets = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :][: len(texts) + 1]
    padded = np.concatenate([text_bytes(texts)[offsets[0] : offsets[-1]], np.zeros(8, np.int8)])
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))  # one starts at each byte
    starts, lengths = offsets[:-1] - offsets[0], np.diff(offsets)
    beyond = (8 * (8 - lengths.clip(1, 8))).astype(np.uint64)  # bits of the next text
    first, last = words[starts] << beyond, words[starts + np.maximum(lengths - 8, 0)] << beyond
    mixed = (first ^ first >> np.uint64(32)) * _MIX + last
    return ((mixed ^ mixed >> np.uint64(32)) * _MIX >> np.uint64(64 - bits)).astype(np.int64)
