"""Reading binary features from JSON, where each node lists the indices of those that are 1."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from d2gcn_pl.data.files.arrays import MAX_FEATURES
from d2gcn_pl.data.files.table import cleaned
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.matrix import Matrix


def read_feature_lists(name: str, text: str) -> Matrix:
    """Read ``{"id": [3, 17], ...}``, or a list of such lists with one for each node.

    Lists of decimals are read as they are, as vectors.
    """
    content = json.loads(text, object_pairs_hook=tuple)  # a dict would hide repeated ids
    if not content or not isinstance(content, tuple | list):
        raise InputError(f'{name} holds no lists; write it like {{"id": [3, 17], ...}}.')
    ids, lists = zip(*(content if isinstance(content, tuple) else enumerate(content)), strict=True)
    named = cleaned(pa.chunked_array([ids])) if isinstance(content, tuple) else None
    if _are_vectors(lists):
        return Matrix(name, np.array(lists, float), named)
    for node, indices in zip(ids, lists, strict=True):
        for index in indices if isinstance(indices, list) else [str(indices)]:
            if type(index) is not int or not 0 <= index < MAX_FEATURES:
                raise InputError(
                    f"{name}, node {node!r}: {index!r:.40} is not a feature index; give each node "
                    f"a list of whole numbers from 0 to {MAX_FEATURES - 1:,}."
                )
    values = indices_as_rows(lists)
    if len(set(map(len, lists))) == 1 and values.nnz < 0.75 * sum(map(len, lists)):
        raise InputError(
            f"{name} seems to hold vectors of values, as its lists are all one length and full of "
            "repeats; list the indices of each node's features, or save the vectors as .npy."
        )
    return Matrix(name, values, named, open_width=True)


def indices_as_rows(lists: Sequence[Any]) -> sp.csr_array:
    """A row for each list, which is true at its indices."""
    columns = np.fromiter(chain.from_iterable(lists), np.int64)
    starts = np.cumsum([0, *map(len, lists)])
    shape = len(lists), columns.max(initial=0) + 1
    values = sp.csr_array((np.ones(len(columns), bool), columns, starts), shape)
    values.sum_duplicates()
    return values


def _are_vectors(lists: tuple[Any, ...]) -> bool:
    """Whether lists are all of one length and hold decimals, as no lists of indices do."""
    first = lists[0]
    if len(lists) < 2 or not isinstance(first, list) or float not in map(type, first):
        return False
    return all(isinstance(each, list) and len(each) == len(first) for each in lists)
