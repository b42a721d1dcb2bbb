"""One-time additive masks mod 2^64, over numbers in fixed point."""

import numpy as np
from numpy.typing import NDArray

from veilrank.crypto.randomness import Randomness

Words = NDArray[np.uint64]

UNIT = 2.0**-24
LIMIT = 2.0**20  # far above any output, and far below where a sum of outputs would wrap


def to_fixed_point(values: NDArray[np.floating]) -> Words:
    if not np.abs(values).max(initial=0) <= LIMIT:  # also true of NaN
        raise OverflowError("a value does not fit the fixed-point range")
    return np.rint(values / UNIT).astype(np.int64).view(np.uint64)


def from_fixed_point(words: Words) -> NDArray[np.float32]:
    return np.multiply(words.view(np.int64), UNIT, dtype=np.float32)


class Masks:
    """One partner's masks. All partners hold the seed, and must make the same calls in order."""

    def __init__(self, seed: bytes, place: int, partners: int) -> None:
        self._source, self._place, self._partners = Randomness(seed), place, partners

    def hide(self, words: Words, cancelling: bool) -> tuple[Words, Words]:
        """Return the masked words, and the sum of all partners' masks: zero if `cancelling`.

        Partner i's mask is the difference of pads i + 1 and i, so the masks add up to the last pad
        minus the first, and nobody expands more than three pads however many partners there are.
        """
        keys = [self._source.key() for _ in range(self._partners + 1)]
        hidden = range(1, self._partners + (not cancelling))
        pads = {
            index: Randomness(keys[index]).words(*words.shape)
            if index in hidden
            else np.zeros_like(words)
            for index in {self._place, self._place + 1, self._partners}
        }
        return words + pads[self._place + 1] - pads[self._place], pads[self._partners]
