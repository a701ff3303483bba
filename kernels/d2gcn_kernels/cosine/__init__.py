"""The kernel of eq. 5 on small sets of nodes: ``L[j, j'] = exp(cos(x_j, x_j') - 1)``."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from d2gcn_kernels.dispatch import Backend, implementation, problem_sizes
from d2gcn_kernels.transfer import send

DIAGONAL = 1.01  # exp(0), and 0.01 that keeps L positive definite where rows coincide


class Features:
    """``[N, F]`` rows, dense or sparse, as the kernels read them. Make one and keep it.

    Dense float32 and float16 rows and float32 CSR rows are used in place, so they may be
    memory-mapped, and must not change afterwards. Anything else is converted. Give ``nonnegative``
    if it is known, to save a scan.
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
        """Whether no entry, and so no cosine, is below zero."""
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
        """``1 / length`` of each row that the CPU kernels have read so far, and 0 for the rest."""
        return np.zeros(len(self.x), np.float32)

    def check_members(self, members: Tensor) -> Tensor:
        """``members`` as contiguous int32 ``[B, n]``, checked to name rows or be padding (-1)."""
        if members.dim() != 2 or members.is_floating_point():
            raise ValueError("The sets of nodes must be integers of shape [B, n].")
        if members.device != self.x.device and not members.is_cpu:
            raise ValueError(f"The nodes are on {members.device}, the features on {self.x.device}.")
        if members.numel() and (last := int(members.max())) >= len(self.x):
            raise ValueError(f"Node {last} is past the {len(self.x)} rows of the features.")
        return members.int().contiguous()


def set_sizes(sizes: Tensor | None, members: Tensor) -> Tensor:
    """The checked size of each set of nodes, which must end before its padding starts."""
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
    """Eq. 5, plus 0.01·I, for each set of nodes. A zero row has cosine 0 with every other.

    Args:
        features: the rows.
        members: ``[B, n]`` row numbers.
        sizes: ``[B]``. Set b is ``members[b, :sizes[b]]``.
        backend: ``auto`` goes by the device of the features.

    Returns:
        float32 ``[B, n, n]``, which is the identity past each set's size.
    """
    members, device = features.check_members(members), features.x.device
    kernel = implementation(__name__, backend, device, members.shape[1]).cosine_kernel
    return kernel(features, send(members, device), send(set_sizes(sizes, members), device))
