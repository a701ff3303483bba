"""The store: a graph saved as a folder of memory-mapped arrays. See docs/datasets.md."""

import errno
import json
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.atomic import recover, replacing
from d2gcn_pl.data.matrices import as_tensor, csr_tensor, row_chunks
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import SPLITS, Adjacency, DrawnSplits, Graph

VERSION = 2  # which added the task, relations and target nodes, and reads version 1 as it is
MANIFEST = "d2gcn-store.json"
ARRAYS = "indptr", "indices", "weight", "x", "x_indptr", "x_indices", "x_values", "y"
OPTIONAL = "ids", "relations", "target_nodes", "node_types", "edges"
FILES = {MANIFEST, "ids.arrow", *(f"{name}.npy" for name in (*ARRAYS, *SPLITS, *OPTIONAL))}
DESCRIBED = "class_names", "schema", "notes", "task", "relations"  # a graph's fields of plain data
SAMPLED_BLOCKS = 16
BLOCK_BYTES = 2**16
_HEADER_BYTES = 2**20  # as the edges' records may have thousands of fields


def is_store(folder: Path) -> bool:
    """Whether ``folder`` has a store's manifest. The store may still be damaged."""
    return (folder / MANIFEST).is_file()


def write_store(graph: Graph, folder: str | Path, half: bool = False) -> None:
    """Write ``graph`` to ``folder`` atomically, so that a partial store never appears.

    Args:
        graph: The graph. Its features are read in chunks, so they may exceed memory.
        folder: A new or empty folder, or a store to replace.
        half: Keep dense features as float16. Sparse features stay float32.
    """
    folder = Path(folder).expanduser().resolve()
    try:
        recover(folder.parent)
        _check_replaceable(folder)
        with replacing(folder) as scratch:
            scratch.mkdir()
            _write_files(graph, scratch, half)
    except OSError as error:
        raise InputError(
            f"Cannot write the store {folder} ({error}); choose a writable folder with room."
        ) from error


def open_store(folder: str | Path) -> Graph:
    """Map a store into memory. Processes that open one store share its pages."""
    folder = Path(folder).expanduser().resolve()
    if not folder.exists():
        recover(folder.parent)
    if not is_store(folder):
        raise InputError(f"{folder} is not a store: it has no {MANIFEST}. Write one with convert.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["version"] in range(1, VERSION + 1):
            return _map_graph(folder, manifest)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"The store {folder} is damaged ({error}); copy it or convert the graph again."
        ) from error
    raise InputError(
        f"The store {folder} has format version {manifest['version']}, and this release reads "
        f"up to version {VERSION}; upgrade d2gcn-pl, or convert the graph again."
    )


def _check_replaceable(folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not is_store(folder):
        raise InputError(f"{folder} exists and is not a store; choose a new or empty folder.")
    if foreign := sorted({path.name for path in folder.iterdir()} - FILES):
        raise InputError(
            f"Replacing the store {folder} would delete {foreign[0]}; move that out, or choose "
            "another folder."
        )


def _write_files(graph: Graph, folder: Path, half: bool) -> None:
    adjacency, x = graph.adjacency, graph.x
    arrays: dict[str, Tensor | None] = {str(name): nodes for name, nodes in graph.splits.items()}
    arrays.update(indptr=adjacency.indptr, indices=adjacency.indices, weight=adjacency.weight)
    arrays.update(y=graph.y, relations=adjacency.relations, target_nodes=graph.target_nodes)
    if x.is_sparse_csr:
        arrays.update(x_indptr=x.crow_indices(), x_indices=x.col_indices(), x_values=x.values())
    else:
        _write_dense(x, folder / "x.npy", torch.float16 if half else x.dtype)
    for name, array in arrays.items():
        if array is not None:
            np.save(folder / f"{name}.npy", array.numpy())
    if originals := graph.originals:
        if originals.node_types is not None:
            np.save(folder / "node_types.npy", originals.node_types.codes)
        if originals.edges is not None:
            np.save(folder / "edges.npy", originals.edges)
    if graph.ids is not None:
        _write_ids(graph.ids, folder)
    # Backdating the files makes a later edit show even on a file system with a coarse clock.
    written = int(time.time()) // 2 * 2 - 2
    for path in folder.iterdir():
        with suppress(OSError):
            os.utime(path, (written, written))
    manifest = {
        "version": VERSION,
        "num_features": graph.num_features,
        "nonnegative": graph.nonnegative,
        **{name: getattr(graph, name) for name in DESCRIBED},
        "originals": originals and originals.state(),
        "drawn_split": not graph.has_own_split,
        "files": {path.name: _signature(path) for path in sorted(folder.iterdir())},
    }
    manifest["checksum"] = {"value": _map_graph(folder, manifest).checksum, "modified": written}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def _write_dense(x: Tensor, path: Path, dtype: torch.dtype) -> None:
    header = np.lib.format.header_data_from_array_1_0(x[:0].to(dtype).numpy())
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {**header, "shape": tuple(x.shape)})
        for rows in row_chunks(x):
            stored = rows.to(dtype).contiguous()
            if dtype != x.dtype and (overflowed := stored.isinf()).any():
                raise InputError(
                    f"Feature {int(overflowed.nonzero()[0, 1])} reaches "
                    f"{float(rows[overflowed][0]):g}, and half precision ends at 65,504; "
                    "rescale it, or keep full precision."
                )
            file.write(stored.numpy().data)


def _write_ids(ids: Any, folder: Path) -> None:
    if isinstance(ids, np.ndarray) and not ids.dtype.hasobject:
        np.save(folder / "ids.npy", ids)
        return
    import pyarrow as pa

    table = pa.table({"id": ids}).combine_chunks()
    with pa.ipc.new_file(str(folder / "ids.arrow"), table.schema) as writer:
        writer.write_table(table)


def _signature(path: Path) -> dict[str, int]:
    """A file's size and a checksum of evenly spaced blocks, which cover a file of up to 1 MiB."""
    size, checksum = path.stat().st_size, 0
    last = max(0, size - BLOCK_BYTES)
    with path.open("rb") as file:
        for start in sorted({last * n // (SAMPLED_BLOCKS - 1) for n in range(SAMPLED_BLOCKS)}):
            file.seek(start)
            checksum = zlib.crc32(file.read(BLOCK_BYTES), checksum)
    return {"bytes": size, "crc32": checksum}


def _map_graph(folder: Path, manifest: dict[str, Any]) -> Graph:
    files = manifest["files"]
    for name, signature in files.items():
        if name not in FILES or _signature(folder / name) != signature:
            raise ValueError(f"{name} was cut short or changed")

    def tensor(name: str) -> Tensor:
        return as_tensor(_map_array(folder / f"{name}.npy"))

    def optional(name: str) -> Tensor | None:
        return tensor(name) if f"{name}.npy" in files else None

    adjacency = Adjacency(
        tensor("indptr"), tensor("indices"), optional("weight"), optional("relations")
    )
    if "x.npy" in files:
        x = tensor("x")
    else:
        shape = adjacency.num_nodes, manifest["num_features"]
        x = csr_tensor(tensor("x_indptr"), tensor("x_indices"), tensor("x_values"), shape)
    ids = _map_array(folder / "ids.npy") if "ids.npy" in files else None
    if "ids.arrow" in files:
        import pyarrow as pa

        ids = pa.ipc.open_file(pa.memory_map(str(folder / "ids.arrow"))).read_all()["id"]
        ids = ids.chunk(0) if ids.num_chunks == 1 else ids
    splits = {name: tensor(name) for name in SPLITS}
    if manifest.get("drawn_split"):
        splits = DrawnSplits(splits)
    described = {key: manifest[key] for key in DESCRIBED if key in manifest}
    described["target_nodes"] = optional("target_nodes")
    if state := manifest.get("originals"):
        from d2gcn_pl.data.originals import Originals  # which loads pyarrow

        names = "node_types.npy", "edges.npy"
        arrays = [_map_array(folder / name) if name in files else None for name in names]
        described["originals"] = Originals.restored(state, *arrays)
    graph = Graph(adjacency, x, tensor("y"), splits, ids=ids, **described)
    vars(graph).update(store=folder, nonnegative=manifest["nonnegative"])
    checksum = manifest.get("checksum")
    if checksum and all((folder / name).stat().st_mtime == checksum["modified"] for name in files):
        vars(graph).update(checksum=checksum["value"])
    return graph


def _map_array(path: Path) -> np.ndarray:
    """Map an array copy-on-write, so that a stray write is harmless, or read-only if too large."""
    try:
        return np.asarray(np.load(path, mmap_mode="c", max_header_size=_HEADER_BYTES))
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        return np.asarray(np.load(path, mmap_mode="r", max_header_size=_HEADER_BYTES))
