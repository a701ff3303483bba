"""Independent answers: the dense kernel, and DPP probabilities by enumeration or eigenvalues."""

import numpy as np
import torch
from scipy import stats

SIGNIFICANCE = 1e-4


def dense_kernel(x):
    """Eq. 5 plus 0.01·I in float64, for ``[..., n, F]`` rows."""
    unit = torch.nn.functional.normalize(x.to_dense().double(), dim=-1, eps=1e-300)
    kernel = (unit @ unit.mT - 1).exp()
    kernel.diagonal(dim1=-2, dim2=-1).fill_(1.01)
    return kernel


def subset_distribution(kernel, k, weights=None):
    """P(S) ∝ det(kernel_S) · Π weights_S for every subset, indexed by its bit mask."""
    n = len(kernel)
    members = (torch.arange(2**n)[:, None] >> torch.arange(n) & 1).bool()
    minors = torch.where(members[:, :, None] & members[:, None, :], kernel, torch.eye(n)).det()
    minors[minors < 1e-13] = 0
    if weights is not None:
        minors *= torch.where(members, weights, 1).prod(1)
    if k is not None:
        minors *= members.sum(1) == k
    return (minors / minors.sum()).numpy()


def p_value(counts, distribution):
    """Pearson's test. Rare subsets share a cell, and an impossible one is a sure rejection."""
    if counts[distribution == 0].any():
        return 0.0
    expected = distribution * counts.sum()
    order = expected.argsort()
    rare = max((expected < 5).sum(), np.searchsorted(expected[order].cumsum(), 5) + 1)
    cells = np.r_[0, rare : len(distribution)]
    return stats.chisquare(*(np.add.reduceat(a[order], cells) for a in (counts, expected))).pvalue


def assert_follows(chosen, distribution, k):
    """The draws ``[B, n]`` pass the test, and as many uniform draws fail it if wrong."""
    n = chosen.shape[1]
    counts = np.bincount((chosen.long() << torch.arange(n)).sum(1), minlength=2**n)
    assert p_value(counts, distribution) > SIGNIFICANCE
    flat = subset_distribution(torch.eye(n).double(), k)
    if not np.allclose(distribution, flat):
        assert p_value(np.random.default_rng(0).multinomial(len(chosen), flat), distribution) < 1e-8


def inclusion_probabilities(kernel, k):
    """P(j ∈ S) under the k-DPP, from elementary symmetric polynomials of the eigenvalues."""
    values, vectors = np.linalg.eigh(kernel.double().numpy())
    values = values.clip(0) / values[-k]
    without = np.array([np.poly(-np.delete(values, i))[k - 1] for i in range(len(values))])
    return vectors**2 @ (values * without / np.poly(-values)[k])


def inclusion_p_value(chosen, kernel, k):
    """Binomial tests of how often each item is drawn, with Bonferroni's correction."""
    if (chosen.sum(1) != k).any():
        return 0.0
    distribution = inclusion_probabilities(kernel, k).clip(0, 1)
    counts, draws = chosen.sum(0).numpy(), len(chosen)
    tails = (
        stats.binom.cdf(counts, draws, distribution),
        stats.binom.sf(counts - 1, draws, distribution),
    )
    return 2 * len(distribution) * np.min(tails)


def assert_inclusions(chosen, kernel, k):
    """The draws ``[B, n]`` pass that test, and as many uniform draws fail it."""
    assert inclusion_p_value(chosen, kernel, k) > SIGNIFICANCE
    assert inclusion_p_value(torch.rand(chosen.shape).argsort(1) < k, kernel, k) < SIGNIFICANCE
