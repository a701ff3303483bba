"""Stable 64-bit hashes. Checkpoints and stores hold them, so their values must never change."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor

_IDS_AT_ONCE = 2**14
_VALUES_AT_ONCE = 2**18


def hash_all(description: Any, arrays: Iterable[Tensor | None]) -> int:
    """Hash plain data, and the type, shape and values of dense arrays, into 63 bits."""
    description = json.loads(json.dumps(description, default=str))  # as a store would hold it
    digest = xxhash.xxh3_64(json.dumps(description, sort_keys=True).encode())
    for array in arrays:
        if array is None:
            digest.update(b"none")
            continue
        values = array.numpy(force=True)
        digest.update(f"{values.dtype.name}{values.shape}".encode())
        step = max(1, _VALUES_AT_ONCE // max(1, array.shape[1:].numel()))
        for start in range(0, len(values), step):
            digest.update(values[start : start + step].ravel().data)
    return digest.intdigest() >> 1


def hash_ids(ids: Any) -> Tensor:
    """An int64 hash of the UTF-8 text of each id in a NumPy or Arrow array."""
    import pyarrow as pa

    hashes = np.empty(len(ids), np.uint64)
    for start in range(0, len(ids), _IDS_AT_ONCE):
        part = ids[start : start + _IDS_AT_ONCE]
        if isinstance(part, np.ndarray):
            part = pa.array(part if part.dtype.kind in "iuU" else list(map(str, part.tolist())))
        part = part.cast(pa.large_string())
        part = part.combine_chunks() if isinstance(part, pa.ChunkedArray) else part
        _, offsets, text = part.buffers()
        ends = np.frombuffer(offsets, np.int64)[part.offset : part.offset + len(part) + 1]
        letters = np.frombuffer(text or b"", np.uint8)[ends[0] : ends[-1]]
        ends = ends - ends[0]
        places = np.arange(len(letters)) - np.repeat(ends[:-1], np.diff(ends))
        terms = mix((places << 8 | letters).view(np.uint64))
        hashes[start : start + len(part)] = mix(sum_segments(terms, ends))
    return torch.from_numpy(hashes.view(np.int64))


def mix(words: np.ndarray) -> np.ndarray:
    """Scramble each uint64 with the output function of SplitMix64, which is a bijection."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words


def sum_segments(terms: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The sum, modulo 2⁶⁴, of each ``terms[ends[i] : ends[i + 1]]``."""
    totals = np.zeros(len(terms) + 1, np.uint64)
    np.cumsum(terms, out=totals[1:])
    return np.diff(totals[ends])
