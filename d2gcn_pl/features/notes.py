"""Wording that the notes and error messages about a user's data share."""

import re
import unicodedata
from collections.abc import Iterable


def listing(names: Iterable[str], most: int = 8) -> str:
    """Join names for a message, showing at most ``most`` and counting the rest."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def folded(value: str) -> str:
    """A value without its letter case, its characters' width and a final full stop or ``.0``."""
    return re.sub(r"(\.0*|。)$", "", unicodedata.normalize("NFKC", value).casefold())


def note_lookalikes(name: str, values: list[str], notes: list[str]) -> None:
    """Point out two values of a column that may differ only by a typo, as ``Cat`` and ``cat.``."""
    seen: dict[str, str] = {}
    for value in values:
        if (other := seen.setdefault(folded(value), value)) != value:
            notes.append(
                f"Column {name} has both {other!r} and {value!r}, which count as two different "
                "values."
            )
            return
