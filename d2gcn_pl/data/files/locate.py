"""Finding the files of a folder that hold the nodes, the edges and the features."""

import re
from pathlib import Path

from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions, flag
from d2gcn_pl.errors import InputError

TEXT = {".csv", ".tsv", ".tab", ".txt", ".dat", ".edges", ".edgelist", ".cites", ".content"}
TABLES = TEXT | {".parquet", ".xlsx"}
ARRAYS = {".npy", ".npz"}
WHOLE_GRAPHS = {".graphml", ".gml", ".npz", ".xlsx"}

# Each role's formats, and the words that its file names usually contain, the most reliable first.
_ROLES = {
    "features": (ARRAYS | {".json"}, ["features feature feats feat x"]),
    "edges": (TABLES | ARRAYS, ["edges edge edgelist links cites", "adjacency adj ungraph"]),
    "nodes": (TABLES | {".npy"}, ["nodes node vertices content", "labels label target targets y"]),
}
OTHER_FORMATS = {
    ".json",
    ".jsonl",
    ".xls",
    ".ods",
    ".mtx",
    ".gexf",
    ".pt",
    ".pkl",
    ".pickle",
    ".zip",
}
_NOT_DATA = {"readme", "license", "requirements", "predictions"}


def suffix(path: Path) -> str:
    """The suffix that gives a file's format, in lower case and ignoring a final ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def data_files(folder: Path) -> list[Path]:
    """The files in a folder that could be part of a graph."""
    return sorted(
        file
        for file in folder.iterdir()
        if suffix(file) in TABLES | ARRAYS | WHOLE_GRAPHS | {".json"}
        and not file.name.startswith((".", "~$"))
        and not _words(file) & _NOT_DATA
        and file.is_file()
    )


def locate(path: Path, options: FileOptions, needs_edges: bool) -> dict[str, Path]:
    """Find the file for each of ``nodes``, ``edges`` and ``features``, or for the whole ``graph``.

    If edges are optional, a lone table could hold either nodes or edges. It is returned as
    ``table``, and its columns decide once it has been read.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist; give a graph's folder or file.")
    folder = path if path.is_dir() else path.parent
    found = {role: folder / name for role in _ROLES if (name := getattr(options, role))}
    for role, file in found.items():
        if not file.is_file():
            raise InputError(f"There is no file {file}; correct {flag(role)}.")
    for file in (path, *found.values()):
        if _holds_predictions(file):
            raise InputError(
                f"{file} holds a model's predictions, not a graph's own data; name the table with "
                "the true labels. To train on predicted labels, remove the p_ columns."
            )
    if path.is_dir():
        return _search(folder, found, needs_edges)
    if "edges" in found:
        raise InputError(f"{path} is a file; with {flag('edges')}, give the graph's folder.")
    if "nodes" in found:
        return found | {"edges": path}
    if suffix(path) in WHOLE_GRAPHS:
        return found | {"graph": path}
    return found | {"edges" if needs_edges else "table": path}


def _search(folder: Path, found: dict[str, Path], needs_edges: bool) -> dict[str, Path]:
    files = [file for file in data_files(folder) if not _holds_predictions(file)]
    for role, (formats, ranks) in _ROLES.items():
        free = [file for file in files if suffix(file) in formats and file not in found.values()]
        for words in ranks:
            named = [file for file in free if _words(file) & set(words.split())]
            if named and role not in found:
                found[role] = _only(named, f"the {role}", f"name one with {flag(role)}")
    if "edges" in found:
        return found
    rest = [file for file in files if file not in found.values()]
    whole = [file for file in rest if suffix(file) in WHOLE_GRAPHS]
    if whole and "nodes" not in found:
        return found | {"graph": _only(whole, "the graph", "give that file's path as the graph")}
    tables = [file for file in rest if suffix(file) in TABLES]
    if tables and (needs_edges or "nodes" in found):
        return found | {"edges": _only(tables, "the edges", f"name one with {flag('edges')}")}
    if tables:
        return found | {"table": _only(tables, "the nodes", "give that file's path as the graph")}
    if needs_edges:
        raise InputError(
            f"{folder} has no edge list; add edges.csv, or name the file with {flag('edges')}."
            + (f" {NO_EDGES_HINT}" if "nodes" in found else "")
        )
    if "nodes" not in found:
        raise InputError(
            f"{folder} has no node table; add nodes.csv, or name the file with {flag('nodes')}."
        )
    return found


def _holds_predictions(file: Path) -> bool:
    from d2gcn_pl.data.predictions import holds_predictions

    return file.is_file() and holds_predictions(file)


def _only(files: list[Path], what: str, remedy: str) -> Path:
    if len(files) > 1:
        names = ", ".join(file.name for file in files[:8])
        raise InputError(f"In {files[0].parent}, any of {names} could hold {what}; {remedy}.")
    return files[0]


def _words(file: Path) -> set[str]:
    return set(re.findall("[a-z]+", file.name.lower()))
