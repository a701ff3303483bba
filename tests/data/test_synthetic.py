import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from d2gcn_pl.data.synthetic import SyntheticOptions, generate
from d2gcn_pl.errors import InputError
from tests.data.graphs import assert_same, dense_adjacency


@pytest.mark.parametrize("homophily", [0, 0.3, 0.9])
def test_the_graph_is_as_asked(homophily):
    graph = generate(SyntheticOptions(20_000, 12, 7, 5, homophily, noise=0.5))
    source, target = graph.adjacency.edge_index()
    degree = graph.adjacency.degree
    assert graph.x.shape == (20_000, 7)
    assert graph.y.bincount().tolist() == [4000] * 5
    assert degree.float().mean() == pytest.approx(12, rel=0.002)
    assert degree.max() > 20 * degree.median()
    assert (graph.y[source] == graph.y[target]).float().mean() == pytest.approx(homophily, abs=0.01)
    assert graph.x[graph.y == 0].std(0).mean() == pytest.approx(0.5, rel=0.03)
    assert graph.x[graph.y == 0].mean(0).norm() == pytest.approx(1, abs=0.05)


def test_the_seed_decides_the_graph():
    assert_same(generate(SyntheticOptions(200)), generate(SyntheticOptions(200)))
    first, other = (generate(SyntheticOptions(200, seed=seed)) for seed in (0, 1))
    assert not torch.equal(dense_adjacency(first), dense_adjacency(other))
    assert not torch.equal(first.x, other.x)


def test_neighbours_help_on_the_demo_without_making_it_trivial():
    graph = generate(SyntheticOptions())

    def nearest_centre_accuracy(x):
        centres = torch.stack([x[graph.y == c].mean(0) for c in range(graph.num_classes)])
        return (torch.cdist(x, centres).argmin(1) == graph.y).float().mean()

    mixing = dense_adjacency(graph) + torch.eye(graph.num_nodes)
    smoothed = mixing @ graph.x / mixing.sum(1, keepdim=True)
    assert nearest_centre_accuracy(graph.x) + 0.2 < nearest_centre_accuracy(smoothed) < 0.95


@given(st.integers(2, 30), st.floats(0, 1), st.floats(0, 1), st.data())
def test_any_allowed_request_is_met_or_says_why_not(nodes, density, homophily, data):
    classes = data.draw(st.integers(2, nodes))
    options = SyntheticOptions(nodes, density * (nodes - 1), 2, classes, homophily)
    graph = generate(options)
    matrix = dense_adjacency(graph)
    assert torch.equal(matrix, matrix.T)
    assert matrix.trace() == 0
    assert matrix.sum() / 2 <= options.num_edges
    assert bool(graph.notes) == (matrix.sum() / 2 < 0.99 * options.num_edges)


@pytest.mark.parametrize(
    "options", [{"num_nodes": 1}, {"mean_degree": 3000}, {"homophily": 1.5}, {"num_classes": 1}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=f"synthetic.{next(iter(options))}"):
        SyntheticOptions(**options)


def test_a_graph_beyond_memory_is_refused():
    with pytest.raises(InputError, match="does not fit in memory"):
        generate(SyntheticOptions(num_nodes=2**30, num_features=2**20))
