"""Finding the columns of an edge list: its ends, its weights, and those that hold no data."""

from dataclasses import replace
from itertools import combinations

import pyarrow.compute as pc

from d2gcn_pl.data.files import evidence
from d2gcn_pl.data.files.evidence import Values, sample, share
from d2gcn_pl.data.files.foreign import ADJACENCY_LIST_HINT
from d2gcn_pl.data.files.labels import MASKS
from d2gcn_pl.data.files.names import DATABASE_TYPES, is_unnamed, keys, plain, usual_names
from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions, flag, is_early
from d2gcn_pl.data.files.table import Table, is_empty
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.base import State
from d2gcn_pl.features.notes import listing

ENDS = "source_column", "target_column"
END_NAMES = "edge_ends"  # a key of the schema, if only their order told source from target
_EDGE_IDS = {"id", "~id", "_id", ":id", "id_attribute", "edge_id", "eid", ":ignore", "timeset"}
_FEW_ROWS = 4  # in so few rows, a column can count or be free of repeats by chance
_SOME_ROWS = 12
_DECIMAL = r"-?\d+(\.\d+)?(e-?\d+)?"


def is_edge_list(table: Table, options: FileOptions) -> bool:
    """Whether a table that could hold nodes or edges starts with the two ends of an edge."""
    if options.source_column or options.target_column:
        return True
    if not table.has_header:
        return len(table.columns) == 2
    names = [plain(name) for name in table.columns if not is_unnamed(name)]
    first = {*[name for name in names if name not in _EDGE_IDS][:2]}
    return all(first & usual_names(option) for option in ENDS)


def end_candidates(edges: Table, options: FileOptions) -> list[str]:
    """The source and the target if their names show them, and otherwise all that could be."""
    usable = _usable(edges, options)
    named = [name for option in ENDS if (name := usable.find(option, options))]
    if len(set(named)) == 2:
        return named
    weight = usable.find("weight_column", options)
    names = [name for name in usable.columns if name != weight and not is_unnamed(name)]
    return list(dict.fromkeys([*names[: evidence.MANY_COLUMNS], *named]))


def find_ends(
    edges: Table, ids: Values | None, options: FileOptions, schema: State | None
) -> list[str]:
    """Find the source and the target: by their names, or as the columns that hold the ``ids``."""
    source, target = (_usable(edges, options).find(option, options) for option in ENDS)
    target = None if target == source else target
    rest = [name for name in end_candidates(edges, options) if name not in (source, target)]
    wanted = [source, target].count(None)
    if wanted and len(rest) > wanted:
        rest = rest[:wanted] if is_early(schema) else _likely_ends(edges, rest, wanted, ids)
    if wanted and len(rest) != wanted:
        raise InputError(
            f"{edges.name} has the columns {listing(edges.columns)}"
            + (f", of which {listing(rest)} could all hold node ids" if len(rest) > wanted else "")
            + f"; name the two ends of an edge with {flag(ENDS[0])} and {flag(ENDS[1])}."
            + f" {ADJACENCY_LIST_HINT}" * (_is_bare(edges) and len(rest) > wanted)
            + (f" {NO_EDGES_HINT}" if ids is None else "")
        )
    return [source or rest[0], target or rest[-1]]


def ends_by_order(edges: Table, ends: list[str]) -> State:
    """The part of a directed graph's schema that lets later tables list the ends either way."""
    is_named = any(plain(end) in usual_names(option) for end in ends for option in ENDS)
    return {} if is_named or _is_bare(edges) else {END_NAMES: ends}


def _likely_ends(edges: Table, names: list[str], wanted: int, ids: Values | None) -> list[str]:
    """The columns that could be ends. More or fewer than ``wanted`` means that it is unclear."""
    columns, is_bare = edges.columns, _is_bare(edges)
    if ids is None:
        text = [name for name in names[:8] if not evidence.is_numeric(columns[name])]
        pairs = [pair for pair in combinations(text, 2) if share(*map(columns.get, pair))]
        if len(pairs) == 1 and wanted == 2:  # such as the subjects and objects of triples
            return list(pairs[0])
        whole = [name for name in names[wanted:] if evidence.is_whole(columns[name])]
        later = [name for name in whole if not evidence.is_time(columns[name])]
        found = names[:wanted] + later if is_bare else []
    else:
        shares = {name: share(columns[name], ids) for name in names}
        if is_bare:  # its first columns are the ends, even if many of their ids are unlisted
            partly = (name for name in names[:wanted] if not evidence.is_counter(columns[name]))
            shares |= {name: 1.0 for name in partly if shares[name]}
        found = [name for name in names if shares[name] > 0.9]
        if len(found) < wanted:
            found = names[:wanted] if is_bare else [name for name in names if shares[name] > 0.5]
    if len(found) <= wanted:
        return found
    if is_bare and (len(edges) <= _FEW_ROWS or not evidence.could_be_ids(columns[found[0]])):
        return found[:wanted]
    # Small counts look like ids too, but they reach far fewer nodes than the ends do.
    reach = [len(sample(columns[name]).unique()) for name in found]
    return found[:wanted] if 2 * max(reach[wanted:]) <= min(reach[:wanted]) else found


def doubt_about_ends(edges: Table, ends: list[str]) -> str | None:
    """What speaks against two columns as the ends, where there are no ids to check them against."""
    source, target = (edges.columns[end] for end in ends)
    if _is_bare(edges) and len(edges) > _SOME_ROWS:
        if any(
            evidence.all_match(c, _DECIMAL) and not evidence.is_whole(c) for c in (source, target)
        ):
            return "they hold decimals"
        if evidence.could_be_ids(source) and not share(target, source):
            return "each row seems to describe a node of its own"
    for option, own, other in zip(ENDS, (source, target), (target, source), strict=True):
        for name in sorted(usual_names(option).intersection(edges.columns).difference(ends)):
            if share(edges.columns[name], other) and not share(own, other):
                return f"they have no id in common, and {name} fits better"
    return None


def find_weight(
    edges: Table, ends: list[str], options: FileOptions, schema: State | None
) -> str | None:
    """Find the weights by name, or as the third of three unnamed columns unless it is a time."""
    usable = _usable(edges, options)
    rest = [name for name in usable.columns if name not in ends and not is_unnamed(name)]
    if (name := usable.find("weight_column", options)) or not _is_bare(edges):
        if name and not (options.weight_column or schema) and evidence.is_time(edges.columns[name]):
            raise InputError(
                f"{edges.name}, column {name} seems to hold times. If it does, call it time; if "
                f"they are weights, set {flag('weight_column')} {name}."
            )
        return name
    rest = [name for name in rest if name not in _counters(edges, rest[:1], ends)]
    if len(rest) != 1:
        return None
    if schema:
        return rest[0] if schema["weight_unit"] else None
    column = edges.columns[rest[0]]
    cells = sample(column)
    has_numbers = pc.mean(pc.match_substring_regex(cells, r"^[-+]?[\d.,]+([eE].*)?$")).as_py()
    return rest[0] if (has_numbers or 0) > 0.5 and not evidence.is_time(column) else None


def stated_direction(edges: Table) -> bool | None:
    """Whether the file says that its edges are directed, in a comment or in Gephi's column Type."""
    if not _has_gephi_type(edges):
        return edges.directed
    return bool(pc.any(pc.equal(pc.utf8_lower(edges.text("type")), "directed")).as_py())


def tidy_columns(edges: Table, ends: list[str], options: FileOptions, schema: State | None) -> None:
    """Drop the columns that only number or draw the edges, and call a database's types ``type``."""
    names = [name for name in edges.columns if name not in ends]
    named = keys([options.weight_column, options.edge_type_column])
    named |= keys(options.ignore_columns) | keys(options.categorical_columns)
    idle = {"type"} if _has_gephi_type(edges) else set()
    if schema is None:  # a trained model reads only the columns that it knows
        idle |= {name for name in names if is_unnamed(name) or plain(name) in _EDGE_IDS}
        idle |= {name for name in names if pc.all(is_empty(edges.columns[name])).as_py()}
        idle |= _counters(edges, names, ends) | set(MASKS.values())
        idle |= {"r", "g", "b", "color"} if {"r", "g", "b"} <= {*names} else set()
        idle -= usual_names("weight_column")
    for name in (idle - named).intersection(names):
        del edges.columns[name]
    types = [name for name in edges.columns if plain(name) in DATABASE_TYPES - named]
    if types and "type" not in edges.columns and types[0] not in named:
        edges.columns["type"] = edges.columns.pop(types[0])


def _counters(edges: Table, names: list[str], ends: list[str]) -> set[str]:
    """The columns in front of the ends that give each row a number of its own, but no time."""
    before = list(edges.columns)[: list(edges.columns).index(ends[0])]
    columns = {name: edges.columns[name] for name in names if name in before}
    return {
        name
        for name, column in columns.items()
        if evidence.is_whole(column) and not evidence.is_time(column)
        if (evidence.could_be_ids if len(column) > _FEW_ROWS else evidence.is_counter)(column)
    }


def _has_gephi_type(edges: Table) -> bool:
    types = edges.columns.get("type")
    return types is not None and evidence.all_match(types, "(?i:(un)?directed)")


def _is_bare(edges: Table) -> bool:
    """Whether the columns have no names, or only the numbers that pandas gives them."""
    return not edges.has_header or all(n.isdigit() or is_unnamed(n) for n in edges.columns)


def _usable(edges: Table, options: FileOptions) -> Table:
    ignored = keys(options.ignore_columns)
    return replace(edges, columns={k: v for k, v in edges.columns.items() if k not in ignored})
