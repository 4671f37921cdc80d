"""Numba intrinsics that treat a table row as a value held in SIMD registers.

    row = load(table, i)
    store(table, i, row + load(other, j) * dot(row, row))

A table's width is part of its type, so a kernel is compiled for it and has no loop over columns.
LLVM lowers the vector operations to the registers of the target CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from dunnock.core.arrays import Array, Floats

LANES = 16
"""The number of float32 values in a cache line."""
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_FASTMATH_FLAGS = ("reassoc", "contract", "nsz")

Table = Array
"""A structured array with one record per row, zero-padded to a multiple of the cache line."""


def create_table(row_count: int, width: int) -> Table:
    row_dtype = np.dtype([("row", np.float32, (-(-width // LANES) * LANES,))])
    buffer = np.zeros(row_count * row_dtype.itemsize + 4 * LANES, np.uint8)
    start = -buffer.ctypes.data % (4 * LANES)
    return buffer[start : start + row_count * row_dtype.itemsize].view(row_dtype)


def as_table(matrix: Array) -> Table:
    table = create_table(*matrix.shape)
    as_matrix(table, matrix.shape[1])[:] = matrix
    return table


def as_matrix(table: Table, width: int) -> Floats:
    """Return a view of the first `width` columns of `table`."""
    return table["row"][:, :width]


class _Row(types.Type):  # type: ignore[misc]
    def __init__(self, vector_count: int) -> None:
        self.vector_count = vector_count
        super().__init__(f"Row({vector_count})")


@register_model(_Row)
class _RowModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, ir.ArrayType(_VECTOR, row.vector_count))


def _define_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`definition` takes the argument types, and returns a signature and a code generator."""
    return intrinsic(definition)  # type: ignore[no-any-return]


@_define_intrinsic
def load(_: Any, table: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _get_vector_pointers(context, builder, table, *values)
        return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return _get_row_type(table)(table, types.intp), codegen


@_define_intrinsic
def store(_: Any, table: Any, index: Any, row: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _get_vector_pointers(context, builder, table, *values[:2])
        for pointer, vector in zip(pointers, cgutils.unpack_tuple(builder, values[2]), strict=True):
            builder.store(vector, pointer, align=4)

    return types.void(table, types.intp, row), codegen


@_define_intrinsic
def prefetch(_: Any, table: Any, index: Any) -> Any:
    """Prefetch row `index` for writing."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for pointer in _get_vector_pointers(context, builder, table, *values):
            address = builder.bitcast(pointer, cgutils.voidptr_t)
            _call_intrinsic(
                builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(1), _INT(3), _INT(1)
            )

    return types.void(table, types.intp), codegen


@_define_intrinsic
def zeros(_: Any, table: Any) -> Any:
    return _get_row_type(table)(table), lambda context, *_: context.get_constant_null(
        _get_row_type(table)
    )


@_define_intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, *products = _apply_per_vector(builder, builder.fmul, *values)
        for product in products:
            total = builder.fadd(total, product, flags=_FASTMATH_FLAGS)
        return _call_intrinsic(
            builder, f"llvm.vector.reduce.fadd.v{LANES}f32", _FLOAT, _FLOAT(0), total
        )

    return types.float32(left, right), codegen


@_define_intrinsic
def _broadcast(_: Any, like: Any, scalar: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.insert_element(_VECTOR(None), values[1], _INT(0))
        vector = builder.shuffle_vector(vector, vector, ir.VectorType(_INT, LANES)(None))
        return cgutils.pack_array(builder, [vector] * like.vector_count)

    return like(like, types.float32), codegen


def _overload_operator(operator_function: Callable[..., Any], instruction: str) -> None:
    """Overload `operator_function` for two rows, and for a row and a scalar."""

    @_define_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vectors = _apply_per_vector(builder, getattr(builder, instruction), *values)
            return cgutils.pack_array(builder, vectors)

        return left(left, right), codegen

    # Unannotated, because Numba compares this signature with those of the implementations.
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if not isinstance(left, _Row):
            return None
        if isinstance(right, _Row):
            return lambda left, right: apply(left, right)
        return lambda left, right: apply(left, _broadcast(left, right))

    overload(operator_function, jit_options={"forceinline": True})(select_implementation)


for _operator_and_instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
):
    _overload_operator(*_operator_and_instruction)


def _get_row_type(table: Any) -> _Row:
    return _Row(table.dtype.size // (4 * LANES))


def _get_vector_pointers(
    context: Any, builder: Any, table: Any, value: Any, index: Any
) -> list[Any]:
    data = context.make_array(table)(context, builder, value).data
    row_pointer = builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())
    return [
        builder.gep(row_pointer, [_INT(vector_index)])
        for vector_index in range(_get_row_type(table).vector_count)
    ]


def _apply_per_vector(builder: Any, instruction: Any, left: Any, right: Any) -> list[Any]:
    pairs = zip(*(cgutils.unpack_tuple(builder, row) for row in (left, right)), strict=True)
    return [instruction(*pair, flags=_FASTMATH_FLAGS) for pair in pairs]


def _call_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(
        function, arguments, fastmath=_FASTMATH_FLAGS if return_type == _FLOAT else ()
    )
