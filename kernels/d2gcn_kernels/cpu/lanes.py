"""A SIMD vector of 16 numbers (its lanes) as a Numba type, and the operations on it.

Numba does not vectorise short inner loops, and all the inner loops of these kernels are short. LLVM
maps the type to whatever vector registers the machine has. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from d2gcn_kernels.cpu.compiler import routine

WIDTH = 16


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


@routine
def padded(n: int) -> int:
    """Round ``n`` up to a multiple of the vector width."""
    return (n + WIDTH - 1) // WIDTH * WIDTH


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """Return a pointer into the array ``args[0]``, at the indices that follow it in ``args``."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    indices = [
        context.cast(builder, args[axis], signature.args[axis], types.intp)
        for axis in range(1, kind.ndim + 1)
    ]
    item = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(item, pointee.as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Convert ``value``, a scalar or a vector of either precision, to the vector type ``lanes``."""
    vector = context.get_value_type(lanes)
    if isinstance(kind, Lanes):
        widens = kind.dtype.bitwidth < lanes.dtype.bitwidth
        return (builder.fpext if widens else builder.fptrunc)(value, vector)
    number = context.cast(builder, value, kind, lanes.dtype)
    single = builder.insert_element(vector(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    """Return a vector of zeros with the dtype of the array ``like``."""
    lanes = Lanes(like.dtype)
    return lanes(like), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """``matrix[row, column : column + WIDTH]``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, args, vector), align=4)

    return Lanes(matrix.dtype)(matrix, row, column), build


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """``matrix[row, column : column + WIDTH] = value``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = _as_vector(context, builder, args[3], value, Lanes(matrix.dtype))
        builder.store(vector, _address(context, builder, signature, args, vector.type), align=4)

    return types.none(matrix, row, column, value), build


@intrinsic
def fma(_: Any, factor: Any, lanes: Any, term: Any) -> Any:
    """``factor * lanes + term``, where the factor and the term may be plain numbers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(
            _as_vector(context, builder, args[0], factor, lanes), args[1], flags=["contract"]
        )
        addend = _as_vector(context, builder, args[2], term, lanes)
        return builder.fadd(product, addend, flags=["contract"])

    return lanes(factor, lanes, term), build


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = args[0].type.element
        kind = ir.FunctionType(number, [number, args[0].type])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}{number.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [number(-0.0), args[0]], fastmath=["reassoc"])

    return lanes.dtype(lanes), build


@intrinsic
def prefetch(_: Any, vector: Any, at: Any) -> Any:
    """Start fetching the cache line of ``vector[at]``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # read, keep, data

    return types.none(vector, at), build


@intrinsic
def as_float32(_: Any, value: Any) -> Any:
    """Return a float32 unchanged, or decode a float16 from its bits, as Numba has no float16."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if value == types.float32:
            return args[0]
        return builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType())

    return types.float32(value), build
