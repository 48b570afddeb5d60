"""Prefetches and array views for the inner loops of kernels. Bounds are not checked.

They are intrinsics because numba counts references to the arrays that a helper function takes, with
atomic instructions that cost more than the work itself.
"""

from typing import Any

from llvmlite import ir
from numba import types

from placer.native.bits import define_intrinsic, make_opaque

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_READ_ACCESS, _ALL_CACHE_LEVELS, _DATA_CACHE = _INT32(0), _INT32(3), _INT32(1)


@define_intrinsic
def prefetch_range(typing_context: Any, array: Any, start: Any, end: Any) -> Any:
    """Start to load four evenly spaced elements of ``array[start:end]`` into the CPU's caches.

    A range outside ``array`` is harmless.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        function_type = ir.FunctionType(ir.VoidType(), [ir.PointerType(), *[_INT32] * 3])
        function = builder.module.globals.get("llvm.prefetch.p0") or ir.Function(
            builder.module, function_type, "llvm.prefetch.p0"
        )
        size = builder.sub(arguments[2], arguments[1])
        for eighths in (1, 3, 5, 7):
            offset = builder.ashr(builder.mul(size, _INT64(eighths)), _INT64(3))
            address = make_opaque(builder.gep(data, [builder.add(arguments[1], offset)]))
            builder.call(function, [address, _READ_ACCESS, _ALL_CACHE_LEVELS, _DATA_CACHE])

    return types.void(array, types.int64, types.int64), generate_ir


@define_intrinsic
def borrow_slice(typing_context: Any, first: Any, second: Any, start: Any, end: Any) -> Any:
    """Return ``start:end`` of the concatenation of two flat arrays; it must lie within one of them.

    The view holds no reference, so it must not outlive them or be returned to Python.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        make_array = context.make_array(first)
        head, tail = (make_array(context, builder, value) for value in arguments[:2])
        data = builder.select(
            builder.icmp_signed("<", arguments[2], head.nitems),
            builder.gep(head.data, [arguments[2]]),
            builder.gep(tail.data, [builder.sub(arguments[2], head.nitems)]),
        )
        view, shape = make_array(context, builder), [builder.sub(arguments[3], arguments[2])]
        context.populate_array(
            view,
            data=data,
            shape=shape,
            strides=[head.itemsize],
            itemsize=head.itemsize,
            meminfo=None,
        )
        return view._getvalue()

    return first(first, first, types.int64, types.int64), generate_ir
