"""Predictions as a table under the user's own ids."""

import os
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet
from torch import Tensor

from d2gcn_pl.atomic import replacing
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph

CELLS_A_CHUNK = 2**22
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"
_CSV_START = b'"id","label","p_'
_RESAVED_CSV_START = rb'(\xef\xbb\xbf)?"?id"?([,;\t|])"?label"?\2"?p_'
_BLOCK_BYTES = 2**22  # holds the header of the most classes that a graph may have
_UNREADABLE = OSError, ValueError, pa.ArrowException


def check_output(path: Path) -> None:
    """Refuse a path that cannot be written, or whose file is not an earlier output."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file, such as {path / 'predictions.csv'}.")
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot write predictions to {path}; end the name in .csv or .parquet.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is no writable folder; choose another.")
    if path.exists() and not _can_replace(path):
        raise InputError(
            f"{path} exists and is not an unchanged file of predictions. It may be one of a "
            "graph's own files, so choose another --output, or delete it yourself."
        )


def holds_predictions(path: Path) -> bool:
    """Whether a file starts as :func:`write_predictions` writes, perhaps saved again or edited."""
    try:
        with closing(_batches(path)) as batches:
            first = next(batches, None)
            return first is not None and bool(_is_prediction(first).mean() > 0.5)
    except _UNREADABLE:
        return False


def _can_replace(path: Path) -> bool:
    """Whether a file is empty, or every row is still as :func:`write_predictions` wrote it."""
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
            is_ours = set(parquet.read_schema(path).types) == {pa.string(), pa.float32()}
        with closing(_batches(path)) as batches:
            return is_ours and all(_is_prediction(batch).all() for batch in batches)
    except _UNREADABLE:
        return False


def _batches(path: Path) -> Generator[pa.RecordBatch, None, None]:
    """The labels and probabilities, or nothing if the columns are not those of predictions."""
    if path.suffix.lower() == ".parquet":
        if names := _scored_columns(parquet.read_schema(path).names):
            with parquet.ParquetFile(path, read_dictionary=["label"]) as file:
                yield from file.iter_batches(CELLS_A_CHUNK // len(names) + 1, columns=names)
        return
    with pa.input_stream(path) as stream:
        start = re.match(_RESAVED_CSV_START, stream.read(64))
    if start:
        reading = csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES)
        parsing = csv.ParseOptions(delimiter=start[2].decode(), newlines_in_values=True)
        converting = csv.ConvertOptions(column_types={"id": pa.string(), "label": pa.string()})
        with csv.open_csv(path, reading, parsing, converting) as reader:
            names = _scored_columns(reader.schema.names)
        if names:  # or a first block of only 0 and 1 would make the probabilities integers
            types = dict.fromkeys(names, pa.float32()) | {"label": pa.string()}
            converting = csv.ConvertOptions(column_types=types, include_columns=names)
            with csv.open_csv(path, reading, parsing, converting) as reader:
                yield from reader


def _scored_columns(names: list[str]) -> list[str]:
    """``label`` and each ``p_<class>``, if ``names`` is a header of predictions."""
    classes = [name for name in names if name.startswith("p_")]
    embeddings = [f"embedding_{i}" for i in range(len(names) - len(classes) - 2)]
    return (
        ["label", *classes] if classes and names == ["id", "label", *classes, *embeddings] else []
    )


def _is_prediction(batch: pa.RecordBatch) -> np.ndarray:
    """Which rows have probabilities that add up to 1, and the likeliest class as their label."""
    labels, *columns = batch.columns
    probabilities = np.column_stack([column.cast(pa.float64()) for column in columns])
    classes = pa.array([name.removeprefix("p_") for name in batch.schema.names[1:]])
    spellings = pa.concat_arrays([classes, inert(classes)])
    places = pc.index_in(labels, spellings).fill_null(-1).to_numpy()
    chosen = probabilities[np.arange(len(places)), places % len(classes)]
    adds_up = np.abs(probabilities.sum(1) - 1) < 0.01
    return (places >= 0) & adds_up & (chosen == probabilities.max(1))


def write_predictions(
    path: Path,
    graph: Graph,
    class_names: list[str],
    probabilities: Tensor,
    embeddings: Tensor | None = None,
) -> None:
    """Write ``id``, ``label``, ``p_<class>`` and ``embedding_<i>`` for each node.

    In CSV, an id or label that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    check_output(path)
    as_csv = path.suffix.lower() == ".csv"
    chunks = _chunks(graph, class_names, probabilities, embeddings, as_csv)
    first = next(chunks)
    open_writer = csv.CSVWriter if as_csv else parquet.ParquetWriter
    with replacing(path) as scratch, open_writer(scratch, first.schema) as writer:
        writer.write_table(first)
        for chunk in chunks:
            writer.write_table(chunk)


def prediction_table(graph: Graph, class_names: list[str], probabilities: Tensor) -> pa.Table:
    """What :func:`write_predictions` writes, in memory."""
    return pa.concat_tables(_chunks(graph, class_names, probabilities, None, as_csv=False))


def _chunks(
    graph: Graph,
    class_names: list[str],
    probabilities: Tensor,
    embeddings: Tensor | None,
    as_csv: bool,
) -> Iterator[pa.Table]:
    names = ["id", "label", *(f"p_{name}" for name in class_names)]
    blocks = [probabilities]
    if embeddings is not None:
        names += [f"embedding_{i}" for i in range(embeddings.shape[1])]
        blocks.append(embeddings)
    ids = np.arange(graph.num_nodes) if graph.ids is None else graph.ids
    classes = pa.array(class_names, pa.string())
    step = max(1, CELLS_A_CHUNK // len(names))
    for start in range(0, graph.num_nodes, step):
        rows = slice(start, start + step)
        numbers = [block[rows].float().numpy(force=True) for block in blocks]
        texts = [pa.array(ids[rows]).cast(pa.string()), classes.take(numbers[0].argmax(1))]
        if as_csv:
            texts = [inert(text) for text in texts]
        yield pa.table([*texts, *np.hstack(numbers).T], names=names)


def inert(text: pa.Array) -> pa.Array:
    runs = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
