"""Making one node table and one edge table of all the tables that were read."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files import evidence, joins
from d2gcn_pl.data.files import ids as node_ids
from d2gcn_pl.data.files.edges import end_candidates
from d2gcn_pl.data.files.evidence import Values, share
from d2gcn_pl.data.files.merge import NodeTypes, merge_edges
from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions, flag, is_early
from d2gcn_pl.data.files.parts import Parts
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.files.unnamed import ask_about_arrays, is_to_be_joined, with_roles
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.matrix import Matrix
from d2gcn_pl.features.notes import listing

# The tables that describe nodes. The first that has ids lists the nodes, and the rest are joined.
_NODE_ROLES = ["nodes", "features", "labels", "split", "other"]


@dataclass
class Tables:
    """The nodes and the edges, with the names of the columns that tie them together."""

    nodes: Table
    id_name: str
    edges: Table | None = None
    ends: list[str] = field(default_factory=list)
    weight: str | None = None
    label_hints: list[str] = field(default_factory=list)  # the columns of a file of labels
    is_merged: bool = False  # whether the column ``type`` says which table a node came from


def assemble(parts: Parts, options: FileOptions, reading: Reading, notes: list[str]) -> Tables:
    """Find how the tables of ``parts`` fit together, and take them out of it."""
    schema = reading.schema
    given = {"nodes": parts.nodes, "edges": parts.edges}
    tables = [replace(table, role=role) for role, table in given.items() if table is not None]
    tables += parts.tables
    parts.nodes, parts.edges, parts.tables = None, None, []
    notes += [note for table in tables for note in table.notes]
    if "multilabel" in (reading.task, (schema or {}).get("task")):
        tables = list(map(joins.with_grouped_labels, tables))
    tables = with_roles(joins.stack_splits(tables), options)
    lists = [table for table in tables if table.role == "edges"]
    if is_early(schema):
        lists = [replace(table, spans=None) for table in lists]
    if reading.needs_edges and not lists:
        raise InputError(
            f"Cannot tell which of {listing(table.name for table in tables)} holds the edges; name "
            f"it with {flag('edges')}. {NO_EDGES_HINT}"
        )
    if reading.needs_edges and schema is None and not any(map(len, lists)):
        hint = f" {NO_EDGES_HINT}" * (len(tables) > len(lists))
        raise InputError(f"{lists[0].name} has no edges; add a row for each.{hint}")
    tables.sort(key=lambda table: -len(table) * (table.role != "nodes"))
    tables = [table for role in _NODE_ROLES for table in tables if table.role == role]
    used = [column for table in lists for column in _ids_in(table, options)]

    types = None
    nodes: Table | None
    if len(typed := [table for table in tables if table.role == "nodes"]) > 1:
        types = NodeTypes(typed, used, options)
        _check_has_ids(parts.matrix, types)
        nodes, id_name, tables = types.merged(), "id", tables[len(typed) :]
    else:
        nodes, id_name = _take_node_table(
            tables, lists, used, parts.matrix, options, reading, notes
        )
    hints = []
    if nodes is not None and nodes.role == "labels":
        hints = [name for name in nodes.columns if name != id_name]
    # A file of labels need not list every node, unless a matrix has a row for each of its own.
    has_rows = parts.matrix is not None and parts.matrix.ids is None
    is_open = nodes is None or (_is_only_labels(nodes) and not has_rows)

    ends: list[str] = []
    edges, weight = None, None
    if lists:
        ids = None if nodes is None or is_open else nodes.columns[id_name]
        edges, ends, weight = merge_edges(lists, types, ids, options, schema, notes)
        if nodes is not None:
            edges = _with_ids_for_rows(edges, ends, nodes, id_name, options, notes)
    del lists, used
    named = [edges.columns[end] for end in ends if edges]
    if edges is not None and edges.spans is not None:
        named.append(evidence.counted(edges.spans) if isinstance(edges.spans, int) else edges.spans)
    if nodes is not None and is_open and named:
        _check_overlap(nodes, id_name, edges, named, options)
    if parts.matrix is not None and parts.matrix.ids is not None:
        named.append(parts.matrix.ids)
    if nodes is None:
        assert edges is not None
        nodes = Table.of(edges.name, [(id_name, node_ids.distinct_ids(named))])
    elif named and (is_open or options.unlisted_ids == "add"):
        nodes = joins.with_nodes(nodes, id_name, named, notes)

    for table in tables:
        if table.role in ("labels", "other") and joins.is_legend(table, nodes):
            notes.append(f"Did not use {table.name}, which only names the classes.")
            continue
        ids = types.all_ids if types else nodes.columns[id_name]
        own_id = joins.find_key(table, id_name, ids, options)
        if table.role == "other" and not is_to_be_joined(table, own_id, nodes, ids, schema, notes):
            continue
        if types and own_id:
            table = types.resolved(table, own_id)
        if own_id and (options.unlisted_ids == "add" or (is_open and table.role == "labels")):
            nodes = joins.with_nodes(nodes, id_name, [table.columns[own_id]], notes)
        nodes = joins.join(nodes, id_name, table, own_id, options, notes)
        if table.role == "labels":
            hints += nodes.joined[-1].columns
    if edges is not None and options.unlisted_ids == "drop":
        edges = _between_listed(edges, ends, nodes.text(id_name), notes)
    if schema is None:
        ask_about_arrays(parts.unread, len(nodes), len(edges or ()))
    return Tables(nodes, id_name, edges, ends, weight, hints, types is not None)


def _ids_in(edges: Table, options: FileOptions) -> list[Values]:
    """The columns of an edge list that may hold ids. The row numbers of a matrix are none."""
    if not len(edges) or isinstance(edges.spans, int):
        return []
    return [edges.columns[name] for name in end_candidates(edges, options)]


def _take_node_table(
    tables: list[Table],
    lists: list[Table],
    ends: list[Values],
    matrix: Matrix | None,
    options: FileOptions,
    reading: Reading,
    notes: list[str],
) -> tuple[Table | None, str]:
    """Take the table that lists the nodes out of ``tables``, and name its id column."""
    rows = matrix.values.shape[0] if matrix is not None and matrix.ids is None else None
    trained = reading.schema["id"] if reading.schema and not options.id_column else None
    first = None  # the first table that has no ids, and so a row for each node
    for at, table in enumerate(tables):
        if table.role == "other" or (table.role != "nodes" and rows not in (None, len(table))):
            continue
        if trained in table.columns:
            name = trained
        elif ends:
            name = node_ids.find_id(table, ends, options)
        else:
            name = node_ids.lone_id(table, options)
        if name and not table.has_header and table.role == "features" and len(tables) > 1:
            columns = {name: table.columns[name]} | joins.named_columns(table, name)
            table = replace(table, columns=columns, has_header=True)
        if not name and table.role == "nodes":
            return node_ids.with_row_numbers(tables.pop(at), ends[:2], notes), "id"
        if name and table.role != "split":
            del tables[at]
            return table, name
        if not name and first is None:
            first, rows = table, len(table)
    if matrix is not None and matrix.ids is None:
        return Table.of(
            matrix.name, [("id", np.arange(matrix.values.shape[0]))], role="nodes"
        ), "id"
    if first is not None:
        numbered = node_ids.with_row_numbers(replace(first, columns={}), ends[:2], notes)
        return replace(numbered, role="nodes", has_header=True), "id"
    if not lists:
        raise InputError(f"Found no table of nodes; name it with {flag('nodes')}.")
    return None, "id"


def _is_only_labels(table: Table) -> bool:
    return table.role == "labels" and len(table.columns.keys() - {"split"}) <= 2


def _check_has_ids(matrix: Matrix | None, types: NodeTypes) -> None:
    if matrix is not None and (matrix.ids is None or types.overlap):
        raise InputError(
            f"Cannot tell which type of node each row of {matrix.name} describes; put the features "
            "in the table of their type."
        )


def _check_overlap(
    labels: Table, id_name: str, edges: Table | None, named: list[Values], options: FileOptions
) -> None:
    """Refuse labels whose ids are not the edges' ids, as every node would then be added twice."""
    assert edges is not None
    ids, reached = labels.text(id_name), node_ids.distinct_ids(named)
    node_ids.check_same_start(edges.name, named, labels.name, ids)
    alone = node_ids.positions(ids, reached.combine_chunks()) < 0
    is_shifted = alone.sum() == 1 and ids.filter(alone)[0].as_py() == "0"
    is_shifted = is_shifted and evidence.whole_range([reached]) == (1, len(reached))
    if is_shifted and len(ids) <= len(reached) and not options.unlisted_ids:
        raise InputError(
            f"{edges.name} counts the nodes from 1, but {labels.name} seems to count from 0; make "
            f"them agree or, if node 0 just has no edges, set {flag('unlisted_ids')} to add."
        )
    if len(edges) and len(labels) and max(share(ids, reached), share(reached, ids)) < 0.5:
        problem = f"is in no edge of {edges.name}, nor are most others; spell ids alike in both"
        labels.refuse(id_name, alone, problem)


def _with_ids_for_rows(
    edges: Table,
    ends: list[str],
    nodes: Table,
    id_name: str,
    options: FileOptions,
    notes: list[str],
) -> Table:
    """Replace the ends by ids, if they are row numbers, as those of an adjacency matrix are."""
    count, columns = edges.spans, [edges.columns[end] for end in ends]
    if isinstance(count, int) and count != len(nodes) and _is_only_labels(nodes):
        return edges
    if not isinstance(count, int):
        if options.features_order != "row" or share(columns[0], nodes.columns[id_name]):
            return edges
        low, high = evidence.whole_range(columns) or (-1, -1)
        if not 0 <= low <= high < (count := len(nodes)):
            return edges
    ids = nodes.text(id_name)
    ids = ids.take(node_ids.row_order(edges.name, count, nodes, ids, options, notes).argsort())
    named = {end: ids.take(edges.columns[end].cast(pa.int64())) for end in ends}
    return replace(edges, columns=edges.columns | named, spans=None)


def _between_listed(edges: Table, ends: list[str], ids: Values, notes: list[str]) -> Table:
    kept = pc.and_(*(pc.is_in(edges.text(end), ids.combine_chunks()) for end in ends)).to_numpy()
    notes.append(f"Left out {np.count_nonzero(~kept):,} edges to ids that are not listed.")
    return edges.take(np.flatnonzero(kept))
