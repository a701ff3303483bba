"""Building a graph from the tables and matrices that were read, whatever their format."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from d2gcn_pl.data.files import ids as node_ids
from d2gcn_pl.data.files.answers import add_answers
from d2gcn_pl.data.files.assemble import assemble
from d2gcn_pl.data.files.edges import ends_by_order
from d2gcn_pl.data.files.features import make_features
from d2gcn_pl.data.files.labels import read_labels
from d2gcn_pl.data.files.links import EdgeList, read_links
from d2gcn_pl.data.files.names import key, keys
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import IGNORED_FILES, NO_LABEL, FileOptions, flag
from d2gcn_pl.data.files.parts import Parts
from d2gcn_pl.data.files.roles import find_roles
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.files.types import find_target_nodes
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing
from d2gcn_pl.features.structural import Structure
from d2gcn_pl.graph import DIRECTED, Adjacency, Graph, has_label

SCHEMA_VERSION = 1
Schema = dict[str, Any]


def build_graph(parts: Parts, options: FileOptions, reading: Reading) -> Graph:
    """Build a graph, fitting its features and classes unless the reading's schema describes them.

    To save memory, the tables in ``parts`` are emptied or dropped as soon as they have been used.
    """
    schema, needs_edges = reading.schema, reading.needs_edges
    if schema is not None and schema.get("version") != SCHEMA_VERSION:
        raise InputError(
            "The model was not trained on files or tables by this version of the program, so its "
            "features cannot be matched to this graph's columns; train again on these files."
        )
    notes = list(parts.notes)
    tables = assemble(parts, options, reading, notes)
    nodes, id_name, edges, ends = tables.nodes, tables.id_name, tables.edges, tables.ends
    options = _with_pieces(options, [nodes, *([edges] if edges else [])])
    if schema is None:
        _check_named_columns(nodes, edges, options)
    nodes = tables.nodes = node_ids.sort_by_id(nodes, id_name)  # frees the unsorted table
    ids, cells = nodes.columns[id_name].combine_chunks(), Cells(nodes, options)
    listed, end_names = None, {}
    if edges is not None and (len(edges) or needs_edges):
        numbers = node_ids.number_ends(edges, ends, ids, nodes.name)
        end_names = ends_by_order(edges, ends)
        for end in ends:
            del edges.columns[end]
        pa.default_memory_pool().release_unused()
        directed = edges.directed if parts.directed is None else parts.directed
        listed = EdgeList(numbers, edges, tables.weight, directed)
    label, split_name, names = find_roles(cells, tables, schema, bool(parts.answers), notes)
    if parts.answers:
        label = add_answers(cells, ids, parts.answers, label, split_name, notes)
    cells = replace(cells, options=replace(options, label_column=label or NO_LABEL))
    labels = read_labels(cells, label, split_name, parts.num_splits, reading, notes)
    links = read_links(listed, cells, id_name, label, labels, reading, notes)
    del listed
    _check_no_total(nodes, id_name, links.adjacency)
    target_nodes = find_target_nodes(cells, has_label(labels.y), links.state, reading, notes)

    matrix = parts.matrix and node_ids.align(parts.matrix, nodes, ids, options, notes)
    parts.matrix = None
    structure = Structure(links.adjacency, ids)
    x, made = make_features(cells, names, matrix, structure, links.blocks, labels, schema, notes)
    if edges is None and made["structure"]:
        raise InputError(
            f"{nodes.name} has no edges to compute structural features from; add an edge list, or "
            f"give the table feature columns and leave {flag('structural')} unset."
        )
    roles: Schema = {"id": id_name, "label": label, "split": split_name}
    roles[IGNORED_FILES] = options.listed("ignore_files")
    if links.state.get(DIRECTED):
        roles |= end_names
    schema = schema or {"version": SCHEMA_VERSION, **roles, **labels.state, **links.state, **made}
    return Graph(
        links.adjacency,
        x,
        labels.y,
        labels.splits,
        labels.names,
        ids,
        schema,
        notes,
        labels.task,
        links.relations,
        target_nodes,
        links.originals,
    ).validated()


def _with_pieces(options: FileOptions, tables: list[Table]) -> FileOptions:
    """Let the name of a column of vectors stand for the columns that it became."""

    def pieces(name: str) -> list[str]:
        is_whole = any(name in table.columns for table in tables)
        return [name] if is_whole else [p for t in tables for p in t.pieces(name)] or [name]

    listed: dict[str, Any] = {
        option: [piece for name in names for piece in pieces(key(name))]
        for option in ("feature_columns", "keep_columns", "ignore_columns")
        if (names := getattr(options, option))
    }
    return replace(options, **listed)


def _check_named_columns(nodes: Table, edges: Table | None, options: FileOptions) -> None:
    for name in sorted(keys(options.feature_columns)):
        nodes.require(name, "feature_columns")
    for option in ("categorical_columns", "keep_columns", "ignore_columns"):
        names = keys(getattr(options, option))
        if edges is None:
            for name in sorted(names):
                nodes.require(name, option)
        elif unknown := names - {*nodes.columns, *edges.columns}:
            raise InputError(
                f"Neither {nodes.name} nor {edges.name} has a column {listing(sorted(unknown))}; "
                f"correct {flag(option)}."
            )


def _check_no_total(nodes: Table, id_name: str, adjacency: Adjacency) -> None:
    """Refuse a spreadsheet's last row of totals, which would be mistaken for a node."""
    last = int(nodes.rows.argmax())
    name = key(nodes.columns[id_name][last].as_py()).rstrip(":")
    if name in ("total", "totals", "sum", "grand_total") and adjacency.degree[last] == 0:
        problem = "has no edges and looks like a row of totals; remove the row"
        nodes.refuse(id_name, nodes.rows == nodes.rows[last], problem)
