"""Readers of the public data sets' raw files. Each returns fields under PyG's names.

Each takes the paths of a set's files, in the catalogue's order, and writes nothing beside them.
"""

import json
import pickle
import shutil
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.lib.npyio import NpzFile

Fields = dict[str, Any]


class _ArrayUnpickler(pickle.Unpickler):
    """Builds arrays, CSR matrices and containers, and refuses everything else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("__builtin__", "list"): list,
            ("builtins", "list"): list,
            ("collections", "defaultdict"): defaultdict,
            ("numpy", "dtype"): np.dtype,
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("scipy", "csr_matrix"): sp.csr_matrix,
        }
        if (found := allowed.get((module.partition(".")[0], name))) is None:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return found


def read_planetoid(*paths: Path) -> Fields:
    """Read Cora, CiteSeer or PubMed.

    PyG's reader would unpickle anything, so it is given copies of what a safe unpickler found.
    """
    from torch_geometric.io import read_planetoid_data

    *pickles, test_index = paths
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy deprecates how Python 2 pickled its types
        for path in pickles:
            with path.open("rb") as file:
                content = _ArrayUnpickler(file, encoding="latin1").load()
            if sp.issparse(content):
                content = _csr(content.data, content.indices, content.indptr, content.shape)
            elif isinstance(content, np.ndarray):
                content = content.astype(np.float32)
            else:
                content = {int(node): list(map(int, others)) for node, others in content.items()}
            Path(scratch, path.name).write_bytes(pickle.dumps(content))
        shutil.copyfile(test_index, Path(scratch, test_index.name))
        return read_planetoid_data(scratch, test_index.name.split(".")[1]).to_dict()


def read_attributed(path: Path) -> Fields:
    """Read Amazon, Coauthor or CitationFull data as PyG does, keeping the 0/1 features sparse."""
    with path.open("rb") as file, NpzFile(file) as arrays:
        words, links = (
            _csr(*(arrays[f"{matrix}_{part}"] for part in ("data", "indices", "indptr", "shape")))
            for matrix in ("attr", "adj")
        )
        return {"x": words > 0, "edge_index": _edges(links), "y": arrays["labels"]}


def read_heterophilous(path: Path) -> Fields:
    """Read a data set of Platonov et al., which has ten splits."""
    with path.open("rb") as file, NpzFile(file) as arrays:
        masks = {f"{name}_mask": arrays[f"{name}_masks"].T for name in ("train", "val", "test")}
        x, y = arrays["node_features"], arrays["node_labels"]
        return {"x": x, "edge_index": arrays["edges"].T, "y": y, **masks}


def read_ogb(edges: Path, features: Path, labels: Path, *splits: Path) -> Fields:
    """Read the Open Graph Benchmark's gzipped tables, which have no header."""
    train, val, test = (np.loadtxt(path, np.int64, ndmin=1) for path in splits)
    return {
        "x": np.loadtxt(features, np.float32, delimiter=",", ndmin=2),
        "edge_index": np.loadtxt(edges, np.int32, delimiter=",", ndmin=2).T,
        "y": np.loadtxt(labels, ndmin=1),
        **{"train_idx": train, "val_idx": val, "test_idx": test},
    }


def read_reddit(nodes: Path, edges: Path) -> Fields:
    """Read DGL's copy of Reddit, in which a node's type gives its split."""
    with nodes.open("rb") as file, NpzFile(file) as arrays:
        x, y, kind = arrays["feature"].astype(np.float32), arrays["label"], arrays["node_types"]
    masks = {"train_mask": kind == 1, "val_mask": kind == 2, "test_mask": kind == 3}
    with edges.open("rb") as file:
        return {"x": x, "edge_index": _edges(sp.load_npz(file)), "y": y, **masks}


def read_flickr(edges: Path, features: Path, classes: Path, roles: Path) -> Fields:
    """Read Flickr in GraphSAINT's layout."""
    with edges.open("rb") as file, NpzFile(file) as arrays:
        links = _csr(*(arrays[part] for part in ("data", "indices", "indptr", "shape")))
    x = np.load(features, mmap_mode="r")
    label, role = (json.loads(path.read_bytes()) for path in (classes, roles))
    y = [label.get(str(node), -1) for node in range(len(x))]
    splits = {"train_idx": role["tr"], "val_idx": role["va"], "test_idx": role["te"]}
    return {"x": x, "edge_index": _edges(links), "y": y, **splits}


def _csr(values: Any, indices: Any, indptr: Any, shape: Any) -> sp.csr_array:
    matrix = sp.csr_array((values, indices, indptr), shape=tuple(shape))
    matrix.check_format()
    return matrix


def _edges(matrix: Any) -> np.ndarray:
    return np.stack(matrix.tocoo().coords)
