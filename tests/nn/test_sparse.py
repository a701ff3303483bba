import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from d2gcn_pl.nn.sparse import SparseMatrix, entry_products, product


def sparse(height, width, density):
    return torch.rand(height, width) * (torch.rand(height, width) < density)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 30), st.floats(0, 1))
def test_the_transpose_is_the_dense_one(height, width, density):
    torch.manual_seed(height)
    matrix = sparse(height, width, density)
    assert_close(SparseMatrix.from_torch(matrix).transposed().times(torch.eye(height)), matrix.T)


@pytest.mark.parametrize("channels", [5, 64, 128])
@pytest.mark.parametrize("densities", [[0.2], [0.3, 0.05], [0.2, 0]], ids=str)
@pytest.mark.parametrize("adds", [False, True])
def test_a_product_and_its_gradients_are_the_dense_ones(channels, densities, adds):
    torch.manual_seed(0)
    matrices = [sparse(37, 21, density) for density in densities]
    x, start = torch.randn(channels, 21).T, torch.randn(37, channels)
    inputs = [each.requires_grad_() for each in (x, start, torch.tensor(0.7))]
    scaled = [SparseMatrix.from_torch(matrix).scaled(inputs[2]) for matrix in matrices]
    ours = product(scaled, x, start.clone() if adds else None)
    theirs = inputs[2] * sum(matrices) @ x + start * adds
    assert_close(ours, theirs)

    def gradients(out):
        return torch.autograd.grad(out.square().mean(), inputs, materialize_grads=True)

    assert_close(gradients(ours), gradients(theirs))


@pytest.mark.parametrize("channels", [5, 64])
@pytest.mark.parametrize("density", [0, 0.3])
def test_entry_products_and_two_derivatives_are_the_dense_ones(channels, density):
    torch.manual_seed(0)
    matrix = sparse(37, 21, density)
    inputs = [torch.randn(height, channels, requires_grad=True) for height in (37, 21)]

    def derivatives(out):
        first = torch.autograd.grad(out.sin().sum(), inputs, create_graph=True)
        return out, first, torch.autograd.grad(sum(each.square().sum() for each in first), inputs)

    ours = entry_products(SparseMatrix.from_torch(matrix).pattern, *inputs)
    theirs = (inputs[0] @ inputs[1].T)[matrix != 0]
    assert_close(derivatives(ours), derivatives(theirs), rtol=1e-3, atol=1e-2)


def test_a_product_does_not_depend_on_the_threads():
    matrix, x = SparseMatrix.from_torch(sparse(701, 300, 0.4)), torch.randn(300, 64)
    expected, before = matrix.times(x), torch.get_num_threads()
    torch.set_num_threads(before + 2)
    try:
        assert torch.equal(matrix.times(x), expected)
    finally:
        torch.set_num_threads(before)
