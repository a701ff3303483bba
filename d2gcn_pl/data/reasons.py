"""The files that ``explain`` writes, and telling them from a user's own files."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import csv

from d2gcn_pl.atomic import replacing
from d2gcn_pl.data.predictions import check_writable, inert_table
from d2gcn_pl.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_TEXT, _NUMBER = pa.string(), pa.float32()
_NAMED = {"rank": pa.int32(), "kind": _TEXT, "reason": _TEXT}
REASONS = pa.schema(
    {"id": _TEXT, "label": _TEXT, "prediction": _NUMBER}
    | _NAMED
    | {"value": _TEXT, "link": _TEXT, "effect": _NUMBER, "without": _NUMBER}
)
RANKING = pa.schema(_NAMED | {"importance": _NUMBER})
PICTURE_CREATOR = "d2gcn explain"
_START_BYTES = 1024


def write_reasons(path: Path, frame: "pd.DataFrame") -> None:
    """Text that would run as a formula gets an apostrophe."""
    check_table(path)
    table = pa.Table.from_pandas(frame, REASONS if "id" in frame else RANKING, False)
    with replacing(path) as scratch:
        csv.write_csv(inert_table(table), scratch)


def check_table(path: Path) -> None:
    """Refuse a path unless it is new or holds our table, with quotes that a spreadsheet drops."""
    headers = ['"' + '","'.join(each.names) + '"\n' for each in (REASONS, RANKING)]
    _check(path, [".csv"], lambda start: start.startswith(tuple(map(str.encode, headers))))


def check_picture(path: Path) -> None:
    marks = f"Software\0{PICTURE_CREATOR}", f"<dc:title>{PICTURE_CREATOR}<"
    _check(path, [".png", ".svg"], lambda start: any(mark.encode() in start for mark in marks))


def holds_reasons(path: Path) -> bool:
    """Whether a file has the columns of reasons, though a spreadsheet may have saved it again."""
    header = _start(path).partition(b"\n")[0].translate(None, b'\xef\xbb\xbf",;\t\r')
    return header.startswith(tuple("".join(each.names).encode() for each in (REASONS, RANKING)))


def _check(path: Path, suffixes: list[str], is_ours: Callable[[bytes], bool]) -> None:
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"Cannot write {path}; name a file that ends in {' or '.join(suffixes)}.")
    check_writable(path)
    if path.exists() and not (path.is_file() and (not (start := _start(path)) or is_ours(start))):
        raise InputError(
            f"{path} exists and is not as explain wrote it; choose another name, or delete it "
            "yourself."
        )


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)
