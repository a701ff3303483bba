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


def source_files(path: Path, options: FileOptions, needs_edges: bool = True) -> list[Path]:
    """The files that :func:`read_files` would read."""
    return list(locate(path, options, needs_edges).values())


def read_files(
    path: Path,
    options: FileOptions,
    split: "SplitOptions",
    schema: dict[str, Any] | None = None,
    needs_edges: bool = True,
) -> "Graph":
    """The graph in a folder or file.

    Given the ``schema`` of a graph that was trained on, features and classes are made as they
    were for that graph. Otherwise they are fitted to this one. Unless ``needs_edges`` is true, a
    table of nodes may come without any edges.
    """
    from d2gcn_pl.data.files.build import build_graph
    from d2gcn_pl.data.files.formats import read_parts

    parts = read_parts(path, options, split, needs_edges)
    return build_graph(parts, options, split, schema, needs_edges)


def read_objects(
    obj: object,
    options: FileOptions,
    split: "SplitOptions",
    schema: dict[str, Any] | None = None,
    needs_edges: bool = True,
) -> "Graph":
    """As :func:`read_files`, for networkx graphs, data frames, SciPy matrices and arrays."""
    from d2gcn_pl.data.files.build import build_graph
    from d2gcn_pl.data.files.objects import object_parts

    parts = object_parts(obj, options, split, needs_edges)
    return build_graph(parts, options, split, schema, needs_edges)
