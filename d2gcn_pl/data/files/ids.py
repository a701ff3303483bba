"""Mapping the user's ids to node numbers."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from d2gcn_pl.data.files.names import is_unnamed
from d2gcn_pl.data.files.options import FileOptions, flag
from d2gcn_pl.data.files.table import Table, as_text, is_empty
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.matrix import Matrix
from d2gcn_pl.features.notes import listing


def id_column(nodes: Table, options: FileOptions) -> str:
    """Find the id column by its name, or else take the first column that has no name."""
    if name := nodes.find("id_column", options):
        return name
    unnamed = [name for name in nodes.columns if is_unnamed(name) or not nodes.has_header]
    if not unnamed:
        raise InputError(
            f"{nodes.name} has no id column, only {listing(nodes.columns)}; "
            f"name it with {flag('id_column')}."
        )
    return unnamed[0]


def has_id_column(nodes: Table, options: FileOptions) -> bool:
    """Whether a table has an id column, which is optional when there are no edges."""
    if nodes.find("id_column", options):
        return True
    if nodes.has_header:
        return any(map(is_unnamed, nodes.columns))
    # With no header, a first column that has repeats or decimals is a feature.
    first = nodes.text(next(iter(nodes.columns)))
    has_decimals = pc.any(pc.match_substring_regex(first, r"^[-+]?\d*[.,]\d")).as_py()
    return len(first.unique()) == len(first) and not has_decimals


def with_row_numbers(nodes: Table, notes: list[str]) -> Table:
    """Add the column ``id``, which numbers the rows from 0."""
    notes.append(
        f"{nodes.name} has no id column, so its rows are numbered from 0; to use ids of your own, "
        f"name their column with {flag('id_column')}."
    )
    return replace(nodes, columns={"id": pa.chunked_array([np.arange(len(nodes))])} | nodes.columns)


def sort_by_id(nodes: Table, name: str) -> Table:
    """Sort the rows by their ids, and refuse empty or repeated ids.

    Ids are compared by length and then as text, which puts whole numbers in their usual order.
    """
    if not len(nodes):
        raise InputError(f"{nodes.name} has no nodes; add a row for each.")
    ids = nodes.text(name)
    if pc.any(empty := is_empty(ids)).as_py():
        nodes.refuse(name, empty, "is not an id; give the node one, or remove the row")
    keys = pa.table({"length": pc.binary_length(ids), "id": ids})
    order = pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]).to_numpy()
    nodes = replace(nodes, columns=nodes.columns | {name: ids}).take(order)
    ids = nodes.columns[name]
    if (repeats := pc.equal(ids[1:], ids[:-1]).to_numpy()).any():
        at = np.flatnonzero(repeats)
        earlier = nodes.rows[at[nodes.rows[at + 1].argmin()]]
        problem = f"is also the id in row {earlier}; keep one row for each node"
        nodes.refuse(name, np.r_[False, repeats], problem)
    return nodes


def nodes_of_edges(edges: Table, ends: list[str], matrix: Matrix | None) -> Table:
    """Make a node table for a graph that has none, from the ids in its features or edges."""
    if matrix is not None and matrix.ids is None:
        return Table.of(matrix.name, [("id", np.arange(matrix.values.shape[0]))])
    columns = [as_text(pa.chunked_array([edges.columns[end].unique()])) for end in ends]
    columns += [] if matrix is None else [matrix.ids]
    ids = pa.chunked_array([chunk for c in columns for chunk in c.chunks], pa.string()).unique()
    return Table.of(edges.name, [("id", ids.filter(pc.not_equal(ids, "")))])


def number_ends(edges: Table, ends: list[str], ids: pa.Array, nodes_name: str) -> np.ndarray:
    """Turn the ids in the columns ``ends`` into node numbers, of shape ``[2, E]``."""
    # Both ends are looked up in one call, because each call builds a hash table of all the ids.
    source, target = (edges.columns[end] for end in ends)
    if source.type == target.type and pa.types.is_integer(source.type):
        both = pa.chunked_array(source.chunks + target.chunks, source.type)
        distinct = pa.chunked_array([both.unique()])  # only these need to be turned into text
        numbers = _positions(as_text(distinct), ids)[_positions(both, distinct)]
    else:
        chunks = [chunk for end in ends for chunk in edges.text(end).chunks]
        numbers = _positions(pa.chunked_array(chunks, pa.string()), ids)
    numbers = numbers.reshape(2, len(edges))
    for row, end in zip(numbers, ends, strict=True):
        if (unknown := row < 0).any():
            edges.refuse(
                end,
                unknown,
                f"is not an id in {nodes_name}; add the node or remove the edge (ids are text, so "
                "007, 7 and 7.0 differ)",
            )
    return numbers


def _positions(values: pa.Array | pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The int32 position of each value in ``among``, or -1 if it is not there."""
    return np.require(pc.index_in(values, among).fill_null(-1).to_numpy(), requirements="W")


def align(
    matrix: Matrix, nodes: Table, ids: pa.Array, options: FileOptions, notes: list[str]
) -> Matrix:
    """Put the matrix's rows in the order of ``nodes``, which are sorted by id."""
    values = matrix.values
    if matrix.ids is None:
        return replace(matrix, values=values[_rows(matrix, nodes, ids, options, notes)])
    if len(matrix.ids) != values.shape[0]:
        raise _miscounted(matrix, len(matrix.ids))
    listed = Table.of(matrix.name, [("id", matrix.ids)])
    sort_by_id(listed, "id")  # which refuses repeats
    if not pc.all(known := pc.is_in(matrix.ids, ids)).as_py():
        problem = f"is not an id in {nodes.name}; add the node or remove its features"
        listed.refuse("id", pc.invert(known), problem)
    rows = _positions(ids, matrix.ids)
    if unlisted := np.count_nonzero(rows < 0):
        notes.append(f"{matrix.name} does not list {unlisted:,} nodes; they get zeros.")
        values = sp.vstack([values, sp.csr_array((1, values.shape[1]))], format="csr")
    return replace(matrix, values=values[rows])


def _rows(
    matrix: Matrix, nodes: Table, ids: pa.Array, options: FileOptions, notes: list[str]
) -> np.ndarray:
    """Find each node's row in a matrix that has no ids."""
    if matrix.values.shape[0] != len(ids):
        raise _miscounted(matrix, len(ids))
    by_id, by_row = np.arange(len(ids)), nodes.rows.argsort().argsort()
    counted = ids.equals(pa.array(by_id).cast(pa.string()))
    if options.features_order == "id":
        if not counted:
            raise InputError(
                f"The ids in {nodes.name} are not 0 to {len(ids) - 1}, so they cannot number the "
                f"rows of {matrix.name}; set {flag('features_order')} to row."
            )
        return by_id
    if counted and options.features_order is None and not np.array_equal(by_id, by_row):
        raise InputError(
            f"The rows of {matrix.name} could follow the ids or the rows of {nodes.name}; "
            f"set {flag('features_order')} to id or row."
        )
    notes.append(f"The rows of {matrix.name} follow those of {nodes.name}.")
    return by_row


def _miscounted(matrix: Matrix, count: int) -> InputError:
    return InputError(
        f"{matrix.name} has {matrix.values.shape[0]:,} rows of features for {count:,} nodes; "
        "give one for each node."
    )
