import json

import numpy as np
import pandas as pd
import pytest

from d2gcn_pl.errors import InputError
from tests.data.files.sample import read, read_object

N = 60
RNG = np.random.default_rng(0)
EDGES = pd.DataFrame({"source": [0], "target": [1]})
NODES = pd.DataFrame(
    {
        "id": range(N),
        "label": RNG.choice(["x", "y"], N),
        "number": RNG.normal(size=N),
        "gappy": np.where(np.arange(N) % 9, RNG.normal(size=N), np.nan),
        "skewed": RNG.lognormal(0, 3, N),
        "zeros": np.where(np.arange(N) % 9, 0, 5.0),
        "flag": RNG.integers(0, 2, N),
        "date": pd.date_range("2020-01-01", periods=N).astype(str),
        "city": RNG.choice(["Oslo", "Rome"], N),
    }
)
COLUMNS = list(NODES.columns[2:])


def with_gaps(column, kept):
    return NODES.assign(**{column: NODES[column].where(NODES.index < kept)})


@pytest.fixture(scope="module")
def schema():
    return read_object((NODES, EDGES)).schema


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("kept", [0, 3])
def test_a_column_that_has_gone_blank_is_refused(schema, column, kept):
    with pytest.raises(InputError, match=f"column {column}: .* of 60 nodes have no value"):
        read_object((with_gaps(column, kept), EDGES), schema)


def test_a_column_of_unknown_categories_is_refused(schema):
    with pytest.raises(InputError, match="column city: 60 of 60"):
        read_object((NODES.assign(city=NODES.city.str.upper()), EDGES), schema)


@pytest.mark.parametrize("column", COLUMNS)
def test_a_few_gaps_and_a_tiny_graph_are_accepted(schema, column):
    assert read_object((with_gaps(column, N - 5), EDGES), schema).num_nodes == N
    assert read_object((with_gaps(column, 0)[:2], EDGES), schema).num_nodes == 2


def test_a_column_that_was_mostly_blank_may_be_blank():
    schema = read_object((with_gaps("number", 10), EDGES)).schema
    assert read_object((with_gaps("number", 0), EDGES), schema).num_nodes == N


def test_a_blank_column_of_a_matrix_is_refused():
    arrays = {"edge_index": [[0], [1]], "x": RNG.normal(size=(N, 3))}
    schema = read_object(arrays).schema
    arrays["x"][:2, 1] = np.nan
    assert read_object(arrays, schema).num_nodes == N
    arrays["x"][:, 1] = np.nan
    with pytest.raises(InputError, match="feature 1: 60 of 60"):
        read_object(arrays, schema)


@pytest.mark.parametrize("width", [5, 5000])
@pytest.mark.parametrize("later", [{"0": [1]}, {str(i): [9000] for i in range(N)}])
def test_feature_lists_that_leave_out_nearly_every_node_are_refused(tmp_path, width, later):
    NODES[["id", "label"]].to_csv(tmp_path / "nodes.csv", index=False)
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    lists = tmp_path / "features.json"
    lists.write_text(json.dumps({str(i): [i % 4, width - 1] for i in range(N)}))
    schema = read(tmp_path).schema
    lists.write_text(json.dumps(later))
    with pytest.raises(InputError, match=r"features\.json: .* of 60 nodes have no value"):
        read(tmp_path, schema)
