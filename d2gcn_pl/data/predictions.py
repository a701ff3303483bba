"""Predictions as a table under the user's own ids."""

import os
from collections.abc import Iterator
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


def check_output(path: Path) -> None:
    """Refuse a path that :func:`write_predictions` could not write."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file, such as {path / 'predictions.csv'}.")
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot write predictions to {path}; end the name in .csv or .parquet.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is no writable folder; choose another.")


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
