"""Merging a table for each type of node or edge into one of nodes and one of edges."""

import re
from dataclasses import replace

import pyarrow.compute as pc

from d2gcn_pl.data.files import evidence
from d2gcn_pl.data.files import ids as node_ids
from d2gcn_pl.data.files.edges import (
    END_NAMES,
    doubt_about_ends,
    end_candidates,
    find_ends,
    find_weight,
    stated_direction,
    tidy_columns,
)
from d2gcn_pl.data.files.evidence import Values, share
from d2gcn_pl.data.files.ids import nouns
from d2gcn_pl.data.files.joins import stack, with_column
from d2gcn_pl.data.files.names import FILE_WORDS, key, stem
from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions, flag
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.features.notes import listing

_PEOPLE = set(nouns("user customer client author student patient member"))
_THINGS = set(nouns("item product movie book song track article paper course merchant business"))


def type_name(table: Table) -> str:
    """The type that a table's name gives, as ``paper`` for ``nodes_paper.csv``."""
    pieces = re.findall(r"[^\W_]+", key(stem(table.name)))
    usual = FILE_WORDS["nodes"] | FILE_WORDS["edges"]
    return "_".join([piece for piece in pieces if piece not in usual] or pieces)


def aliases(table: Table, id_name: str) -> set[str]:
    """The words by which a column of edges may refer to a table of nodes."""
    return {*nouns(type_name(table)), *(nouns(id_name) if "id" in id_name else ())}


class NodeTypes:
    """Tables of nodes, each with its id column. If ids repeat between them, they get a prefix."""

    def __init__(self, tables: list[Table], ends: list[Values], options: FileOptions) -> None:
        self.tables = tables
        self.id_names = [_id_name(table, ends, options) for table in tables]
        self.ids = [table.text(name) for table, name in zip(tables, self.id_names, strict=True)]
        self.all_ids = evidence.joined(self.ids)
        self.overlap = len(self.all_ids.unique()) < len(self.all_ids)

    def merged(self) -> Table:
        """All the nodes, with the columns ``id`` and ``type``."""
        tables = []
        for table, id_name, ids in zip(self.tables, self.id_names, self.ids, strict=True):
            name = type_name(table)
            columns = {
                f"{name}_{title}" if title in ("id", "type") else title: column
                for title, column in table.columns.items()
                if title != id_name
            }
            table = replace(table, columns={"id": self._prefixed(ids, table)} | columns)
            tables.append(table if name.isdigit() else with_column(table, "type", name))
        return replace(stack(tables), has_header=True)

    def named_by(self, name: str) -> list[Table]:
        """The tables that a name speaks of, in its order."""
        pairs = list(zip(self.tables, self.id_names, strict=True))
        return [pair[0] for noun in nouns(name) for pair in pairs if noun in aliases(*pair)]

    def resolved(self, table: Table, name: str, place: int = 0) -> Table:
        """Rewrite a column of ids as in the merged table. ``place`` is -1 for edges' targets."""
        if not self.overlap:
            return table
        owners = self.named_by(name)[-1:]
        if not owners and len(named := self.named_by(stem(table.name))) > (table.role == "edges"):
            owners = [named[place]]
        if not owners:
            pairs = zip(self.tables, self.ids, strict=True)
            owners = [each for each, ids in pairs if share(table.columns[name], ids) == 1]
        if len(owners) != 1:
            raise InputError(
                f"Ids repeat between {listing(each.name for each in self.tables)}, so {table.name}"
                f", column {name} could refer to more than one; name the column after its table, "
                f"such as {type_name(self.tables[0])}_id. If they describe the same nodes, name "
                f"one with {flag('nodes')} and the others with {flag('features')}."
            )
        return replace(
            table, columns=table.columns | {name: self._prefixed(table.text(name), *owners)}
        )

    def _prefixed(self, ids: Values, owner: Table) -> Values:
        return pc.binary_join_element_wise(type_name(owner), ids, ":") if self.overlap else ids


def merge_edges(
    tables: list[Table],
    types: NodeTypes | None,
    ids: Values | None,
    options: FileOptions,
    schema: State | None,
    notes: list[str],
) -> tuple[Table, list[str], str | None]:
    """Return one table of edges, and the names of its two ends and of any weights."""
    merged = []
    for table in tables:
        own = options
        if len(tables) > 1:
            own = _own_options(table, own, "source_column", "target_column", "weight_column")
        ends = [name for name in end_candidates(table, own) if types and types.named_by(name)]
        if len(ends) != 2:
            ends = find_ends(table, types.all_ids if types else ids, own, schema)
        is_chosen = own.source_column or own.target_column
        if schema and schema.get(END_NAMES) == ends[::-1] and not is_chosen:
            ends = ends[::-1]
        if schema is None and types is None:
            _check_ends(table, ends, ids, own)
        weight = find_weight(table, ends, own, schema)
        notes.append(
            f"{table.name}: an edge joins {ends[0]} and {ends[1]}"
            + (f", with the weight in {weight}." if weight else ".")
        )
        table = replace(table, directed=stated_direction(table))
        tidy_columns(table, [*ends, weight] if weight else ends, own, schema)
        if types:
            table = types.resolved(types.resolved(table, ends[0]), ends[1], -1)
        if len(tables) == 1:
            return table, ends, weight
        usual = {ends[0]: "source", ends[1]: "target", weight: "weight"}
        table = replace(table, columns={usual.get(n, n): c for n, c in table.columns.items()})
        has_type = "type" in table.columns or type_name(table).isdigit()
        merged.append(table if has_type else with_column(table, "type", type_name(table)))
    weight = "weight" if any("weight" in table.columns for table in merged) else None
    if weight:
        merged = [t if weight in t.columns else with_column(t, weight, "1") for t in merged]
    stated = {table.directed for table in merged}
    directed = stated.pop() if len(stated) == 1 else None
    return replace(stack(merged), directed=directed), ["source", "target"], weight


def _check_ends(edges: Table, ends: list[str], ids: Values | None, options: FileOptions) -> None:
    """Refuse ends that are lists, are no ids, or number two types of node that would become one."""
    source, target = (edges.columns[end] for end in ends)
    if evidence.all_match(target, r"\[.*\]") and not share(target, ids or source):
        raise InputError(
            f"{edges.name}, column {ends[1]} lists several ids in a cell; give each edge a row, as "
            "pandas' explode does."
        )
    is_guessed = ids is None and not (options.source_column and options.target_column)
    if is_guessed and (doubt := doubt_about_ends(edges, ends)):
        raise InputError(
            f"{edges.name}: {ends[0]} and {ends[1]} may not be the ends of edges, as {doubt}; name "
            f"the ends with {flag('source_column')} and {flag('target_column')}. {NO_EDGES_HINT}"
        )
    first, second = ({*nouns(end)} for end in ends)
    is_mixed = any(a & _PEOPLE and b & _THINGS for a, b in ((first, second), (second, first)))
    if is_mixed and share(source, target):
        raise InputError(
            f"{edges.name}: {ends[0]} and {ends[1]} seem to be two types of node, but have ids in "
            "common. Give each type a table that lists its ids, such as users.csv and items.csv; "
            "if they are one type, call the columns source and target."
        )


def _id_name(table: Table, ends: list[Values], options: FileOptions) -> str:
    own = _own_options(table, options, "id_column")
    name = node_ids.usual_id(table, own) or node_ids.find_id(table, ends, own)
    if not (name := name or next(iter(node_ids.likely_ids(table, own)), None)):
        raise InputError(f"{table.name} has no id column; add one called id.")
    node_ids.check_ids(table, name)
    return name


def _own_options(table: Table, options: FileOptions, *names: str) -> FileOptions:
    """Unset the options that name a column of some other table."""
    absent = {name: None for name in names if key(getattr(options, name)) not in table.columns}
    return replace(options, **absent)  # type: ignore[arg-type]
