"""Log-determinants with Numba."""

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels.cpu.compiler import kernel
from d2gcn_kernels.cpu.lanes import padded
from d2gcn_kernels.cpu.ldl import factorise
from d2gcn_kernels.cpu.threads import run_in_threads


def logdet(a: Tensor, sizes: Tensor) -> Tensor:
    out = torch.empty(len(a), dtype=a.dtype)
    run_in_threads(_logdet, len(a), a.numpy(), sizes.numpy(), out.numpy())
    return out


@kernel
def _logdet(start: int, stop: int, a: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    width = padded(a.shape[1])
    work, reciprocals = np.zeros((width, width)), np.zeros(width)
    for b in range(start, stop):
        n = sizes[b]
        for i in range(n):
            for j in range(n):
                work[i, j] = a[b, i, j]
        out[b] = factorise(work, reciprocals, n)
