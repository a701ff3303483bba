"""What a user can say about their files."""

from dataclasses import dataclass
from typing import Literal

NO_EDGES_HINT = "To train on a table of nodes with no edges, use --model.stack mlp."


@dataclass(frozen=True)
class FileOptions:
    """Names and formats, for files in which they are not the usual ones.

    Column names match whatever their letter case and surrounding spaces. The columns of a file
    with no header are called column_1, column_2 and so on.

    Args:
        nodes: The node table's file, relative to the graph's folder.
        edges: The edge list's file, relative to the graph's folder.
        features: A file of further features: JSON lists of indices, .npy or .npz.
        features_order: Whether row i of the features is the node with id i or the node table's
            row i; needed only if the ids count from 0 but are listed in another order.
        id_column: The node column with the ids.
        label_column: The node column with the class to predict.
        split_column: The node column that says train, val or test.
        source_column: The edge column with one end's id.
        target_column: The edge column with the other end's id.
        weight_column: The edge column with the weights.
        feature_columns: The only node columns to make features of; by default, all the others.
        ignore_columns: Node or edge columns to leave out.
        categorical_columns: Node columns whose values are categories, even if they are numbers.
        missing_values: What feature and label cells hold, other than nothing, if they are missing.
        nodes_header: Whether the node table has a header; by default, told from its first rows.
        edges_header: Whether the edge list has a header; by default, told from its first rows.
        delimiter: What separates the cells of text files; by default, told from their first rows.
        decimal: The decimal mark; by default, the one that a column's values show.
        encoding: The encoding of text files, such as cp1252 or utf-16.
        structural: Whether to add features made from the edges; by default, if there are no others.
    """

    nodes: str | None = None
    edges: str | None = None
    features: str | None = None
    features_order: Literal["id", "row"] | None = None
    id_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    weight_column: str | None = None
    feature_columns: list[str | int] | None = None
    ignore_columns: list[str | int] | None = None
    categorical_columns: list[str | int] | None = None
    missing_values: list[str | int | float] | None = None
    nodes_header: bool | None = None
    edges_header: bool | None = None
    delimiter: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str = "utf-8"
    structural: bool | None = None


def flag(option: str) -> str:
    """An option as the command line spells it, for messages."""
    return f"--data.files.{option}"
