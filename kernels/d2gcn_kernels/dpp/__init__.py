"""Exact draws from DPPs whose kernels are given as matrices."""

from torch import Tensor

from d2gcn_kernels.dispatch import (
    Backend,
    check_matrices,
    implementation,
    per_problem,
    problem_sizes,
)
from d2gcn_kernels.seeds import derive_seed


def sample_k_dpp(
    l: Tensor,
    k: int | Tensor | None,
    sizes: Tensor | None = None,
    seed: int = 0,
    backend: Backend = "auto",
) -> Tensor:
    """Draw, for each kernel, a subset S of ``k`` items with probability ∝ ``det(L_S)``.

    The draw is exact and uses no eigendecomposition. On one back end, it is a pure function of the
    seed, the problem and its place in the batch.

    Args:
        l: ``[B, n, n]``, symmetric positive semi-definite, float32 or float64.
        k: one size for all, or ``[B]``. ``None`` leaves the size free: S then has probability
            ``det(L_S) / det(L + I)`` (eq. 6 of the D2GCN paper).
        sizes: ``[B]``. Kernel b is ``l[b, :sizes[b], :sizes[b]]``; the rest is never used.
        seed: any integer.
        backend: ``auto`` goes by the device of ``l``.

    Returns:
        bool ``[B, n]``: the members of each subset.

    Raises:
        ValueError: if no subset of size k has a positive determinant.
    """
    check_matrices("l", l)
    kernel = implementation(__name__, backend, l.device, l.shape[1]).sample
    sizes = problem_sizes(sizes, l)
    counts = None if k is None else per_problem("k", k, sizes, l)
    chosen, failed = kernel(l.detach().contiguous(), counts, sizes, derive_seed(seed))
    if failed.any():
        raise ValueError(
            f"Kernel {int(failed.byte().argmax())} is not a finite positive semi-definite matrix "
            "of rank k or more; lower k, or add a small multiple of the identity."
        )
    return chosen
