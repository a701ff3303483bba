"""What happens to each value between two layers: the residual mix, ReLU and dropout."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from d2gcn_pl.nn import cpu
from d2gcn_pl.nn.sparse import Rows, SparseMatrix


def dropout(x: Rows, p: float) -> Rows:
    """Zero each stored value with probability ``p`` < 1, and rescale the rest."""
    if p == 0:
        return x
    if isinstance(x, SparseMatrix):
        values = dropout(x.values, p)
        assert isinstance(values, Tensor)
        return SparseMatrix(x.pattern, values)
    if x.is_cpu:  # where half precision would only be slower
        x = x.to(torch.promote_types(x.dtype, torch.float32))
    return _Dropout.apply(x, p, _seed()) if cpu.can_take(x) else F.dropout(x, p)


def activate(x: Tensor, anchor: Tensor, alpha: float, p: float) -> Tensor:
    """``dropout(relu((1 − α)·x + α·anchor), p)``."""
    if cpu.can_take(x, anchor):
        return _Activate.apply(x, anchor, alpha, p, _seed() if p else 0)
    return F.dropout(x.lerp(anchor.to(x.dtype), alpha).relu(), p)


def _seed() -> int:
    return int(torch.randint(2**32, (), device="cpu"))


class _Dropout(torch.autograd.Function):
    """Keeps the mask's seed for the backward pass, in place of the mask."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, p: float, seed: int) -> Tensor:
        ctx.mask = p, seed
        return cpu.activate(x, x, 0, False, p, seed)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, *ctx.mask), None, None


class _Activate(torch.autograd.Function):
    """Keeps only its output, which is positive just where both ReLU and the mask let a value by."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, anchor: Tensor, alpha: float, p: float, seed: int) -> Tensor:
        out = cpu.activate(x, anchor, alpha, True, p, seed)
        ctx.factors = (1 - alpha) / (1 - p), alpha / (1 - p)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (out,) = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative is wanted
            return *(grad * (out > 0) * factor for factor in ctx.factors), None, None, None
        if ctx.needs_input_grad[1]:
            return *cpu.gate(grad, out, ctx.factors), None, None, None
        return *cpu.gate(grad, out, ctx.factors[:1]), None, None, None, None
