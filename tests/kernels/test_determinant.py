import pytest
import torch
from torch.testing import assert_close

TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-11}


def definite(count, n, dtype=torch.float64):
    x = torch.randn(count, n, 2 * n, dtype=dtype)
    return x @ x.mT / max(n, 1) + 0.1 * torch.eye(n, dtype=dtype)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("n", [0, 1, 3, 8, 11, 32, 64])
def test_every_size_equals_torch_and_padding_is_never_read(target, n, dtype):
    a = definite(n + 1, n, dtype)
    sizes = torch.randperm(n + 1)
    expected = torch.stack(
        [m[:size, :size].double().logdet() for m, size in zip(a, sizes, strict=True)]
    )
    past = torch.arange(n) >= sizes[:, None]
    a[past[:, :, None] | past[:, None, :]] = torch.nan
    assert_close(target.logdet(a, sizes), expected.to(dtype), atol=TOLERANCE[dtype], rtol=0)


def test_a_strided_batch_without_sizes(target):
    a = definite(75, 9)[::2, :7, :7]
    assert_close(target.logdet(a), a.logdet())


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_determinant_beyond_the_range_of_its_dtype(target, scale):
    a = definite(5, 16) * scale
    assert_close(target.logdet(a.float()), a.logdet().float())


def test_only_matrices_that_are_not_definite_give_nan(target):
    a = torch.eye(3).repeat(6, 1, 1)
    a[1] = torch.tensor([1.0, -1, -1]).diag()  # its determinant is positive
    a[2] = 1
    a[3, 2, 2] = 0
    a[4, 0, 1] = a[4, 1, 0] = torch.nan
    assert target.logdet(a).isnan().tolist() == [False, True, True, True, True, False]


def test_an_empty_batch(target):
    assert target.logdet(torch.zeros(0, 4, 4)).shape == (0,)


def test_the_gradient_equals_torchs(target):
    a = definite(4, 5).requires_grad_()
    sizes, weights = torch.tensor([5, 0, 3, 1]), torch.randn(4).double()
    ours = target.logdet(a, sizes)
    theirs = torch.stack([m[:size, :size].logdet() for m, size in zip(a, sizes, strict=True)])
    assert_close(*(torch.autograd.grad(result @ weights, a) for result in (ours, theirs)))
