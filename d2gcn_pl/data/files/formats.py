"""Choosing the reader for each file, and turning its library's errors into clear messages."""

import csv
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from d2gcn_pl.data.files import arrays, evidence, foreign, records, shapes
from d2gcn_pl.data.files.delimited import read_delimited, read_with_header
from d2gcn_pl.data.files.edges import is_edge_list
from d2gcn_pl.data.files.evidence import Values
from d2gcn_pl.data.files.expansion import check_parquet, open_bytes
from d2gcn_pl.data.files.feature_lists import read_feature_lists
from d2gcn_pl.data.files.ids import likely_ids
from d2gcn_pl.data.files.joins import stack, with_column
from d2gcn_pl.data.files.locate import (
    ARRAYS,
    JSON,
    LOOSE_TEXT,
    PARTS,
    data_files,
    header_file,
    is_folder,
    locate,
    shards,
    suffix,
)
from d2gcn_pl.data.files.names import FILE_WORDS, is_unnamed, key, keys, role_of, stem
from d2gcn_pl.data.files.objects import network_parts
from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions, flag, is_early
from d2gcn_pl.data.files.parts import Parts
from d2gcn_pl.data.files.stored_arrays import open_arrays, says_symmetric
from d2gcn_pl.data.files.table import Table, is_empty
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing

MAX_DEPTH = 100  # the parsers recurse, and Python's stack holds at least this many levels
# What the libraries raise for a damaged file; XML parsers raise a SyntaxError, and NumPy a
# MemoryError for a shape that the file cannot hold.
_DAMAGED = (
    *(OSError, MemoryError, ValueError, LookupError, EOFError, SyntaxError),
    *(BadZipFile, zlib.error, csv.Error, pa.ArrowException),
)
# A whole graph is read first, and edges late, as the nodes' ids help to make sense of them.
_ORDER = {"graph": 0, "edges": 2, "edge_values": 3, "rows": 3, "answers": 3}


def read_parts(path: Path, options: FileOptions, reading: Reading) -> Parts:
    """Read the files of the graph at ``path``."""
    files = locate(path, options, reading.needs_edges, reading.schema)
    reader = _Reader(options, reading, Parts(None))
    for file in sorted(files, key=lambda file: _ORDER.get(files[file], 1)):
        try:
            with _reading(file):
                reader.read(file, files[file])
        except InputError as error:
            if files[file] != "other":
                raise
            if reading.schema is None and not _may_be_notes(file):
                raise InputError(f"{error} Or list it in {flag('ignore_files')}.") from None
            del files[file]
    read = (
        f"the {role} from {file.name}" if role in ("graph", *FILE_WORDS) else file.name
        for file, role in files.items()
    )
    unread = (
        [file.name for file in data_files(path) if file not in files] if is_folder(path) else []
    )
    note = f"Read {listing(read)}." + (f" Did not read {listing(unread)}." if unread else "")
    reader.parts.notes.insert(0, note)
    return reader.parts


def _may_be_notes(path: Path) -> bool:
    """Whether a file that is no table may be notes or settings. Even rows of numbers are data."""
    if suffix(path) not in LOOSE_TEXT or not path.is_file():
        return suffix(path) in JSON
    with suppress(InputError), _reading(path), open_bytes(path) as stream:
        rows = (start := stream.read(2**16)).splitlines()[1:-1]
        is_even = len(rows) > 3 and len({len(row.split()) for row in rows}) == 1
        return not is_even or 3 * len(re.findall(rb"\d", start)) < len(start)
    return True


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if suffix(path) in foreign.FOREIGN:
            raise foreign.refusal(path, suffix(path))
        if path.is_file() and path.stat().st_size == 0:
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
        if reason.startswith("Object arrays"):
            raise foreign.pickled_arrays(path) from None
        raise InputError(f"Cannot read {path.name} ({reason}); check the file.") from error


@dataclass
class _Reader:
    """Reads one file after another into ``parts``."""

    options: FileOptions
    reading: Reading
    parts: Parts

    def read(self, path: Path, role: str) -> None:
        if role == "graph":
            self._read_graph(path)
        elif role == "answers":
            own = replace(self.options, nodes_header=None, delimiter=None)  # not the graph's format
            self.parts.answers.append(replace(self, options=own)._table(path, "labels", None, None))
        elif suffix(path) in ARRAYS:
            self._read_arrays(path, role)
        elif suffix(path) in JSON:
            self._read_json(path, role)
        else:
            self._add_table(path, role)

    def _read_graph(self, path: Path) -> None:
        if suffix(path) in ARRAYS:
            with open_arrays(path, "adjacency") as named:
                self.parts = arrays.array_parts(path.name, named, self.options, self.reading)
        elif suffix(path) in JSON:
            self._read_json(path, "edges")
        elif suffix(path) == ".xlsx":
            self._read_workbook(path)
        else:
            self._read_network(path)

    def _read_network(self, path: Path) -> None:
        from d2gcn_pl.data.files import networks

        notes: list[str] = []
        if suffix(path) == ".gml":
            network = networks.parse_gml(self._text(path))
        else:
            parse = networks.parse_gexf if suffix(path) == ".gexf" else networks.parse_graphml
            with open_bytes(path) as stream:
                network = parse(path.name, stream.read())
        if suffix(path) == ".graphml" and not is_early(self.reading.schema):
            network = networks.as_igraph_means(network, self.options, notes)
        self.parts = replace(network_parts(path.name, network), notes=notes)

    def _read_workbook(self, path: Path) -> None:
        from d2gcn_pl.data.files.workbook import sheet_names

        sheets = sheet_names(path)
        if not self.reading.needs_edges and ("nodes" not in sheets or len(sheets) == 1):
            return self._add_table(path, "table")
        if sheets == ["nodes"]:
            raise InputError(f"{path.name} has no sheet of edges; add one. {NO_EDGES_HINT}")
        ignored = keys(map(stem, self.options.listed("ignore_files")))
        has_more = len(sheets) > 1 and not is_early(self.reading.schema)
        for sheet in [sheet for sheet in sheets if sheet not in ignored]:
            role = role_of(sheet)
            if sheet == "nodes" or (has_more and role in ("features", "labels", "split")):
                self._add_table(path, role, sheet)
            elif has_more and role == "other" and {"nodes", "edges"} <= {*sheets}:
                with suppress(InputError):  # a sheet of notes
                    self._add_table(path, role, sheet)
        return self._add_table(path, "edges")

    def _read_json(self, path: Path, role: str) -> None:
        text = self._text(path)
        if role == "features" and suffix(path) == ".json" and not records.has_records(text):
            return self._add_matrix(read_feature_lists(path.name, text))
        content = records.parse_json(text, suffix(path) == ".jsonl")
        if role == "edges" and (whole := records.node_link_parts(path.name, content)):
            self.parts = replace(whole, tables=self.parts.tables, matrix=self.parts.matrix)
        elif role == "rows":
            if self.parts.matrix is not None and self.parts.matrix.ids is None:
                ids = records.ids_of_rows(path.name, content)
                self.parts.matrix = replace(self.parts.matrix, ids=ids)
        elif tables := records.json_tables(path.name, content, role):
            self.parts.tables += [
                shapes.as_edge_list(table, self.options, self._ids()) if role == "edges" else table
                for table in tables
            ]
        else:
            raise InputError(
                f"{path.name} holds neither a list of records, nor a value for each id, nor lists "
                "of nodes and links that are records; save it as CSV, or list it in "
                f"{flag('ignore_files')}."
            )
        return None

    def _read_arrays(self, path: Path, role: str) -> None:
        name, parts = path.name, self.parts
        with open_arrays(path, key(stem(name))) as named:
            found = arrays.Arrays(name, named)
            only: Any = found.get(key(*named)) if len(named) == 1 else None
            if role == "features":
                self._add_matrix(arrays.only_matrix(name, named))
            elif role == "edges" and np.ndim(only) == 2 and only.shape[0] > only.shape[1] == 3:
                columns = ((f"column_{at}", column) for at, column in enumerate(only.T, 1))
                parts.tables.append(Table.of(name, columns, has_header=False, role=role))
            elif role in ("edges", "table"):
                if only is not None and (suffix(path) != ".npz" or sp.issparse(only)):
                    is_square = only.ndim == 2 and only.shape[0] == only.shape[1] != 2
                    title = "adjacency" if is_square or sp.issparse(only) else "edge_index"
                    found = arrays.Arrays(name, {title: only})
                edges = arrays.edge_table(found)
                assert edges is not None
                directed = False if says_symmetric(path) else None
                parts.tables.append(replace(edges, role="edges", directed=directed))
            elif role == "edge_values":
                self._add_edge_values(name, found)
            elif split := {role: only} if role in PARTS else arrays.split_arrays(found):
                parts.tables += [arrays.part_table(name, *pair) for pair in split.items()]
            elif role == "other":
                sizes = arrays.Arrays(name, named).unread().values()
                parts.unread[name] = max(sizes, key=np.prod, default=())
            elif only is None:
                raise InputError(f"{name} holds {found}; save the {role} as one array, in .npy.")
            else:
                title = "split" if role == "split" else self.options.label_column or "label"
                values = arrays.labels_of(name, only, None, self.options, self.reading, parts.notes)
                parts.tables.append(Table.of(name, [(title, values)], role=role))

    def _add_matrix(self, matrix: Any) -> None:
        self.parts.matrix = arrays.side_by_side([*filter(None, [self.parts.matrix]), matrix])

    def _add_edge_values(self, name: str, found: arrays.Arrays) -> None:
        lists = [table for table in self.parts.tables if table.role == "edges"]
        values = Table.of(name, arrays.edge_values(found).items())
        if len(lists) != 1 or len(values) != len(lists[0]):
            raise InputError(
                f"{name} must be called edge_weight, edge_type or edge_attr, and have a row for "
                f"each edge of the one edge list; or list it in {flag('ignore_files')}."
            )
        lists[0].columns.update(values.columns)

    def _add_table(self, path: Path, role: str, sheet: str | None = None) -> None:
        """Read a table. A lone ``table`` is the nodes, unless its columns show it to be edges."""
        options, ids = self.options, self._ids() if role == "edges" else None
        own = "nodes" if role == "table" else role
        if path.is_dir():
            pieces = [_partitioned(self._table(f, own, None, ids), f, path) for f in shards(path)]
            table = stack(pieces)
            table = replace(table, name=path.name, rows=range(1, len(table) + 1))
        elif header := header_file(path):
            table = read_with_header(path, header, own, options)
        else:
            table = self._table(path, own, sheet, ids)
        if {"_id", "_start", "_end"} <= table.columns.keys():
            return self.parts.tables.extend(_nodes_and_relationships(table))
        if role == "table" and is_edge_list(table, options):
            return self._add_table(path, "edges")
        table = replace(table, role=own)
        if not is_early(self.reading.schema):
            if role == "edges":
                table = shapes.as_edge_list(shapes.without_counts(table), options, ids)
            elif role in ("labels", *PARTS):
                table = shapes.as_column(table)
            table = shapes.with_float_ids(shapes.with_numbered_header(table, options, ids), ids)
        return self.parts.tables.append(table)

    def _table(self, path: Path, role: str, sheet: str | None, ids: Values | None) -> Table:
        match suffix(path):
            case ".parquet":
                return _read_parquet(path)
            case ".xlsx":
                from d2gcn_pl.data.files.workbook import read_sheet

                return read_sheet(path, sheet or role, role, self.options, ids)
            case ".sif":
                return self._read_sif(path)
        return read_delimited(path, role, self.options, ids)

    def _read_sif(self, path: Path) -> Table:
        """Read Cytoscape's interactions, whose rows are a source, a type and a target."""
        with suppress(InputError):
            table = read_delimited(path, "edges", replace(self.options, edges_header=False), None)
            if len(table.columns) == 3:
                named = zip(("source", "type", "target"), table.columns.values(), strict=True)
                return Table.of(path.name, named, table.rows)
        raise InputError(
            f"{path.name} is a SIF file in which some rows do not have exactly one target; export "
            "the network from Cytoscape as GraphML."
        )

    def _ids(self) -> Values | None:
        """The likely ids of the nodes that were read so far, if a table lists them all."""
        tables = [table for table in self.parts.tables if table.role in ("nodes", "labels")]
        tables = [table for table in tables if table.role == "nodes"] or tables
        options = self.options if len(tables) == 1 else replace(self.options, id_column=None)
        found = [table.text(name) for table in tables for name in likely_ids(table, options)]
        return evidence.joined(found) if found else None

    def _text(self, path: Path) -> str:
        with open_bytes(path) as stream:
            return stream.read().decode(self.options.encoding).removeprefix("\ufeff")


def _read_parquet(path: Path) -> Table:
    from pyarrow import parquet

    check_parquet(path)
    table = parquet.read_table(path)
    columns = list(zip(table.column_names, table.columns, strict=True))
    columns.sort(key=lambda column: not is_unnamed(column[0]))  # pandas puts its index last
    # pandas stores an index of evenly spaced numbers as a range, and not as a column.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and (index["name"] or (index["start"], index["step"]) != (0, 1)):
            ids = index["start"] + index["step"] * np.arange(len(table))
            if index["name"] not in table.column_names:
                columns.insert(0, (index["name"] or "", ids))
    return Table.of(path.name, columns)


def _partitioned(table: Table, file: Path, folder: Path) -> Table:
    """Add the columns whose values are in the names of folders, such as ``year=2024``."""
    for part in file.parent.relative_to(folder).parts:
        name, mark, value = map(unquote, part.partition("="))
        if mark:
            table = with_column(table, key(name), value.replace("__HIVE_DEFAULT_PARTITION__", ""))
    return table


def _nodes_and_relationships(table: Table) -> Iterator[Table]:
    """Take apart the one table in which Neo4j's APOC exports a whole database."""
    is_node = is_empty(table.columns["_start"]).to_numpy()
    for role, rows in (("nodes", is_node), ("edges", ~is_node)):
        part = table.take(np.flatnonzero(rows))
        filled = {n: c for n, c in part.columns.items() if not pc.all(is_empty(c)).as_py()}
        yield replace(part, columns=filled, role=role)
