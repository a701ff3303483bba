"""Cells that list several labels, such as ``a|b``, ``['a', 'b']`` and ``[0, 1, 1]``."""

import re
from collections import defaultdict
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

BRACKETS = "[]"  # the separator of cells that are written as lists, sets or tuples
USUAL_SEPARATORS = "|", ";", ","
_OTHER_SEPARATORS = " ", "/", "+"
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\(.*\)|set\(\)", re.DOTALL)
_ITEM = re.compile(r"""(?:np\.\w+\()?(?:"([^"]*)"|'([^']*)')\)?|([^,;|\s][^,;|]*)""")
_FLAG = re.compile(r"([01])(\.0*)?|(true)|false", re.IGNORECASE)
_UNIT = "\x1f"  # starts each item of a list that was typed as one, so items may hold any mark


@dataclass(frozen=True)
class ListFormat:
    """How a cell lists its labels.

    Attributes:
        separator: what stands between them, or None if a cell is one label.
        flags: whether a cell has a 0 or 1 for every label, whose name is then its position.
    """

    separator: str | None = None
    flags: bool = False

    @classmethod
    def of(cls, values: list[str], separator: str) -> "ListFormat":
        """The format of cells that have this separator."""
        lists = [cls(separator).split(value) for value in values]
        items = {item for each in lists for item in each}
        is_table = len(set(map(len, lists))) == 1 and len(lists[0]) > 1
        return cls(separator, is_table and all(map(_FLAG.fullmatch, items)))

    def split(self, cell: str) -> list[str]:
        """The labels in a cell."""
        if self.separator is None:
            return [cell]
        items = _unbracketed(cell) if self.separator == BRACKETS else cell.split(self.separator)
        items = list(filter(None, map(str.strip, items)))
        if self.flags:
            return [str(place) for place, item in enumerate(items) if item[0] in "1tT"]
        return items


def lists_as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Write a column of typed lists as text that the format ``BRACKETS`` reads."""
    joined = pc.binary_join(column.cast(pa.list_(pa.string())), _UNIT)
    return pc.binary_join_element_wise(f"[{_UNIT}", joined, "]", "")


def find_separator(values: list[str]) -> tuple[str | None, float]:
    """Return the likeliest separator of distinct cells, and the evidence for it, from 0 to 1."""
    if all(map(_BRACKETED.fullmatch, values)):
        return BRACKETS, 1.0
    text = "".join(values)
    evidence = {s: _evidence(values, s) for s in USUAL_SEPARATORS + _OTHER_SEPARATORS if s in text}
    # Spaces and slashes are common inside names, so they count only on strong evidence.
    found = [s for s in evidence if evidence[s] > (0 if s in USUAL_SEPARATORS else 0.5)]
    found = [s for s in found if s in USUAL_SEPARATORS] or found
    if not found:
        return next((s for s in USUAL_SEPARATORS if s in evidence), None), 0.0
    best = max(found, key=evidence.__getitem__)
    return best, evidence[best]


def _evidence(values: list[str], separator: str) -> float:
    """The fraction of listed items that also occur alone, or at another place in a list.

    Labels combine freely, while the parts of a name such as ``Paris, France`` keep their places.
    """
    if ListFormat.of(values, separator).flags:
        return 1.0
    lists = [ListFormat(separator).split(value) for value in values]
    places = defaultdict(set)
    for items in lists:
        for place, item in enumerate(items):
            places[item].add(place if len(items) > 1 else None)
    free = [len(places[item]) > 1 for items in lists if len(items) > 1 for item in items]
    return sum(free) / max(len(free), 1)


def _unbracketed(cell: str) -> list[str]:
    body = cell.removeprefix("set")[1:-1] if _BRACKETED.fullmatch(cell) else cell
    if body.startswith(_UNIT):
        return body.split(_UNIT)
    if re.fullmatch(r"([-\d.\s]|True|False)*", body):  # NumPy prints no commas
        return body.split()
    return ["".join(groups) for groups in _ITEM.findall(body)]
