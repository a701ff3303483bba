"""The ``--data.files`` options, which say how to read a user's files."""

from dataclasses import dataclass
from typing import Any, Literal

IGNORED_FILES = "ignored_files"  # the key in Graph.schema
NO_LABEL = "none"
NO_EDGES_HINT = "To train on a table of nodes with no edges, use --model.stack mlp."


@dataclass(frozen=True)
class FileOptions:
    """How to read files whose names, columns or formats are not the usual ones.

    Letter case and surrounding spaces in column names do not matter. The columns of a file with no
    header are called column_1, column_2 and so on.

    Args:
        nodes: The file with the node table, relative to the graph's folder, or a list with one for
            each type of node.
        edges: The file with the edge list, or a list with one for each type of edge.
        features: One or more files of further features: tables to join to the nodes, and JSON lists
            of indices or a matrix. In an archive or a dict, the names of arrays.
        labels: One or more files from suggest, with their labels filled in. Those in the graph's
            folder are found without this.
        ignore_files: Files, sheets or arrays to leave unread.
        features_order: Whether row i of a matrix, or of a table without ids, belongs to the node
            with id i or to row i of the node table. It is asked for where both are possible.
        edges_layout: Whether the edges are one to a row, one to a column, or an adjacency matrix.
            By default this is detected.
        unlisted_ids: Whether to drop the edges and rows that name an id that the node table does
            not list, or to add their nodes. By default they are refused.
        id_column: The node column that holds the ids.
        label_column: The node column that holds the class, labels or number to predict, or none.
        label_columns: Node columns of 0 and 1 that each stand for a class or a label.
        label_separator: What separates the labels of a node that has several. By default it is
            detected.
        class_values: Labels that are classes as written, though they look like a placeholder for no
            label, such as unknown or -1, or like another spelling of a class.
        split_column: The node column that says train, val or test.
        source_column: The edge column that holds the source node's id.
        target_column: The edge column that holds the target node's id.
        weight_column: The edge column that holds the weights.
        node_type_column: The node column that says which type a node is of, such as paper or
            author. By default it is one called type, node_type or the like.
        edge_type_column: The edge column that says which relation an edge is. By default it is one
            called type, edge_type, relation or the like.
        feature_columns: The node columns to use as features. The default is all but the id, label
            and split.
        keep_columns: Node or edge columns to use as features, though they seem to give the label
            away or to be a second id.
        ignore_columns: Node or edge columns to leave out.
        categorical_columns: Node or edge columns whose values are categories, even if numbers.
        text_columns: Node columns whose values are free text, even if they repeat or are one word.
        text_model: The name or folder of a sentence-transformers model that embeds text columns, in
            place of TF-IDF. It needs the extra d2gcn-pl[text].
        missing_values: Values that mark a feature or a label as missing, as an empty cell does.
        nodes_header: Whether the node table has a header. By default this is detected.
        edges_header: Whether the edge list has a header. By default this is detected.
        delimiter: What separates the cells of text files. By default it is detected.
        decimal: The decimal mark. By default it is inferred from each column's values.
        encoding: The encoding of text files, such as cp1252 or utf-16.
        structural: Whether to add features computed from the edges. By default they are added only
            if there are no other features.
    """

    nodes: str | list[str] | None = None
    edges: str | list[str] | None = None
    features: str | list[str] | None = None
    features_order: Literal["id", "row"] | None = None
    id_column: str | None = None
    label_column: str | None = None
    label_separator: str | None = None
    class_values: list[str | int | float] | None = None
    split_column: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    weight_column: str | None = None
    node_type_column: str | None = None
    edge_type_column: str | None = None
    feature_columns: list[str | int] | None = None
    keep_columns: list[str | int] | None = None
    ignore_columns: list[str | int] | None = None
    categorical_columns: list[str | int] | None = None
    text_columns: list[str | int] | None = None
    text_model: str | None = None
    missing_values: list[str | int | float] | None = None
    nodes_header: bool | None = None
    edges_header: bool | None = None
    delimiter: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str = "utf-8"
    structural: bool | None = None
    ignore_files: list[str] | None = None
    edges_layout: Literal["rows", "columns", "matrix"] | None = None
    unlisted_ids: Literal["drop", "add"] | None = None
    label_columns: list[str | int] | None = None
    labels: str | list[str] | None = None

    def listed(self, option: str) -> list[str]:
        """The value of an option that takes one name or several, as a list."""
        value = getattr(self, option) or []
        return [value] if isinstance(value, str) else list(value)


def is_early(schema: dict[str, Any] | None) -> bool:
    """Whether a model is of version 0.2 or before. It read one node table, and no other beside."""
    return schema is not None and IGNORED_FILES not in schema


def flag(option: str) -> str:
    """Spell an option as on the command line, for use in messages."""
    return f"--data.files.{option}"
