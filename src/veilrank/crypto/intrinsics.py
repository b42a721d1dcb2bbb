# mypy: ignore-errors
"""Machine operations that Numba does not expose. LLVM lowers them for any processor."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8


@intrinsic
def popcount(typing_context, word):
    def emit(context, builder, signature, arguments):
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), emit


@intrinsic
def add_lanes(typing_context, source, source_row, target, target_rows):
    """Add one row of `source` to each of a tuple of rows of `target`, with no bounds check.

    Both are C arrays of LANES 64-bit words a row. Written as a loop, this is not vectorised,
    because the two might overlap.
    """

    def emit(context, builder, signature, arguments):
        lanes = ir.VectorType(ir.IntType(64), LANES).as_pointer()

        def address(position, row):
            array = context.make_array(signature.args[position])
            data = array(context, builder, arguments[position]).data
            return builder.gep(builder.bitcast(data, lanes), [row])

        addend = builder.load(address(0, arguments[1]), align=8)
        for row in cgutils.unpack_tuple(builder, arguments[3]):
            place = address(2, row)
            builder.store(builder.add(builder.load(place, align=8), addend), place, align=8)
        return context.get_dummy_value()

    return types.void(source, types.intp, target, target_rows), emit
