"""Joining tables of features, labels and splits to the node table."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files import evidence
from d2gcn_pl.data.files import ids as node_ids
from d2gcn_pl.data.files.evidence import Values, share
from d2gcn_pl.data.files.labels import SPLIT_WORDS
from d2gcn_pl.data.files.names import is_unnamed, key, keys, stem, usual_names
from d2gcn_pl.data.files.options import FileOptions, flag
from d2gcn_pl.data.files.table import Table, is_empty
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing


def stack(tables: list[Table]) -> Table:
    """Put tables one below another. A column that a table lacks is empty in its rows."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.columns):
        kinds = {table.columns[name].type for table in tables if name in table.columns}
        kind = kinds.pop() if len(kinds) == 1 else pa.string()
        is_text, chunks = kind == pa.string(), []
        for table in tables:
            if name in table.columns:
                chunks += (table.text(name) if is_text else table.columns[name]).chunks
            else:
                chunks.append(pa.repeat(pa.scalar("" if is_text else None, kind), len(table)))
        columns[name] = pa.chunked_array(chunks, kind)
    return replace(
        tables[0],
        name=" or ".join(dict.fromkeys(table.name for table in tables)),
        columns=columns,
        rows=np.concatenate([np.asarray(table.rows, np.int64) for table in tables]),
        joined=[],
    )


def with_column(table: Table, name: str, value: str) -> Table:
    """Add a column that has the same text in every row."""
    column = pa.chunked_array([pa.repeat(value, len(table))])
    return replace(table, columns=table.columns | {name: column})


def stack_splits(tables: list[Table]) -> list[Table]:
    """Make one table, with a column ``split``, of those that each list a part of the split."""
    tables, parts = list(map(_as_mask, tables)), []
    for table in tables:
        if table.role in SPLIT_WORDS:
            named = [name for name in table.columns if not is_unnamed(name)]
            if len(named) == 1 and evidence.could_be_ids(table.columns[named[0]]):
                table = replace(table, columns={"id": table.columns[named[0]]}, has_header=True)
            parts.append(with_column(table, "split", table.role))
    if not parts:
        return tables
    whole = stack(parts)
    role = (
        "split" if len(whole.columns) == 2 else "labels" if len(whole.columns) == 3 else "features"
    )
    return [
        *(table for table in tables if table.role not in SPLIT_WORDS),
        replace(whole, role=role),
    ]


def _as_mask(table: Table) -> Table:
    """Tell a part of the split that has a flag for each node from one that lists ids."""
    named = [name for name in table.columns if not is_unnamed(name)]
    if table.role not in SPLIT_WORDS or len(named) != 1 or len(table) < 3:
        return table
    columns = {f"{table.role}_mask" if n in named else n: c for n, c in table.columns.items()}
    mask = replace(table, columns=columns, has_header=True, role="split")
    return mask if evidence.is_flags(table.columns[named[0]]) else table


def with_grouped_labels(table: Table) -> Table:
    """List each node's labels in one cell, if a table has a row for each pair of the two."""
    if table.role != "labels" or len(table.columns) != 2:
        return table
    id_name, name = sorted(table.columns, key=usual_names("label_column").__contains__)
    if evidence.could_be_ids(table.columns[id_name]):
        return table
    labels = pc.binary_join_element_wise('"', table.text(name), '"', "")
    pairs = pa.table({"id": table.text(id_name), "label": labels, "row": np.asarray(table.rows)})
    nodes = pairs.group_by("id", use_threads=False).aggregate([("label", "list"), ("row", "min")])
    cells = pc.binary_join_element_wise("[", pc.binary_join(nodes["label_list"], ", "), "]", "")
    return replace(
        table, columns={id_name: nodes["id"], name: cells}, rows=nodes["row_min"].to_numpy()
    )


def is_legend(table: Table, nodes: Table) -> bool:
    """Whether a table only names the classes, whose codes the nodes already have as labels."""
    columns, labels = list(table.columns.values()), usual_names("label_column") & {*nodes.columns}
    if 2 * len(table) > len(nodes) or not all(map(evidence.could_be_ids, columns)):
        return False
    return any(share(columns[0], nodes.columns[name]) > 0.5 for name in labels)


def with_nodes(nodes: Table, id_name: str, used: list[Values], notes: list[str]) -> Table:
    """Add a row for each id in the columns ``used`` that the node table does not list."""
    ids = node_ids.distinct_ids(used)
    if not len(new := ids.filter(pc.invert(pc.is_in(ids, nodes.text(id_name).combine_chunks())))):
        return nodes
    notes.append(f"Added {len(new):,} nodes that {nodes.name} does not list.")
    last = max(nodes.rows, default=0)
    return stack([nodes, Table(nodes.name, {id_name: new}, range(last + 1, last + 1 + len(new)))])


def find_key(table: Table, id_name: str, ids: Values, options: FileOptions) -> str | None:
    """Find the column of a further table that holds node ids, if it has one."""
    names = [*table.columns][: evidence.MANY_COLUMNS if table.has_header else 1]
    if table.has_header:
        if id_name in table.columns and not is_unnamed(id_name):
            return id_name
        if name := node_ids.usual_id(table, replace(options, id_column=None)):
            return name
    for name in sorted(names, key=is_unnamed):
        column = table.columns[name]
        if is_unnamed(name) and len(table) == len(ids) and evidence.is_counter(column):
            return None  # a data frame's index, which counts rows
        if evidence.could_be_ids(column) and share(column, ids) > 0.5:
            return name
    return None


def join(
    nodes: Table,
    id_name: str,
    table: Table,
    own_id: str | None,
    options: FileOptions,
    notes: list[str],
) -> Table:
    """Add a table's columns to the nodes: by the ids in ``own_id``, or else row by row."""
    ids = nodes.text(id_name)
    if own_id is None:
        if len(table) == len(nodes) + 1 and not table.has_header and len(table.columns) == 1:
            has_title = table.text("column_1")[0].as_py() == "0"  # as a pandas Series has
            table = table.take(np.arange(has_title, len(table)))
        if len(table) != len(nodes):
            raise InputError(
                f"{table.name} has {len(table):,} rows for {len(nodes):,} nodes, and no column "
                f"with each row's id in {nodes.name}; add one called id, or leave the file out "
                f"with {flag('ignore_files')}."
            )
        rows = node_ids.row_order(table.name, len(table), nodes, ids, options, notes)
    else:
        node_ids.check_ids(table, own_id)
        own = table.text(own_id)
        rows = node_ids.positions(ids, own.combine_chunks())
        if np.count_nonzero(rows >= 0) < len(table) and options.unlisted_ids != "drop":
            node_ids.check_same_start(table.name, [own], nodes.name, ids)
            unknown = node_ids.positions(own, ids.combine_chunks()) < 0
            table.refuse(own_id, unknown, node_ids.unlisted(nodes.name, "rows"))
    values = named_columns(table, own_id, options.split_column)
    if table.role == "labels" and (rows < 0).any():
        values = _only_labels(table, values, options, notes)
    order, columns = pa.array(rows, mask=rows < 0), dict(nodes.columns)
    for name, column in values.items():
        column = column.take(order)
        columns[name] = column.fill_null("") if column.type == pa.string() else column
        if name in nodes.columns and name not in keys(options.ignore_columns):
            columns[name] = _merged(nodes, replace(table, columns=columns), name, id_name)
    notes.append(f"Joined {listing(values)} from {table.name}, for {(rows >= 0).sum():,} nodes.")
    origin = replace(table, columns=dict.fromkeys(values), rows=np.asarray(table.rows)[rows])
    delimiter = ";" if table.has_semicolons else nodes.delimiter
    return replace(nodes, columns=columns, delimiter=delimiter, joined=[*nodes.joined, origin])


def named_columns(
    table: Table, own_id: str | None, split_name: str | None = None
) -> dict[str, Values]:
    """A table's columns of values. Those with only a number for a name are named after it."""
    values = {n: c for n, c in table.columns.items() if n != own_id and not is_unnamed(n)}
    if table.role == "split" and len(values) == 1 and not next(iter(values)).endswith("_mask"):
        return {key(split_name or "split"): values.popitem()[1]}
    if table.has_header and not all(map(str.isdigit, values)):
        return values
    prefix = "label" if table.role == "labels" else key(stem(table.name))
    if len(values) == 1:
        return {prefix: values.popitem()[1]}
    return {f"{prefix}_{at}": column for at, column in enumerate(values.values())}


def _only_labels(
    table: Table, values: dict[str, Values], options: FileOptions, notes: list[str]
) -> dict[str, Values]:
    """Leave out what only the labelled nodes have, such as who labelled them and when."""
    label = {key(options.label_column)} if options.label_column else usual_names("label_column")
    if label.isdisjoint(values):
        return values
    wanted = label | usual_names("split_column") | keys([options.split_column])
    wanted |= keys(options.feature_columns) | keys(options.keep_columns)
    kept = {name: c for name, c in values.items() if name in wanted or name.endswith("_mask")}
    if rest := [name for name in values if name not in kept]:
        notes.append(
            f"{table.name} covers only some nodes, so {listing(rest)} are no features; to use "
            f"them, list them in {flag('keep_columns')}."
        )
    return kept


def _merged(nodes: Table, other: Table, name: str, id_name: str) -> Values:
    """Fill the gaps in a column from another of the same name, which must agree with it."""
    ours, theirs = nodes.text(name), other.text(name)
    differ = pc.and_not(pc.not_equal(ours, theirs), pc.or_(is_empty(ours), is_empty(theirs)))
    if (at := pc.index(differ, True).as_py()) >= 0:
        raise InputError(
            f"{nodes.origin(name).name} and {other.name} both have a column {name}, and differ for "
            f"the node {nodes.text(id_name)[at].as_py()!r}; rename one column, or leave a file out "
            f"with {flag('ignore_files')}."
        )
    return pc.if_else(is_empty(ours), theirs, ours)
