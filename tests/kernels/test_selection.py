import pytest
import torch

from tests.kernels.reference import (
    assert_follows,
    assert_inclusions,
    dense_kernel,
    subset_distribution,
)

pytestmark = pytest.mark.slow  # they enumerate every subset


def clusters():
    return torch.eye(3)[[0, 0, 0, 0, 1, 1, 2]] + 0.1 * torch.rand(7, 3)


# name: (features, k). Rejection settles most draws from spread features, and few from smooth ones.
CASES = {
    "signed": (lambda: torch.randn(7, 3), 3),
    "opposite": (lambda: torch.tensor([[1.0], [-1], [1], [-1], [0]]), 2),
    "non-negative": (clusters, 3),
    "sparse": (lambda: (clusters() - 0.05).relu().to_sparse_csr(), 3),
    "float16": (lambda: torch.randn(6, 3).half(), 2),
    "smooth": (lambda: 1 + 0.25 * torch.randn(7, 4), 4),
    "low rank": (lambda: torch.randn(6, 2) @ torch.randn(2, 9), 4),
    "identical": (lambda: torch.ones(6, 3), 3),
    "zero": (lambda: torch.zeros(6, 3), 2),
    "some zero": (lambda: torch.tensor([0, 0, 1, 1, 1, 1.0])[:, None] * torch.ones(3), 2),
    "k = 1": (lambda: torch.randn(5, 3), 1),
    "any size": (lambda: torch.randn(5, 3), None),
}


def as_mask(drawn, count):
    """``[B, count]`` membership, from rows that must hold distinct nodes and then -1."""
    mask = torch.zeros(len(drawn), count + 1, dtype=torch.bool).scatter(1, drawn.long() + 1, True)
    assert torch.equal(drawn >= 0, torch.arange(drawn.shape[1]) < mask[:, 1:].sum(1, keepdim=True))
    return mask[:, 1:]


def check_case(target, name):
    make, k = CASES[name]
    x = make()
    pools = torch.randperm(len(x)).expand(target.draws // 2, -1)
    assert_follows(
        as_mask(target.sample_pools(x, pools, k), len(x)),
        subset_distribution(dense_kernel(x), k),
        k,
    )


@pytest.mark.parametrize("name", CASES)
def test_subsets_have_their_enumerated_probabilities(target, name):
    check_case(target, name)


@pytest.mark.parametrize("name", ["signed", "non-negative"])
@pytest.mark.parametrize("path", ["rejection", "factorisation"])
def test_each_triton_path_is_exact_alone(triton_target, monkeypatch, name, path):
    from d2gcn_kernels.selection import gpu

    if path == "rejection":
        monkeypatch.setattr(gpu, "ROUNDS", [range(i**2, (i + 1) ** 2) for i in range(1, 24)])
        monkeypatch.setattr(gpu, "MIN_ACCEPTANCE", 0)
        monkeypatch.delattr(gpu, "dpp")
    else:
        monkeypatch.setattr(gpu, "ROUNDS", ())
    check_case(triton_target, name)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("k", [2, 16, 40])
def test_the_largest_pools(compiled_target, k, sparse):
    x = torch.cat([torch.randn(24, 50), 1 + 0.3 * torch.randn(40, 50)]).relu()
    pools = torch.arange(64).expand(10_000, -1)
    drawn = compiled_target.sample_pools(x.to_sparse_csr() if sparse else x, pools, k)
    assert_inclusions(as_mask(drawn, 64), dense_kernel(x), k)


def ragged(count, n):
    """Features, pools, k and sizes. Half of the pools are too smooth for rejection."""
    x = torch.cat([torch.randn(50, 6), 1 + 0.1 * torch.randn(50, 6)])
    pools = torch.rand(count, 50).argsort(1)[:, :n] + 50 * (torch.arange(count) % 2)[:, None]
    sizes = torch.arange(count) % (n + 1)
    k = (torch.rand(count) * (sizes + 1)).long()
    return x, pools.where(torch.arange(n) < sizes[:, None], -1), k, sizes


def test_ragged_pools_give_k_of_their_own_members(target):
    x, pools, k, sizes = ragged(100, 10)
    drawn = target.sample_pools(x, pools, k, sizes)
    assert drawn.shape == (100, k.max())
    assert drawn.dtype == torch.int32
    assert torch.equal(as_mask(drawn, 100).sum(1), k)
    assert not (as_mask(drawn, 100) & ~as_mask(pools, 100)).any()


def test_a_draw_depends_on_its_id_and_not_on_its_batch(target):
    x, pools, k, sizes = ragged(60, 6)
    ids = torch.arange(60) << 33

    def draw(rows, ids=ids, seed=7):
        drawn = target.sample_pools(x, pools[rows], k[rows], sizes[rows], seed, ids[rows])
        return as_mask(drawn, 100)

    whole = draw(slice(None))
    for rows in k.argsort().chunk(2):
        assert torch.equal(draw(rows), whole[rows])
    assert not torch.equal(draw(slice(None), seed=8), whole)
    assert not torch.equal(draw(slice(None), ids=ids * 2), whole)


def test_triton_draws_do_not_depend_on_the_memory_allowed(triton_target, monkeypatch):
    from d2gcn_kernels.selection import gpu

    problem = ragged(14, 5)
    whole = triton_target.sample_pools(*problem)
    monkeypatch.setattr(gpu, "CHUNK_ENTRIES", 100)
    assert torch.equal(triton_target.sample_pools(*problem), whole)


@pytest.mark.parametrize(("shape", "k"), [((0, 3), 2), ((3, 0), 0), ((3, 0), None), ((3, 2), 0)])
def test_nothing_to_draw(target, shape, k):
    drawn = target.sample_pools(torch.ones(2, 2), torch.zeros(shape, dtype=torch.long), k)
    assert len(drawn) == shape[0]
    assert drawn.numel() == 0


@pytest.mark.parametrize("k", [2, None])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_features_that_are_not_finite_are_refused(target, value, k):
    with pytest.raises(ValueError, match="NaN or infinity"):
        target.sample_pools(torch.full((4, 3), value), torch.arange(4)[None], k)
