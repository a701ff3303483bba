"""One tiny graph, written in the raw format of each family of named sets."""

import json
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from d2gcn_pl.data.named.catalogue import find

X = np.array([[1, 0], [0, 1], [1, 1], [0, 0], [1, 0]], np.float32)
Y = np.array([0, 1, 2, 1, 0])
EDGES = np.array([[0, 1], [2, 1], [3, 4]])
LINKS = sp.coo_array((np.ones(3), EDGES.T), shape=(5, 5))
SPLITS = {"train": [0, 4], "val": [1], "test": [2, 3]}


def write_raw(name, root):
    """Write the graph as the set ``name`` under ``root``, and return its files."""
    named = find(name)
    paths = [Path(root, named.folder, file) for file in named.files]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    globals()[named.read.__name__.replace("read_", "write_")](*paths)
    return paths


def write_attributed(path):
    arrays = {
        f"{name}_{part}": getattr(sp.csr_array(matrix), part)
        for name, matrix in {"attr": 3 * X, "adj": LINKS}.items()
        for part in ("data", "indices", "indptr", "shape")
    }
    np.savez(path, labels=Y, idx_to_node=np.array({0: "pickled, and never read"}), **arrays)


def write_heterophilous(path):
    masks = {f"{name}_masks": np.isin(range(5), nodes) for name, nodes in SPLITS.items()}
    masks = {name: np.stack([mask, np.roll(mask, 1)]) for name, mask in masks.items()}
    np.savez(path, node_features=X, node_labels=Y, edges=EDGES, **masks)


def write_ogb(*paths):
    for path, table in zip(paths, [EDGES, X, Y, [4, 0], [1], [3, 2]], strict=True):
        np.savetxt(path, table, fmt="%s", delimiter=",")


def write_reddit(nodes, edges):
    np.savez(nodes, feature=X.astype(float), label=Y, node_types=[1, 2, 3, 3, 1])
    sp.save_npz(edges, sp.coo_matrix(LINKS + LINKS.T))


def write_flickr(edges, features, classes, roles):
    sp.save_npz(edges, sp.csr_matrix(LINKS + LINKS.T, dtype=bool))
    np.save(features, X.astype(float))
    classes.write_text(json.dumps({node: int(Y[node]) for node in reversed(range(5))}))
    roles.write_text(json.dumps(dict(zip(["tr", "va", "te"], SPLITS.values(), strict=True))))
