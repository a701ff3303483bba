"""Finding a use for tables and arrays whose names give them none, or asking for one."""

import re
from dataclasses import replace
from typing import Any

from d2gcn_pl.data.files import evidence
from d2gcn_pl.data.files.edges import ENDS, end_candidates, is_edge_list
from d2gcn_pl.data.files.evidence import Values, share
from d2gcn_pl.data.files.ids import likely_ids, nouns
from d2gcn_pl.data.files.merge import aliases
from d2gcn_pl.data.files.names import plain, usual_names
from d2gcn_pl.data.files.options import FileOptions, flag
from d2gcn_pl.data.files.shapes import with_numbered_header
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State


def with_roles(tables: list[Table], options: FileOptions) -> list[Table]:
    """Find the edges and the nodes among the tables whose role is ``other``."""
    if all(table.role != "other" for table in tables):
        return tables
    unset = replace(options, id_column=None, source_column=None, target_column=None)
    keyed = [
        (table, name)
        for table in tables
        if table.role != "edges"
        for name in likely_ids(table, options if _has(table, options.id_column) else unset)[:1]
        if evidence.could_be_ids(table.columns[name])
    ]
    lists = [table for table in tables if table.role == "edges"]
    roles = {id(table): table.role for table in tables}
    if not lists:
        lists = [t for t in tables if t.role == "other" and _holds_edges(t, keyed, options, unset)]
        roles |= dict.fromkeys(map(id, lists), "edges")
    ends = [(name, t.columns[name]) for t in lists for name in end_candidates(t, unset)]
    spoken = {noun for name, _ in ends for noun in nouns(name)}
    spoken |= {noun for table in lists for noun in nouns(table.name)[:-1]}
    listed = [table.columns[name] for table, name in keyed if table.role in ("nodes", "features")]
    for table, name in sorted(keyed, key=lambda pair: -len(pair[0])):
        ids = table.columns[name]
        if roles[id(table)] != "other":
            continue
        reach = max((share(column, ids) for _, column in ends), default=0)
        is_new = not any(share(ids, known) for known in listed) and reach > (0 if listed else 0.3)
        if is_new or (reach and spoken & aliases(table, name if plain(name) == ":id" else "")):
            is_labels = len(table.columns) == 2 and usual_names("label_column") & {*table.columns}
            roles[id(table)] = "labels" if is_labels and not listed and len(keyed) == 1 else "nodes"
            listed.append(ids)
    found = [replace(table, role=roles[id(table)]) for table in tables]
    return [
        with_numbered_header(new, options, None) if old.role != new.role == "edges" else new
        for old, new in zip(tables, found, strict=True)
    ]


def _has(table: Table, name: str | None) -> bool:
    return name is not None and name.lower() in table.columns


def _holds_edges(
    table: Table, keyed: list[tuple[Table, str]], options: FileOptions, unset: FileOptions
) -> bool:
    """Whether two of a table's columns refer to nodes, by their names or by their values."""
    if all(_has(table, getattr(options, end)) for end in ENDS):
        return True
    if table.has_header and is_edge_list(table, unset):
        return True
    own = next((name for each, name in keyed if each is table), None)
    others = [(each, name) for each, name in keyed if each is not table]
    count = 0
    for title in [*table.columns][: evidence.MANY_COLUMNS]:
        column = table.columns[title]
        is_named = any(aliases(*pair).intersection(nouns(title)) for pair in others)
        for each, name in others:
            ids = each.columns[name]
            # Beside ids of a table's own, small counts would pass for references to few nodes.
            is_weak = own and not is_named and evidence.is_numeric(column)
            if share(column, ids) > 0.5 and not (is_weak and share(ids, column) <= 0.5):
                count += 1
                break
    return count >= 2


def is_to_be_joined(
    table: Table,
    own_id: str | None,
    nodes: Table,
    ids: Values,
    schema: State | None,
    notes: list[str],
) -> bool:
    """Whether a table lists exactly the nodes. Any other that may describe them is asked about."""
    columns = [*table.columns.values()][: evidence.MANY_COLUMNS]
    fit = share(table.columns[own_id], ids) if own_id else 0
    # Two types of node may both be numbered from 0, so numbers alone prove nothing.
    is_one_type = "nodes" in nodes.name.lower() or not evidence.is_whole(ids)
    if fit == 1 and len(table) == len(nodes) and len(columns) > 1 and is_one_type:
        return True
    firsts = [column for column in columns[:2] if len(evidence.sample(column).unique()) > 2]
    is_related = fit or len(table) == len(nodes) or any(share(c, ids) > 0.5 for c in firsts)
    if schema is not None or not is_related:
        notes.append(f"Did not use {table.name}.")
        return False
    raise InputError(
        f"{table.name} seems to describe the nodes of {nodes.name}, but its name does not say how; "
        f"list it in {flag('ignore_files')} to leave it out, in {flag('features')} to join its "
        f"columns, or with the other tables of its kind in {flag('nodes')} or {flag('edges')}."
    )


def ask_about_arrays(shapes: dict[str, Any], num_nodes: int, num_edges: int) -> None:
    """Refuse an unread array that has a row for each node or edge, or seems to be a split."""
    for name, shape in shapes.items():
        if num_nodes in shape[:2]:
            raise InputError(
                f"{name}, of shape {shape}, has values for each node, but its name does not say "
                f"what they are; list it in {flag('features')} if they are features, name it with "
                f"{flag('label_column')} if they are labels, or list it in {flag('ignore_files')}."
            )
        if shape and re.search("train|test", name.rpartition(", array ")[2]):
            raise InputError(
                f"{name} seems to be part of a split; call the parts train_idx, val_idx and "
                f"test_idx, or list it in {flag('ignore_files')}."
            )
        if num_edges in shape[:2]:
            raise InputError(
                f"{name}, of shape {shape}, has values for each edge; call it edge_weight, "
                f"edge_type or edge_attr to use them, or list it in {flag('ignore_files')}."
            )
