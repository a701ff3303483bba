"""The embeddings and the greedy choice, against their dense definitions."""

from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.inference.suggest import choice, embedding, greedy
from tests.small import dense, normalised, random_data


def by_log_determinant(points, weights, known, count):
    """Try every candidate at every step. Return the choices and the ratios of determinants."""

    def logdet(rows):
        both = np.vstack([known, points[rows]])
        kernel = np.exp(-cdist(both, both, "sqeuclidean") / 2)
        return np.linalg.slogdet(kernel + greedy.JITTER * np.eye(len(both)))[1]

    chosen, ratios = [], []
    for _ in range(count):
        free = [row for row in range(len(points)) if row not in chosen]
        best = max(free, key=lambda row: logdet([*chosen, row]) + np.log(weights[row]))
        ratios.append(np.exp(logdet([*chosen, best]) - logdet(chosen)))
        chosen.append(best)
    return chosen, ratios


def groups(sizes, seed=0):
    """Unit vectors in tight groups, and the group of each."""
    group = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    noise = torch.randn(len(group), 16, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.normalize(torch.eye(16)[group] + 0.02 * noise), group


@given(
    seed=st.integers(0, 1000),
    size=st.integers(1, 25),
    known=st.integers(0, 9),
    width=st.integers(2, 6),
    block=st.sampled_from([1, 3, 256]),
    has_repeats=st.booleans(),
)
def test_the_choice_is_that_of_the_dense_log_determinant(
    seed, size, known, width, block, has_repeats
):
    random = np.random.default_rng(seed)
    points = random.normal(size=(size + known, width))
    if has_repeats:
        points = random.choice(points, len(points))
    arrays = points[:size], random.uniform(0.05, 1, size), points[size:]
    count = int(random.integers(1, size + 1))
    with mock.patch.object(greedy, "BLOCK", block):
        rows, variances = greedy.greedy_determinant(*map(torch.from_numpy, arrays), count)
    expected, ratios = by_log_determinant(*arrays, count)
    assert rows.tolist() == expected
    np.testing.assert_allclose(variances, ratios, rtol=1e-6)


def test_a_graphs_nodes_are_chosen_by_the_documented_gain():
    points = embedding.embed(load_graph(Source(random_data()))).double()
    uncertainty = torch.linspace(0.2, 1, 60)
    found = choice.choose(points.float(), torch.arange(4, 60), torch.arange(4), uncertainty, 6)
    nearest = (points @ points.T).fill_diagonal_(-1).topk(60 // (2 * 10)).values
    typicality = (2 * (nearest.mean(1) - 1)).exp()
    weights = (typicality * uncertainty)[4:].numpy()
    rows, ratios = by_log_determinant(points[4:].numpy(), weights, points[:4].numpy(), 6)
    assert (found.nodes - 4).tolist() == rows
    np.testing.assert_allclose(found.novelty, ratios, atol=1e-5)
    np.testing.assert_allclose(found.typicality, typicality[found.nodes], atol=1e-5)


@pytest.mark.parametrize("form", [{}, {"weighted": True}, {"sparse": True}])
def test_embeddings_are_propagated_features(form):
    data = random_data(**form)  # whose 60 nodes lose nothing in the projection of 200 features
    step, _ = normalised(dense(data.edge_index, 60, data.edge_weight), torch.zeros(60, 60))
    h = centred = data.x - data.x.mean(0)
    for _ in range(10):
        h = 0.85 * step @ h + 0.15 * centred
    expected, found = torch.nn.functional.normalize(h), embedding.embed(load_graph(Source(data)))
    torch.testing.assert_close(found @ found.T, expected @ expected.T, atol=1e-4, rtol=0)


def test_each_group_gets_a_node_before_any_outlier():
    points, group = groups([60, 40, 30, 1, 1, 1])
    found = choice.choose(points, torch.arange(133), torch.arange(0), torch.ones(133), 3)
    assert sorted(group[found.nodes].tolist()) == [0, 1, 2]


def test_past_the_limits_the_group_without_labels_still_comes_first(monkeypatch):
    for limit, value in {"MAX_KNOWN": 20, "MAX_CANDIDATES": 50, "MAX_REFERENCES": 100}.items():
        monkeypatch.setattr(choice, limit, value)
    points, group = groups([400, 100, 100])
    is_labelled = torch.arange(600) < 402  # so two of the labels cover half of the rest
    nodes = (~is_labelled).nonzero()[:, 0], is_labelled.nonzero()[:, 0]
    found = choice.choose(points, *nodes, torch.ones(600), 2)
    assert group[found.nodes[0]] == 2
    assert found.novelty[0] > 0.5 > 0.05 > found.novelty[1]


@pytest.mark.parametrize("size", [1, 300])
def test_nodes_that_are_all_alike_are_each_chosen_once(size):
    nodes = torch.arange(size)
    found = choice.choose(torch.zeros(size, 3), nodes, nodes[:0], torch.ones(size), size)
    assert sorted(found.nodes.tolist()) == nodes.tolist()
