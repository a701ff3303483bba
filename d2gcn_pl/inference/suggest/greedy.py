"""Greedy maximisation of a kernel's determinant, by a pivoted Cholesky factorisation.

Adding a point to a set multiplies the set's determinant by the point's variance given the set, as
a Gaussian process with that kernel has it. So each step takes the largest weighted variance.
"""

import torch
from torch import Tensor

JITTER = 1e-6  # on the kernel's diagonal, so that equal points leave it positive definite
BLOCK = 256


def greedy_determinant(
    points: Tensor, weights: Tensor, known: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Choose points one by one, each to maximise ``det(K) · Π weights`` with those before it.

    K is the Gaussian kernel ``exp(-|a - b|² / 2)`` of the ``known`` and the chosen points. It is
    never formed: memory is ``(L + count) × (L + M)`` numbers.

    Args:
        points: the ``[M, D]`` candidates.
        weights: their positive ``[M]`` weights.
        known: ``[L, D]`` points that are in the set already.
        count: how many to choose, at most M.

    Returns:
        The chosen rows of ``points`` in order, and the variance of each when it was chosen.
    """
    process = _Process(torch.cat([known, points]).double(), len(known) + count)
    for start in range(0, len(known), BLOCK):
        process.observe(torch.arange(start, min(start + BLOCK, len(known))))
    weights = torch.cat([torch.zeros(len(known)), weights.double()])
    chosen, variances = [], []
    while process.size < len(known) + count:
        # Gains only fall. So choices among the best block are exact for as long as they beat the
        # best gain outside it, and all the other points can be updated by one matrix product.
        gains, order = (weights * process.variance).sort(descending=True, stable=True)
        block = order[: min(BLOCK, int(weights.count_nonzero()))]
        outside = float(gains[BLOCK]) if len(gains) > BLOCK else 0.0
        most = min(len(block), len(known) + count - process.size)
        rows = block[_pivots(process.covariance(block, block), weights[block], outside, most)]
        variances.append(process.observe(rows))
        chosen.append(rows - len(known))
        weights[rows] = 0
    return torch.cat(chosen), torch.cat(variances)


def _pivots(covariance: Tensor, weights: Tensor, least_gain: float, most: int) -> list[int]:
    """Greedy choices from a small matrix: its first row, and more while they gain enough."""
    pivots = [0]
    while len(pivots) < most:
        row = covariance[pivots[-1]].clone()
        covariance.addr_(row, row / row[pivots[-1]], alpha=-1)
        weights[pivots[-1]] = 0
        gain, best = (weights * covariance.diagonal()).max(0)
        if gain <= least_gain:
            break
        pivots.append(int(best))
    return pivots


class _Process:
    """A Gaussian process over fixed points, with a Cholesky row for each that it has observed."""

    def __init__(self, points: Tensor, capacity: int) -> None:
        self.points, self.size = points, 0
        self.halves = points.square().sum(1) / 2
        self.factor = points.new_empty(capacity, len(points))
        self.variance = points.new_full([len(points)], 1 + JITTER)

    def covariance(self, rows: Tensor, columns: Tensor | slice) -> Tensor:
        """The covariance of two sets of points, given the observed ones."""
        kernel = self.points[rows] @ self.points[columns].T
        kernel.sub_(self.halves[rows, None]).sub_(self.halves[columns]).exp_()
        kernel[rows[:, None] == torch.arange(len(self.points))[columns]] += JITTER
        factor = self.factor[: self.size]
        return kernel.addmm_(factor[:, rows].T, factor[:, columns], alpha=-1)

    def observe(self, rows: Tensor) -> Tensor:
        """Condition on more points. Return the variance of each, given all that came before it."""
        covariance = self.covariance(rows, slice(None))
        triangle = torch.linalg.cholesky(covariance[:, rows])
        added = torch.linalg.solve_triangular(triangle, covariance, upper=False)
        self.factor[self.size : self.size + len(rows)] = added
        self.size += len(rows)
        self.variance -= added.square().sum(0)
        return triangle.diagonal().square()
