"""Reading graphs from a user's own files and Python objects.

Each format has a reader that returns :class:`~.parts.Parts`, and :func:`~.build.build_graph` turns
those into a graph, so every format gives the same result. The libraries that the readers need are
imported on first use.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from d2gcn_pl.data.files.locate import source_files
from d2gcn_pl.data.files.options import IGNORED_FILES, FileOptions

if TYPE_CHECKING:
    from d2gcn_pl.data.reading import Reading
    from d2gcn_pl.graph import Graph

__all__ = ["FileOptions", "read_files", "read_objects", "source_files"]


def read_files(path: Path, options: FileOptions, reading: "Reading") -> "Graph":
    """Read the graph in a folder or file."""
    from d2gcn_pl.data.files.build import build_graph
    from d2gcn_pl.data.files.formats import read_parts

    options = _as_in_training(options, reading)
    return build_graph(read_parts(path, options, reading), options, reading)


def read_objects(obj: object, options: FileOptions, reading: "Reading") -> "Graph":
    """Like :func:`read_files`, for networkx graphs, data frames, SciPy matrices and arrays."""
    from d2gcn_pl.data.files.build import build_graph
    from d2gcn_pl.data.files.objects import object_parts

    options = _as_in_training(options, reading)
    return build_graph(object_parts(obj, options, reading), options, reading)


def _as_in_training(options: FileOptions, reading: "Reading") -> FileOptions:
    ignored = (reading.schema or {}).get(IGNORED_FILES, [])
    return replace(options, ignore_files=[*options.listed("ignore_files"), *ignored])
