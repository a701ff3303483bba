"""Finding the columns of an edge list."""

from dataclasses import replace

from d2gcn_pl.data.files.names import is_unnamed, keys, usual_names
from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions, flag
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing


def is_edge_list(table: Table, options: FileOptions) -> bool:
    """Whether a table that could hold nodes or edges starts with the two ends of an edge."""
    if options.source_column or options.target_column:
        return True
    if not table.has_header:
        return len(table.columns) == 2
    first = {*[name for name in table.columns if not is_unnamed(name)][:2]}
    return all(first & usual_names(option) for option in ("source_column", "target_column"))


def edge_columns(
    edges: Table, options: FileOptions, has_node_table: bool, notes: list[str]
) -> tuple[list[str], str | None]:
    """Find the source and target columns, and the weight column if there is one."""
    ignored = keys(options.ignore_columns)
    usable = replace(edges, columns={k: v for k, v in edges.columns.items() if k not in ignored})
    found = [usable.find(f"{role}_column", options) for role in ("source", "target", "weight")]
    rest = [name for name in usable.columns if name not in found and not is_unnamed(name)]
    *named, weight = found
    ends = [name for name in dict.fromkeys(named) if name is not None]
    wanted = 2 - len(ends)
    if wanted and (len(rest) < wanted or (len(rest) > wanted and edges.has_header)):
        raise InputError(
            f"{edges.name} has the columns {listing(edges.columns)}; name the two ends of an edge "
            f"with {flag('source_column')} and {flag('target_column')}."
            + ("" if has_node_table else f" {NO_EDGES_HINT}")
        )
    ends, rest = ends + rest[:wanted], rest[wanted:]
    if weight is None and len(rest) == 1 and not edges.has_header:
        weight = rest.pop()
    notes.append(
        f"{edges.name}: an edge joins {ends[0]} and {ends[1]}"
        + (f", with the weight in {weight}" if weight else "")
        + (f"; left out {listing(rest)}." if rest else ".")
    )
    return ends, weight
