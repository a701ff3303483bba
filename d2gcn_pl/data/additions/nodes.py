"""Reading a data frame of new nodes, with the encoders that a graph's own features came from."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from d2gcn_pl.data.files.feature_lists import indices_as_rows
from d2gcn_pl.data.files.features import make_features
from d2gcn_pl.data.files.ids import sort_by_id
from d2gcn_pl.data.files.label_column import LabelColumn
from d2gcn_pl.data.files.labels import MASKS, Labels
from d2gcn_pl.data.files.names import key
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.files.targets import no_targets, read_targets
from d2gcn_pl.data.files.types import find_target_nodes, read_types
from d2gcn_pl.data.lookup import find_nodes
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.transforms import NORMALIZED, normalize_features
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.edge_summaries import SUMMARIES
from d2gcn_pl.features.matrix import Matrix
from d2gcn_pl.features.numbers import Flag
from d2gcn_pl.features.structural import StructuralEncoder, Structure
from d2gcn_pl.graph import SPLITS, Adjacency, Graph, has_label

NAME = "The frame of new nodes"
_MATRIX_COLUMNS = "features", "x"
_NO_FEATURES = "id", "label", "y", "split", *MASKS.values()


def read_nodes(
    graph: Graph, frame: pd.DataFrame, options: FileOptions, notes: list[str]
) -> tuple[Graph, Cells]:
    """The nodes as a graph without edges, in the order of their ids, and their cells likewise."""
    schema = graph.schema
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"{NAME} has two columns called {repeated}; rename one.")
    names = {title: key(title) for title in frame.columns.tolist()}
    id_name = schema["id"] if schema.get("id") in names.values() else "id"
    width = _matrix_width(graph)
    titles = _matrix_titles(frame, names, schema, id_name) if width else []
    named = [(title, frame[title]) for title in sorted(names.keys() - titles, key=str)]
    if id_name not in names.values():
        if isinstance(frame.index, pd.RangeIndex) and frame.index.start == 0:
            raise InputError(f"{NAME} has no column {schema.get('id', 'id')}; add the ids.")
        named.append((id_name, frame.index))
    table = sort_by_id(Table.of(NAME, named), id_name)
    ids, cells = table.columns[id_name].combine_chunks(), Cells(table, options)
    if (is_old := find_nodes(graph, ids) >= 0).any():
        table.refuse(id_name, is_old, "is in the graph already; ask for it with predict(nodes=...)")
    matrix = _read_matrix(frame, titles, width, _is_of_flags(schema)) if width else None
    matrix = matrix and replace(matrix, values=matrix.values[table.rows - 1])

    labels, lists = _labels(graph, cells, notes), _no_edges(len(ids))
    later = [np.zeros((len(ids), len(schema.get(SUMMARIES, ()))), np.float32)]
    if "node_types" in schema:
        types = read_types(cells, schema["node_type"])
        later.insert(0, np.equal.outer(types.names, schema["node_types"])[types.codes].astype("f4"))
    if schema.get("structure"):
        later.insert(0, np.zeros((len(ids), _structure_width(graph)), np.float32))
    if "version" in schema:  # the graph was read from tables
        own, structure = schema | {"structure": None}, Structure(lists, ids)
        x, _ = make_features(cells, [], matrix, structure, later, labels, own, notes)
    else:
        x = _as_given(matrix, later, table, id_name)
    targets = find_target_nodes(cells, has_label(labels.y), {**schema}, Reading(schema=schema), [])
    nodes = Graph(lists, x, labels.y, labels.splits, graph.class_names, ids, task=graph.task)
    nodes = replace(nodes, target_nodes=targets)
    return normalize_features(nodes) if schema.get(NORMALIZED) else nodes, cells


def _labels(graph: Graph, cells: Cells, notes: list[str]) -> Labels:
    name, state = graph.schema.get("label"), {"task": graph.task, "classes": graph.class_names}
    if name in cells.table.columns:
        y = read_targets(LabelColumn(cells, name), graph.schema, notes)
    else:
        y = no_targets(state, len(cells.table))
    splits = dict.fromkeys(SPLITS, torch.arange(0))
    return Labels(y, graph.class_names, graph.task, splits, state)


def _no_edges(count: int) -> Adjacency:
    return Adjacency(torch.zeros(count + 1, dtype=torch.int64), torch.zeros(0, dtype=torch.int32))


def _structure_width(graph: Graph) -> int:
    state = graph.schema.get("structure")
    return len(StructuralEncoder(state).feature_names()) if state else 0


def _matrix_width(graph: Graph) -> int:
    """How many of the graph's features came as a matrix, and not as named columns."""
    schema = graph.schema
    if "version" in schema:
        return schema["matrix"]["width"] if schema["matrix"] else 0
    made = len(schema.get("node_types", ())) + len(schema.get(SUMMARIES, ()))
    return graph.num_features - made - _structure_width(graph)


def _matrix_titles(
    frame: pd.DataFrame, names: dict[Any, str], schema: dict[str, Any], id_name: str
) -> list[Any]:
    """The column that holds each node's row of the matrix, or else all that have no other use."""
    taken = {column["name"] for column in schema.get("columns", ())}
    taken |= {id_name, *(schema.get(role) for role in ("label", "split", "node_type"))}
    free = [
        title for title, name in names.items() if name not in taken and name not in _NO_FEATURES
    ]
    lists = [title for title in free if names[title] in _MATRIX_COLUMNS]
    return [title for title in lists if frame[title].dtype == object][:1] or free


def _read_matrix(frame: pd.DataFrame, titles: list[Any], width: int, of_flags: bool) -> Matrix:
    cells = frame[titles[0]].tolist() if len(titles) == 1 else []
    try:
        if cells and of_flags and all(_are_indices(cell, width) for cell in cells):
            return Matrix(NAME, indices_as_rows(cells), open_width=True)
        values = np.array(cells or frame[titles], float).reshape(len(frame), -1)
        if values.shape[1] == width:
            return Matrix(NAME, values)
        found = f"{values.shape[1]:,}"
    except (ValueError, TypeError):
        found = "other values"
    raise InputError(
        f"The model takes {width:,} numbers for each node, and {NAME.lower()} has {found}; give "
        "them as the only columns besides the id, or as a list in the column features."
    )


def _is_of_flags(schema: dict[str, Any]) -> bool:
    """Whether lists of indices could have given the matrix. If not, a short list is a mistake."""
    state = schema.get("matrix") or {}
    return bool(state) and all(each["kind"] == Flag.kind for each in state.get("columns", ()))


def _are_indices(cell: Any, width: int) -> bool:
    """Whether a cell lists the features that are 1, as a file of features in JSON does."""
    listed = np.asarray(cell)
    is_whole = not listed.size or (listed.dtype.kind in "iu" and listed.min() >= 0)
    return listed.ndim == 1 and len(listed) < width and is_whole


def _as_given(matrix: Matrix | None, later: list[np.ndarray], table: Table, id_name: str) -> Tensor:
    """The features of a graph whose matrix is used as it is, as PyG's and a named set's are."""
    x = np.hstack(later if matrix is None else [matrix.values, *later]).astype(np.float32)
    if (faulty := ~np.isfinite(x).all(1)).any():
        table.refuse(id_name, faulty, "has a feature that is not a finite number; replace that")
    return torch.from_numpy(x)
