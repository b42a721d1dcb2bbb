"""Sets of rows, packed 64 to a word with the first row in the lowest bit."""

import numpy as np
from numpy.typing import NDArray

from veilrank.compute import kernel

Bitset = NDArray[np.uint64]


def word_count(rows: int) -> int:
    return -(-rows // 64)


def pack(flags: NDArray[np.bool_]) -> Bitset:
    packed = np.zeros(word_count(len(flags)), np.uint64)
    octets = np.packbits(flags, bitorder="little")
    packed.view(np.uint8)[: len(octets)] = octets
    return packed


def unpack(bitset: Bitset, rows: int) -> NDArray[np.bool_]:
    return np.unpackbits(bitset.view(np.uint8), count=rows, bitorder="little").view(np.bool_)


def label_rows(bitsets: list[Bitset], labels: list[int], rows: int) -> NDArray[np.uint16]:
    """Return each row's label, given one disjoint set of rows per label."""
    stacked = np.stack(bitsets)
    result = np.zeros(rows, np.uint16)
    # One pass for each bit of the label is far cheaper than one for each set.
    for bit in range(max(labels).bit_length()):
        having = [index for index, label in enumerate(labels) if label >> bit & 1]
        plane = unpack(np.bitwise_or.reduce(stacked[having], axis=0), rows)
        result |= plane * np.uint16(1 << bit)
    return result


def matching(codes: NDArray[np.uint8], wanted: NDArray[np.bool_]) -> Bitset:
    """Return the rows whose code is marked in `wanted`, which has 256 entries."""
    flags = np.empty(len(codes), np.bool_)
    _look_up(codes, wanted, flags)
    return pack(flags)


@kernel
def _look_up(codes: NDArray[np.uint8], wanted: NDArray[np.bool_], out: NDArray[np.bool_]) -> None:
    for row in range(len(codes)):
        out[row] = wanted[codes[row]]
