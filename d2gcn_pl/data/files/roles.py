"""Finding which columns of the node table hold the label and the split, and which only draw."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d2gcn_pl.data.files import evidence
from d2gcn_pl.data.files.arrays import labels_of_flags
from d2gcn_pl.data.files.assemble import Tables
from d2gcn_pl.data.files.labels import MASKS, SPLIT_WORDS
from d2gcn_pl.data.files.names import (
    DATABASE_TYPES,
    USUAL,
    is_unnamed,
    key,
    keys,
    natural,
    plain,
    usual_names,
)
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import NO_LABEL, flag, is_early
from d2gcn_pl.data.files.table import Table, is_empty
from d2gcn_pl.errors import InputError, MayHaveNoLabels
from d2gcn_pl.features.base import State
from d2gcn_pl.features.notes import listing

# The columns by which a drawing program's file is known: Gephi's two kinds, yEd's and D3's.
_DRAWN_BY = [{"x", "y", "size", "r", "g", "b"}, {"timeset"}, {"shape_type"}, {"x", "y", "vx", "vy"}]
_DRAWING = {"x", "y", "z", "size", "r", "g", "b", "color", "label", "index"}.union(*_DRAWN_BY)
_FLAG_OF_CLASS = re.compile(r"(label|labels|class|target|y)[_.](.+)")
_PART_NAMES = {"", *(word for usual in SPLIT_WORDS.values() for word in usual)}
_MASK = re.compile(r"(?:is_)?([a-z]+)(?:_mask)?")


def find_roles(
    cells: Cells, tables: Tables, schema: State | None, has_answers: bool, notes: list[str]
) -> tuple[str | None, str | None, list[str]]:
    """Name the label, the split and the features. Labels in several columns become a new one."""
    nodes, options = cells.table, cells.options
    if not is_early(schema):
        _restore_label_lists(cells, tables, schema)
    split = _trained(nodes, options.split_column or schema["split"]) if schema else _split(cells)
    if split is None and not is_early(schema):
        _rename_masks(cells)
    reserved = {tables.id_name, split, *MASKS.values()}
    names = [name for name in nodes.columns if name not in reserved]
    features = keys(options.feature_columns) | keys(options.keep_columns)
    taken = features | keys(options.ignore_columns)
    free = [name for name in names if name not in taken]
    idle = {name for name in free if plain(name) == ":ignore"}
    if any(signs <= nodes.columns.keys() for signs in _DRAWN_BY):
        idle |= _DRAWING.intersection(free)
    hints = [name for name in tables.label_hints if name in free]
    if flags := [] if is_early(schema) else _flag_columns(cells, free, hints):
        label: str | None = _collapse(cells, flags)
    elif schema:
        label = _trained(nodes, options.label_column or schema["label"])
    elif options.label_column:
        label = nodes.find("label_column", options)
    else:
        free = [n for n in free if not is_unnamed(n) and not (n == "type" and tables.is_merged)]
        try:
            label = _label(cells, free, hints, idle)
        except MayHaveNoLabels:
            if not has_answers:
                raise
            label = None
        if label is None and not has_answers:
            notes.append(
                f"Found no labels; to train, name their column with {flag('label_column')}."
            )
    if (idle := idle - {label}) and schema is None:
        notes.append(
            f"{nodes.name}: {listing(sorted(idle))} only serve to show the graph; to make features "
            f"of them, list them in {flag('keep_columns')}."
        )
    used = {label, *flags, *idle}
    return label, split, [name for name in names if name not in used]


def _trained(nodes: Table, name: str | None) -> str | None:
    """A column that a graph that is only used for prediction may lack."""
    return key(name) if name and key(name) in nodes.columns else None


def _split(cells: Cells) -> str | None:
    options = cells.options
    found = cells.table.find("split_column", options)
    if found is None and MASKS["train"] not in cells.table.columns:
        columns = cells.table.columns
        found = next((name for name in columns if _names_parts(columns[name])), None)
    taken = keys(options.ignore_columns) | keys(options.feature_columns)
    taken |= keys(options.keep_columns) | keys([options.label_column])
    return None if found in taken and not options.split_column else found


def _names_parts(column: pa.ChunkedArray) -> bool:
    """Whether a column holds nothing but train and the names of other parts of a split."""
    if not len(column) or str(column[0]).lower() not in _PART_NAMES:
        return False
    found = set(pc.utf8_lower(evidence.sample(column)).unique().to_pylist())
    return found <= _PART_NAMES and len(found) > 1 and not found.isdisjoint(SPLIT_WORDS["train"])


def _restore_label_lists(cells: Cells, tables: Tables, schema: State | None) -> None:
    """Put lists of labels back into one column, if they were all one length and so taken apart."""
    nodes = cells.table
    given = cells.options.label_column or (schema and schema["label"])
    wanted = {key(given)} if given else set() if schema else usual_names("label_column")
    for name in keys(title for table in (nodes, *nodes.joined) for title in table.titles):
        if name in nodes.columns or not (pieces := nodes.pieces(name)):
            continue
        if pieces == tables.label_hints and not (given or schema):
            wanted, tables.label_hints = wanted | {name}, [name]
        if name in wanted:
            items = [cells.text(piece) for piece in pieces]
            joined = pc.binary_join_element_wise(*items, '", "')
            nodes.columns[name] = pc.binary_join_element_wise('["', joined, '"]', "").fill_null("")
            for piece in pieces:
                del nodes.columns[piece]


def _rename_masks(cells: Cells) -> None:
    """Give the usual names to flags such as ``is_test``. With none for train, the rest train."""
    columns, options, masks = cells.table.columns, cells.options, {}
    for name in columns.keys() - keys(options.feature_columns) - keys(options.ignore_columns):
        word = _MASK.fullmatch(plain(name))
        for part, usual in SPLIT_WORDS.items():
            if word and word[1] in usual and evidence.is_flags(columns[name]):
                masks[MASKS[part]] = name
    if len(masks) < 2:
        return
    if MASKS["train"] not in masks:
        held_out = [cells.numbers(name, "write true or false") > 0 for name in masks.values()]
        columns[MASKS["train"]] = pa.chunked_array([~np.any(held_out, axis=0)])
    for usual_name, name in masks.items():
        columns[usual_name] = columns.pop(name)


def _flag_columns(cells: Cells, names: list[str], hints: list[str]) -> list[str]:
    """The columns of 0 and 1 that each stand for a class, if the labels are given that way."""
    nodes, options = cells.table, cells.options
    if options.label_columns:
        return [nodes.require(key(name), "label_columns") for name in options.label_columns]
    if options.label_column or any(_usual_labels(names)):
        return []
    group = hints if len(hints) > 1 else list(filter(_FLAG_OF_CLASS.fullmatch, names))
    is_flags = len(group) > 1 and all(evidence.is_flags(nodes.columns[name]) for name in group)
    return sorted(group, key=natural) if is_flags else []


def _collapse(cells: Cells, flags: list[str]) -> str:
    """Add a column that names the flags that each node has."""
    values = np.stack([cells.numbers(name, "write 0 or 1") for name in flags], axis=1)
    for name, wrong in zip(
        flags, ((values != 0) & (values != 1) & ~np.isnan(values)).T, strict=True
    ):
        if wrong.any():
            cells.table.refuse(name, wrong, f"is not 0 or 1; correct {flag('label_columns')}")
    classes = [named[2] if (named := _FLAG_OF_CLASS.fullmatch(name)) else name for name in flags]
    name = "labels" if "label" in cells.table.columns else "label"
    cells.table.columns[name] = labels_of_flags(values, classes)
    return name


def _usual_labels(names: list[str]) -> list[list[str]]:
    """The columns with a usual name for a label, in groups from the likeliest down."""
    ranks = [*(set(rank.split()) for rank in USUAL["label_column"]), DATABASE_TYPES]
    return [[name for name in names if plain(name) in rank] for rank in ranks]


def _label(cells: Cells, names: list[str], hints: list[str], idle: set[str]) -> str | None:
    """Find the label by its name, its file or its place. Ask if some other column may be it."""
    nodes = cells.table
    doubts: dict[str, str] = {}
    ranks = _usual_labels(names)
    if len(hints) == 1:
        ranks = [list(dict.fromkeys([*hints, *ranks[0], *ranks[1]]))]
    elif hints and not any(name in rank for name in hints for rank in ranks):
        raise InputError(
            f"{nodes.origin(hints[0]).name} has the columns {listing(hints)}; set "
            f"{flag('label_column')} to the one to predict, or to {NO_LABEL}."
        )
    for rank in ranks:
        doubts |= {name: why for name in rank if (why := _doubt(nodes, name, name in idle))}
        if len(found := [name for name in rank if name not in doubts]) > 1:
            raise InputError(
                f"{nodes.name} has the columns {listing(found)}; choose one with "
                f"{flag('label_column')}."
            )
        if found:
            return found[0]
    if names and not nodes.has_header and not cells.options.feature_columns:
        return _last_column(cells, names)
    others = [name for name in names[-1000:] if name not in idle and name not in doubts]
    classes = [name for name in others if _repeats(nodes.columns[name])]
    if len(names) == 1 and not doubts:
        return next(iter(classes), None)
    classes = [name for name in classes if len(evidence.sample(nodes.columns[name]).unique()) > 1]
    if not classes and doubts.keys() <= idle:
        return None
    if not classes and "label" in doubts:
        return "label"  # which is refused for its count of classes, unless it lists labels
    classes.sort(key=lambda name: evidence.is_numeric(nodes.columns[name]))
    reasons = "".join(f"{name} {why}, and " for name, why in doubts.items())
    is_partial = any(pc.mean(is_empty(nodes.columns[name])).as_py() > 0.5 for name in classes)
    raise (InputError if doubts or is_partial else MayHaveNoLabels)(
        f"{nodes.name}: {reasons}no {'other ' * bool(doubts)}column has a usual name for a label; "
        f"set {flag('label_column')} to the one to predict, such as {listing(classes or doubts, 4)}"
        f", or to {NO_LABEL}."
    )


def _doubt(nodes: Table, name: str, is_drawn: bool) -> str | None:
    """The reason why a column with a usual name for a label may be something else."""
    column = nodes.columns[name]
    count = len(distinct := (cells := evidence.sample(column)).unique())
    if name == "y" and is_drawn:
        return "is a position in a drawing"
    if name == "y" and "x" in nodes.columns and count > 2:
        pair = column, nodes.columns["x"]
        if all(map(evidence.is_numeric, pair)) and len({*map(evidence.is_whole, pair)}) == 1:
            return "may be a coordinate beside x"
    if plain(name) in DATABASE_TYPES and count < 2:
        return "is the same for every node"
    if plain(name) != "label":
        return None
    if is_drawn and not count:
        return "is empty"
    is_list = pc.any(pc.match_substring_regex(distinct, r"[;|\[]")).as_py()
    is_name = not is_list and (is_drawn or not evidence.is_numeric(column))
    is_unique = count > max(0.9 * len(cells), min(20, len(nodes) / 2), 4)
    return "seems to name each node" if is_name and is_unique else None


def _last_column(cells: Cells, names: list[str]) -> str:
    """Take the last column of a table with no header, unless it looks like one of a group."""
    nodes, last = cells.table, names[-1]
    if evidence.is_numeric(nodes.columns[last]) and not _repeats(nodes.columns[last], 4):
        raise InputError(
            f"{nodes.name} has no header, and its last column holds measurements; set "
            f"{flag('label_column')} to the one to predict, such as {last}, or to {NO_LABEL}."
        )
    total = np.zeros(len(nodes))
    for count, name in enumerate(reversed(names), 1):
        if not evidence.is_flags(nodes.columns[name]) or total.max(initial=0) > 1:
            break
        total += cells.numbers(name, "write 0 or 1")
        if count > 1 and (total == 1).all() and len(nodes) > 2 * count:
            raise InputError(
                f"{nodes.name} has no header, and each row has a single 1 in its last {count} "
                f"columns. If they are the classes, set {flag('label_columns')} "
                f"'[{','.join(names[-count:])}]'; if not, set {flag('label_column')}."
            )
    return last


def _repeats(column: pa.ChunkedArray, few: int = 0) -> bool:
    """Whether a column's values repeat, as classes do, or are no more than ``few``."""
    if not len(evidence.sample(column)):
        return False
    return pc.count_distinct(column).as_py() <= max(len(column) / 2, few)
