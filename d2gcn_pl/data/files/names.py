"""The usual names of columns and files."""

import re
import unicodedata
from collections.abc import Iterable

from d2gcn_pl.data.files.options import FileOptions

# Each option's usual column names, in groups. A group is tried only if no earlier one matches.
USUAL = {
    "id_column": [":id ~id", "id", "node_id nodeid node vertex vertex_id", "_id"],
    "label_column": ["label", "labels class class_label target ml_target y"],
    "split_column": ["split"],
    "source_column": [
        ":start_id ~from _start",
        "source",
        "src from source_id node_1 node1 id_1 id1 fromnodeid u",
        "src_id from_id start_id source_node",
    ],
    "target_column": [
        ":end_id ~to _end",
        "target",
        "dst to target_id destination node_2 node2 id_2 id2 tonodeid v",
        "dst_id to_id end_id target_node",
    ],
    "weight_column": ["weight", "weights edge_weight"],
}
OPTIONS_OF = {
    "nodes": ["id_column", "label_column", "split_column"],
    "edges": ["source_column", "target_column", "weight_column"],
}
# What Neo4j and Neptune call a label is the type of a node or an edge. It may be the class too.
DATABASE_TYPES = {":label", "~label", "_labels", ":type", "_type"}

# The words in a file's name that give its role. The first role that matches is taken.
FILE_WORDS = {
    "edges": {"edges", "edge", "edgelist", "links", "cites", "relationships", "rels"},
    "adjacency": {"adjacency", "adj", "ungraph"},
    "features": {"features", "feature", "feats", "feat", "x", "attributes", "attrs", "attr"},
    "labels": {"labels", "label", "target", "targets", "y", "class", "classes"},
    "split": {"split", "splits", "masks"},
    "nodes": {"nodes", "node", "vertices", "content"},
}
_FIELD = re.compile(r"(:(?:id|start_id|end_id|label|type|ignore))(?:\(.*\))?$")
_DATA_TYPE = re.compile(r":(string|int|long|short|byte|float|double|bool|boolean|date)(\(\w+\))?$")


def key(name: object) -> str:
    """Normalise a column's name, so that letter case and spacing do not matter."""
    return "_".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def keys(names: Iterable[object] | None) -> set[str]:
    """Normalise each name in an option that lists columns."""
    return {key(name) for name in names or ()}


def plain(name: str) -> str:
    """Simplify a Neo4j or Neptune header: ``n:id(user)`` is ``:id``, and ``age:int`` is ``age``."""
    if ":" not in name:
        return name
    return field[1] if (field := _FIELD.search(name)) else _DATA_TYPE.sub("", name)


def usual_names(option: str) -> set[str]:
    """All the usual names of the column that ``option`` would name."""
    return set(" ".join(USUAL[option]).split())


def header_words(role: str, options: FileOptions) -> set[str]:
    """The names that mark a row as the header of the nodes, the edges or any other table."""
    named = OPTIONS_OF.get(role, [*OPTIONS_OF["nodes"], *OPTIONS_OF["edges"]])
    usual = [name for option in named for name in usual_names(option)]
    given = filter(None, (getattr(options, option) for option in named))
    return keys([*usual, *given, *DATABASE_TYPES, *([] if role == "edges" else ["name"])])


def is_unnamed(name: str) -> bool:
    """Whether a column had an empty header, as a data frame's saved index does."""
    return bool(re.fullmatch(r"unnamed:?_\d+|__index_level_\d+__", name))


def words(name: str) -> list[str]:
    """The words in the name of a file, an array or a column."""
    return re.findall(r"[^\W\d_]+", name.lower())


def stem(name: str) -> str:
    """A file's name without its suffixes, or the name of a sheet in ``book.xlsx (sheet name)``."""
    if sheet := re.search(r" \(sheet (.*)\)$", name):
        return sheet[1]
    return re.sub(r"(?i)(\.\w+)?(\.gz)?$", "", name)


def role_of(name: str) -> str:
    """The role that a name gives a file, a sheet or a data frame, or else ``other``."""
    return next((role for role, usual in FILE_WORDS.items() if usual & {*words(name)}), "other")


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts ``f2`` before ``f10``."""
    pieces = re.split("([0-9]+)", name)
    return [(len(piece) if i % 2 else 0, piece) for i, piece in enumerate(pieces)]
