import pytest
import torch

from d2gcn_kernels import Features, sample_strangers
from tests.kernels.reference import (
    assert_follows,
    assert_inclusions,
    dense_kernel,
    subset_distribution,
)
from tests.kernels.test_selection import CASES, as_mask

pytestmark = pytest.mark.slow  # they enumerate every subset


def csr(linked):
    linked = (linked | linked.T).fill_diagonal_(False).to_sparse_csr()
    return linked.crow_indices(), linked.col_indices()


def many_alike(x, copies):
    """A graph in which ``copies`` nodes have the same non-neighbours: the rows of ``x``, shuffled.

    Those nodes form a clique. Returns the features, the graph, the clique and the other nodes.
    """
    order = torch.randperm(copies + len(x))
    clique, others = order[:copies], order[copies:]
    rows = torch.zeros(len(order), x.shape[1], dtype=x.dtype).index_put((others,), x.to_dense())
    inside = torch.isin(torch.arange(len(order)), clique)
    rows = rows.to_sparse_csr() if x.is_sparse_csr else rows
    return rows, csr(inside[:, None] & inside), clique, others


def draws(target, x, k, **options):
    """Which rows of ``x`` each of many draws holds, and which draws fell back."""
    rows, graph, clique, others = many_alike(x, 1024)
    seeds = range(min(target.draws // 2048, 16))
    results = [target.sample_strangers(rows, *graph, clique, k, seed=s, **options) for s in seeds]
    drawn, fell_back = (torch.cat(parts) for parts in zip(*results, strict=True))
    chosen = as_mask(drawn, len(rows))
    assert not chosen[:, clique].any()
    return chosen[:, others], fell_back


@pytest.mark.parametrize("name", ["signed", "opposite", "sparse", "float16", "some zero"])
def test_accepted_draws_follow_the_dpp_over_all_non_neighbours(target, name):
    make, k = CASES[name]
    x = make()
    chosen, fell_back = draws(target, x, k, pool_size=k)  # a fallback would be uniform
    assert fell_back.float().mean() < 0.2
    assert_follows(chosen[~fell_back], subset_distribution(dense_kernel(x), k), k)


@pytest.mark.parametrize("layout", [torch.strided, torch.sparse_csr], ids=str)
def test_screening_the_proposals_of_alike_rows_biases_no_draw(layout):
    """Few proposals are accepted, and most of the others fail the screen."""
    x = 1 + torch.tensor([0.1, 0.1, 0.2, 0.2, 0.3, 0.3, 0.6])[:, None] * torch.randn(7, 9)
    rows, graph, clique, others = many_alike(x, 1024)
    rows[clique] = 1  # so that the mean direction is theirs
    features = Features(rows if layout == torch.strided else rows.to_sparse_csr())
    results = [sample_strangers(features, *graph, clique, 3, 3, seed=seed) for seed in range(16)]
    drawn, fell_back = (torch.cat(parts) for parts in zip(*results, strict=True))
    chosen = as_mask(drawn, len(rows))[~fell_back][:, others]
    assert fell_back.float().mean() < 0.05
    assert_follows(chosen, subset_distribution(dense_kernel(x), 3), 3)


def test_falling_back_biases_neither_kind_of_draw(target):
    if target.backend == "cpu":  # The CPU makes more proposals before it falls back.
        x, k = 1 + 0.4 * torch.randn(7, 4), 4
    else:
        x, k = torch.eye(4)[[0, 0, 0, 0, 1, 1, 2]] + 0.1 * torch.rand(7, 4), 4
    chosen, fell_back = draws(target, x, k, pool_size=7)
    assert 0.1 < fell_back.float().mean() < 0.9
    for part in (fell_back, ~fell_back):
        assert_follows(chosen[part], subset_distribution(dense_kernel(x), k), k)


@pytest.mark.parametrize("neighbors", [1, 12])
def test_neighbours_are_left_out_evenly_whether_few_or_many(neighbors):
    """Node 9 of 20, with pairs of rows wide enough for several vectors."""
    x = torch.randn(2, 37)[(torch.arange(20) % 6 == 0).long()] + 0.2 * torch.randn(20, 37)
    near = torch.tensor([4, 0, 1, 3, 7, 8, 10, 11, 13, 15, 16, 19])[:neighbors]
    linked = torch.zeros(20, 20, dtype=torch.bool).index_put(
        (torch.tensor(9), near), torch.tensor(True)
    )
    problem = Features(x), *csr(linked), torch.tensor([9]), 2, 2
    drawn = torch.cat([sample_strangers(*problem, seed=seed)[0] for seed in range(3000)])
    others = ~linked[9] & (torch.arange(20) != 9)
    assert_inclusions(as_mask(drawn, 20)[:, others], dense_kernel(x[others]), 2)


@pytest.mark.parametrize("k", [2, None])
def test_a_pooled_draw_is_the_dpp_of_a_uniform_pool(target, k):
    x = torch.randn(6, 2)
    chosen, fell_back = draws(target, x, k, pool_size=4, pooled=True)
    pools = torch.zeros(15, 6).scatter(1, torch.combinations(torch.arange(6), 4), 1)
    distribution = sum(subset_distribution(dense_kernel(x), k, pool) for pool in pools) / len(pools)
    assert not fell_back.any()
    assert_follows(chosen, distribution, k)


def ragged(count=16):
    """Features whose proposals are rarely accepted, and a graph with degrees up to N - 1."""
    linked = torch.rand(count, count) < torch.linspace(0, 1, count) ** 2
    indptr, indices = csr(linked)
    others = count - 1 - indptr.diff()
    k = torch.minimum(torch.arange(count) % 5, others)
    return 1 + 0.15 * torch.randn(count, 20), indptr, indices, torch.arange(count), k


@pytest.mark.parametrize("pooled", [False, True])
def test_each_node_gets_k_non_neighbours_whatever_else_is_in_the_batch(target, pooled):
    x, indptr, indices, nodes, k = ragged()

    def draw(part, seed=0):
        drawn, fell_back = target.sample_strangers(
            x, indptr, indices, part, k[part], 8, pooled, seed
        )
        return torch.cat([as_mask(drawn, len(x)), fell_back[:, None]], 1)

    whole = draw(nodes)
    assert torch.equal(whole[:, :-1].sum(1), k)
    assert not whole.diagonal().any()
    assert not whole[nodes.repeat_interleave(indptr.diff()), indices].any()
    assert whole[:, -1].any() != pooled
    for part in [nodes[3::2].flip(0)]:
        assert torch.equal(draw(part), whole[part])
    assert not torch.equal(draw(nodes, seed=-(2**70)), whole)


@pytest.mark.parametrize("pooled", [False, True])
def test_launching_finished_problems_changes_nothing(triton_target, monkeypatch, pooled):
    from d2gcn_kernels.selection import gpu

    problem = *ragged(), 8, pooled
    expected = triton_target.sample_strangers(*problem)
    monkeypatch.setattr(gpu, "_to_launch", lambda live: torch.arange(len(live), device=live.device))
    torch.testing.assert_close(triton_target.sample_strangers(*problem), expected)


def test_non_neighbours_far_beyond_what_could_be_listed(target):
    count = 2**22
    indptr, nodes = torch.zeros(count + 1, dtype=torch.int64), torch.arange(count - 200, count)
    drawn, fell_back = target.sample_strangers(torch.randn(count, 1), indptr, nodes[:0], nodes, 2)
    assert not fell_back.any()
    assert drawn.float().histc(4, 0, count).min() > 70


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": None}, "give k, or pooled=True"),
        ({"k": 3}, "k is 3 for problem 0; it must be 0 to 2"),
        ({"k": 2, "pool_size": 1}, "it must be 0 to 1"),
        ({"nodes": torch.tensor([3])}, "nodes is 3 for problem 0"),
        ({"nodes": torch.tensor([0], device="meta")}, "on the CPU"),
        ({"features": Features(torch.eye(4))}, "3 nodes, the features 4"),
    ],
)
def test_bad_arguments_are_named(change, message):
    indptr, indices = csr(torch.zeros(3, 3, dtype=torch.bool))
    good = {"features": Features(torch.eye(3)), "nodes": torch.arange(3), "k": 1}
    with pytest.raises(ValueError, match=message):
        sample_strangers(indptr=indptr, indices=indices, **good | change)


def test_features_that_are_not_finite_are_refused(target):
    graph = csr(torch.zeros(5, 5, dtype=torch.bool))
    with pytest.raises(ValueError, match="NaN or infinity"):
        target.sample_strangers(torch.full((5, 3), torch.nan), *graph, torch.arange(5), 2)
