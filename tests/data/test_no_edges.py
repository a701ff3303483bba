"""Tables of nodes that come without edges, as an MLP takes them."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from d2gcn_pl.data.report import describe
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.errors import InputError

SIZES = np.arange(12) * 1.5
STANDARDISED = (SIZES - SIZES.mean()) / SIZES.std()
FRAME = pd.DataFrame({"size": SIZES, "member": [0, 1, 1] * 4, "label": ["a", "b"] * 6})
ARRAYS = {"x": STANDARDISED[:, None], "y": np.arange(12) % 2}
EDGES = pd.DataFrame({"source": [0, 1], "target": [1, 2], "weight": [1.0, 2.0]})


def load(graph, schema=None):
    return load_graph(Source(graph), schema, needs_edges=False)


def written(path, frame=FRAME, **options):
    method = {".csv": "to_csv", ".parquet": "to_parquet", ".xlsx": "to_excel"}[path.suffix]
    getattr(frame, method)(path, index=False, **options)
    return path


TABLES = {
    "folder": lambda folder: written(folder / "nodes.csv").parent,
    "folder with another name": lambda folder: written(folder / "people.csv").parent,
    "csv": lambda folder: written(folder / "people.csv"),
    "parquet": lambda folder: written(folder / "people.parquet"),
    "workbook": lambda folder: written(folder / "people.xlsx"),
    "named sheet": lambda folder: written(folder / "people.xlsx", sheet_name="Nodes"),
    "archive": lambda folder: np.savez(folder / "people.npz", **ARRAYS) or folder / "people.npz",
    "frame": lambda _: FRAME,
    "frame with a repeated index": lambda _: FRAME.set_axis([0, 1] * 6),
    "dict": lambda _: ARRAYS,
    "Data": lambda _: Data(**{name: torch.tensor(array) for name, array in ARRAYS.items()}),
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_a_table_loads_only_if_edges_are_not_needed(make, tmp_path):
    graph = load(table := make(tmp_path))
    assert graph.adjacency.degree.tolist() == [0] * 12
    assert graph.y.tolist() == [0, 1] * 6
    np.testing.assert_allclose(graph.x[:, -1], STANDARDISED, rtol=1e-6)
    assert graph.ids is None or graph.ids.to_pylist() == [str(row) for row in range(12)]
    assert "12 nodes have no edge" in describe(graph)
    with pytest.raises(InputError, match=r"--model\.stack mlp"):
        load_graph(Source(table))


@pytest.mark.parametrize("header", [True, False])
def test_a_table_keeps_its_own_ids(header, tmp_path):
    frame = FRAME.copy()
    frame.insert(0, "id", range(100, 112))
    graph = load(written(tmp_path / "people.csv", frame, header=header))
    assert graph.ids.to_pylist() == [str(number) for number in frame["id"]]
    assert graph.num_features == 2


def test_a_first_column_of_measurements_is_not_taken_for_ids(tmp_path):
    graph = load(written(tmp_path / "people.csv", header=False))
    np.testing.assert_allclose(graph.x[:, 0], STANDARDISED, rtol=1e-6)


def test_an_edge_list_is_still_read(tmp_path):
    edges = written(tmp_path / "friends.csv", EDGES)
    assert load(edges).adjacency.degree.tolist() == [1, 2, 1]
    assert load(EDGES).adjacency.degree.tolist() == [1, 2, 1]
    written(tmp_path / "nodes.csv", FRAME.assign(id=range(12)))
    assert load(tmp_path).fingerprint == load_graph(Source(tmp_path)).fingerprint
    written(edges, EDGES[:0])
    assert load(tmp_path).adjacency.degree.tolist() == [0] * 12


@pytest.mark.parametrize("trained_on", [FRAME, (FRAME, EDGES)], ids=["table", "weighted graph"])
def test_another_table_is_encoded_as_in_training(trained_on, tmp_path):
    trained = load(trained_on)
    new_rows = written(tmp_path / "new.csv", FRAME.loc[[7, 2], ["size", "member"]])
    torch.testing.assert_close(load(new_rows, trained.schema).x, trained.x[[7, 2]])


def test_structural_features_still_need_edges():
    trained = load((FRAME[["label"]], EDGES))
    torch.testing.assert_close(load(EDGES, trained.schema).x, trained.x[:3])
    with pytest.raises(InputError, match="no edges to compute structural features from"):
        load(FRAME[["label"]])
