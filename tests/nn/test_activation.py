import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from d2gcn_pl.nn.activation import activate, dropout


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 70), st.integers(1, 40), st.floats(0, 1), st.sampled_from([0, 0.3, 0.9]))
def test_it_and_two_derivatives_equal_torchs_under_the_same_mask(rows, width, alpha, p):
    torch.manual_seed(rows)
    x, anchor = (torch.randn(width, rows).T.requires_grad_() for _ in range(2))
    torch.manual_seed(1)
    mask = dropout(torch.ones(rows, width), p)
    torch.manual_seed(1)
    ours = activate(x, anchor, alpha, p)
    theirs = ((1 - alpha) * x + alpha * anchor).relu() * mask
    assert_close(ours, theirs)

    def derivatives(out):
        loss = out.square().sum()
        first = torch.autograd.grad(loss, (x, anchor), retain_graph=True)
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        return first, torch.autograd.grad(slope.sum(), anchor)

    assert_close(derivatives(ours), derivatives(theirs), rtol=1e-4, atol=1e-4)


def test_an_anchor_may_be_a_constant():
    x = torch.randn(9, 7, requires_grad=True)
    activate(x, torch.zeros(9, 7), 0.25, 0).sum().backward()
    assert_close(x.grad, 0.75 * (x > 0))


def test_a_nan_is_not_hidden():
    assert activate(torch.tensor([[torch.nan]]), torch.zeros(1, 1), 0.1, 0).isnan()


def test_dropouts_gradient_has_its_mask():
    x = torch.ones(300, 50, requires_grad=True)
    out = dropout(x, 0.5)
    out.sum().backward()
    assert torch.equal(x.grad, out)


def test_masks_are_fresh_and_do_not_depend_on_the_threads():
    def mask(threads):
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            torch.manual_seed(0)
            return [dropout(torch.ones(200_000), 0.5) > 0 for _ in range(2)]
        finally:
            torch.set_num_threads(before)

    first, second = mask(1)
    assert (first == second).float().mean() == pytest.approx(0.5, abs=0.005)
    assert torch.equal(first, mask(3)[0])
