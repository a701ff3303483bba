"""The checks that every encoder passes. A new encoder needs only an entry in EXAMPLES."""

import copy
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
import torch
from sklearn import preprocessing

from d2gcn_pl.data.files.columns import TableColumn
from d2gcn_pl.data.files.numbers import Cells
from d2gcn_pl.data.files.options import FileOptions
from d2gcn_pl.data.files.table import Table
from d2gcn_pl.data.report import describe
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.errors import InputError
from d2gcn_pl.features import columns
from d2gcn_pl.features.base import ColumnEncoder
from d2gcn_pl.features.category import Category
from d2gcn_pl.features.codes import Codes
from d2gcn_pl.features.columns import COLUMN_ENCODERS, LeftOut, fit_column, restore_column
from d2gcn_pl.features.date import Date
from d2gcn_pl.features.edge_weight import EdgeWeightEncoder
from d2gcn_pl.features.embedding import Embedding
from d2gcn_pl.features.matrix import Matrix, MatrixEncoder
from d2gcn_pl.features.numbers import Flag, HeavyTailed, MostlyZero, Standard
from d2gcn_pl.features.structural import StructuralEncoder, Structure
from d2gcn_pl.features.text import Text
from d2gcn_pl.features.time import Time
from d2gcn_pl.features.vector import Vector
from d2gcn_pl.graph import Adjacency

N = 200
ALL_ROWS = np.arange(N)
RNG = np.random.default_rng(0)
NORMAL, SKEWED = RNG.normal(size=N), RNG.pareto(1, N).round()
ZEROS = np.where(ALL_ROWS % 8, 0, NORMAL * 50)
CITIES = RNG.choice(["Oslo", "Rome", "Lima"], N)
EDGES = RNG.integers(N, size=(2, 4 * N))


def column(values):
    return TableColumn(Cells(Table.of("nodes", [("c", values)]), FileOptions()), "c")


def with_gaps(values):
    return lambda rows: column(pd.Series(values).where(ALL_ROWS % 11 > 0)[rows])


def matrix(values):
    return lambda rows: Matrix("x", values[rows])


def structure(rows):
    ids = pa.array([f"n{row}" for row in rows])
    return Structure(Adjacency.from_edges(torch.from_numpy(rows.argsort()[EDGES]), N), ids)


# Each example has an encoder, and a function that gives the chosen rows of data that suits it.
EXAMPLES = {
    "flag": (Flag, with_gaps(NORMAL > 0)),
    "number": (Standard, with_gaps(NORMAL)),
    "heavy tail": (HeavyTailed, with_gaps(SKEWED)),
    "mostly zero": (MostlyZero, with_gaps(ZEROS)),
    "date": (Date, with_gaps(pd.date_range("2020-01-01", periods=N).astype(str))),
    "category": (Category, with_gaps(CITIES)),
    "time": (Time, with_gaps(pd.date_range("2020-01-01", periods=N, freq="7h").astype(str))),
    "codes": (Codes, with_gaps(RNG.choice([1021, 1040, 2077], N))),
    "text": (Text, with_gaps([" ".join(RNG.choice(list("abcdefghijklm"), 5)) for _ in ALL_ROWS])),
    "vector": (Vector, with_gaps([str(row) for row in np.c_[NORMAL, SKEWED].tolist()])),
    "unique text": (LeftOut, with_gaps([f"name {row}" for row in ALL_ROWS])),
    "dense matrix": (MatrixEncoder, matrix(np.c_[NORMAL, SKEWED, ZEROS, np.full(N, np.nan)])),
    "sparse matrix": (MatrixEncoder, matrix(sp.csr_array(RNG.poisson(0.05, (N, 300))))),
    "structure": (StructuralEncoder, structure),
    "edge weights": (EdgeWeightEncoder, lambda rows: (SKEWED[rows] + 1).astype(np.float32)),
}
every_encoder = pytest.mark.parametrize(("kind", "data"), EXAMPLES.values(), ids=EXAMPLES)


def features(encoder, data):
    blocks = [b.toarray() if sp.issparse(b) else b for b in encoder.transform(data, [])]
    return np.hstack(blocks) if blocks else np.empty((N, 0), np.float32)


def test_every_column_encoder_has_an_example_for_which_it_is_chosen():
    examples = [pair for pair in EXAMPLES.values() if issubclass(pair[0], ColumnEncoder)]
    assert {kind for kind, _ in examples} == set(COLUMN_ENCODERS) - {
        Embedding
    }  # which needs a model
    for kind, data in examples:
        encoder = fit_column(data(ALL_ROWS), [])
        assert type(encoder) is kind
        assert restore_column(encoder.state) == encoder
        assert encoder.describe()[0]
        assert len(set(encoder.feature_names("c"))) == features(encoder, data(ALL_ROWS)).shape[1]


@every_encoder
def test_features_are_finite_float32_with_a_row_each(kind, data):
    x = features(kind.fit(data(ALL_ROWS), []), data(ALL_ROWS))
    assert (len(x), x.dtype) == (N, np.float32)
    assert np.isfinite(x).all()
    assert x.any() or kind is LeftOut


@every_encoder
def test_the_state_is_plain_data_that_restores_the_encoder(kind, data):
    encoder = kind.fit(data(ALL_ROWS), [])
    stored = json.loads(json.dumps(encoder.state, allow_nan=False))
    assert repr(stored) == repr(encoder.state)  # a NumPy scalar or a tuple would differ
    np.testing.assert_array_equal(*(features(e, data(ALL_ROWS)) for e in (kind(stored), encoder)))


@every_encoder
def test_transforming_changes_neither_the_state_nor_the_data(kind, data):
    encoder = kind.fit(given := data(ALL_ROWS), [])
    state, first = copy.deepcopy(encoder.state), features(encoder, given)
    np.testing.assert_array_equal(features(encoder, given), first)
    assert encoder.state == state == kind.fit(given, []).state


@every_encoder
def test_a_row_does_not_depend_on_the_order_or_presence_of_others(kind, data):
    encoder = kind.fit(data(ALL_ROWS), [])
    rows = np.random.default_rng(1).permutation(N)[: N if kind is StructuralEncoder else N // 4]
    expected = features(encoder, data(ALL_ROWS))[rows]
    np.testing.assert_allclose(features(encoder, data(rows))[: len(rows)], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("values", "scaler", "before"),
    [
        (NORMAL, preprocessing.StandardScaler(), np.asarray),
        (ZEROS, preprocessing.MaxAbsScaler(), lambda x: np.sign(x) * np.log1p(abs(x))),
    ],
)
def test_new_numbers_are_scaled_as_scikit_learn_scales_them(values, scaler, before):
    new = np.r_[values, values * 3 - 1]
    expected = scaler.fit(before(values[:, None])).transform(before(new[:, None]))
    x = features(fit_column(column(values), []), column(new))
    np.testing.assert_array_equal(x, expected.astype(np.float32))


@pytest.mark.parametrize("values", [SKEWED, -SKEWED])
def test_stored_uniform_quantiles_are_read_as_scikit_learn_reads_them(values):
    scaler = preprocessing.QuantileTransformer(n_quantiles=101).fit(values[:, None])
    fitted = {name: getattr(scaler, name).tolist() for name in ("quantiles_", "references_")}
    encoder = restore_column({"kind": "skewed", "missing": 0, "fitted": fitted})
    new = np.r_[values, values * 3 - 1]
    expected = (scaler.transform(new[:, None]) - 0.5) * np.sqrt(12)
    np.testing.assert_array_equal(features(encoder, column(new)), expected.astype(np.float32))


def test_categories_are_one_hot_as_in_scikit_learn():
    new = np.r_[CITIES, ["Bern", ""]]
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore").fit(CITIES[:, None])
    x = features(fit_column(column(CITIES), []), column(new))
    np.testing.assert_array_equal(x, encoder.transform(new[:, None]).toarray())


class Length(ColumnEncoder):
    kind, description = "length", "text, as its length"

    @classmethod
    def fit(cls, data, notes):
        return cls({"kind": cls.kind}) if data.holds == "text" else None

    def transform(self, data, notes):
        return [np.float32([[len(text)] for text in data.text.to_pylist()])]


def test_listing_a_new_encoder_is_all_that_it_takes(monkeypatch):
    table = Source(pd.DataFrame({"name": ["Al", "Bea", "Cleo"]}))
    with monkeypatch.context() as patch:
        patch.setattr(columns, "COLUMN_ENCODERS", [Length, *COLUMN_ENCODERS])
        graph = load_graph(table, needs_edges=False)
        assert graph.x.tolist() == [[2], [3], [4]]
        assert "text, as its length  name" in describe(graph)
        later = replace(table, graph=pd.DataFrame({"name": ["Dominic"]}))
        assert load_graph(later, graph.schema, needs_edges=False).x.tolist() == [[7]]
    with pytest.raises(InputError, match="'length', which this release does not know"):
        load_graph(table, graph.schema, needs_edges=False)
