"""The summer's 0/1 matrix M, stored as columns of codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, repr=False)
class BinMatrix:
    """Row k of M is 1 wherever codes[column_of_bin[k]] equals code_of_bin[k]."""

    codes: NDArray[np.uint8]
    column_of_bin: NDArray[np.int32]
    code_of_bin: NDArray[np.uint8]

    @property
    def rows(self) -> int:
        return int(self.codes.shape[1])

    @property
    def bins(self) -> int:
        return len(self.column_of_bin)

    @cached_property
    def first_slots(self) -> NDArray[np.int64]:
        """Where each column starts in a table with one slot per code, then the table's size."""
        widths = self.codes.max(axis=1, initial=0).astype(np.int64) + 1
        np.maximum.at(widths, self.column_of_bin, self.code_of_bin.astype(np.int64) + 1)
        return np.concatenate([np.zeros(1, np.int64), np.cumsum(widths)])

    @cached_property
    def slot_of_bin(self) -> NDArray[np.int64]:
        return self.first_slots[self.column_of_bin] + self.code_of_bin
