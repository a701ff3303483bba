"""A sparse matrix whose product with a dense one is fast in both directions."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from d2gcn_kernels.transfer import send
from d2gcn_pl.nn import cpu


class Pattern:
    """Where the entries of a CSR matrix are. Matrices that share it share its transpose."""

    def __init__(self, indptr: Tensor, columns: Tensor, width: int) -> None:
        is_small = not torch.compiler.is_exporting() and max(len(columns), width) < 2**31
        dtype = torch.int32 if is_small else torch.int64
        self.indptr = indptr.to(dtype)
        self.columns = columns.to(dtype)
        self.width = width
        self._transposed: tuple[Pattern, Tensor] | None = None

    @classmethod
    def sorting(cls, rows: Tensor, columns: Tensor, height: int, width: int) -> tuple[Self, Tensor]:
        """The pattern of entries in any order, and the order that sorts them by row."""
        if rows.is_cpu and not torch.compiler.is_compiling():
            indptr, order = cpu.counting_sort(rows, height)
        else:
            rows, order = rows.sort(stable=True)
            starts = torch.arange(height + 1, dtype=rows.dtype, device=rows.device)
            indptr = torch.searchsorted(rows, starts)
        return cls(indptr, columns.index_select(0, order), width), order

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.columns))

    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transpose's pattern, and where each of its entries is in this one."""
        if self._transposed is None:
            self._transposed = Pattern.sorting(self.columns, self.rows(), self.width, self.height)
        return self._transposed


class SparseMatrix:
    """A CSR matrix. ``matrix.times(dense)`` is differentiable in the values and in ``dense``."""

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self.pattern = pattern
        self.values = values
        self._transposed: SparseMatrix | None = None
        self._dense: Tensor | None = None

    @classmethod
    def from_torch(cls, matrix: Tensor) -> Self:
        csr = matrix.to_sparse_csr()
        # As they come, the parts are views of a sparse tensor, on which torch.compile fails.
        values = csr.values().clone() if csr.requires_grad else csr.values().data
        return cls(Pattern(csr.crow_indices().data, csr.col_indices().data, csr.shape[1]), values)

    @classmethod
    def from_entries(cls, rows: Tensor, columns: Tensor, values: Tensor, size: int) -> Self:
        """A square matrix from entries in any order. Repeated entries add up."""
        pattern, order = Pattern.sorting(rows, columns, size, size)
        return cls(pattern, values.index_select(0, order))

    def transposed(self) -> "SparseMatrix":
        if self._transposed is None:
            pattern, order = self.pattern.transposed()
            self._transposed = SparseMatrix(pattern, self.values.detach().index_select(0, order))
        return self._transposed

    @torch.inference_mode(False)  # training may reuse what evaluation asked for first
    def dense(self) -> Tensor:
        if self._dense is None:
            pattern = self.pattern
            zeros = self.values.new_zeros(pattern.height, pattern.width)
            self._dense = zeros.index_put_((pattern.rows(), pattern.columns), self.values, True)
        return self._dense

    def to(self, device: torch.device) -> "SparseMatrix":
        if self.values.device == device:
            return self
        old = self.pattern
        pattern = Pattern(send(old.indptr, device), send(old.columns, device), old.width)
        return SparseMatrix(pattern, send(self.values, device))

    def scaled(self, factor: Tensor) -> "SparseMatrix":
        return SparseMatrix(self.pattern, self.values * factor)

    def times(self, dense: Tensor) -> Tensor:
        return product([self], dense)


def product(matrices: list[SparseMatrix], dense: Tensor, onto: Tensor | None = None) -> Tensor:
    """The sum of ``matrices``, which have one shape, times ``dense``.

    With ``onto``, the result is added to that in place.
    """
    for matrix in matrices:
        if len(dense) != (width := matrix.pattern.width):
            raise ValueError(f"Cannot multiply {width} columns by {len(dense)} rows.")
    values = [matrix.values for matrix in matrices]
    if torch.compiler.is_compiling():  # which cannot follow a cache that backward fills
        return _sum_of_bags(matrices, values, dense, onto)
    return _Product.apply(onto, dense, matrices, *values)


def _sum_of_bags(
    matrices: list[SparseMatrix], values: list[Tensor], dense: Tensor, onto: Tensor | None
) -> Tensor:
    for matrix, own in zip(matrices, values, strict=True):
        term = _bags(matrix.pattern, own, dense)
        onto = term if onto is None else onto.add_(term)
    assert onto is not None
    return onto


def _suits_kernel(matrices: list[SparseMatrix], dense: Tensor, onto: Tensor | None) -> bool:
    """Whether the Numba product applies, which passes over the result once for all matrices."""
    shapes = {(matrix.pattern.height, dense.shape[1]) for matrix in matrices}
    return (
        cpu.can_take(dense, *(matrix.values for matrix in matrices))
        and dense.shape[1] % cpu.CHANNELS_AT_ONCE == 0
        and all(matrix.pattern.columns.dtype == torch.int32 for matrix in matrices)
        and len(shapes) == 1
        and (onto is None or (cpu.can_take(onto) and onto.is_contiguous() and onto.shape in shapes))
    )


def _bags(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    """The product as an embedding bag, which beats torch's CSR product on the CPU, takes every
    dtype and sums in a fixed order."""
    return F.embedding_bag(
        pattern.columns,
        dense.contiguous(),
        pattern.indptr,
        mode="sum",
        per_sample_weights=values.to(dense.dtype),
        include_last_offset=True,
    )


def entry_products(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """``left[i] · right[j]`` for each entry (i, j)."""
    if left.dtype != torch.float32 or right.dtype != torch.float32:
        return (left[pattern.rows()] * right[pattern.columns]).sum(1)
    return _EntryProducts.apply(pattern, left, right)


class _EntryProducts(torch.autograd.Function):
    """Copies no rows in either direction, as they are the gradient of an embedding bag."""

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        with torch.enable_grad():
            values = left.new_ones(len(pattern.columns), requires_grad=True)
            sums = _bags(pattern, values, right.detach())
            return torch.autograd.grad(sums, values, left.detach().contiguous())[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (left, right), matrix = ctx.saved_tensors, SparseMatrix(ctx.pattern, grad)
        by_left = matrix.times(right) if ctx.needs_input_grad[1] else None
        if not ctx.needs_input_grad[2]:
            return None, by_left, None
        pattern, order = ctx.pattern.transposed()  # the matrix's own would detach the values
        return None, by_left, SparseMatrix(pattern, grad.index_select(0, order)).times(left)


class _Product(torch.autograd.Function):
    """Keeps the transpose. An embedding bag's own backward pass sorts the entries at every call."""

    @staticmethod
    def forward(
        ctx: Any, onto: Tensor | None, dense: Tensor, matrices: list[SparseMatrix], *values: Tensor
    ) -> Tensor:
        ctx.matrices = matrices
        ctx.save_for_backward(dense if any(own.requires_grad for own in values) else None)
        if onto is not None:
            ctx.mark_dirty(onto)
        if _suits_kernel(matrices, dense, onto):
            parts = [(each.pattern.indptr, each.pattern.columns, each.values) for each in matrices]
            return cpu.multiply(parts, dense, onto)
        return _sum_of_bags(matrices, [own.detach() for own in values], dense.detach(), onto)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (dense,), (of_onto, of_dense, _, *of_values) = ctx.saved_tensors, ctx.needs_input_grad
        by_dense = product([each.transposed() for each in ctx.matrices], grad) if of_dense else None
        by_values = [
            entry_products(matrix.pattern, grad, dense) if is_needed else None
            for matrix, is_needed in zip(ctx.matrices, of_values, strict=True)
        ]
        return grad if of_onto else None, by_dense, None, *by_values


Rows = Tensor | SparseMatrix
"""A layer's input: one row a node."""


def as_rows(x: Tensor) -> Rows:
    return x if x.layout == torch.strided else SparseMatrix.from_torch(x)


def as_dense(x: Rows) -> Tensor:
    return x if isinstance(x, Tensor) else x.dense()


def linear(x: Rows, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear`` for rows that may be sparse, or stored in another precision."""
    if isinstance(x, Tensor):
        return F.linear(x.to(weight.dtype), weight, bias)
    out = x.times(weight.T)
    return out if bias is None else out + bias
