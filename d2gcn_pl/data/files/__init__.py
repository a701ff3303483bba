"""Graphs from a user's own files and Python objects.

A reader turns its format into :class:`~.parts.Parts`, and :func:`~.build.build_graph` does the
rest, so that every format gives the same graph. The readers' libraries load on first use.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from d2gcn_pl.data.files.locate import locate
from d2gcn_pl.data.files.options import FileOptions

if TYPE_CHECKING:
    from d2gcn_pl.data.splits import SplitOptions
    from d2gcn_pl.graph import Graph

__all__ = ["FileOptions", "read_files", "read_objects", "source_files"]


def source_files(path: Path, options: FileOptions) -> list[Path]:
    """The files that :func:`read_files` would read."""
    return list(locate(path, options).values())


def read_files(
    path: Path, options: FileOptions, split: "SplitOptions", schema: dict[str, Any] | None = None
) -> "Graph":
    """The graph in a folder or file.

    Given the ``schema`` of a graph that was trained on, features and classes are made as they
    were for that graph. Otherwise they are fitted to this one.
    """
    from d2gcn_pl.data.files.build import build_graph
    from d2gcn_pl.data.files.formats import read_parts

    return build_graph(read_parts(path, options, split), options, split, schema)


def read_objects(
    obj: object, options: FileOptions, split: "SplitOptions", schema: dict[str, Any] | None = None
) -> "Graph":
    """As :func:`read_files`, for networkx graphs, data frames, SciPy matrices and arrays."""
    from d2gcn_pl.data.files.build import build_graph
    from d2gcn_pl.data.files.objects import object_parts

    return build_graph(object_parts(obj, split), options, split, schema)
