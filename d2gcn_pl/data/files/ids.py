"""Finding the user's ids, and mapping them to node numbers."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from d2gcn_pl.data.files import evidence
from d2gcn_pl.data.files.evidence import Values, share
from d2gcn_pl.data.files.names import is_unnamed, stem, usual_names, words
from d2gcn_pl.data.files.options import FileOptions, flag
from d2gcn_pl.data.files.table import Table, as_text, is_empty
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.matrix import Matrix
from d2gcn_pl.features.notes import listing

_FEW_EDGES = 10


def nouns(name: str) -> list[str]:
    """The things that a name speaks of, so that ``users``, ``user_id`` and ``userid`` agree."""
    roots = (re.sub(r"[es]*(ids?)?$", "", word).replace("y", "i") for word in words(name))
    return [root for root in roots if root not in ("", "nod", "edg")]


def usual_id(nodes: Table, options: FileOptions) -> str | None:
    """The column whose name or place says that it holds the ids, as ``user_id`` in ``users``."""
    if name := nodes.find("id_column", options):
        return name
    if not nodes.has_header:
        return next(iter(nodes.columns), None)
    own = set(nouns(stem(nodes.name)))
    return next((n for n in nodes.columns if n.endswith("id") and own & {*nouns(n)}), None)


def likely_ids(nodes: Table, options: FileOptions) -> list[str]:
    """First guesses at the id column, for use before there are edges to check them against."""
    if name := usual_id(nodes, options):
        return [name]
    names = sorted([*nodes.columns][:2], key=is_unnamed)
    return [name for name in names if evidence.could_be_ids(nodes.columns[name])]


def find_id(nodes: Table, ends: list[Values], options: FileOptions) -> str | None:
    """Find the column whose values the edges use. ``ends`` are the columns that may be theirs."""

    def fit(name: str) -> float:
        return sum(sorted(share(end, nodes.columns[name]) for end in ends)[-2:]) / 2

    usual = usual_id(nodes, options)
    if usual and options.id_column:
        return usual
    names = [*nodes.columns][: evidence.MANY_COLUMNS]
    if usual and (own := fit(usual)) > 0.9:
        # Only a column that fits better, or as well and has an id's name too, is a rival.
        named = usual_names("id_column")
        rivals = [
            name
            for name in names
            if name != usual and (own < 1 or name in named) and not is_unnamed(name)
            if evidence.could_be_ids(nodes.columns[name])
            and (fit(name), name in named) > (own, False)
        ]
        return _only(nodes, [usual, *rivals])
    fits = {name: fit(name) for name in names if evidence.could_be_ids(nodes.columns[name])}
    best = [name for name in fits if fits[name] == max(fits.values()) >= 0.5]
    if usual and (not best or fit(usual) >= fits[best[0]]):
        is_feature = not nodes.has_header and usual not in fits and fit(usual) < 0.5
        return None if is_feature else usual
    return _only(nodes, sorted(best, key=is_unnamed)) or next(filter(is_unnamed, names), None)


def _only(nodes: Table, names: list[str]) -> str | None:
    """The first of the columns that could be the ids. The others must be copies of it."""
    if not all(nodes.text(name).equals(nodes.text(names[0])) for name in names[1:]):
        raise InputError(
            f"{nodes.name}: the edges could refer to any of the columns {listing(names)}; name the "
            f"ids with {flag('id_column')}."
        )
    return next(iter(names), None)


def lone_id(nodes: Table, options: FileOptions) -> str | None:
    """Find the id column of a table with no edges, which need not have one."""
    if nodes.has_header:
        return nodes.find("id_column", options) or next(filter(is_unnamed, nodes.columns), None)
    name = usual_id(nodes, options)
    return (
        name if name and (options.id_column or evidence.could_be_ids(nodes.columns[name])) else None
    )


def with_row_numbers(nodes: Table, ends: list[Values], notes: list[str]) -> Table:
    """Add the column ``id``, which numbers the rows as the edges' ``ends`` do, or else from 0."""
    low, high = (evidence.whole_range(ends) or (-1, -1)) if ends else (0, 0)
    first = int(low > 0 and high == len(nodes))
    if nodes.has_header and nodes.role == "nodes" and not (first or low == 0 <= high < len(nodes)):
        raise InputError(
            f"{nodes.name} has no id column, only {listing(nodes.columns)}; "
            f"name it with {flag('id_column')}."
        )
    notes.append(
        f"{nodes.name} has no id column, so its rows are numbered from {first}; to use ids of your "
        f"own, name their column with {flag('id_column')}."
    )
    return replace(nodes, columns={"id": evidence.counted(len(nodes), first)} | nodes.columns)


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
        if nodes.role == "labels":
            problem += ", or set --data.task multilabel if a node has a row for each of its labels"
        elif "type" in nodes.columns:
            problem += ", or give each type a table if each numbers its own nodes"
        nodes.refuse(name, np.r_[False, repeats], problem)
    return nodes


def check_ids(table: Table, name: str) -> None:
    """Refuse empty or repeated ids."""
    sort_by_id(replace(table, columns={name: table.columns[name]}), name)


def distinct_ids(columns: list[Values]) -> Values:
    """Each id that occurs in the columns, once, as text."""
    ids = evidence.joined([pa.chunked_array([column.unique()]) for column in columns]).unique()
    return pa.chunked_array([ids.filter(pc.not_equal(ids, ""))])


def number_ends(edges: Table, ends: list[str], ids: pa.Array, nodes_name: str) -> np.ndarray:
    """Turn the ids in the columns ``ends`` into node numbers, of shape ``[2, E]``."""
    # Both ends are looked up in one call, because each call builds a hash table of all the ids.
    source, target = (edges.columns[end] for end in ends)
    if source.type == target.type and pa.types.is_integer(source.type):
        both = pa.chunked_array(source.chunks + target.chunks, source.type)
        distinct = pa.chunked_array([both.unique()])  # only these need to be turned into text
        numbers = positions(as_text(distinct), ids)[positions(both, distinct)]
    else:
        numbers = _look_up(evidence.joined([edges.text(end) for end in ends]), ids)
    numbers = numbers.reshape(2, len(edges))
    for row, end in zip(numbers, ends, strict=True):
        if (unknown := row < 0).any():
            check_same_start(edges.name, [source, target], nodes_name, pa.chunked_array([ids]))
            if unknown.mean() > 0.9 and len(edges) > _FEW_EDGES:
                problem = f"is not an id in {nodes_name}, nor are most others; spell the ids alike"
                edges.refuse(
                    end, unknown, f"{problem}, or name their column with {flag('id_column')}"
                )
            edges.refuse(end, unknown, unlisted(nodes_name, "edges"))
    return numbers


def _look_up(text: Values, ids: pa.Array) -> np.ndarray:
    """Like :func:`positions`. If the ids count up, parsing is several times faster than hashing."""
    with suppress(pa.ArrowInvalid):
        if len(text) and evidence.is_counter(pa.chunked_array([ids])):
            numbers, first = text.cast(pa.int32()).to_numpy(), int(ids[0].as_py())
            digits = sum(np.count_nonzero(numbers >= 10**power) for power in range(1, 10))
            is_plain = pc.sum(pc.binary_length(text)).as_py() == len(text) + digits  # unlike 007
            if is_plain and first <= numbers.min() and numbers.max() < first + len(ids):
                return numbers - first
    return positions(text, ids)


def unlisted(nodes_name: str, what: str) -> str:
    """What to say of an id that the node table does not list."""
    return (
        f"is not an id in {nodes_name} (ids are text, so 007, 7 and 7.0 differ); correct it, or "
        f"set {flag('unlisted_ids')} to drop such {what} or to add their nodes"
    )


def check_same_start(name: str, used: list[Values], nodes_name: str, ids: Values) -> None:
    """Refuse numbers that count the nodes from 1 while their ids count from 0, or the reverse."""
    if not (span := evidence.whole_range(used)):
        return
    count, listed = len(ids), evidence.whole_range([ids])
    if listed == (0, count - 1) and span[0] > 0 and span[1] == count:
        first, remedy = 1, "subtract 1 from"
    elif listed == (1, count) and span[0] == 0 and span[1] < count:
        first, remedy = 0, "add 1 to"
    elif not listed and span[0] == 0 and span[1] < count and not share(used[0], ids):
        raise InputError(
            f"{name} numbers the nodes from 0, but {nodes_name} has other ids; if the numbers are "
            f"its rows, set {flag('features_order')} to row."
        )
    else:
        return
    raise InputError(
        f"{name} counts the nodes from {first}, as its ids run from {span[0]} to {span[1]:,}, but "
        f"the {count:,} nodes of {nodes_name} count from {1 - first}; {remedy} those ids."
    )


def positions(values: pa.Array | Values, among: pa.Array | Values) -> np.ndarray:
    """The int32 position of each value in ``among``, or -1 if it is not there."""
    return np.require(pc.index_in(values, among).fill_null(-1).to_numpy(), requirements="W")


def align(
    matrix: Matrix, nodes: Table, ids: pa.Array, options: FileOptions, notes: list[str]
) -> Matrix:
    """Put the matrix's rows in the order of ``nodes``, which are sorted by id."""
    values = matrix.values
    if matrix.ids is None:
        rows = row_order(matrix.name, values.shape[0], nodes, ids, options, notes, (0,))
        return replace(matrix, values=values[rows])
    if len(matrix.ids) != values.shape[0]:
        raise _miscounted(matrix.name, values.shape[0], len(matrix.ids))
    listed = Table.of(matrix.name, [("id", matrix.ids)])
    check_ids(listed, "id")
    if options.unlisted_ids != "drop" and not pc.all(known := pc.is_in(matrix.ids, ids)).as_py():
        listed.refuse("id", pc.invert(known), unlisted(nodes.name, "features"))
    rows = positions(ids, matrix.ids)
    if absent := np.count_nonzero(rows < 0):
        notes.append(f"{matrix.name} does not list {absent:,} nodes; they get zeros.")
        values = sp.vstack([sp.csr_array(values), sp.csr_array((1, values.shape[1]))], format="csr")
    return replace(matrix, values=values[rows])


def row_order(
    name: str,
    count: int,
    nodes: Table,
    ids: pa.Array | Values,
    options: FileOptions,
    notes: list[str],
    starts: tuple[int, ...] = (0, 1),
) -> np.ndarray:
    """Find each node's row among the ``count`` rows of a matrix or a table that has no ids.

    The rows follow those of ``nodes``, or the ids if these count from one of ``starts``.
    """
    if count != len(ids):
        raise _miscounted(name, count, len(ids))
    by_row, span = np.argsort(nodes.rows).argsort(), evidence.whole_range([ids])
    is_counted = span is not None and span[1] - span[0] == count - 1
    by_id = ids.cast(pa.int64()).to_numpy() - span[0] if span and is_counted else None
    if options.features_order == "id":
        if by_id is None:
            raise InputError(
                f"The ids in {nodes.name} are not 0 to {count - 1}, so they cannot number the "
                f"rows of {name}; set {flag('features_order')} to row."
            )
        return by_id
    if np.any(np.diff(np.sort(nodes.rows)) == 0):  # the nodes come from several tables
        raise InputError(
            f"The rows of {name} have no order to follow, as the nodes are in {nodes.name}; give "
            f"them ids or, if row i is the node with id i, set {flag('features_order')} to id."
        )
    is_open = span and span[0] in starts and by_id is not None and not options.features_order
    if is_open and np.any(by_id != by_row):
        raise InputError(
            f"The rows of {name} could follow the ids or the rows of {nodes.name}; "
            f"set {flag('features_order')} to id or row."
        )
    notes.append(f"The rows of {name} follow those of {nodes.name}.")
    return by_row


def _miscounted(name: str, rows: int, count: int) -> InputError:
    return InputError(f"{name} has {rows:,} rows for {count:,} nodes; give one for each node.")
