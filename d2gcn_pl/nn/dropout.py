"""Dropout for dense or sparse rows."""

import torch
import torch.nn.functional as F

from d2gcn_pl.nn.sparse import Rows, SparseMatrix

_LEVELS = 2**16


def dropout(x: Rows, p: float) -> Rows:
    """Zero each stored value with probability ``p`` < 1, and rescale the rest.

    On the CPU, torch's own masks cost more than the rest of a layer. These take 16 random bits a
    value, so there ``p`` is rounded down to a multiple of 2⁻¹⁶.
    """
    if p == 0:
        return x
    if isinstance(x, SparseMatrix):
        values = dropout(x.values, p)
        assert isinstance(values, torch.Tensor)
        return SparseMatrix(x.pattern, values)
    if not x.is_cpu:
        return F.dropout(x, p)
    dropped = int(p * _LEVELS)
    words = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    levels = words.view(torch.int16)[: x.numel()].view(x.shape)
    kept = levels.ge_(dropped - _LEVELS // 2).to(torch.promote_types(x.dtype, torch.float32))
    return x * kept.mul_(_LEVELS / (_LEVELS - dropped))
