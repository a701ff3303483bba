"""The feature matrix: the node table's columns, then a matrix's, then the structural ones."""

from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_pl.data.files.arrays import MAX_FEATURES
from d2gcn_pl.data.files.columns import encode, encode_numbers
from d2gcn_pl.data.files.coverage import check_coverage
from d2gcn_pl.data.files.names import keys, listing, natural
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.data.files.parts import Matrix
from d2gcn_pl.data.files.scaling import SPARSE_SHARE, Spec, fit_sparse, scale
from d2gcn_pl.data.files.structure import structural_features
from d2gcn_pl.data.matrices import SPARSE_MAX_DENSITY, SPARSE_MIN_WIDTH, from_scipy
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Adjacency


def make_features(
    cells: Cells,
    names: list[str],
    matrix: Matrix | None,
    adjacency: Adjacency,
    ids: pa.Array,
    schema: Spec | None,
    notes: list[str],
) -> tuple[Tensor, Spec]:
    """``x``, and the part of the schema that says how it was made."""
    made: Spec = {"matrix": None, "structure": None}
    made["columns"], blocks = _column_blocks(cells, names, schema, notes)
    if schema and schema["matrix"] and matrix is None:
        raise InputError(
            "The model was trained with a matrix or file of features, and this graph has none; "
            f"add it, or name it with {flag('features')}."
        )
    if matrix is not None and schema and not schema["matrix"]:
        notes.append(f"Left out the features in {matrix.name}, as the model was trained without.")
    elif matrix is not None:
        made["matrix"], more = _matrix_blocks(matrix, schema and schema["matrix"], notes)
        blocks += more
    wanted = not blocks if cells.options.structural is None else cells.options.structural
    if schema["structure"] if schema else wanted:
        made["structure"], more = structural_features(
            adjacency, ids, schema and schema["structure"]
        )
        notes.append("Features are made from the edges: degrees, and where random walks lead.")
        blocks += more
    if not blocks:
        raise InputError(f"The graph has no features; add some, or set {flag('structural')} true.")
    return _joined(blocks), made


def _column_blocks(
    cells: Cells, names: list[str], schema: Spec | None, notes: list[str]
) -> tuple[list[Spec], list[Any]]:
    table, options = cells.table, cells.options
    specs: dict[str, Any]
    if schema:
        specs = {spec["name"]: spec for spec in schema["columns"] if spec["kind"] != "left out"}
        if absent := [name for name in specs if name not in table.columns]:
            raise InputError(
                f"{table.name} lacks the columns {listing(absent)}, which the model was trained "
                "with; add them, or train again without them."
            )
    else:
        chosen = names if options.feature_columns is None else keys(options.feature_columns)
        if reserved := sorted(set(chosen) - set(names)):
            raise InputError(
                f"{table.name}: {listing(reserved)} cannot be a feature as well as the id, label "
                f"or split; take it out of {flag('feature_columns')}."
            )
        specs = dict.fromkeys(sorted(set(chosen) - keys(options.ignore_columns), key=natural))
    encoded = [encode(cells, name, spec, notes) for name, spec in specs.items()]
    left_out = [f"{spec['name']} ({spec['reason']})" for spec, blocks in encoded if not blocks]
    left_out += sorted(set(names) - set(specs), key=natural)
    if left_out:
        notes.append(f"{table.name}: made no features of {listing(left_out)}.")
    return [spec for spec, _ in encoded], [block for _, blocks in encoded for block in blocks]


def _matrix_blocks(matrix: Matrix, spec: Spec | None, notes: list[str]) -> tuple[Spec, list[Any]]:
    """Wide, sparse features are scaled as one block, and others a column at a time."""
    x = matrix.values
    if spec and x.shape[1] != spec["width"]:
        if not matrix.open_width:
            raise InputError(
                f"{matrix.name} has {x.shape[1]:,} features, but the model was trained with "
                f"{spec['width']:,}; give the same features, or train again."
            )
        if x.shape[1] > spec["width"]:
            notes.append(f"{matrix.name}: left out the new indices, from {spec['width']:,} up.")
        x.resize(x.shape[0], spec["width"])
    rows, width = x.shape
    filled = _rows_with_values(x)
    # In a narrow, dense matrix, a row of zeros is a value like any other. Without a recorded
    # share, only a matrix of nothing but zeros is refused.
    if spec and (sp.issparse(x) or width >= SPARSE_MIN_WIDTH):
        check_coverage(matrix.name, spec.get("filled", float(not filled)), filled, rows)
    made: Spec = {"width": width, "filled": filled / rows}
    as_block = sp.issparse(x) and width >= SPARSE_MIN_WIDTH and x.nnz <= SPARSE_SHARE * rows * width
    if "block" in spec if spec else as_block:
        x = sp.csr_array(x)
        _check_finite(matrix, x.data, np.isfinite(x.data))
        spec = spec or made | {"block": fit_sparse(x)}
        return spec, [scale(spec["block"], x).astype(np.float32)]
    x = x.tocsc() if sp.issparse(x) else x
    specs, blocks = [], []
    for i in range(width):
        values = (x[:, [i]].toarray()[:, 0] if sp.issparse(x) else x[:, i]).astype(np.float64)
        _check_finite(matrix, values, ~np.isinf(values))
        where = f"{matrix.name}, feature {i}"
        column, more = encode_numbers(where, values, spec["columns"][i] if spec else None)
        specs.append(column)
        blocks += more
    return made | {"columns": specs}, blocks


def _rows_with_values(x: Any) -> int:
    """A node that a file of features leaves out, or gives only new indices, has a row of zeros."""
    return int(np.count_nonzero(np.diff((x != 0).indptr) if sp.issparse(x) else x.any(axis=1)))


def _check_finite(matrix: Matrix, values: np.ndarray, valid: np.ndarray) -> None:
    if not valid.all():
        raise InputError(f"{matrix.name} holds {values[~valid][0]}; replace it with a number.")


def _joined(blocks: list[Any]) -> Tensor:
    """The blocks side by side: sparse if they are wide and mostly zero, and dense otherwise."""
    rows, width = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    if width > MAX_FEATURES:
        raise InputError(
            f"The graph would have {width:,} features, and the limit is {MAX_FEATURES:,}; "
            f"leave some out with {flag('ignore_columns')}."
        )
    filled = sum(b.count_nonzero() if sp.issparse(b) else np.count_nonzero(b) for b in blocks)
    if width < SPARSE_MIN_WIDTH or filled > SPARSE_MAX_DENSITY * rows * width:
        return torch.from_numpy(np.hstack([b.toarray() if sp.issparse(b) else b for b in blocks]))
    return from_scipy(sp.hstack([sp.csc_array(block) for block in blocks], format="csc"))
