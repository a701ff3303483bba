"""Exact draws from determinantal point processes (DPPs) whose kernels are given as matrices."""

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
    """Draw a subset S of ``k`` items for each kernel L, with probability ∝ ``det(L_S)``.

    The draw is exact and needs no eigendecomposition. On a given back end, it depends only on the
    seed, the problem and the problem's position in the batch.

    Args:
        l: the ``[B, n, n]`` kernels, symmetric positive semi-definite, in float32 or float64.
        k: one subset size for all problems, or ``[B]`` sizes. With ``None`` the size is random too,
            and S has probability ``det(L_S) / det(L + I)`` (eq. 6 of the D2GCN paper).
        sizes: the ``[B]`` sizes of the kernels, by default all n. Kernel b is ``l[b, :sizes[b],
            :sizes[b]]``, and its other entries are never used.
        seed: any integer.
        backend: ``auto`` chooses by the device of ``l``.

    Returns:
        A bool ``[B, n]`` mask of the members of each subset.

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
