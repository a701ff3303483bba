"""Files of predictions: writing them, and telling them from a user's own files."""

import os
import re
from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from d2gcn_pl.atomic import replacing
from d2gcn_pl.errors import InputError
from d2gcn_pl.tasks.task import SEPARATOR

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"
_CSV_START = b'"id","'
_RESAVED_CSV_START = rb'(\xef\xbb\xbf)?"?id"?([,;\t|])"?(label"?\2"?p_|prediction)'
_CHECKS = ["split", "known_label", "disagreement"]
_ENDINGS = [_CHECKS, [*_CHECKS, "label_set"], [*_CHECKS, "lower", "upper"]]
_BLOCK_BYTES = 2**22  # holds the header of the most classes that a graph may have
_READING = csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES)
_ROUNDING = 1e-5
_UNREADABLE = OSError, ValueError, pa.ArrowException


def write_predictions(path: Path, chunks: Iterable[pa.Table]) -> None:
    """Write a table's parts. In CSV, text that would run as a formula gets an apostrophe."""
    check_output(path)
    as_csv = path.suffix.lower() == ".csv"
    chunks = map(inert_table, chunks) if as_csv else iter(chunks)
    first = next(chunks)
    open_writer = csv.CSVWriter if as_csv else parquet.ParquetWriter
    with replacing(path) as scratch, open_writer(scratch, first.schema) as writer:
        writer.write_table(first)
        for chunk in chunks:
            writer.write_table(chunk)


def inert(text: pa.Array) -> pa.Array:
    runs = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)


def inert_table(table: pa.Table) -> pa.Table:
    columns = [inert(each) if each.type == pa.string() else each for each in table.columns]
    return pa.table(columns, table.column_names)


def check_output(path: Path) -> None:
    """Refuse a path that cannot be written, or whose file is not an earlier output."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file, such as {path / 'predictions.csv'}.")
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot write predictions to {path}; end the name in .csv or .parquet.")
    check_writable(path)
    if path.exists() and not _can_replace(path):
        raise InputError(
            f"{path} exists and is not an unchanged file of predictions. It may be one of a "
            "graph's own files, so choose another --output, or delete it yourself."
        )


def check_writable(path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is no writable folder; choose another.")


def holds_predictions(path: Path) -> bool:
    """Whether a file has the columns of predictions, though it may be saved again or edited."""
    try:
        types, _ = _header(path)
        if not types or "disagreement" in types:
            return bool(types)
        with closing(_batches(path)) as batches:  # the shorter header could be a user's own
            first = next(batches, None)
            return first is not None and bool(_is_likeliest(first).mean() > 0.5)
    except _UNREADABLE:
        return False


def _can_replace(path: Path) -> bool:
    """Whether a file is empty, or is in our own form and its columns still agree."""
    if not path.is_file():
        return False
    if path.stat().st_size == 0:
        return True
    if not holds_predictions(path):
        return False
    try:
        if path.suffix.lower() == ".csv":
            with path.open("rb") as file:
                is_ours = file.read(len(_CSV_START)) == _CSV_START
        else:
            schema = parquet.read_schema(path)
            is_ours = set(schema.types) == {pa.string(), pa.float32()} and not schema.metadata
        with closing(_batches(path)) as batches:
            return is_ours and all(map(_is_consistent, batches))
    except _UNREADABLE:
        return False


def _header(path: Path) -> tuple[dict[str, pa.DataType], csv.ParseOptions | None]:
    """The columns that can be checked, if any, and how the file is parsed if it is text."""
    if path.suffix.lower() == ".parquet":
        return _checked_columns(parquet.read_schema(path).names), None
    with pa.input_stream(path) as stream:
        if not (start := re.match(_RESAVED_CSV_START, stream.read(64))):
            return {}, None
    parsing = csv.ParseOptions(delimiter=start[2].decode(), newlines_in_values=True)
    with csv.open_csv(path, _READING, parsing) as reader:
        return _checked_columns(reader.schema.names), parsing


def _batches(path: Path) -> Generator[pa.RecordBatch, None, None]:
    types, parsing = _header(path)
    if parsing is None:
        with parquet.ParquetFile(path) as file:
            yield from file.iter_batches(_BLOCK_BYTES // len(types) + 1, columns=list(types))
    else:
        converting = csv.ConvertOptions(column_types=types, include_columns=list(types))
        with csv.open_csv(path, _READING, parsing, converting) as reader:
            yield from reader


def _checked_columns(names: list[str]) -> dict[str, pa.DataType]:
    """The types of the labels and predicted numbers, if ``names`` is a header of predictions."""
    numbers = [name for name in names if name.startswith("p_")]
    start = ["id", "label", *numbers] if numbers else ["id", "prediction"]
    width = sum(name.startswith("embedding_") for name in names)
    embeddings = [f"embedding_{i}" for i in range(width)]
    endings = [*_ENDINGS, []] if numbers else _ENDINGS  # as earlier releases wrote classes
    if not any(names == [*start, *embeddings, *ending] for ending in endings):
        return {}
    texts = ["label", "known_label"] if numbers else []
    checked = [*start[1:], *(name for name in _CHECKS[1:] if name in names)]
    return {name: pa.string() if name in texts else pa.float32() for name in checked}


def _is_consistent(batch: pa.RecordBatch) -> bool:
    """Whether the labels follow from the predicted numbers, and so does each disagreement."""
    names, numbers = batch.schema.names, _numbers(batch)
    if "disagreement" not in names:
        return bool(_is_likeliest(batch).all())
    if "label" in names:
        chosen, known = _as_mask(batch, "label"), _as_mask(batch, "known_label")
        lowest_chosen = np.where(chosen, numbers, 1).min(0)
        is_cut = (np.where(chosen == 0, numbers, 0) <= lowest_chosen + _ROUNDING).all()
        is_cut &= ~np.isnan(chosen).any() & (numbers <= 1).all()
        if not (is_cut or _is_likeliest(batch).all()):
            return False
        is_blank = ~known.any(1)
    else:
        known = batch["known_label"].to_numpy(zero_copy_only=False)[:, None]
        is_blank = np.isnan(known[:, 0])
    stated = batch["disagreement"].to_numpy(zero_copy_only=False)
    agrees = np.isclose(stated, np.abs(numbers - known).max(1), _ROUNDING, _ROUNDING)
    return bool(np.where(np.isnan(stated), is_blank, agrees).all())


def _is_likeliest(batch: pa.RecordBatch) -> np.ndarray:
    """Which rows have probabilities that add up to 1, and the likeliest class as their label."""
    numbers = _numbers(batch)
    of_label = (numbers * _as_mask(batch, "label")).sum(1)
    return (np.abs(numbers.sum(1) - 1) < 0.01) & (of_label == numbers.max(1))


def _numbers(batch: pa.RecordBatch) -> np.ndarray:
    names = [name for name in batch.schema.names if name.startswith("p_")] or ["prediction"]
    return np.column_stack([batch[name].cast(pa.float64()) for name in names])


def _as_mask(batch: pa.RecordBatch, column: str) -> np.ndarray:
    """For each cell, 1 for the classes that it names and 0 for the rest, or NaN for other text."""
    classes = [name[2:] for name in batch.schema.names if name.startswith("p_")]
    places = {name: place for place, name in enumerate(classes)}
    cells = batch[column].fill_null("").dictionary_encode()
    mask = np.zeros((len(cells.dictionary), len(classes)), np.float32)
    for row, cell in zip(mask, cells.dictionary.to_pylist(), strict=True):
        spellings = cell, cell.removeprefix("'")
        readings = [[text] for text in spellings] + [text.split(SEPARATOR) for text in spellings]
        if named := next((each for each in readings if places.keys() >= set(each)), None):
            row[[places[name] for name in named]] = 1
        elif cell:
            row[:] = np.nan
    return mask[cells.indices.to_numpy()]
