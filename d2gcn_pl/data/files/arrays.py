"""Reading a graph from named arrays, in a dict, an .npz archive or a MATLAB file."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from d2gcn_pl.data.files.expansion import check_sparse
from d2gcn_pl.data.files.names import key, keys
from d2gcn_pl.data.files.options import NO_EDGES_HINT, NO_LABEL, FileOptions, flag, is_early
from d2gcn_pl.data.files.parts import Parts
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.matrix import Matrix
from d2gcn_pl.features.notes import listing

MAX_FEATURES = 1_000_000
_FEATURES = (
    "x features node_features attr_matrix attr feat feats feature node_feat node_attr attributes"
)
_LABELS = "y labels node_labels label node_label group gnd"
_ADJACENCY = "adjacency adj_matrix adj adjacency_matrix network a w"
_EDGE_VALUES = {
    "weight": "edge_weight weight weights edge_weights",
    "type": "edge_type edge_types",
    "attr": "edge_attr edge_feat edge_features",
    "time": "edge_time",
}
_PARTS = {"train": ["train"], "val": ["val", "valid"], "test": ["test"]}
_PART_FORMS = "{}_mask {}_masks {}_idx idx_{} {}_index {}_indices {}_ids {}_nodes {}idx {}"
_CSR = ("data", "indices", "indptr", "shape")


class Arrays:
    """Named arrays, of which the unread ones are known. Letter case in names does not matter."""

    def __init__(self, name: str, arrays: Mapping[str, Any], ignored: Iterable[str] = ()) -> None:
        self.name, self._arrays, skipped = name, arrays, keys(ignored)
        self._titles = {key(title): title for title in arrays if key(title) not in skipped}
        self._unread = dict(self._titles)

    def __str__(self) -> str:
        return listing(map(str, self._arrays), 16)

    def __contains__(self, name: str) -> bool:
        return name in self._titles

    def get(self, names: str) -> Any:
        """The first of these names that exists, as an array or as the parts of a sparse matrix."""
        for name in names.split():
            if name in self:
                self._unread.pop(name, None)
                value = self._arrays[self._titles[name]]
                return value if sp.issparse(value) else np.asarray(value)
            for prefix in (f"{name}_", f"{name}."):
                if all(prefix + piece in self for piece in _CSR):
                    *pieces, shape = (self.get(prefix + piece) for piece in _CSR)
                    return check_sparse(sp.csr_array(tuple(pieces), tuple(shape)))
        return None

    def unread(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the arrays that were not read, apart from pickles and lists of names."""
        shapes = {}
        for name in list(self._unread):
            with suppress(ValueError):
                array = self.get(name.removesuffix("_indptr"))
                is_names = array.dtype.kind in "US" and len(np.unique(array)) == array.size
                if not is_names and not name.endswith(("_data", "_indices", "_shape")):
                    shapes[name.removesuffix("_indptr")] = array.shape
        return shapes


def array_parts(
    name: str, given: Mapping[str, Any], options: FileOptions, reading: Reading
) -> Parts:
    """Read the edges, and any features, labels, ids and split."""
    arrays = Arrays(name, given, options.listed("ignore_files"))
    matrix = _features(arrays, options)
    edges = edge_table(arrays, reading.needs_edges or matrix is None)
    count = matrix.values.shape[0] if matrix else edges and edges.spans
    ids = arrays.get("ids node_ids")
    columns = {"id": ids, "split": arrays.get("split")}
    label, notes = key(options.label_column or "label"), [f"{name} holds the arrays {arrays}."]
    if label != NO_LABEL and (y := arrays.get(f"{label} {_LABELS}")) is not None:
        y = y.T if y.ndim == 2 and count == y.shape[1] != y.shape[0] else y
        columns[label] = labels_of(name, y, arrays.get("class_names"), options, reading, notes)
        count = count or y.shape[0]
    if ids is None and count:
        columns["id"] = np.arange(count)
    parts = Parts(edges and replace(edges, spans=None), None, matrix, notes)
    if columns["id"] is not None:
        columns["type"] = arrays.get("node_type")
        nodes = parts.nodes = _table(name, columns)
        parts.num_splits = _add_masks(nodes, arrays, reading)
        if parts.num_splits > 1:
            parts.notes.append(
                f"Of its {parts.num_splits} splits, number {reading.split.index} is used."
            )
        parts.matrix = matrix and replace(matrix, ids=nodes.text("id"))
        if edges is not None and ids is not None:
            _name_ends(edges, nodes.text("id"))
    parts.unread = {f"{name}, array {title}": shape for title, shape in arrays.unread().items()}
    return parts


def _name_ends(edges: Table, ids: pa.ChunkedArray) -> None:
    for end in ("source", "target"):  # whole numbers are positions in ids
        if (places := edges.columns[end].to_numpy()).dtype.kind in "iu":
            if (outside := (places < 0) | (places >= len(ids))).any():
                edges.refuse(end, outside, f"is not an index of ids; use 0 to {len(ids) - 1}")
            edges.columns[end] = ids.take(places)


def edge_table(arrays: Arrays, is_needed: bool = True) -> Table | None:
    """Read the edges from ``edge_index`` ([2, E]), ``edges`` ([E, 2]) or an adjacency matrix."""
    name, ends = arrays.name, arrays.get("edge_index edges edge_list edgelist")
    if ends is None and "src" in arrays and "dst" in arrays:
        ends = np.stack([arrays.get("src"), arrays.get("dst")])
    elif ends is not None and ends.shape == (2, 2) and "edge_index" not in arrays:
        ends = ends.T
    names = _ADJACENCY if ends is None else "adjacency adj_matrix adj"
    if (adjacency := arrays.get(names)) is not None:
        return adjacency_table(name, adjacency)
    if ends is None and is_needed:
        raise InputError(
            f"{name} has no edges, only {arrays}; add edge_index, of shape [2, E]."
            + ("" if arrays.get(_FEATURES) is None else f" {NO_EDGES_HINT}")
        )
    if ends is None:
        return None
    if ends.ndim != 2 or 2 not in ends.shape:
        raise InputError(f"{name}: the edges have shape {ends.shape}; give [2, E] or [E, 2].")
    source, target = ends if len(ends) == 2 else ends.T
    return _table(name, {"source": source, "target": target} | edge_values(arrays))


def edge_values(arrays: Arrays) -> dict[str, Any]:
    """The columns that arrays such as ``edge_weight`` and ``edge_attr`` give the edges."""
    columns = {}
    for title, names in _EDGE_VALUES.items():
        if (values := arrays.get(names)) is not None and values.size == len(np.atleast_1d(values)):
            columns[title] = values.ravel()
        elif values is not None:
            columns |= {f"{title}_{at}": column for at, column in enumerate(values.T)}
    return columns


def adjacency_table(name: str, adjacency: Any) -> Table:
    """List the entries of a square matrix as edges between its rows."""
    if np.ndim(adjacency) != 2 or len(set(np.shape(adjacency))) != 1:
        raise InputError(f"{name}: the adjacency matrix is {np.shape(adjacency)}, not square.")
    entries = sp.coo_array(adjacency)
    weight = None if np.all(entries.data == 1) else entries.data
    edges = _table(name, {"source": entries.row, "target": entries.col, "weight": weight})
    return replace(edges, role="edges", spans=int(entries.shape[0]))


def _table(name: str, columns: dict[str, Any]) -> Table:
    return Table.of(name, (pair for pair in columns.items() if pair[1] is not None))


def _features(arrays: Arrays, options: FileOptions) -> Matrix | None:
    """Read the array with a usual name for features, and beside it those that the user named."""
    found = [arrays.get(_FEATURES)]
    named = [key(name) for name in options.listed("features") if "." not in name]
    for name in [name for name in named if name not in _FEATURES.split()]:
        found.append(arrays.get(name))
        if found[-1] is None:
            raise InputError(f"{arrays.name} holds only {arrays}; correct {flag('features')}.")
    return side_by_side([as_matrix(arrays.name, x) for x in found if x is not None])


def side_by_side(matrices: list[Matrix]) -> Matrix | None:
    """Join matrices of features whose rows are in the same order."""
    if len(matrices) < 2:
        return next(iter(matrices), None)
    name, values = " and ".join({m.name: None for m in matrices}), [m.values for m in matrices]
    if len({x.shape[0] for x in values}) > 1 or any(m.ids is not None for m in matrices):
        raise InputError(
            f"The features in {name} do not have the same rows; join them into one matrix, or "
            f"leave some out with {flag('ignore_files')}."
        )
    is_sparse = any(map(sp.issparse, values))
    return as_matrix(
        name, sp.hstack([*map(sp.csr_array, values)]) if is_sparse else np.hstack(values)
    )


def only_matrix(name: str, given: Mapping[str, Any]) -> Matrix:
    """Read the features from an archive that holds nothing else."""
    arrays = Arrays(name, given)
    x = arrays.get(key(*given) if len(given) == 1 else _FEATURES)
    if x is None:
        raise InputError(f"{name} holds {arrays}; save the features under the name x.")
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


def labels_of(
    name: str,
    y: Any,
    class_names: np.ndarray | None,
    options: FileOptions,
    reading: Reading,
    notes: list[str],
) -> Any:
    """Make a column of an array of classes, amounts, or flags with a column for each label."""
    y = np.atleast_1d(y.toarray() if sp.issparse(y) else y)
    if y.size != len(y):
        is_flags = y.ndim == 2 and y.dtype.kind in "biuf" and np.isin(y[y >= 0], (0, 1)).all()
        if not is_flags or (class_names is not None and len(class_names) != y.shape[1]):
            raise InputError(
                f"{name}: the labels have shape {y.shape}; give one value for each node, or a "
                "column of 0 and 1 for each class."
            )
        names = range(y.shape[1]) if class_names is None else class_names
        return labels_of_flags(np.where(y >= 0, y, np.nan), list(map(str, names)))
    if (y := y.ravel()).dtype.kind not in "iuf" or reading.task == "regression":
        return y
    known, values = y >= 0, np.unique(y[~np.isnan(y)])
    if class_names is None:
        # A single negative number among class numbers means no label, but -1 beside +1 is a class.
        is_marked = (values < 0).sum() == 1 and (values == values.round()).all()
        classes = [*(options.class_values or ()), *(reading.schema or {}).get("classes", ())]
        if not is_marked or [*values] == [-1, 1] or f"{values[0]:.0f}" in map(str, classes):
            return y
        notes.append(
            f"{name}: {values[0]:.0f} is read as no label; if it is a class, list it in "
            f"{flag('class_values')}."
        )
        return np.where(known, y, np.nan)
    if y[known].max(initial=0) >= len(class_names):
        raise InputError(f"{name}: label {y[known].max()} has no name; add it to class_names.")
    return np.where(known, class_names.astype(str)[np.where(known, y, 0).astype(int)], "")


def labels_of_flags(flags: np.ndarray, names: list[str]) -> pa.ChunkedArray:
    """Name each row's one class, or list its labels if rows have several. NaN is no label."""
    is_set = flags > 0
    counts, found = is_set.sum(1), pa.array(names).take(is_set.nonzero()[1])
    if counts.max(initial=0) <= 1:
        return pa.chunked_array(
            [found.take(pa.array(counts.cumsum() - 1, mask=counts == 0)).fill_null("")]
        )
    quoted = pc.binary_join_element_wise('"', found, '"', "")
    lists = pc.binary_join(pa.LargeListArray.from_arrays(np.r_[0, counts.cumsum()], quoted), ", ")
    cells = pc.binary_join_element_wise("[", lists, "]", "")
    return pa.chunked_array([pc.if_else(np.isnan(flags).any(1), "", cells)])


def split_arrays(arrays: Arrays, forms: str = _PART_FORMS) -> dict[str, np.ndarray]:
    """The mask or the node numbers of each part of the split that has an array."""
    names = {
        part: " ".join(forms.replace("{}", w) for w in usual) for part, usual in _PARTS.items()
    }
    return {part: array for part in names if (array := arrays.get(names[part])) is not None}


def part_table(name: str, part: str, array: Any) -> Table:
    """Make a table of a mask or a list of ids, which is one part of the split."""
    if array is None or array.ndim != 1:
        raise InputError(
            f"{name} must list the ids of the {part} nodes, or be their mask; correct it, or list "
            f"it in {flag('ignore_files')}."
        )
    return Table.of(name, [("id", array)], role=part)


def _add_masks(nodes: Table, arrays: Arrays, reading: Reading) -> int:
    """Add the masks of the chosen split as columns, and count the splits."""
    count, size = 1, len(nodes)
    forms = "{}_mask {}_masks" if is_early(reading.schema) else _PART_FORMS
    for part, masks in split_arrays(arrays, forms).items():
        is_mask = size in masks.shape and np.isin(masks, (0, 1)).all()
        if not is_mask:
            is_named = f"{part}_mask" in arrays or f"{part}_masks" in arrays
            if is_named or masks.dtype == bool or not np.isin(masks, np.arange(size)).all():
                raise InputError(
                    f"{nodes.name}: the {part} split must be a mask with true or false for each "
                    f"node, or a list of node numbers from 0 to {size - 1}."
                )
            masks = np.array([np.isin(np.arange(size), each) for each in np.atleast_2d(masks)])
        masks = np.atleast_2d(masks if masks.shape[-1] == size else masks.T)
        chosen = reading.split.pick(len(masks)) if len(masks) > 1 else 0
        nodes.columns[f"{part}_mask"] = pa.chunked_array([masks[chosen]])
        count = max(count, len(masks))
    return count
