"""Choosing the reader for each file, and turning its library's errors into clear messages."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from d2gcn_pl.data.files import arrays
from d2gcn_pl.data.files.delimited import read_delimited
from d2gcn_pl.data.files.edges import is_edge_list
from d2gcn_pl.data.files.expansion import check_archive, check_parquet, open_bytes
from d2gcn_pl.data.files.feature_lists import read_feature_lists
from d2gcn_pl.data.files.ids import id_column
from d2gcn_pl.data.files.locate import OTHER_FORMATS, data_files, locate, suffix
from d2gcn_pl.data.files.objects import network_parts
from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions, flag
from d2gcn_pl.data.files.parts import Parts
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.matrix import Matrix
from d2gcn_pl.features.notes import listing

MAX_DEPTH = 100  # the parsers recurse, and Python's stack holds at least this many levels
# What the libraries raise for a damaged file; XML parsers raise a SyntaxError, and NumPy a
# MemoryError for a shape that the file cannot hold.
_DAMAGED = (
    *(OSError, MemoryError, ValueError, LookupError, EOFError, SyntaxError),
    *(BadZipFile, zlib.error, csv.Error, pa.ArrowException),
)


def read_parts(path: Path, options: FileOptions, split: SplitOptions, needs_edges: bool) -> Parts:
    """Read the files of the graph at ``path``."""
    files = locate(path, options, needs_edges)
    if "graph" in files:
        with _reading(files["graph"]):
            parts = _read_graph(files["graph"], options, split, needs_edges)
    elif "table" in files:
        parts = _read_lone_table(files["table"], options)
    else:
        parts = _read_tables(files.get("nodes"), files.get("edges"), options)
    if "features" in files:
        if parts.matrix is not None:
            raise InputError(f"{parts.matrix.name} has features; remove {files['features']}.")
        with _reading(files["features"]):
            parts.matrix = _read_matrix(files["features"], options)
    read = listing(f"the {role} from {file.name}" for role, file in sorted(files.items()))
    unread = [f.name for f in data_files(path) if f not in files.values()] if path.is_dir() else []
    parts.notes.insert(0, f"Read {read}." + (f" Did not read {listing(unread)}." if unread else ""))
    return parts


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if path.stat().st_size == 0:
            raise InputError(f"{path.name} is empty; export it again.")
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is in another encoding ({error}); save it as UTF-8, or name its "
            f"encoding, such as cp1252 or utf-16, with {flag('encoding')}."
        ) from None
    except RecursionError:
        raise InputError(
            f"{path.name} is nested more than {MAX_DEPTH} levels deep, which is the limit; "
            "remove the nested values."
        ) from None
    except _DAMAGED as error:
        reason = " ".join(str(error).split())
        raise InputError(f"Cannot read {path.name} ({reason}); check the file.") from error


def _read_tables(nodes: Path | None, edges: Path | None, options: FileOptions) -> Parts:
    table = None if nodes is None else _read_table(nodes, "nodes", options, None)
    if edges is None:
        return Parts(None, table)
    ids = None if table is None else table.text(id_column(table, options))
    return Parts(_read_table(edges, "edges", options, ids), table)


def _read_lone_table(path: Path, options: FileOptions) -> Parts:
    """Read a table as the nodes, unless its columns show that it is an edge list."""
    table = _read_table(path, "nodes", options, None)
    return _read_tables(None, path, options) if is_edge_list(table, options) else Parts(None, table)


def _read_table(path: Path, role: str, options: FileOptions, ids: pa.ChunkedArray | None) -> Table:
    with _reading(path):
        match suffix(path):
            case ".parquet":
                from pyarrow import parquet

                check_parquet(path)
                table = parquet.read_table(path)
                return Table.of(path.name, zip(table.column_names, table.columns, strict=True))
            case ".xlsx":
                from d2gcn_pl.data.files.workbook import read_sheet

                return read_sheet(path, role, options, ids)
            case ".npy" if role == "nodes":
                return arrays.node_table(path.name, {"y": np.load(path)})
            case ".npy":
                return arrays.edge_table(path.name, {"edge_index": np.load(path)})
            case ".npz":
                with _open_npz(path) as archive:
                    return arrays.edge_table(path.name, archive)
            case other if other in OTHER_FORMATS:
                raise InputError(
                    f"Cannot read the {role} from a {other} file ({path.name}); "
                    "save them as CSV, Parquet or xlsx."
                )
        return read_delimited(path, role, options, ids)


def _read_matrix(path: Path, options: FileOptions) -> Matrix:
    match suffix(path):
        case ".json":
            return read_feature_lists(path.name, _read_text(path, options))
        case ".npy":
            return arrays.as_matrix(path.name, np.load(path))
        case ".npz":
            with _open_npz(path) as archive:
                return arrays.only_matrix(path.name, archive)
    raise InputError(
        f"{flag('features')} takes a .json, .npy or .npz file, not {path.name}; "
        "put columns of features in the node table."
    )


def _read_graph(path: Path, options: FileOptions, split: SplitOptions, needs_edges: bool) -> Parts:
    if suffix(path) == ".npz":
        with _open_npz(path) as archive:
            return arrays.array_parts(path.name, archive, split, needs_edges)
    if suffix(path) == ".xlsx":
        from d2gcn_pl.data.files.workbook import sheet_names

        sheets = sheet_names(path)
        if not needs_edges and ("nodes" not in sheets or len(sheets) == 1):
            return _read_lone_table(path, options)
        if sheets == ["nodes"]:
            raise InputError(f"{path.name} has no sheet of edges; add one. {NO_EDGES_HINT}")
        return _read_tables(path if "nodes" in sheets else None, path, options)
    from d2gcn_pl.data.files.networks import parse_gml, parse_graphml

    if suffix(path) == ".gml":
        return network_parts(path.name, parse_gml(_read_text(path, options)))
    with open_bytes(path) as stream:
        return network_parts(path.name, parse_graphml(path.name, stream.read()))


def _open_npz(path: Path) -> Any:
    check_archive(path, "save it without compression")
    return np.load(path)


def _read_text(path: Path, options: FileOptions) -> str:
    with open_bytes(path) as stream:
        return stream.read().decode(options.encoding).removeprefix("\ufeff")
