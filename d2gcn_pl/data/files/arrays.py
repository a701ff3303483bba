"""Reading a graph from named arrays, in a dict or an .npz archive."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from d2gcn_pl.data.files.expansion import MAX_RATIO
from d2gcn_pl.data.files.options import NO_EDGES_HINT
from d2gcn_pl.data.files.parts import Parts
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.matrix import Matrix
from d2gcn_pl.features.notes import listing

MAX_FEATURES = 1_000_000
_FREE_ROWS = 2**22  # a stored sparse matrix may declare this many, however few entries it has
Arrays = Mapping[str, Any]
_FEATURES = ("x", "features", "node_features", "attr_matrix", "attr")
_CSR = ("data", "indices", "indptr", "shape")


def array_parts(name: str, arrays: Arrays, split: SplitOptions, needs_edges: bool) -> Parts:
    """Read the edges, and any features, labels, ids and split masks."""
    x = _get(arrays, *_FEATURES)
    matrix = None if x is None else as_matrix(name, x)
    edges = edge_table(name, arrays) if needs_edges or x is None else _edge_table(name, arrays)
    counted = _adjacency(arrays) if x is None else x
    nodes = node_table(name, arrays, None if counted is None else np.shape(counted)[0])
    notes = [f"{name} holds the arrays {listing(arrays, 16)}."]
    if "id" not in nodes.columns:
        return Parts(edges, None, matrix, notes)
    ids, num_splits = nodes.text("id"), _add_masks(nodes, arrays, split)
    if num_splits > 1:
        notes.append(f"Of its {num_splits} splits, number {split.index} is used.")
    if edges is not None and _get(arrays, "ids", "node_ids") is not None:
        for end in ("source", "target"):  # whole numbers are positions in ids
            if (places := edges.columns[end].to_numpy()).dtype.kind in "iu":
                if (outside := (places < 0) | (places >= len(ids))).any():
                    edges.refuse(end, outside, f"is not an index of ids; use 0 to {len(ids) - 1}")
                edges.columns[end] = ids.take(places)
    return Parts(edges, nodes, matrix and Matrix(name, matrix.values, ids), notes, num_splits)


def edge_table(name: str, arrays: Arrays) -> Table:
    """Read the edges from ``edge_index`` ([2, E]), ``edges`` ([E, 2]) or an adjacency matrix."""
    if (edges := _edge_table(name, arrays)) is None:
        raise InputError(
            f"{name} has no edges, only {listing(arrays)}; add edge_index, of shape [2, E]."
            + ("" if _get(arrays, *_FEATURES) is None else f" {NO_EDGES_HINT}")
        )
    return edges


def _edge_table(name: str, arrays: Arrays) -> Table | None:
    if (adjacency := _adjacency(arrays)) is not None:
        if np.ndim(adjacency) != 2 or len(set(np.shape(adjacency))) != 1:
            raise InputError(f"{name}: the adjacency matrix is {np.shape(adjacency)}, not square.")
        entries = sp.coo_array(adjacency)
        ends, weight = entries.coords, None if np.all(entries.data == 1) else entries.data
    else:
        if (ends := _get(arrays, "edge_index", "edges")) is None:
            return None
        if ends.ndim != 2 or 2 not in ends.shape:
            raise InputError(f"{name}: the edges have shape {ends.shape}; give [2, E] or [E, 2].")
        if len(ends) != 2 or (ends.shape == (2, 2) and "edge_index" not in arrays):
            ends = ends.T
        weight = _get(arrays, "edge_weight", "weight", "weights")
    columns = {"source": ends[0], "target": ends[1], "weight": weight}
    return Table.of(name, ((key, values) for key, values in columns.items() if values is not None))


def node_table(name: str, arrays: Arrays, count: int | None = None) -> Table:
    """Make a node table from arrays of labels and ids. A negative label means unlabelled."""
    columns = {"id": _get(arrays, "ids", "node_ids"), "split": _get(arrays, "split")}
    if (y := _get(arrays, "y", "labels", "node_labels", "label")) is not None:
        columns["label"] = _labels(name, y, _get(arrays, "class_names"))
        count = len(y) if count is None else count
    if columns["id"] is None and count is not None:
        columns["id"] = np.arange(count)
    return Table.of(name, ((key, values) for key, values in columns.items() if values is not None))


def only_matrix(name: str, arrays: Arrays) -> Matrix:
    """Read the features from an archive that holds nothing else."""
    x = _get(arrays, *_FEATURES, "", *(arrays if len(arrays) == 1 else ()))
    if x is None:
        raise InputError(f"{name} holds {listing(arrays)}; save the features under the name x.")
    return as_matrix(name, x)


def as_matrix(name: str, x: Any) -> Matrix:
    """Check the shape and type of a dense or sparse matrix of features."""
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or x.dtype.kind not in "biuf" or not 0 < x.shape[1] <= MAX_FEATURES:
        raise InputError(
            f"{name}: the features are {x.dtype} of shape {x.shape}; give numbers with a row for "
            f"each node and 1 to {MAX_FEATURES:,} columns."
        )
    return Matrix(name, sp.csr_array(x) if sp.issparse(x) else x)


def _labels(name: str, y: np.ndarray, class_names: np.ndarray | None) -> np.ndarray:
    if y.size != len(np.atleast_1d(y)):
        raise InputError(f"{name}: the labels have shape {y.shape}; give one class for each node.")
    if (y := y.ravel()).dtype.kind not in "iuf":
        return y
    known = y >= 0
    if class_names is None:
        return np.where(known, y, np.nan)
    if y[known].max(initial=0) >= len(class_names):
        raise InputError(f"{name}: label {y[known].max()} has no name; add it to class_names.")
    return np.where(known, class_names.astype(str)[np.where(known, y, 0).astype(int)], "")


def _add_masks(nodes: Table, arrays: Arrays, split: SplitOptions) -> int:
    """Add the masks of the chosen split as columns, and count the splits."""
    count = 1
    for column in ("train_mask", "val_mask", "test_mask"):
        if (masks := _get(arrays, column, f"{column}s")) is None:
            continue
        if len(nodes) not in masks.shape or not np.isin(masks, (0, 1)).all():
            raise InputError(f"{nodes.name}: {column} must be true or false for each node.")
        masks = np.atleast_2d(masks if masks.shape[-1] == len(nodes) else masks.T)
        nodes.columns[column] = pa.chunked_array(
            [masks[split.pick(len(masks)) if len(masks) > 1 else 0]]
        )
        count = max(count, len(masks))
    return count


def _adjacency(arrays: Arrays) -> Any:
    return _get(arrays, "adjacency", "adj_matrix", "adj", "")


def _get(arrays: Arrays, *names: str) -> Any:
    """Return the first of ``names`` that exists, as an array or as the parts of a sparse matrix."""
    for name in names:
        if name in arrays:
            return value if sp.issparse(value := arrays[name]) else np.asarray(value)
        if not name and "format" in arrays:  # as written by scipy.sparse.save_npz
            return _checked(sp.load_npz(arrays.zip.filename))  # type: ignore[attr-defined]
        for prefix in (f"{name}_", f"{name}."):
            if all(prefix + piece in arrays for piece in _CSR):
                *pieces, shape = (arrays[prefix + piece] for piece in _CSR)
                return _checked(sp.csr_array(tuple(pieces), tuple(shape)))
    return None


def _checked(matrix: Any) -> Any:
    if matrix.shape[0] > max(_FREE_ROWS, MAX_RATIO * matrix.nnz):
        raise InputError(
            f"A stored sparse matrix has {matrix.shape[0]:,} rows for {matrix.nnz:,} entries, and "
            f"the limit is {_FREE_ROWS:,} rows or {MAX_RATIO} an entry; correct its shape."
        )
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # SciPy trusts indices, and would crash on bad ones
    return matrix
