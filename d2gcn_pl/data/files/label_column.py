"""The label column's distinct values: which mean no label, and which task they make."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files.label_lists import (
    BRACKETS,
    USUAL_SEPARATORS,
    ListFormat,
    find_separator,
    lists_as_text,
)
from d2gcn_pl.data.files.numbers import MISSING, ONE_NUMBER, Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.data.reading import TaskOption
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing
from d2gcn_pl.graph import TaskName

_PLACEHOLDER = (
    r"^(?i:unk|unknown|unlabell?ed|unassigned|undefined|missing|tbd|no.?label|not.?available"
    r"|#?n/?a|<na>|nan|null|none|\\N|\?+|[-–—.]+)\.?$"
)
_SENTINEL = r"^(-(1|100|9+)|99+|255)(\.0*)?$"
_NUMBER = rf"{ONE_NUMBER}|^[-+]?(?i:inf)$"
_NOT_LABELS = re.compile(r"""[\[(, ]-?\d*\.\d+[]), ]|["']: """)  # probabilities, or a dictionary
_FEW_VALUES = 10  # up to this many whole numbers are always classes
_MANY_VALUES = 100  # more whole numbers than this, if scattered, are measurements
_SAMPLE = 20_000  # the distinct cells in which a separator is looked for


@dataclass(frozen=True)
class LabelColumn:
    """The column ``name`` of the node table, read as labels."""

    cells: Cells
    name: str

    @property
    def where(self) -> str:
        files = " with ".join([self.cells.table.name, *self.cells.label_files])
        return f"{files}, column {self.name}"

    @cached_property
    def as_written(self) -> list[str]:
        """The labels that the user said are classes as they stand."""
        return list(map(str, self.cells.options.class_values or ()))

    @cached_property
    def text(self) -> pa.ChunkedArray:
        """Each node's cell, or null if it is empty."""
        if self.cells.is_typed_list(self.name):
            return lists_as_text(self.cells.table.columns[self.name])
        return self.cells.text(self.name)

    @cached_property
    def counted(self) -> pa.Table:
        """Each distinct ``value`` and its ``count``. Among numbers, NaN and NA are no values."""
        counted = pa.table(self.text.drop_null().value_counts().flatten(), ["value", "count"])
        gaps = pa.array([gap for gap in MISSING if gap not in self.as_written], pa.string())
        rest = counted.filter(~pc.field("value").isin(gaps))
        return rest if _matches(rest["value"], f"{_NUMBER}|{_PLACEHOLDER}").all() else counted

    @property
    def values(self) -> pa.ChunkedArray:
        return self.counted["value"]

    @property
    def counts(self) -> np.ndarray:
        return self.counted["count"].to_numpy()

    def numbers(self) -> np.ndarray:
        """Each node's label as a number, or NaN."""
        remedy = f"correct it, or list the value in {flag('missing_values')}"
        return self.cells.numbers(self.name, remedy)

    def check_placeholders(self) -> None:
        """Refuse values that could be a class, or could mean that a node has no label."""
        values = self.values
        odd = _matches(values, _PLACEHOLDER)
        sentinel, negative = _matches(values, _SENTINEL), _matches(values, "^-")
        rest = values.filter(~odd & ~sentinel)
        is_sign = _matches(rest, r"^\+?1(\.0*)?$").any() and len(rest) == 1
        if (negative & ~odd).sum() == 1 and not is_sign:
            odd = odd | (sentinel & negative)
        if _matches(rest, r"^[12]?\d(\.0*)?$").all():  # so 99 is far from all the others
            odd = odd | (sentinel & ~negative)
        odd = odd & ~pc.is_in(values, pa.array(self.as_written, pa.string())).to_numpy()
        if odd.any():
            found = sorted(values.filter(odd).to_pylist())
            given = list(map(str, self.cells.options.missing_values or ()))
            raise InputError(
                f"{self.where}: {self.counts[odd].sum():,} nodes have the label "
                f"{listing(map(repr, found))}. If that means no label, set "
                f"{flag('missing_values')} {as_flag(given + found)}; if it is a label like the "
                f"others, set {flag('class_values')} {as_flag(self.as_written + found)}."
            )

    def find_task(self, asked: TaskOption) -> tuple[TaskName, ListFormat]:
        """Return the task and the format of the cells. With ``auto``, refuse an unclear column."""
        if asked == "regression":
            return asked, ListFormat()
        if not len(self.values):
            return "classes", ListFormat()
        sample = self.values[:_SAMPLE].to_pylist()
        given = self.cells.options.label_separator
        separator, evidence = (given, 1.0) if given else find_separator(sample)
        form = ListFormat.of(sample, separator) if separator else ListFormat()
        if asked == "multilabel":
            return asked, form
        sizes = np.array([len(form.split(value)) for value in sample])
        if (form.flags or separator == BRACKETS) and (sizes == 1).all():
            return "classes", form
        if asked == "classes":
            return asked, ListFormat()
        if given or form.flags:
            return "multilabel", form
        if separator == BRACKETS:
            if odd := next(filter(_NOT_LABELS.search, sample), None):
                raise self._doubt(f"{odd[:60]!r} may not be a list of labels", "multilabel")
            return "multilabel", form
        is_numbers = _matches(self.values, _NUMBER).all()
        if is_numbers and not self._may_list_numbers(form, evidence):
            return self._task_of_numbers(), ListFormat()
        if not evidence:
            return "classes", ListFormat()
        listed = self.counts[:_SAMPLE][sizes > 1].sum()
        is_stray = listed < max(2, 0.01 * self.counts[:_SAMPLE].sum())
        if evidence <= 0.5 or separator not in USUAL_SEPARATORS or is_stray or is_numbers:
            example = sample[int(np.argmax(sizes > 1))]
            others: list[TaskName] = ["regression"] if is_numbers else []
            raise self._doubt(f"{example!r} could be one label or several", "multilabel", *others)
        return "multilabel", form

    def _may_list_numbers(self, form: ListFormat, evidence: float) -> bool:
        """Whether cells such as ``1,5`` could be two labels, rather than one number."""
        cells = self.cells
        has_decimal_comma = cells.options.decimal == "comma" or cells.table.has_semicolons
        return evidence > 0.5 and not (form.separator == "," and has_decimal_comma)

    def _task_of_numbers(self) -> TaskName:
        counts = self.counts
        if len(counts) <= 2 or _matches(self.values, r"^0\d").any():  # a leading zero marks a code
            return "classes"
        is_whole = _matches(self.values, r"^[-+]?\d+(\.0*)?$").all()
        if is_whole and len(counts) <= _FEW_VALUES:
            return "classes"
        numbers = self.cells.numbers(self.name, "correct it, or set --data.task classes")
        values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
        if (values != values.round()).any():
            if len(values) > min(2 * _FEW_VALUES, counts.sum() / 2):
                return "regression"
        elif task := _task_of_whole_numbers(values, counts):
            return task
        raise self._doubt(
            f"its {len(values):,} different numbers, from {values[0]:.10g} to {values[-1]:.10g}, "
            "could be classes or amounts",
            "regression",
        )

    def _doubt(self, doubt: str, *others: TaskName) -> InputError:
        tasks = " or ".join(f"--data.task {task}" for task in (*others, "classes"))
        return InputError(f"{self.where}: {doubt}; set {tasks}.")


def as_flag(values: list[str]) -> str:
    """Write a list as a flag's value, quoted for a shell."""
    return "'" + re.sub("'", r"\\u0027", json.dumps(values, ensure_ascii=False)) + "'"


def _task_of_whole_numbers(values: np.ndarray, counts: np.ndarray) -> TaskName | None:
    """Tell class numbers and codes from counts, or return None if the values could be either."""
    density = len(values) / (values[-1] - values[0] + 1)
    rare = np.mean(counts == 1)
    if density > 0.8 and abs(values[0]) <= 1:
        # Neighbouring values of a count are about as frequent, but those of class numbers are not.
        logs = np.log(counts) - np.log(counts).mean()
        return None if logs[1:] @ logs[:-1] > max(0.7 * float(logs @ logs), 1) else "classes"
    if len(f"{values[0]:.0f}") == len(f"{values[-1]:.0f}"):  # codes have one length
        is_round = np.gcd.reduce(np.diff(values).clip(max=2**62).astype(np.int64)) > 1
        return "classes" if density < 0.5 and rare < 0.1 and not is_round else None
    return "regression" if len(values) > _MANY_VALUES and rare > 0.2 else None


def _matches(values: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(values, pattern).to_numpy().astype(bool)
