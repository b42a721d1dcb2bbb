"""The AND of two parties' bit vectors, for one of them, from dealt Beaver triples.

The asker has m, an answerer has x, and the dealer shares a seed with each.

    asker      d = m ^ a
    answerer   e = x ^ b,  f = (d & x) ^ r
    dealer     t = (a & b) ^ r
    asker      m & x = f ^ (a & e) ^ t

Each call draws new a, b and r, so all three sides must make their calls in step.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilrank.crypto.randomness import Randomness

Bits = NDArray[np.uint64]  # one packed vector a row


class Asker:
    def __init__(self, seed: bytes) -> None:
        self._source = Randomness(seed)
        self._a = np.zeros((0, 0), np.uint64)

    def blind(self, m: Bits) -> Bits:
        self._a = self._source.words(*m.shape)
        return m ^ self._a

    def unblind(self, slots: NDArray[np.int32], e: Bits, f: Bits, t: Bits) -> Bits:
        """Return m & x for these rows of the last m."""
        return f ^ (self._a[slots] & e) ^ t


class Answerer:
    def __init__(self, seed: bytes) -> None:
        self._source = Randomness(seed)

    def answer(self, d: Bits, x: Bits) -> tuple[Bits, Bits]:
        b, r = self._source.words(2, *x.shape)
        return x ^ b, (d & x) ^ r


class Dealer:
    def __init__(self, asker_seed: bytes, answerer_seeds: Sequence[bytes], words: int) -> None:
        self._asker = Randomness(asker_seed)
        self._answerers = [Randomness(seed) for seed in answerer_seeds]
        self._words = words

    def deal(self, blinded: int, slots: NDArray[np.int32], answerers: NDArray[np.int32]) -> Bits:
        """Return t for each slot, out of the `blinded` vectors that the asker has just sent."""
        t = self._asker.words(blinded, self._words)[slots]
        for index, source in enumerate(self._answerers):
            own = answerers == index
            b, r = source.words(2, int(own.sum()), self._words)
            t[own] = (t[own] & b) ^ r
        return t
