"""Randomized response on 0/1 labels, which gives epsilon-label differential privacy."""

import math

import numpy as np
from numpy.typing import NDArray

from veilrank.crypto.randomness import digest
from veilrank.crypto.tags import tags_of
from veilrank.crypto.texts import Texts


def flip_chance(epsilon: float | None) -> float:
    """Return 1 / (1 + e^epsilon), or 0 when randomized response is off."""
    return 0.0 if epsilon is None else math.exp(-epsilon) / (1 + math.exp(-epsilon))


def flips(ids: Texts, label: int, epsilon: float | None, secret: bytes) -> NDArray[np.bool_]:
    """Say which of these people, who all have this label, are reported with the other one.

    A flip is a keyed function of id, label and epsilon. Fresh coins in each run would let a
    partner average them away.
    """
    if epsilon is None:
        return np.zeros(len(ids), np.bool_)
    key = digest(secret, b"randomized response", bytes([label]), float(epsilon).hex().encode())
    return tags_of(ids, key)[:, 0] < np.uint64(math.ceil(flip_chance(epsilon) * 2**64))
