"""Finding the columns that would make a model look better than it is: leaks and second ids."""

import re
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import gammaln

from d2gcn_pl.data.files.labels import Labels
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.features.base import Column, evenly_spaced

_JUDGED_NODES = 20_000
_FALSE_ALARMS = 1e-3  # the chance that a table of columns unrelated to the label loses one
_MIN_IDS = 12
_MIN_SERIAL = 100  # fewer consecutive numbers could be years or ages
_ID_NAME = re.compile(
    r"(?<!pa)(?<!\bb)(?<!_b)id$|(^|[\W_])(ids|key|idx|no|nr|number)$|^(id[\W_]|index$|row)"
)


def is_second_id(column: Column) -> bool:
    """Whether distinct whole numbers have an id's name, count the rows, or are long and alike."""
    if column.holds != "numbers" or not column.is_whole:
        return False
    values = column.known_numbers
    # Ids too long for a float may collide once parsed, so a few repeats are allowed.
    if len(values) < _MIN_IDS or len(pd.unique(values)) < 0.99 * len(values):
        return False
    has_no_gaps = np.ptp(values) == len(values) - 1
    is_counter = has_no_gaps and (values.min() in (0, 1) or len(values) >= _MIN_SERIAL)
    lower, upper = np.quantile(values, [0.25, 1])
    is_long = lower >= 1e8 and upper < 10 * lower
    return bool(
        _ID_NAME.search(column.name) or is_long or (is_counter and "rank" not in column.name)
    )


def decides_note(name: str) -> str:
    """For a column that stays in use, although it may be a leak."""
    return (
        f"Column {name} alone tells each training node's label. If it was made from the label, "
        f"list it in {flag('ignore_columns')}."
    )


class LeakFinder:
    """Tells whether a column restates the label, from the training nodes alone.

    A column that merely predicts the label well is no leak, nor is a match that could be chance.
    """

    def __init__(self, labels: Labels, num_columns: int, among: np.ndarray | None = None) -> None:
        """``among`` is a mask of the only nodes to judge by."""
        train = labels.splits["train"].numpy()
        self._rows = evenly_spaced(train if among is None else train[among[train]], _JUDGED_NODES)
        self._y, self._task = labels.y.numpy()[self._rows], labels.task
        self._needed = np.log(max(num_columns, 1) / _FALSE_ALARMS)

    def gives_label_away(self, column: Column, notes: list[str]) -> bool:
        if len(self._rows) < 2 or column.holds not in ("numbers", "dates", "text"):
            return False
        is_text = column.holds == "text"
        values = column.text.take(self._rows).to_numpy() if is_text else column.numbers[self._rows]
        codes = pd.factorize(values, sort=not is_text)[0]
        if not (known := codes >= 0).any():
            return False
        if self._task == "regression":
            return not is_text and _same_order(codes[known], self._y[known])
        usual = codes == np.bincount(codes + 1).argmax() - 1
        if self._marks_a_class(usual) or (not known.all() and self._marks_a_class(known)):
            return True
        if self._renames_classes(codes[known], self._classes[known]):
            return True
        if 2 * known.sum() >= len(known) and _decides_class(codes[known], self._classes[known]):
            notes.append(decides_note(column.name))
        return False

    def nearly_decides(self, codes: np.ndarray) -> bool:
        """Whether the nodes' ``codes``, which are few, avoid 90% of a blind guess's errors."""
        if self._task == "regression" or not len(self._rows):
            return False
        counts = np.zeros((codes.max() + 1, self._classes.max() + 1), np.int64)
        np.add.at(counts, (codes[self._rows], self._classes), 1)
        errors, blind = (len(self._rows) - n for n in (counts.max(1).sum(), counts.sum(0).max()))
        return bool(10 * errors < blind)

    @cached_property
    def _classes(self) -> np.ndarray:
        """Each node's class, or a number for its set of labels."""
        if self._y.ndim == 1:
            return self._y
        return pd.factorize(np.array([row.tobytes() for row in self._y], object))[0]

    @cached_property
    def _members(self) -> sp.csr_array:
        """``[C, N]``: whether each node has each class or label."""
        if self._y.ndim == 2:
            return sp.csr_array(self._y.T, dtype=np.int32)
        count = len(self._y)
        return sp.csr_array((np.ones(count, np.int32), (self._y, np.arange(count))))

    def _marks_a_class(self, marked: np.ndarray) -> bool:
        """Whether the marked nodes, or the others, are those of one class, to within 1%."""
        total, sizes = len(marked), np.diff(self._members.indptr)
        differing = sizes + marked.sum() - 2 * (self._members @ marked.astype(np.int32))
        errors = np.minimum(differing, total - differing)
        matches = errors <= 0.01 * np.minimum(sizes, total - sizes)
        surprise = gammaln(total + 1) - gammaln(sizes + 1) - gammaln(total - sizes + 1)
        return bool((matches & (surprise > self._needed + np.log(4 * len(sizes)))).any())

    def _renames_classes(self, codes: np.ndarray, classes: np.ndarray) -> bool:
        """Whether values and classes pair off one to one, to within 1% of the smaller classes."""
        sizes = np.bincount(classes)
        pairs, counts = np.unique(codes * len(sizes) + classes, return_counts=True)
        paired = len(codes)
        for side in np.divmod(pairs, len(sizes)):
            largest = np.zeros(side.max() + 1, np.int64)
            np.maximum.at(largest, side, counts)
            paired = min(paired, largest.sum())
        if len(codes) - paired > 0.01 * (len(codes) - sizes.max()):
            return False
        # Of all the orders of the labels, only those that swap classes of one size match as well.
        swaps = np.unique(sizes[sizes > 0], return_counts=True)[1]
        surprise = gammaln(len(codes) + 1) - gammaln(sizes + 1).sum() - gammaln(swaps + 1).sum()
        return bool(surprise > self._needed)


def _decides_class(codes: np.ndarray, classes: np.ndarray) -> bool:
    """Whether the values in order fall into a few runs, each of which is of one class.

    A postcode may do that for a region by right, so it is only pointed out.
    """
    of_code = np.empty(codes.max() + 1, classes.dtype)
    of_code[codes] = classes
    if (of_code[codes] != classes).any():
        return False
    changes = int(np.count_nonzero(np.diff(of_code)))
    return bool(len(codes) - np.bincount(classes).max() >= max(20, 2 * changes))


def _same_order(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether one is a rising or falling function of the other, as a price and its logarithm."""
    if min(len(pd.unique(values)), len(pd.unique(y))) < 10:
        return False
    ranks = pd.DataFrame({"values": values, "y": y}).rank().to_numpy()
    return bool(abs(np.corrcoef(ranks.T)[0, 1]) > 0.9999)
