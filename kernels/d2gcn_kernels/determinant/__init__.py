"""Log-determinants of many small positive definite matrices."""

from typing import Any

import torch
from torch import Tensor

from d2gcn_kernels.dispatch import Backend, check_matrices, implementation, problem_sizes


def logdet(a: Tensor, sizes: Tensor | None = None, backend: Backend = "auto") -> Tensor:
    """The log-determinant of each symmetric positive definite matrix, by Cholesky.

    Args:
        a: ``[B, n, n]``, float32 or float64.
        sizes: ``[B]``. Matrix b is ``a[b, :sizes[b], :sizes[b]]``; the rest is never used.
        backend: ``auto`` goes by the device of ``a``.

    Returns:
        ``[B]``, differentiable: 0 for an empty matrix, NaN for one that is not positive definite.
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
