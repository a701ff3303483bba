import numba
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from d2gcn_kernels import Features
from d2gcn_kernels.cosine.cpu import det_ceiling, rows_of, typical_direction
from tests.kernels.reference import dense_kernel


def narrow_csr(x):
    x = x.to_sparse_csr()
    indices = x.crow_indices().int(), x.col_indices().int()
    return torch.sparse_csr_tensor(*indices, x.values(), x.shape)


LAYOUTS = {
    "float32": torch.Tensor.float,
    "float16": torch.Tensor.half,
    "float64": torch.Tensor.double,
    "coo": torch.Tensor.to_sparse_coo,
    "csr": torch.Tensor.to_sparse_csr,
    "csr32": narrow_csr,
}


def assert_equals_the_formula(target, x, members):
    expected = dense_kernel(x.to_dense()[members]).float()
    assert_close(target.cosine_kernel(x, members), expected, atol=2e-6, rtol=0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n", [1, 7, 20, 64])
def test_ragged_sets_equal_the_dense_formula(target, layout, n):
    x = torch.randn(40, 37) * (torch.rand(40, 37) < 0.3)
    x[:4], x[4:8] = 0, x[8]
    x = LAYOUTS[layout](x)
    members = torch.randint(40, (5, n))
    sizes = torch.tensor([n, 0, n // 2, 1, n - 1])
    used = torch.arange(n) < sizes[:, None]
    expected = dense_kernel(x.to_dense()[members]).float()
    expected = expected.where(used[:, :, None] & used[:, None, :], torch.eye(n))
    actual = target.cosine_kernel(x, members.where(used, -1), sizes)
    assert_close(actual, expected, atol=2e-6, rtol=0)


@pytest.mark.parametrize("layout", ["float32", "csr"])
def test_the_scale_of_a_row_does_not_matter(target, layout):
    x = torch.randn(7, 40) * torch.logspace(-30, 30, 7)[:, None] * torch.logspace(0, 3, 40)
    assert_equals_the_formula(target, LAYOUTS[layout](x), torch.arange(7)[None])


@pytest.mark.parametrize("layout", ["float32", "csr"])
@pytest.mark.parametrize("width", [0, 3])
def test_features_that_are_all_zero(target, layout, width):
    assert_equals_the_formula(target, LAYOUTS[layout](torch.zeros(4, width)), torch.arange(4)[None])


def test_sparse_features_too_large_to_make_dense(target):
    count = 1_000_000
    x = torch.sparse_csr_tensor(
        torch.arange(count + 1), torch.arange(count) // 2, torch.ones(count), (count, count)
    )
    expected = dense_kernel(torch.tensor([[1, 0], [0, 1], [0, 1]])).float()
    assert_close(target.cosine_kernel(x, torch.tensor([[0, count - 2, count - 1]]))[0], expected)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_no_sets_and_empty_sets(target, shape):
    members = torch.zeros(shape, dtype=torch.long)
    assert target.cosine_kernel(torch.ones(2, 2), members).shape == (*shape, shape[1])


@numba.njit
def ceilings(rows, sets):
    centre, cotangents = typical_direction(rows), np.zeros(len(rows.scales), np.float32)
    return [det_ceiling(rows, members, len(members), centre, cotangents) for members in sets]


@pytest.mark.parametrize("layout", ["float32", "float16", "csr"])
@pytest.mark.parametrize("spread", [0, 0.1, 10])
def test_the_ceiling_is_above_the_determinant_and_is_low_for_alike_rows(layout, spread):
    x = LAYOUTS[layout]((1 + spread * torch.randn(200, 5)) * (torch.arange(200) > 0)[:, None])
    for n in (1, 2, 4, 9):
        sets = torch.rand(300, 200).argsort()[:, :n].contiguous()
        found = torch.tensor(ceilings(rows_of(Features(x)), sets.numpy()))
        assert (found * (1 + 1e-5) >= dense_kernel(x.to_dense()[sets]).det()).all()
    assert spread > 1 or found.median() < 1e-9
