import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from d2gcn_pl.features import triangles
from d2gcn_pl.features.edge_summaries import MAX_SUMMARIES, Events, Measure, SummaryEncoder
from d2gcn_pl.graph import Adjacency

NODES = 12
CUTS = [-1.2, -0.7, -0.3, 0, 0.3, 0.7, 1.2]


def random_ends(rng, count, num_nodes=NODES):
    source = rng.integers(num_nodes, size=count)
    return np.stack([source, (source + rng.integers(1, num_nodes, count)) % num_nodes])


def events(ends, directed, measures, num_nodes=NODES):
    return Events(ends, Adjacency.from_edges(torch.from_numpy(ends), num_nodes), directed, measures)


def by_pandas(frame):
    """Summaries of the rows of each ``own`` node."""
    own = frame.groupby("own")
    repeats = frame.groupby(["own", "other"]).size().groupby("own")
    excess = (frame.v - frame.groupby("other").v.transform("mean")).groupby(frame.own)
    ordered = frame.dropna().sort_values("v")
    gaps = ordered.groupby("own").v.diff().groupby(ordered.own)
    spread = gaps.std(ddof=0).where(gaps.count() > 1)
    counted = {
        "count": np.log1p(own.size()),
        "distinct neighbours": np.log1p(own.other.nunique()),
        "mean repeats": np.log(repeats.mean()),
        "most repeats": np.log(repeats.max()),
        "total v": np.arcsinh(own.v.sum()),
        "surplus in octile 5 of v": (
            frame.v.between(0, 0.3).groupby(frame.own).sum() - own.v.count() / 8
        )
        / own.v.count().clip(1) ** 0.5,
    }
    measured = {
        "mean v": own.v.mean(),
        "least v": own.v.min(),
        "greatest v": own.v.max(),
        "deviation in v": own.v.std(ddof=0).where(own.v.count() > 1),
        "least excess in v": excess.min(),
        "greatest excess in v": excess.max(),
        "span in v": np.sqrt(own.v.max() - own.v.min()),
        "shortest gap in v": np.cbrt(gaps.min()),
        "longest gap in v": np.cbrt(gaps.max()),
        "burstiness in v": spread / (spread + gaps.mean()),
    }
    return {
        name: values.reindex(range(NODES), fill_value=0) for name, values in counted.items()
    } | {name: values.reindex(range(NODES)) for name, values in measured.items()}


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 80), st.booleans())
def test_summaries_agree_with_pandas(seed, count, directed):
    rng = np.random.default_rng(seed)
    ends, v = (
        random_ends(rng, count),
        np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count)),
    )
    found = events(ends, directed, [Measure("v", v, True, v, v, CUTS)]).summaries
    outgoing, incoming = (
        pd.DataFrame({"own": a, "other": b, "v": v}) for a, b in (ends, ends[::-1])
    )
    sides = {"incoming edges": incoming, "outgoing edges": outgoing}
    if not directed:
        sides = {"edges": pd.concat(sides.values(), ignore_index=True)}
    for side, frame in sides.items():
        for name, values in by_pandas(frame).items():
            np.testing.assert_allclose(found[f"{name} of {side}"], values, 1e-5, 1e-6, err_msg=name)


def test_reciprocity_and_triangles_agree_with_networkx():
    ends = random_ends(np.random.default_rng(0), 60)
    network, found = nx.DiGraph(ends.T.tolist()), events(ends, True, []).summaries
    plain, nodes = network.to_undirected(), range(NODES)
    returned = [np.mean([network.has_edge(v, u) for v in network[u]]) for u in nodes]
    assert found["reciprocity of outgoing edges"] == pytest.approx(returned)
    mutual = [len(set(network.succ[u]) & set(network.pred[u])) for u in nodes]
    assert np.expm1(found["mutual neighbours of incoming edges"]) == pytest.approx(mutual, 1e-5)
    assert np.expm1(found["triangles"]) == pytest.approx(
        [nx.triangles(plain, u) for u in nodes], 1e-5
    )
    assert found["clustering"] ** 2 == pytest.approx([nx.clustering(plain, u) for u in nodes], 1e-5)


def test_triangles_among_hubs_are_estimated(monkeypatch):
    ends = random_ends(np.random.default_rng(0), 4000, 100)
    adjacency = Adjacency.from_edges(torch.from_numpy(ends), 100)
    exact = triangles.count_triangles(adjacency)
    monkeypatch.setattr(triangles, "MAX_SCANNED", 20)
    estimated = triangles.count_triangles(adjacency)
    assert not np.array_equal(estimated, exact)
    assert estimated == pytest.approx(exact, rel=0.15)


def test_features_are_scaled_distinct_and_bounded_in_number():
    rng = np.random.default_rng(0)
    ends, values = random_ends(rng, 600, 200), rng.lognormal(0, 3, (200, 600))
    measures = [Measure("same", np.ones(600)), Measure("copy", values[0])]
    measures += [Measure(f"v{number}", each) for number, each in enumerate(values)]
    data = events(ends, True, measures, 200)
    encoder = SummaryEncoder.fit(data, [])
    [x] = encoder.transform(data, [])
    assert np.unique(x, axis=1).shape == (200, MAX_SUMMARIES)
    assert np.ptp(x, axis=0).min() > 0
    assert np.abs(x).max() < 10
