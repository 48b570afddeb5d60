"""Short float32 vectors for numba kernels, built on LLVM's portable vector types.

LLVM maps them to the CPU's instructions: AVX, SSE, NEON or scalar. Operations run in the order
written, so a kernel's result does not depend on how the compiler arranges its loops. Positions
index the elements of a contiguous array of any shape, and bounds are not checked.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from placer.native.bits import define_intrinsic, make_opaque

_INDEX = ir.IntType(32)


class FloatVector(types.Type):
    """The numba type of ``count`` float32 values, which supports ``+ - * /``."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(FloatVector)
class _FloatVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: FloatVector) -> None:
        super().__init__(manager, vector_type, ir.VectorType(ir.FloatType(), vector_type.count))


def _define_operator(operation: Any, instruction: str) -> None:
    """Implement the binary ``operation`` on FloatVector by the IRBuilder method ``instruction``."""

    @type_callable(operation)
    def infer_result_type(context: Any) -> Any:
        return lambda x, y: x if isinstance(x, FloatVector) and x == y else None

    @lower_builtin(operation, FloatVector, FloatVector)
    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _get_address(context: Any, builder: Any, signature: Any, values: Any, offset: int = 0) -> Any:
    """Return a pointer to ``array[position + offset]``, for a call whose first two arguments are
    ``array`` and ``position``.
    """
    array = context.make_array(signature.args[0])(context, builder, values[0])
    element = builder.gep(array.data, [builder.add(values[1], values[1].type(offset))])
    return make_opaque(element)


@define_intrinsic
def get_data_pointer(typing: Any, array: Any) -> Any:
    """Return the address of the first element of ``array``, for ``numba.carray``."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate_ir


@define_intrinsic
def load_vector(typing: Any, array: Any, position: Any, count: Any) -> Any:
    """Return ``array[position : position + count]``; ``count`` is a compile-time constant."""
    vector_type = FloatVector(count.literal_value)

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        llvm_type = context.get_value_type(vector_type)
        return builder.load(
            _get_address(context, builder, signature, values), align=4, typ=llvm_type
        )

    return vector_type(array, types.intp, count), generate_ir


@define_intrinsic
def store_vector(typing: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write ``vector`` to ``array``, starting at ``position``."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _get_address(context, builder, signature, values)
        builder.store(values[2], address, align=4)

    return types.void(array, types.intp, vector), generate_ir


@define_intrinsic
def broadcast_scalar(typing: Any, value: Any, count: Any) -> Any:
    """Return a vector of ``count`` copies of ``value``; ``count`` is a compile-time constant."""
    vector_type = FloatVector(count.literal_value)

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = context.get_value_type(vector_type)(None)
        first = builder.insert_element(zeros, values[0], _INDEX(0))
        return builder.shuffle_vector(first, zeros, ir.VectorType(_INDEX, vector_type.count)(None))

    return vector_type(types.float32, count), generate_ir


@define_intrinsic
def multiply_add(typing: Any, x: Any, y: Any, z: Any) -> Any:
    """Return ``x * y + z``, in one instruction where the CPU has it."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0].type
        name, function_type = f"llvm.fmuladd.v{x.count}f32", ir.FunctionType(vector, [vector] * 3)
        function = builder.module.globals.get(name) or ir.Function(
            builder.module, function_type, name
        )
        return builder.call(function, values)

    return x(x, x, x), generate_ir


@define_intrinsic
def negate_vector(typing: Any, vector: Any) -> Any:
    """Return ``-vector``, which is free as an argument of ``multiply_add``."""
    return vector(vector), lambda context, builder, signature, values: builder.fneg(values[0])


@define_intrinsic
def sum_lanes(typing: Any, vector: Any) -> Any:
    """Return the float64 sum of the lanes of ``vector``, added pairwise."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = builder.fpext(values[0], ir.VectorType(ir.DoubleType(), vector.count))
        sums = [builder.extract_element(wide, _INDEX(lane)) for lane in range(vector.count)]
        while len(sums) > 1:
            sums = [*sums[2:], builder.fadd(sums[0], sums[1])]
        return sums[0]

    return types.float64(vector), generate_ir


@define_intrinsic
def find_nonzero_spans(typing: Any, array: Any, position: Any, span: Any) -> Any:
    """Return a 64-bit mask whose bit i is set if any of the ``span`` bits from byte
    ``array[position + i]`` is set.
    """
    byte_masks = ((1 << span.literal_value) - 1).to_bytes(-(-span.literal_value // 8), "little")
    vector = ir.VectorType(ir.IntType(8), 64)

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        combined = vector(None)
        for offset, mask in enumerate(byte_masks):
            address = _get_address(context, builder, signature, values, offset)
            masked = builder.and_(builder.load(address, align=1, typ=vector), vector([mask] * 64))
            combined = builder.or_(combined, masked)
        return builder.bitcast(builder.icmp_unsigned("!=", combined, vector(None)), ir.IntType(64))

    return types.int64(array, types.intp, span), generate_ir
