# mypy: ignore-errors
"""Machine operations that Numba does not expose. LLVM lowers them for any processor."""

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 8


@intrinsic
def popcount(typing_context, word):
    def emit(context, builder, signature, arguments):
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), emit


@intrinsic
def add_lanes(typing_context, target, target_row, source, source_row):
    """target[target_row] += source[source_row], unchecked, for C arrays of LANES 64-bit words.

    Written as a loop, this is not vectorised, because the two arrays might overlap.
    """

    def emit(context, builder, signature, arguments):
        lanes = ir.VectorType(ir.IntType(64), LANES).as_pointer()

        def row_address(position):
            array = context.make_array(signature.args[position])
            data = array(context, builder, arguments[position]).data
            return builder.gep(builder.bitcast(data, lanes), [arguments[position + 1]])

        address = row_address(0)
        total = builder.add(builder.load(address, align=8), builder.load(row_address(2), align=8))
        builder.store(total, address, align=8)
        return context.get_dummy_value()

    return types.void(target, types.intp, source, types.intp), emit
