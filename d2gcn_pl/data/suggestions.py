"""The file of nodes to label, which ``suggest`` writes and a user fills in."""

from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import csv

from d2gcn_pl.atomic import replacing
from d2gcn_pl.data.predictions import inert
from d2gcn_pl.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

EXPLANATIONS = ["rank", "reason", "gain", "typicality", "novelty", "uncertainty"]
_HEADER = ",".join(f'"{name}"' for name in ["id", "label", *EXPLANATIONS]).encode() + b"\n"


def write_suggestions(path: Path, table: "pd.DataFrame") -> None:
    """Write a CSV file, in which an id that would run as a formula gets an apostrophe in front."""
    columns = {name: pa.array(table[name]) for name in table}
    columns["id"] = inert(columns["id"].cast(pa.string()))
    check_output(path)
    with replacing(path) as scratch:
        csv.write_csv(pa.table(columns), scratch)


def check_output(path: Path) -> None:
    """Refuse a path unless it is new, or holds suggestions that nobody has started to label."""
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"Cannot write suggestions to {path}; name a file that ends in .csv.")
    if path.exists() and not _is_untouched(path):
        raise InputError(
            f"{path} exists and may hold labels, so it is not replaced; give another --output, "
            f"such as {_next_name(path)}."
        )


def _is_untouched(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if (start := file.read(len(_HEADER))) != _HEADER:
            return not start
    parsing = csv.ParseOptions(newlines_in_values=True)
    converting = csv.ConvertOptions(column_types={"label": pa.string()})
    try:
        return not any(csv.read_csv(path, None, parsing, converting)["label"].to_pylist())
    except pa.ArrowInvalid:
        return False


def _next_name(path: Path) -> Path:
    stem, number = path.stem.rstrip("0123456789").removesuffix("_"), 2
    while (name := path.with_stem(f"{stem}_{number}")).exists():
        number += 1
    return name
