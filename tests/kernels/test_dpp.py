import pytest
import torch

from tests.kernels.reference import assert_follows, assert_inclusions, subset_distribution

pytestmark = pytest.mark.slow  # they enumerate every subset

DTYPES = [torch.float32, torch.float64]


def gram(n, rank):
    """Unit vectors' products, so that the diagonal is 1."""
    x = torch.nn.functional.normalize(torch.randn(n, rank).double())
    return x @ x.T


def twins():
    """Items 0 and 1 coincide."""
    return gram(5, 8)[[0, 0, 1, 2, 3, 4]][:, [0, 0, 1, 2, 3, 4]]


# name: (a kernel with unit diagonal, the diagonal to give it, k)
CASES = {
    "full rank": (lambda: gram(7, 8), 1, 3),
    "times 1e-6": (lambda: gram(6, 7), 1e-6, 3),
    "times 1e4": (lambda: gram(6, 7), 1e4, 3),
    "times 1e-30": (lambda: gram(5, 5), 1e-30, 2),
    "times 1e30": (lambda: gram(5, 5), 1e30, 2),
    "uneven diagonal": (lambda: gram(6, 7), [0.05, 9, 1, 0.3, 20, 2], 3),
    "diagonal of three scales": (lambda: gram(6, 7), [1, 1e12, 1e-12, 2, 1e12, 3], 3),
    "zero rows": (lambda: gram(6, 7), [1, 0, 2, 0, 1, 3], 2),
    "k = 1": (lambda: gram(5, 2), [1, 2, 3, 4, 5], 1),
    "k = n - 1": (lambda: gram(6, 9), 1, 5),
    "k below the rank": (lambda: gram(7, 3), 1, 2),
    "k at the rank": (lambda: gram(7, 3), 1e4, 3),
    "rank one": (lambda: gram(5, 1), [1, 2, 3, 4, 5], 1),
    "twins": (twins, 1, 3),
    "twins that dwarf the rest": (twins, [2.0**36, 2.0**36, 1, 2, 3, 4], 3),
    "nearly identical": (lambda: 0.999 + 0.001 * gram(6, 6), 1, 3),
    "identity": (lambda: torch.eye(6).double(), 1, 2),
    "any size": (lambda: gram(5, 5), [0.2, 1, 3, 0.5, 8], None),
    "any size, small": (lambda: gram(5, 5), 0.01, None),
    "any size, large and singular": (twins, [1e6, 1e6, 1, 2, 1e4, 0.5], None),
}


def check_case(target, make, diagonal, k, dtype=torch.float32):
    unit = make()
    diagonal = torch.tensor(diagonal, dtype=torch.float64).expand(len(unit))
    l = (unit * diagonal.sqrt().outer(diagonal.sqrt())).to(dtype)
    chosen = target.sample_k_dpp(l.expand(target.draws, -1, -1), k)
    assert_follows(chosen, subset_distribution(unit, k, diagonal), k)


@pytest.mark.parametrize("name", CASES)
def test_subsets_have_their_enumerated_probabilities(target, name):
    check_case(target, *CASES[name])


@pytest.mark.parametrize("name", ["k at the rank", "twins that dwarf the rest", "any size"])
def test_float64(target, name):
    check_case(target, *CASES[name], torch.float64)


def test_triton_takes_singular_kernels_beside_which_the_identity_rounds_away(triton_target):
    check_case(triton_target, twins, [2.0**60, 2.0**60, 1, 2, 3, 4], 3)
    check_case(triton_target, lambda: gram(6, 2), 1e9, None)


def spectrum(n, values):
    """A kernel with these eigenvalues, whose items are far from equally likely."""
    basis = torch.linalg.qr(torch.randn(n, n).double() * torch.logspace(0, -2, n)[:, None]).Q
    return basis * values.double() @ basis.T


@pytest.mark.parametrize("n", [13, 32, 64])
def test_large_kernels_include_each_item_as_often_as_they_should(target, n):
    l = spectrum(n, torch.where(torch.arange(n) < 6, 1, 1e-5))
    assert_inclusions(target.sample_k_dpp(l.float().expand(target.draws // n, -1, -1), 6), l, 6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("decades", [1, 4])
@pytest.mark.parametrize(("n", "k"), [(13, 4), (32, 8), (50, 45), (64, 16)])
def test_large_kernels_with_no_gap_in_their_spectrum(compiled_target, n, k, decades, dtype):
    l = spectrum(n, torch.logspace(0, -decades, n))
    assert_inclusions(compiled_target.sample_k_dpp(l.to(dtype).expand(5000, -1, -1), k), l, k)


def test_ragged_problems_keep_their_own_distributions_and_padding_is_never_read(target):
    problems = [(gram(3, 3), 2), (gram(6, 4), 3)]
    l = torch.full((2, 7, 7), torch.nan)
    l[0, :3, :3], l[1, :6, :6] = problems[0][0], problems[1][0]
    half = target.draws // 2
    counts, sizes = torch.tensor([2, 3]).repeat(half), torch.tensor([3, 6]).repeat(half)
    chosen = target.sample_k_dpp(l.repeat(half, 1, 1), counts, sizes)
    for first, (kernel, k) in enumerate(problems):
        assert not chosen[first::2, len(kernel) :].any()
        assert_follows(chosen[first::2, : len(kernel)], subset_distribution(kernel, k), k)


def test_nothing_and_everything_whatever_the_rank(target):
    sizes = torch.tensor([4, 2, 0, 4])
    counts = torch.tensor([4, 2, 0, 0])
    for l in (torch.zeros(4, 4, 4), torch.ones(4, 4, 4)):
        assert torch.equal(target.sample_k_dpp(l, counts, sizes), torch.arange(4) < counts[:, None])
    assert not target.sample_k_dpp(torch.zeros(4, 4, 4), None).any()


@pytest.mark.parametrize("shape", [(0, 3, 3), (3, 0, 0)])
def test_no_problems_and_empty_problems(target, shape):
    assert target.sample_k_dpp(torch.zeros(shape), 0).shape == shape[:2]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("n", "rank"), [(5, 1), (8, 6), (16, 9)])
def test_k_above_the_rank_is_refused(target, n, rank, dtype):
    for scale in (1e-6, 1, 1e4):
        l = torch.stack([torch.eye(n), scale * gram(n, rank)]).to(dtype)
        with pytest.raises(ValueError, match=r"Kernel 1 .* rank k or more"):
            target.sample_k_dpp(l, torch.tensor([0, rank + 1]))


@pytest.mark.parametrize("k", [1, 2, None])
@pytest.mark.parametrize("entry", [torch.nan, torch.inf, 5.0])
def test_a_kernel_that_is_not_finite_or_not_semi_definite_is_refused(target, entry, k):
    l = torch.tensor([2.0, 2, 1, 0]).diag().repeat(3, 1, 1)
    l[2, 0, 1] = l[2, 1, 0] = entry
    with pytest.raises(ValueError, match="Kernel 2 is not a finite positive"):
        target.sample_k_dpp(l, k)


def test_a_draw_depends_on_the_seed_and_not_on_the_rest_of_the_batch(target):
    l = torch.stack([gram(5, 9) for _ in range(24)]).float()
    chosen = target.sample_k_dpp(l, 3, seed=-(2**70))
    assert not torch.equal(chosen, target.sample_k_dpp(l, 3, seed=1))
    assert torch.equal(chosen[:11], target.sample_k_dpp(l[:11], 3, seed=-(2**70)))
    l[1::2] = torch.eye(5) * 1e5
    assert torch.equal(chosen[::2], target.sample_k_dpp(l, 3, seed=-(2**70))[::2])
