"""Reading graphs from a user's own files and Python objects.

Each format has a reader that returns :class:`~.parts.Parts`, and :func:`~.build.build_graph` turns
those into a graph, so every format gives the same result. The libraries that the readers need are
imported on first use.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from d2gcn_pl.data.files.locate import locate
from d2gcn_pl.data.files.options import FileOptions

if TYPE_CHECKING:
    from d2gcn_pl.data.reading import Reading
    from d2gcn_pl.graph import Graph

__all__ = ["FileOptions", "read_files", "read_objects", "source_files"]


def source_files(path: Path, options: FileOptions, needs_edges: bool = True) -> list[Path]:
    """List the files that :func:`read_files` would read."""
    return list(locate(path, options, needs_edges).values())


def read_files(path: Path, options: FileOptions, reading: "Reading") -> "Graph":
    """Read the graph in a folder or file."""
    from d2gcn_pl.data.files.build import build_graph
    from d2gcn_pl.data.files.formats import read_parts

    parts = read_parts(path, options, reading.split, reading.needs_edges)
    return build_graph(parts, options, reading)


def read_objects(obj: object, options: FileOptions, reading: "Reading") -> "Graph":
    """Like :func:`read_files`, for networkx graphs, data frames, SciPy matrices and arrays."""
    from d2gcn_pl.data.files.build import build_graph
    from d2gcn_pl.data.files.objects import object_parts

    parts = object_parts(obj, options, reading.split, reading.needs_edges)
    return build_graph(parts, options, reading)
