"""The DPP's similarity kernel on small sets of nodes: ``L[i, j] = exp(cos(x_i, x_j) - 1)``.

This is eq. 5 of the D2GCN paper.
"""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels.dispatch import Backend, implementation, problem_sizes
from d2gcn_kernels.transfer import send

DIAGONAL = 1.01  # This is exp(0) plus 0.01, which keeps L positive definite if rows are equal.


class Features:
    """Wraps a feature matrix for the kernels, and caches the norms and signs of its rows.

    Create it once and reuse it. Dense float32, dense float16 and float32 CSR matrices are used
    without a copy, so they may be memory-mapped, and must not change afterwards. Any other matrix
    is converted.

    Args:
        x: the ``[N, F]`` features, dense or sparse.
        nonnegative: whether ``x`` has no negative entry. Giving it saves a scan of ``x``.
    """

    def __init__(self, x: Tensor, nonnegative: bool | None = None) -> None:
        if x.dim() != 2:
            raise ValueError(f"x has shape {list(x.shape)}; it must be [N, F].")
        x = x.detach()
        if x.layout != torch.strided:
            self.x = x.to_sparse_csr().float()
        else:
            self.x = (x if x.dtype == torch.float16 else x.float()).contiguous()
        if nonnegative is not None:
            self.nonnegative = nonnegative

    @cached_property
    def nonnegative(self) -> bool:
        """Whether no entry is negative, in which case no cosine is negative either."""
        return self._extremes[0] >= 0

    @property
    def finite(self) -> bool:
        """Whether no entry is NaN or infinite."""
        return all(map(math.isfinite, self._extremes))

    @cached_property
    def _extremes(self) -> list[float]:
        values = self.x.values() if self.x.is_sparse_csr else self.x
        return torch.stack(values.aminmax()).tolist() if values.numel() else [0.0, 0.0]

    @cached_property
    def scales(self) -> np.ndarray:
        """A cache of ``1 / norm`` for each row that the CPU kernels have read, and 0 elsewhere."""
        return np.zeros(len(self.x), np.float32)

    def check_members(self, members: Tensor) -> Tensor:
        """Check that ``members`` are row numbers or -1, and return them as int32 ``[B, n]``."""
        if members.dim() != 2 or members.is_floating_point():
            raise ValueError("The sets of nodes must be integers of shape [B, n].")
        if members.device != self.x.device and not members.is_cpu:
            raise ValueError(f"The nodes are on {members.device}, the features on {self.x.device}.")
        if members.numel() and (last := int(members.max())) >= len(self.x):
            raise ValueError(f"Node {last} is past the {len(self.x)} rows of the features.")
        return members.int().contiguous()


def set_sizes(sizes: Tensor | None, members: Tensor) -> Tensor:
    """Check and return the size of each set of nodes. A set must end before its padding starts."""
    sizes = problem_sizes(sizes, members)
    if members.numel() and members.min() < 0:
        places = torch.arange(members.shape[1], dtype=sizes.dtype, device=sizes.device)
        if (wrong := (members < 0) & (places < sizes[:, None])).count_nonzero():
            at = int(wrong.nonzero()[0, 0])
            raise ValueError(f"Set {at} has padding among its {sizes[at]} nodes; give its size.")
    return sizes


def cosine_kernel(
    features: Features, members: Tensor, sizes: Tensor | None = None, backend: Backend = "auto"
) -> Tensor:
    """Compute the kernel matrix ``exp(cos - 1) + 0.01·I`` of each set of nodes.

    The first term is eq. 5 of the D2GCN paper. A row of zeros has cosine 0 with every other row.

    Args:
        features: the features of all nodes.
        members: the ``[B, n]`` node numbers of each set.
        sizes: the ``[B]`` sizes of the sets, by default all n. Set b is ``members[b, :sizes[b]]``.
        backend: ``auto`` chooses by the device of the features.

    Returns:
        A float32 ``[B, n, n]`` tensor. Beyond the size of its set, each matrix is the identity.
    """
    members, device = features.check_members(members), features.x.device
    kernel = implementation(__name__, backend, device, members.shape[1]).cosine_kernel
    return kernel(features, send(members, device), send(set_sizes(sizes, members), device))
