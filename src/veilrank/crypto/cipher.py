"""What a cipher for secure sums offers, whichever it is.

The summer has a fixed 0/1 matrix M, the encryptor has integer vectors v, and the decryptor is to
learn M v, exactly, as long as every sum fits 48 signed bits. No step here does any I/O.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np
from numpy.typing import NDArray

from veilrank.compute import kernel
from veilrank.crypto.bin_matrix import BinMatrix
from veilrank.crypto.randomness import Randomness
from veilrank.records import ArrayOf, Record

Blocks = Annotated[NDArray[np.uint32], ArrayOf(np.uint32, 3)]


@dataclass(frozen=True, repr=False)
class MaskedVector:
    """`values` where the mask's bit is set and zero elsewhere; many can share one `values`."""

    values: NDArray[np.int64]
    mask: NDArray[np.uint64]

    def read(self, rows: slice, padded_to: int = 0) -> NDArray[np.int64]:
        """Return these rows, which start at a multiple of 64, and zeros up to `padded_to`."""
        out = np.zeros(max(rows.stop - rows.start, padded_to), np.int64)
        _apply_mask(self.values[rows], self.mask[rows.start // 64 :], out)
        return out

    def total(self) -> int:
        return _masked_total(self.values, self.mask)


class Ciphertext(Record):
    """Some rows of a batch of vectors. Only the cipher knows the layout of the arrays."""

    first_row: int
    completes: int  # the batch's number of vectors in its last piece, and 0 before
    body: Blocks
    advance: Blocks | None = None  # for vectors to come, whatever their values will be


class Encryptor(Protocol):
    def encrypt(self, vectors: Sequence[MaskedVector]) -> Iterator[Ciphertext]:
        """Yield pieces of bounded size, batch after batch, in the vectors' order."""


class Summer(Protocol):
    def hints(self) -> Iterator[Blocks]:
        """Yield, once, what the decryptor needs beforehand. Axis 1 runs over M's rows."""

    def add(self, piece: Ciphertext) -> None: ...

    def take_sums(self) -> Blocks:
        """Return the batch just completed. Sums of adjacent matrices may be joined on axis 1."""


class Decryptor(Protocol):
    @property
    def encryptor_key(self) -> bytes:
        """For the encryptor alone."""

    @property
    def summer_key(self) -> bytes: ...

    def take_hints(self, hints: Sequence[Blocks]) -> None:
        """Keep the hints of all summers, in the order in which their sums will come."""

    def decrypt(self, sums: Sequence[Blocks], vectors: int) -> NDArray[np.int64]:
        """Return the next batch as (vector, row of M), with the summers side by side."""


class Cipher(Protocol):
    """Makes each role's side. `nonce` is public, and fresh from all parties at each start."""

    def decryptor(self, secrets: Randomness) -> Decryptor: ...

    def encryptor(self, key: bytes, nonce: bytes, rows: int, secrets: Randomness) -> Encryptor: ...

    def summer(
        self, key: bytes, nonce: bytes, matrix: BinMatrix, secrets: Randomness
    ) -> Summer: ...


@kernel
def _apply_mask(
    values: NDArray[np.int64], mask: NDArray[np.uint64], out: NDArray[np.int64]
) -> None:
    for word in range((len(values) + 63) // 64):
        bits, source, target = np.int64(mask[word]), values[word * 64 :], out[word * 64 :]
        for bit in range(min(64, len(source))):
            target[bit] = source[bit] & -((bits >> bit) & 1)


@kernel
def _masked_total(values: NDArray[np.int64], mask: NDArray[np.uint64]) -> int:
    total = 0
    for word in range((len(values) + 63) // 64):
        bits, source = np.int64(mask[word]), values[word * 64 :]
        for bit in range(min(64, len(source))):
            total += source[bit] & -((bits >> bit) & 1)
    return total
