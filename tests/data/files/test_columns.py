"""What becomes of columns of text, codes, times and vectors, and of leaks and second ids."""

import hashlib
import json
import uuid

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from d2gcn_pl.data.feature_names import feature_names
from d2gcn_pl.data.files import FileOptions, read_objects
from d2gcn_pl.data.reading import Reading
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.errors import InputError
from d2gcn_pl.features import text

N = 120
RNG = np.random.default_rng(0)
Y = RNG.permutation(N) % 3
LABELS = np.take(["ash", "elm", "oak"], Y)
NOISE = RNG.normal(size=N)
TEXTS = [" ".join(f"word{i}" for i in RNG.integers(150, size=8)) for _ in range(N)]
TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(10**7, size=N), "s")


def read(columns, schema=None, **options):
    reading = Reading(schema=schema, needs_edges=False)
    return read_objects(pd.DataFrame({"label": None} | columns), FileOptions(**options), reading)


def features(columns, schema=None, **options):
    graph = read(columns, schema, **options)
    names = feature_names(graph.schema, graph.num_features)
    return pd.DataFrame(graph.x.to_dense().numpy(), columns=names)


def is_used(values, name="c", label=LABELS, **options):
    columns = {"label": label, "noise": NOISE[: len(label)], name: values}
    return features(columns, **options).shape[1] > 1


def test_text_is_scikit_learns_tf_idf_on_new_rows_too():
    expected = TfidfVectorizer(min_df=2, sublinear_tf=True).fit(TEXTS)
    new = [*TEXTS[:5], "WORD3, word3; ｗｏｒｄ４ unheard", ""]
    x = features({"bio": new}, json.loads(json.dumps(read({"bio": TEXTS}).schema)))
    assert list(x) == [f"bio: {word}" for word in expected.get_feature_names_out()]
    new[5] = "word3 word3 word4"
    np.testing.assert_allclose(x, text.ROW_NORM * expected.transform(new).toarray(), atol=1e-5)


@pytest.mark.parametrize(
    ("words", "space"),
    [
        ("足球 银行 音乐 今天 我们 非常 喜欢 城市 新闻", ""),
        ("サッカー ぎんこう 音楽 今日は わたし とても 好き 町の ニュース", ""),
        ("ฟุตบอล ธนาคาร ดนตรี วันนี้ เรา มาก ชอบ เมือง ข่าว", ""),
        ("किताब कुत्ता कीमत आज हम बहुत पसंद शहर समाचार", " "),
        ("футбол банк музыка сегодня мы очень любим город новости", " "),
        ("a b c d e f g h i", "|"),
    ],
)
def test_the_topic_of_text_in_any_script_can_be_learned(words, space):
    words, rng = words.split(), np.random.default_rng(0)
    texts = [space.join(rng.permutation([words[y], *rng.choice(words[3:], 5)])) for y in Y]
    x = features({"text": texts})
    assert LogisticRegression().fit(x[:80], Y[:80]).score(x[80:], Y[80:]) == 1


@pytest.mark.parametrize(
    "write",
    [
        lambda i: hashlib.sha256(bytes([i])).hexdigest(),
        lambda i: str(uuid.uuid5(uuid.NAMESPACE_OID, str(i))),
        lambda i: f"ann.lee{i}@mail{i % 3}.example",
        lambda i: f"@user-{i % 7}-{i}",
        lambda i: f"Customer {i}",
    ],
)
def test_identifiers_are_no_features(write):
    assert not is_used(list(map(write, range(N))))


def test_the_vocabulary_is_bounded_and_a_column_can_be_declared_text(monkeypatch):
    monkeypatch.setattr(text, "MAX_TERMS", 10)
    assert read({"bio": TEXTS}).num_features == 10
    cities = {"city": ["New York", "York", "New Delhi"] * 4}
    assert next(iter(features(cities))) == "city = New Delhi"
    assert next(iter(features(cities, text_columns=["city"]))) == "city: delhi"
    with pytest.raises(InputError, match=r"has no column town.*text_columns"):
        read(cities, text_columns=["town"])


def test_codes_are_numbers_and_categories_and_a_new_one_is_only_a_number():
    codes = RNG.choice([1021, 1022, 1040, 2077], N)
    x = features({"region": codes})
    np.testing.assert_allclose(x[["region"]], StandardScaler().fit_transform(codes[:, None]), 1e-6)
    np.testing.assert_array_equal(x.iloc[:, 1:], pd.get_dummies(codes))
    new = features({"region": [1500]}, read({"region": codes}).schema)
    assert list(new.columns[new.iloc[0] != 0]) == ["region"]


@pytest.mark.parametrize(
    "values",
    [
        TIMES,
        TIMES.astype(str),
        TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo").astype(str),
        *(TIMES.as_unit(unit).astype("int64") for unit in ("s", "ms")),
    ],
)
def test_a_time_gives_its_hour_and_weekday(values):
    x = features({"created_at": values}).to_numpy()
    hours = (TIMES - TIMES.normalize()) / pd.Timedelta(hours=1)
    for (sine, cosine), turns in ((x.T[1:3], hours / 24), (x.T[3:], (TIMES.day_of_week - 3) / 7)):
        expected = np.exp(2j * np.pi * turns.to_numpy())
        np.testing.assert_allclose(cosine + 1j * sine, expected, atol=1e-5)


def test_only_clear_times_get_an_hour():
    seconds = TIMES.as_unit("s").astype("int64")
    assert list(features({"day": TIMES.date, "revenue": seconds + 0.5})) == ["day", "revenue"]
    with pytest.raises(InputError, match="not a Unix time in the unit of training"):
        read({"time": seconds * 1000}, read({"time": seconds}).schema)


def test_a_state_without_the_newer_keys_makes_only_the_number():
    columns = {"region": RNG.choice([1, 5, 9], N), "time": TIMES}
    schema = read(columns).schema
    del schema["columns"][0]["codes"], schema["columns"][1]["units_a_day"]
    assert features(columns, schema).equals(features(columns)[["region", "time"]])


SPELLINGS = [
    lambda row: str(row.tolist()),
    lambda row: str(tuple(row.tolist())),
    lambda row: str(list(row)),
    lambda row: np.array2string(row, max_line_width=20),
    lambda row: repr(row.astype(np.float32)),
    lambda row: repr(torch.from_numpy(row)),
    *(lambda row, mark=mark: mark.join(map(str, row)) for mark in (",", ", ", ";", " ")),
]


@given(st.integers(2, 7), st.integers(0, 99), st.sampled_from(SPELLINGS))
def test_a_vector_in_a_cell_equals_its_numbers_in_columns(width, seed, write):
    x = np.random.default_rng(seed).integers(-40, 40, (12, width)) / 4
    in_cells = read({"v": [*map(write, x), None]})
    in_columns = read({f"v{i}": [*values, np.nan] for i, values in enumerate(x.T)})
    assert torch.equal(in_cells.x, in_columns.x)
    assert in_cells.num_features == width + 1


@given(arrays(np.int8, (6, 12), elements=st.integers(0, 1)))
def test_flags_in_a_cell_stay_flags(x):
    assert read({"v": [",".join(map(str, row)) for row in x]}).x.tolist() == x.tolist()


@pytest.mark.parametrize("cell", ["[0.5, 1.5]", "[0.5 ... 1.5]", "[0.5, x, 1.5]"])
def test_a_faulty_vector_is_refused(cell):
    with pytest.raises(InputError, match=r"row 4, column v: .* is not a vector of 3 numbers"):
        read({"v": [*(f"[0.5, 1.5, {i}]" for i in range(3)), cell]})


@pytest.mark.parametrize("cells", [["(11)", "(25)", "(7)"], ["(1,200)", "(2,500)", "(7,100)"]])
def test_an_accountants_negative_amount_is_no_vector(cells):
    with pytest.raises(InputError, match="is not a number"):
        read({"c": cells}, decimal="point")


def test_grouped_digits_are_one_number_and_uneven_lists_are_tags():
    assert list(features({"c": ["1,234,567", "12,000", "7,654,321"]}, decimal="point")) == ["c"]
    tags = [str(RNG.choice(9, 1 + i % 5, replace=False).tolist()) for i in range(N)]
    x = features({"c": tags})
    assert (x["c: 4"] > 0).tolist() == ["4" in cell for cell in tags]
    assert features({"c": list(map(json.loads, tags))}).equals(x)


def test_columns_that_are_empty_for_the_same_nodes_share_one_mark():
    own = {name: np.where(Y == 0, RNG.normal(size=N), np.nan) for name in "ab"}
    x = features(own | {"c": np.where(Y == 1, NOISE, np.nan)})
    assert list(x) == ["a", "a is missing", "b", "c", "c is missing"]
    assert x["b"][Y == 0].std(ddof=0) == pytest.approx(1)


@pytest.mark.parametrize(
    "values",
    [
        Y * 7 + 0.5,
        np.char.upper(LABELS),
        np.where(np.arange(N) % 4, Y, np.nan),
        Y == 1,
        np.where(Y == 2, NOISE, np.nan),
        np.where(Y == 2, NOISE, 0),
        np.where(np.arange(N) < 0.4 * N, Y, np.nan),
    ],
)
def test_a_column_that_restates_the_label_is_no_feature_unless_named(values):
    assert not is_used(values)
    assert is_used(values, keep_columns=["C"])
    assert is_used(values, feature_columns=["c", "noise"])


def test_leaks_of_amounts_and_of_sets_of_labels_are_found():
    price = RNG.lognormal(size=N)
    assert not is_used(-np.log(price), label=price)
    assert is_used(price + 0.1 * RNG.normal(size=N), label=price)
    assert not is_used(Y > 0, label=np.take(["a", "a|b", "b"], Y))


@pytest.mark.parametrize(
    "values",
    [np.where(np.arange(N) % 15, Y, 0), Y * 5 + NOISE / 2, Y + 3 * RNG.integers(4, size=N)],
)
def test_a_strong_feature_stays(values):
    assert is_used(values)


def test_a_column_that_decides_the_label_without_restating_it_is_pointed_out():
    columns = {"score": Y * 5 + NOISE / 2, "area": Y + 3 * RNG.integers(4, size=N), "noise": NOISE}
    notes = read(columns | {"label": LABELS}).notes
    assert [note.split()[1] for note in notes if "alone tells" in note] == ["area", "score"]


def test_only_training_labels_are_judged():
    split = np.where(np.arange(N) < 60, "train", "test")
    columns = {"label": LABELS, "split": split, "noise": NOISE}
    graph = read(columns | {"c": np.where(split == "train", Y, 0)})
    assert "c (gives the label away)" in " ".join(graph.notes)
    assert read(columns | {"c": np.where(split == "train", 0, Y)}).num_features > 1


@pytest.mark.parametrize("count", [6, 10, 16])
def test_a_small_graph_loses_no_column_by_chance(count):
    flags = np.random.default_rng(count).integers(2, size=(300, count))
    columns = {f"f{i}": values for i, values in enumerate(flags)}
    assert read(columns | {"label": np.arange(count) % 2}).num_features == 300


def test_a_second_id_is_no_feature_but_distinct_amounts_are():
    distinct = RNG.choice(10**6, N, replace=False)
    assert not is_used(distinct, "accountId")
    assert not is_used(RNG.integers(10**15, size=N))
    assert not is_used(np.arange(N) + 1)
    assert is_used(np.arange(N) + 1, "rank")
    assert is_used(distinct, "paid")
    assert is_used(distinct, "account_id", keep_columns=["account_id"])


def test_real_abstracts_are_text(real_data):
    graph = load_graph(Source(str(real_data / "tasks" / "cora_text")))
    assert graph.x.is_sparse_csr
    assert "abstract: bayesian" in feature_names(graph.schema, graph.num_features)
