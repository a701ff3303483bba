"""Finding the files of a graph, and the role that each one's name gives it."""

import re
from pathlib import Path
from typing import Any

from d2gcn_pl.data.files.foreign import COPIES, FOREIGN, refusal
from d2gcn_pl.data.files.names import FILE_WORDS, keys, role_of, stem, words
from d2gcn_pl.data.files.options import NO_EDGES_HINT, FileOptions, flag, is_early
from d2gcn_pl.errors import InputError

LOOSE_TEXT = {".txt", ".dat"}  # which need not hold a table
TEXT = LOOSE_TEXT | {".csv", ".tsv", ".tab", ".edges", ".edgelist", ".cites", ".content", ".sif"}
TEXT |= {".nodes", ".labels", ".node_labels", ".feat", ".features", ".ncol"}
TABLES = TEXT | {".parquet", ".xlsx"}
JSON = {".json", ".jsonl", ".cyjs"}
ARRAYS = {".npy", ".npz", ".mtx", ".mat"}
NETWORKS = {".graphml", ".gml", ".gexf"}
WHOLE_GRAPHS = NETWORKS | {".npz", ".mat", ".xlsx"}
PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
PARTS |= dict.fromkeys(("val", "valid", "validation", "dev"), "val")
_NOT_DATA = {"readme", "license", "requirements", "predictions", "reasons", "walks", "num"}
_NOT_DATA |= {"header"}
_MODELS = {"model", "checkpoint", "ckpt", "best", "last"}
_ABOUT_NAMES = {"names", "legend", "vocab", "to"}  # as in class_names, which are no labels
_EDGE_VALUES = FILE_WORDS["features"] | {"weight", "weights", "type", "types", "time"}
# Files that differ by one of these words are versions of one table, and not a table for each type.
_VERSIONS = {"old", "new", "copy", "backup", "bak", "v", "final", "raw", "clean", "cleaned", "all"}
_VERSIONS |= {"full", "sample", "small", "filtered", "orig", "original", "neg", "negative", *PARTS}
_READ = TABLES | JSON | ARRAYS | NETWORKS
_SHARD = "part[-._][0-9]*"
_FOLDER_ROLES = {word: role for role, usual in FILE_WORDS.items() for word in usual}
_NAMED = "nodes", "edges", "features"  # the roles that have an option
Roles = dict[Path, str]


def suffix(path: Path) -> str:
    """The suffix that gives a file's format, in lower case and ignoring a final ``.gz``."""
    if path.is_dir():
        return next(map(suffix, shards(path)), "")
    found = Path(path.name.lower().removesuffix(".gz")).suffix
    if found in LOOSE_TEXT and "adjlist" in words(path.name):
        return ".adjlist"
    is_konect = path.name.startswith("out.") and found not in _READ | FOREIGN.keys() | {".log"}
    return ".edges" if is_konect else found


def shards(path: Path) -> list[Path]:
    """The files of a table that Spark, Dask or Arrow wrote as a folder, or else just the file."""
    if not path.is_dir():
        return [path]
    if path.suffix == ".parquet":
        files = [*path.rglob("*.parquet")]
    else:
        files = [*path.glob(_SHARD), *path.glob(f"*=*/**/{_SHARD}")]
    found = (f for f in files if f.is_file() and suffix(f) in TABLES and f.stat().st_size)
    return sorted(f for f in found if not re.search(r"(^|/)[._]", f.relative_to(path).as_posix()))


def header_file(path: Path) -> Path | None:
    """The file that holds a table's header, if that is kept apart as for Neo4j's import."""
    files = (path.with_name(f"{stem(path.name)}{mark}header.csv") for mark in "_-.")
    return next((file for file in files if file.is_file()), None)


def data_files(folder: Path) -> list[Path]:
    """The files that could be part of a graph, also in folders such as ``nodes`` and ``split``."""
    files = [*folder.iterdir()]
    for inner in [f for f in files if f.name.lower() in _FOLDER_ROLES and is_folder(f)]:
        if not shards(inner):
            files += inner.rglob("*") if role_of(inner.name) == "split" else inner.iterdir()
    return sorted(
        file
        for file in files
        if not file.name.startswith((".", "~$"))
        and not _NOT_DATA.intersection(words(file.name))
        and suffix(file) in _READ | FOREIGN.keys()
        and (file.is_file() or file.is_dir())
        and not _holds_predictions(file)
    )


def source_files(path: Path, options: FileOptions) -> list[Path]:
    """List the files on which reading the graph at ``path`` depends."""
    files = data_files(path) if is_folder(path) else [path]
    folder = path if is_folder(path) else path.parent
    named = (folder / name for role in (*_NAMED, "labels") for name in options.listed(role))
    files = sorted(file for file in {*files, *named} if file.exists())
    return [each for file in files for each in (*shards(file), header_file(file)) if each]


def locate(path: Path, options: FileOptions, needs_edges: bool, schema: Any) -> Roles:
    """Give each file to be read its role.

    That is one of ``FILE_WORDS``, a part of the split, the whole ``graph``, ``edge_values``, the
    ``rows`` of a matrix, the ``answers`` to ``suggest``, or ``other``. If edges are optional, a
    lone ``table`` may hold either nodes or edges, and its columns decide once it has been read.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist; give a graph's folder or file.")
    folder = path if is_folder(path) else path.parent
    found = {folder / name: role for role in _NAMED for name in options.listed(role)}
    absent = {file: found.pop(file) for file in list(found) if not file.exists()}
    for file in (path, *found):
        if _holds_predictions(file):
            raise InputError(
                f"{file} holds a model's predictions, not a graph's own data; name the table with "
                "the true labels. To train on predicted labels, remove the p_ columns."
            )
    for file, role in absent.items():
        if role != "features" or file.suffix:  # which may be the name of an array
            raise InputError(f"There is no file {file}; correct {flag(role)}.")
    answers = {folder / name: "answers" for name in options.listed("labels")}
    for file in [file for file in answers if not file.exists()]:
        if schema is None:  # a graph that is only used for prediction may lack them
            raise InputError(f"There is no file {file}; correct {flag('labels')}.")
        del answers[file]
    found |= answers
    if is_folder(path):
        found = _search(folder, found, options, needs_edges, schema)
    elif options.edges:
        raise InputError(f"{path} is a file; with {flag('edges')}, give the graph's folder.")
    elif suffix(path) in NETWORKS | JSON or (suffix(path) in WHOLE_GRAPHS and not options.nodes):
        found[path] = "graph"
    else:
        found[path] = "edges" if needs_edges or options.nodes else "table"
    if absent and not any(found[file] == "graph" and suffix(file) in ARRAYS for file in found):
        raise InputError(f"There is no file {next(iter(absent))}; correct {flag('features')}.")
    return found


def _search(
    folder: Path, given: Roles, options: FileOptions, needs_edges: bool, schema: Any
) -> Roles:
    ignored = options.listed("ignore_files")
    files = [file for file in data_files(folder) if file not in given]
    files = [file for file in files if not _is_among(file, ignored)]
    if is_early(schema):
        files = [file for file in files if file.parent == folder]
    answers = dict.fromkeys(filter(_holds_suggestions, files), "answers")
    answers |= {file: role for file, role in given.items() if role == "answers"}
    given = {file: role for file, role in given.items() if file not in answers}
    found = _named_roles(folder, [file for file in files if file not in answers], options)
    found = {file: role for file, role in found.items() if role not in given.values()} | given
    if "edges" in found.values():
        found = {file: role for file, role in found.items() if role != "adjacency"}
    found = {file: role.replace("adjacency", "edges") for file, role in found.items()}
    if is_early(schema):
        found = _as_early(found, given)
    for role in _NAMED:
        if role not in given.values():
            _check_rivals([file for file in found if found[file] == role], role)
    if "edges" not in found.values():
        found |= _find_edges(folder, found, needs_edges)
    return {f: role for f, role in found.items() if role != "other" or _may_add(f)} | answers


def _may_add(file: Path) -> bool:
    """Whether a file with no role could add to the graph, as a copy of it or a model cannot."""
    is_model = suffix(file) in FOREIGN and _MODELS.intersection(words(file.name))
    return suffix(file) not in NETWORKS | COPIES and not is_model


def _named_roles(folder: Path, files: list[Path], options: FileOptions) -> Roles:
    roles, parts = {}, {}
    for file in files:
        own, kind = set(words(file.name)), suffix(file)
        roles[file] = role_of(f"{file.name} {kind}")
        if file.parent != folder and roles[file] not in ("features", "labels"):
            roles[file] = _FOLDER_ROLES.get(file.parent.name.lower(), roles[file])
        if kind in {*NETWORKS, ".emb"} or (kind == ".mat" and roles[file] != "features"):
            roles[file] = "other"
        elif roles[file] == "edges" and kind == ".npy" and own & _EDGE_VALUES:
            roles[file] = "edge_values"
        elif kind in JSON and {"id", "map"} <= own:
            roles[file] = "rows"
        elif kind == ".npy" and (roles[file] == "nodes" or _is_among(file, [options.label_column])):
            roles[file] = "labels"
        elif (kind, roles[file]) == (".npz", "nodes") or (
            roles[file] in ("labels", "features") and own & _ABOUT_NAMES
        ):
            roles[file] = "other"
        if roles[file] not in ("edges", "adjacency") and len(own & PARTS.keys()) == 1:
            parts[file] = PARTS[(own & PARTS.keys()).pop()]
    return roles | parts if len(set(parts.values())) > 1 else roles


def _as_early(found: Roles, given: Roles) -> Roles:
    """Keep the edges, a matrix of features and one node table, as version 0.2 read no others."""
    tables = [file for file in found if suffix(file) in TABLES | {".npy"} and file not in given]
    matrices = [
        f for f in found if found[f] == "features" and suffix(f) in {".npy", ".npz", ".json"}
    ]
    kept = {file: "edges" for file in found if found[file] == "edges" and suffix(file) not in JSON}
    kept |= dict.fromkeys(matrices, "features") | given
    for role in ("nodes", "labels"):
        named = [f for f in tables if FILE_WORDS[role] & {*words(f.name)} and f not in kept]
        if "nodes" not in kept.values():
            kept |= dict.fromkeys(named, "nodes")
    rest = [file for file in found if file not in kept and suffix(file) in TABLES | WHOLE_GRAPHS]
    return kept if "edges" in kept.values() else kept | dict.fromkeys(rest, "other")


def _check_rivals(files: list[Path], role: str) -> None:
    """Refuse several files of one role, unless their names show one for each type."""
    if role == "features":
        files = [file for file in files if suffix(file) not in TABLES]
    kinds = [frozenset(words(stem(file.name))) - FILE_WORDS[role] for file in files]
    common = frozenset.intersection(*kinds) if kinds else frozenset()
    are_types = len(set(kinds)) == len(kinds) and all(
        k - common and not (k - common) & _VERSIONS for k in kinds
    )
    if len(files) > 1 and not (are_types and all(suffix(file) in TABLES for file in files)):
        raise _rivals(files, f"the {role}", f"name one with {flag(role)}, or list those to combine")


def _find_edges(folder: Path, found: Roles, needs_edges: bool) -> Roles:
    """With no file named like an edge list, find a whole graph, or the only table that is left."""
    rest = [file for file in found if found[file] == "other"]
    has_nodes = any(
        role not in ("other", "rows") and suffix(f) not in JSON | ARRAYS
        for f, role in found.items()
    )
    tables = [file for file in rest if suffix(file) in TABLES]
    whole = [file for file in rest if suffix(file) in WHOLE_GRAPHS or _is_node_link(file)]
    if whole := [file for file in whole if not (has_nodes and (tables or suffix(file) == ".xlsx"))]:
        if len(whole) > 1:
            raise _rivals(whole, "the graph", "give that file's path as the graph")
        return {whole[0]: "graph"}
    if len(tables) > 1:  # their columns will decide
        return {}
    if tables := tables or [file for file in rest if suffix(file) == ".mtx" and needs_edges]:
        return {tables[0]: "edges" if needs_edges or has_nodes else "table"}
    if foreign := [file for file in rest if suffix(file) in FOREIGN and needs_edges]:
        raise refusal(foreign[0], suffix(foreign[0]))
    if needs_edges:
        raise InputError(
            f"{folder} has no edge list; add edges.csv, or name the file with {flag('edges')}."
            + (f" {NO_EDGES_HINT}" if has_nodes else "")
        )
    if len(rest) == len(found):
        raise InputError(
            f"{folder} has no node table; add nodes.csv, or name the file with {flag('nodes')}."
        )
    return {}


def _is_node_link(file: Path) -> bool:
    """Whether JSON seems to hold a graph, to judge by its start."""
    from d2gcn_pl.data.files.expansion import open_bytes

    if suffix(file) not in JSON:
        return False
    with open_bytes(file) as stream:
        return bool(re.search(rb'"(nodes|links|edges)"\s*:\s*\[\s*\{', stream.read(2**16)))


def _is_among(file: Path, names: list[Any]) -> bool:
    own = file.name, stem(file.name), f"{file.parent.name}/{file.name}"
    return not keys(names).isdisjoint(keys(own))


def is_folder(path: Path) -> bool:
    """Whether a path is a folder of files, and not one table in parts."""
    return path.is_dir() and not (path.suffix in TABLES and shards(path))


def _holds_predictions(file: Path) -> bool:
    from d2gcn_pl.data.predictions import holds_predictions
    from d2gcn_pl.data.reasons import holds_reasons

    return file.is_file() and (holds_predictions(file) or holds_reasons(file))


def _holds_suggestions(file: Path) -> bool:
    """Whether a table has the usual name, or the columns, of those that ``suggest`` writes."""
    if not file.is_file() or suffix(file) not in TABLES:
        return False
    with file.open("rb") as stream:
        header = set(words(stream.readline(1000).decode(errors="replace")))
    return file.name.lower().startswith("to_label") or {"label", "typicality", "novelty"} <= header


def _rivals(files: list[Path], what: str, remedy: str) -> InputError:
    names = ", ".join(file.name for file in files[:8])
    return InputError(f"In {files[0].parent}, any of {names} could hold {what}; {remedy}.")
