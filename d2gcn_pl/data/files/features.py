"""Assembling the feature matrix from the node table's columns, a matrix and structural features."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_pl.data.files.arrays import MAX_FEATURES
from d2gcn_pl.data.files.columns import TableColumn
from d2gcn_pl.data.files.labels import Labels
from d2gcn_pl.data.files.leaks import LeakFinder, is_second_id
from d2gcn_pl.data.files.names import keys, natural
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import flag
from d2gcn_pl.data.matrices import SPARSE_MAX_DENSITY, from_scipy
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import SPARSE_MIN_WIDTH, Block, ColumnEncoder, State
from d2gcn_pl.features.columns import LeftOut, fit_column, restore_column
from d2gcn_pl.features.matrix import Matrix, MatrixEncoder
from d2gcn_pl.features.notes import listing
from d2gcn_pl.features.numbers import SharedGaps
from d2gcn_pl.features.structural import StructuralEncoder, Structure
from d2gcn_pl.features.time import Time


def make_features(
    cells: Cells,
    names: list[str],
    matrix: Matrix | None,
    structure: Structure,
    of_edges: list[Block],
    labels: Labels,
    schema: State | None,
    notes: list[str],
) -> tuple[Tensor, State]:
    """Return ``x`` and its encoders' states. They are fitted unless ``schema`` holds them."""
    states: State = {"matrix": None, "structure": None}
    states["columns"], blocks = _encode_columns(cells, names, labels, schema, notes)
    if schema and schema["matrix"] and matrix is None:
        raise InputError(
            "The model was trained with a matrix or file of features, and this graph has none; "
            f"add it, or name it with {flag('features')}."
        )
    if matrix is not None and schema and not schema["matrix"]:
        notes.append(f"Left out the features in {matrix.name}, as the model was trained without.")
    elif matrix is not None:
        encoder = MatrixEncoder(schema["matrix"]) if schema else MatrixEncoder.fit(matrix, notes)
        states["matrix"] = encoder.state
        blocks += encoder.transform(matrix, notes)
    wants_structure = not blocks if cells.options.structural is None else cells.options.structural
    if schema["structure"] if schema else wants_structure:
        state = schema["structure"] if schema else StructuralEncoder.fit(structure, notes).state
        states["structure"] = state
        blocks += StructuralEncoder(state).transform(structure, notes)
    blocks += of_edges
    if not blocks:
        raise InputError(f"The graph has no features; add some, or set {flag('structural')} true.")
    return _join(blocks), states


def _encode_columns(
    cells: Cells, names: list[str], labels: Labels, schema: State | None, notes: list[str]
) -> tuple[list[State], list[Block]]:
    named = _named_columns(cells, schema)
    if labels.split_by not in named:
        names = [name for name in names if name != labels.split_by]
    chosen = _trained_columns(cells, schema) if schema else _chosen_columns(cells, names)
    leaks, gaps = LeakFinder(labels, len(chosen)), SharedGaps()
    states, blocks, left_out, suspects = [], [], [], []
    for name, state in chosen.items():
        column = TableColumn(cells, name, state["reads"] if state else None)
        if state is None:
            encoder = fit_column(column, notes)
            if name not in named and (reason := _suspicion(column, encoder, leaks, notes)):
                encoder = LeftOut.because(reason)
                suspects.append(name)
            state = {"name": name, "reads": column.holds} | gaps.marked_once(encoder.state, column)
        states.append(state)
        blocks += restore_column(state).transform(column, notes)
        if LeftOut.owns(state):
            left_out.append(f"{name} ({state['reason']})")
    if left_out := left_out + sorted(set(names) - set(chosen), key=natural):
        notes.append(f"{cells.table.name}: made no features of {listing(left_out)}.")
    if suspects:
        notes[-1] += f" To use {listing(suspects)} anyway, set {flag('keep_columns')}."
    return states, blocks


def _named_columns(cells: Cells, schema: State | None) -> set[str]:
    """The columns that the user named as features, which are used whatever they look like."""
    named = set()
    for option in ("feature_columns", "keep_columns", "categorical_columns", "text_columns"):
        named |= keys(getattr(cells.options, option))
    for name in () if schema else sorted(keys(cells.options.text_columns)):
        cells.table.require(name, "text_columns")
    return named


def _suspicion(
    column: TableColumn, encoder: ColumnEncoder, leaks: LeakFinder, notes: list[str]
) -> str | None:
    """Why a column that could be encoded should be no feature, if there is a reason."""
    if isinstance(encoder, LeftOut):
        return None
    if not isinstance(encoder, Time) and is_second_id(column):
        return "a second id"
    return "gives the label away" if leaks.gives_label_away(column, notes) else None


def _trained_columns(cells: Cells, schema: State) -> dict[str, State | None]:
    """The columns that the model was trained with, each with its encoder's state."""
    states = {state["name"]: state for state in schema["columns"] if not LeftOut.owns(state)}
    if absent := [name for name in states if name not in cells.table.columns]:
        raise InputError(
            f"{cells.table.name} lacks the columns {listing(absent)}, which the model was trained "
            "with; add them, or train again without them."
        )
    return states


def _chosen_columns(cells: Cells, names: list[str]) -> dict[str, State | None]:
    """The columns among ``names`` that the options select, none of which has a state yet."""
    options = cells.options
    chosen = set(names) if options.feature_columns is None else keys(options.feature_columns)
    if reserved := sorted(chosen - set(names)):
        raise InputError(
            f"{cells.table.name}: {listing(reserved)} cannot be a feature as well as the id, label "
            f"or split; take it out of {flag('feature_columns')}."
        )
    return dict.fromkeys(sorted(chosen - keys(options.ignore_columns), key=natural))


def _join(blocks: list[Block]) -> Tensor:
    """Put the blocks side by side. The result is sparse if it is wide and mostly zero."""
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
