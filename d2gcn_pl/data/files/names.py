"""The usual names of columns."""

import re
import unicodedata
from collections.abc import Iterable

from d2gcn_pl.data.files.options import FileOptions

# Each option's usual column names, in groups. A group is tried only if no earlier one matches.
USUAL = {
    "id_column": ["id", "node_id nodeid node vertex vertex_id"],
    "label_column": ["label", "labels class class_label target ml_target y"],
    "split_column": ["split"],
    "source_column": ["source", "src from source_id node_1 node1 id_1 id1 fromnodeid u"],
    "target_column": ["target", "dst to target_id destination node_2 node2 id_2 id2 tonodeid v"],
    "weight_column": ["weight", "weights edge_weight"],
}
OPTIONS_OF = {
    "nodes": ["id_column", "label_column", "split_column"],
    "edges": ["source_column", "target_column", "weight_column"],
}


def key(name: object) -> str:
    """Normalise a column's name, so that letter case and spacing do not matter."""
    return "_".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def keys(names: Iterable[object] | None) -> set[str]:
    """Normalise each name in an option that lists columns."""
    return {key(name) for name in names or ()}


def usual_names(option: str) -> set[str]:
    """All the usual names of the column that ``option`` would name."""
    return set(" ".join(USUAL[option]).split())


def header_words(role: str, options: FileOptions) -> set[str]:
    """The names that mark a row as the header of the nodes or the edges."""
    usual = [name for option in OPTIONS_OF[role] for name in usual_names(option)]
    return keys([*usual, *filter(None, (getattr(options, name) for name in OPTIONS_OF[role]))])


def is_unnamed(name: str) -> bool:
    """Whether a column had an empty header, as a data frame's saved index does."""
    return bool(re.fullmatch(r"unnamed:?_\d+|__index_level_\d+__", name))


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts ``f2`` before ``f10``."""
    pieces = re.split("([0-9]+)", name)
    return [(len(piece) if i % 2 else 0, piece) for i, piece in enumerate(pieces)]
