"""Bit-manipulation intrinsics and a partial sort, for use in kernels. Bounds are not checked."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from placer.native.jit import jit_kernel

BLOCK_BYTES = 32
"""The number of bytes that ``compare_block`` reads."""
MIN_LOADED_BITS = 56
"""The number of valid bits that ``load_bits`` returns, at least."""

_BYTE, _INT64 = ir.IntType(8), ir.IntType(64)


def define_intrinsic(infer_signature: Callable[..., Any]) -> Callable[..., Any]:
    """Return ``infer_signature`` as a kernel function, called without its first parameter."""
    return intrinsic(prefer_literal=True)(infer_signature)


def _define_unary_intrinsic(instruction: str, *flags: ir.Constant) -> Callable[[int], int]:
    """Return a kernel function that applies the IRBuilder method ``instruction`` to an int64."""

    def infer_signature(typing_context: Any, value: Any) -> Any:
        def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(arguments[0], *flags)

        return types.int64(types.int64), generate_ir

    return define_intrinsic(infer_signature)


popcount = _define_unary_intrinsic("ctpop")
count_trailing_zeros = _define_unary_intrinsic("cttz", ir.Constant(ir.IntType(1), 0))
reverse_bits = _define_unary_intrinsic("bitreverse")


def make_opaque(pointer: ir.Value) -> ir.Value:
    """Return ``pointer`` as an opaque pointer, through which any type can be loaded or stored."""
    return ir.FormattedConstant(ir.PointerType(), pointer.get_reference())


def _load_unaligned(builder: Any, array: Any, offset: Any, value_type: ir.Type) -> Any:
    data = make_opaque(array.data)
    return builder.load(builder.gep(data, [offset], source_etype=_BYTE), align=1, typ=value_type)


@define_intrinsic
def load_bits(typing_context: Any, bit_rows: Any, row: Any, position: Any) -> Any:
    """Return at least MIN_LOADED_BITS bits of ``bit_rows[row]`` from bit ``position``; the
    remaining high bits are 0.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(bit_rows)(context, builder, arguments[0])
        row_offset = builder.mul(arguments[1], builder.extract_value(array.strides, 0))
        offset = builder.add(row_offset, builder.lshr(arguments[2], _INT64(3)))
        value = _load_unaligned(builder, array, offset, _INT64)
        return builder.lshr(value, builder.and_(arguments[2], _INT64(7)))

    return types.int64(bit_rows, types.int64, types.int64), generate_ir


@define_intrinsic
def compare_block(typing_context: Any, bases: Any, position: Any, byte: Any) -> Any:
    """Return a mask whose bit i is ``bases[position + i] == byte``, for i < BLOCK_BYTES."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(bases)(context, builder, arguments[0])
        block_type = ir.VectorType(_BYTE, BLOCK_BYTES)
        first_lane = builder.insert_element(block_type(None), arguments[2], _INT64(0))
        broadcast = builder.shuffle_vector(
            first_lane, first_lane, ir.VectorType(ir.IntType(32), BLOCK_BYTES)(None)
        )
        is_equal = builder.icmp_unsigned(
            "==", _load_unaligned(builder, array, arguments[1], block_type), broadcast
        )
        return builder.zext(builder.bitcast(is_equal, ir.IntType(BLOCK_BYTES)), _INT64)

    return types.int64(bases, types.int64, types.uint8), generate_ir


@jit_kernel()
def select_top_indices(
    scores: NDArray[np.float64], tie_breakers: NDArray[np.int64], count: int
) -> NDArray[np.int64]:
    """Return the indices of the ``count`` largest positive ``scores``, in descending order.

    Equal scores are ordered by ascending ``tie_breakers``.
    """
    order = np.empty(min(count, len(scores)) + 1, np.int64)
    selected_count, min_score = 0, 1e-300
    for index in range(len(scores)):
        score = scores[index]
        if score < min_score:
            continue
        rank = selected_count
        while rank:
            previous = order[rank - 1]
            if score < scores[previous] or (
                score == scores[previous] and tie_breakers[index] >= tie_breakers[previous]
            ):
                break
            order[rank] = previous
            rank -= 1
        order[rank] = index
        selected_count = min(selected_count + 1, count)
        if selected_count == count:
            min_score = scores[order[selected_count - 1]]
    return order[:selected_count]
