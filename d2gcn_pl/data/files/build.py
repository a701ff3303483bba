"""Building a graph from the tables and matrices that were read, whatever their format."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files import ids as node_ids
from d2gcn_pl.data.files.edges import edge_columns
from d2gcn_pl.data.files.features import make_features
from d2gcn_pl.data.files.labels import MASKS, read_labels
from d2gcn_pl.data.files.links import EdgeList, find_target_nodes, read_links
from d2gcn_pl.data.files.names import key, keys
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions, flag
from d2gcn_pl.data.files.parts import Parts
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing
from d2gcn_pl.features.structural import Structure
from d2gcn_pl.graph import Adjacency, Graph, has_label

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
    edges = parts.edges
    tables = [table for table in (parts.nodes, edges) if table is not None]
    notes = [*parts.notes, *(note for table in tables for note in table.notes)]
    ends: list[str] = []
    weight = None
    if edges is not None:
        ends, weight = edge_columns(edges, options, parts.nodes is not None, notes)
        if not len(edges) and schema is None and needs_edges:
            hint = f" {NO_EDGES_HINT}" if parts.nodes else ""
            raise InputError(f"{edges.name} has no edges; add a row for each.{hint}")
    del tables  # so that the unsorted node table can be freed
    nodes, id_name = _node_table(parts, ends, options, notes)
    if schema is None:
        _check_named_columns(nodes, edges, options)
    nodes = node_ids.sort_by_id(nodes, id_name)
    parts.nodes, ids, cells = None, nodes.columns[id_name].combine_chunks(), Cells(nodes, options)
    listed = None
    if edges is not None and (len(edges) or needs_edges):
        numbers = node_ids.number_ends(edges, ends, ids, nodes.name)
        for end in ends:
            del edges.columns[end]
        pa.default_memory_pool().release_unused()
        listed = EdgeList(numbers, edges, weight, parts.directed)
    links = read_links(listed, cells, id_name, reading, notes)
    del listed
    _check_no_total(nodes, id_name, links.adjacency)

    split_name = _optional(nodes, "split_column", options, schema)
    reserved = {id_name, split_name, *MASKS.values()}
    names = [name for name in nodes.columns if name not in reserved]
    label = _label_column(nodes, names, options, schema)
    if label is None and schema is None:
        notes.append(f"Found no labels; to train, name their column with {flag('label_column')}.")
    labels = read_labels(cells, label, split_name, parts.num_splits, reading, notes)
    target_nodes = find_target_nodes(cells, has_label(labels.y), links.state, reading, notes)

    matrix = parts.matrix and node_ids.align(parts.matrix, nodes, ids, options, notes)
    parts.matrix, names = None, [name for name in names if name != label]
    structure = Structure(links.adjacency, ids)
    x, made = make_features(cells, names, matrix, structure, links.blocks, labels, schema, notes)
    if edges is None and made["structure"]:
        raise InputError(
            f"{nodes.name} has no edges to compute structural features from; add an edge list, or "
            f"give the table feature columns and leave {flag('structural')} unset."
        )
    roles = {"id": id_name, "label": label, "split": split_name}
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
    ).validated()


def _node_table(
    parts: Parts, ends: list[str], options: FileOptions, notes: list[str]
) -> tuple[Table, str]:
    """Return the node table and the name of its id column, making either if there is none."""
    if parts.nodes is None:
        assert parts.edges is not None
        return node_ids.nodes_of_edges(parts.edges, ends, parts.matrix), "id"
    if parts.edges is None and not node_ids.has_id_column(parts.nodes, options):
        return node_ids.with_row_numbers(parts.nodes, notes), "id"
    return parts.nodes, node_ids.id_column(parts.nodes, options)


def _check_named_columns(nodes: Table, edges: Table | None, options: FileOptions) -> None:
    for option in ("feature_columns", "categorical_columns"):
        for name in sorted(keys(getattr(options, option))):
            nodes.require(name, option)
    if edges is None:
        for name in sorted(keys(options.ignore_columns)):
            nodes.require(name, "ignore_columns")
    elif unknown := keys(options.ignore_columns) - {*nodes.columns, *edges.columns}:
        raise InputError(
            f"Neither {nodes.name} nor {edges.name} has a column {listing(sorted(unknown))}; "
            f"correct {flag('ignore_columns')}."
        )


def _check_no_total(nodes: Table, id_name: str, adjacency: Adjacency) -> None:
    """Refuse a spreadsheet's last row of totals, which would be mistaken for a node."""
    last = int(nodes.rows.argmax())
    name = key(nodes.columns[id_name][last].as_py()).rstrip(":")
    if name in ("total", "totals", "sum", "grand_total") and adjacency.degree[last] == 0:
        problem = "has no edges and looks like a row of totals; remove the row"
        nodes.refuse(id_name, nodes.rows == nodes.rows[last], problem)


def _optional(nodes: Table, option: str, options: FileOptions, schema: Schema | None) -> str | None:
    """Find the label or split column, which a graph that is only used for prediction may lack."""
    if schema is None:
        usable = set(nodes.columns) - keys(options.ignore_columns) - keys(options.feature_columns)
        found = nodes.find(option, options)
        return found if found in usable or getattr(options, option) else None
    name = getattr(options, option) or schema[option.removesuffix("_column")]
    return key(name) if name and key(name) in nodes.columns else None


def _label_column(
    nodes: Table, names: list[str], options: FileOptions, schema: Schema | None
) -> str | None:
    """Find the label column by its name.

    Failing that, it is the last column of a table with no header, or the only column beside the ids
    if its values repeat as classes do.
    """
    label = _optional(nodes, "label_column", options, schema)
    names = [name for name in names if name not in keys(options.ignore_columns)]
    if label or schema or not names or names[-1] in keys(options.feature_columns):
        return label
    if not nodes.has_header:
        return names[-1]
    is_classes = len(names) == 1 and 2 * pc.count_distinct(nodes.text(names[0])).as_py() <= len(
        nodes
    )
    return names[0] if is_classes else None
