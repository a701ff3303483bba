"""Log-determinants of many small positive definite matrices."""

from typing import Any

import torch
from torch import Tensor

from d2gcn_kernels.dispatch import Backend, check_matrices, implementation, problem_sizes


def logdet(a: Tensor, sizes: Tensor | None = None, backend: Backend = "auto") -> Tensor:
    """Compute the log-determinant of each symmetric positive definite matrix, by Cholesky.

    Args:
        a: the ``[B, n, n]`` matrices, in float32 or float64.
        sizes: their ``[B]`` sizes, by default all n. Matrix b is ``a[b, :sizes[b], :sizes[b]]``,
            and its other entries are never used.
        backend: ``auto`` chooses by the device of ``a``.

    Returns:
        A differentiable ``[B]`` tensor. It is 0 for an empty matrix, and NaN for one that is not
        positive definite.
    """
    check_matrices("a", a)
    kernel = implementation(__name__, backend, a.device, a.shape[1]).logdet
    return _LogDet.apply(a.contiguous(), problem_sizes(sizes, a), kernel)


class _LogDet(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, sizes: Tensor, kernel: Any) -> Tensor:
        ctx.save_for_backward(a, sizes)
        return kernel(a.detach(), sizes)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        a, sizes = ctx.saved_tensors
        used = torch.arange(a.shape[1], device=a.device) < sizes[:, None]
        inside = used[:, :, None] & used[:, None, :]
        padded = a.where(inside, torch.eye(a.shape[1], dtype=a.dtype, device=a.device))
        return grad[:, None, None] * torch.linalg.inv_ex(padded).inverse * inside, None, None
