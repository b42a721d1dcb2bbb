"""Every row's id, padded to one length and encrypted so that single rows can be opened."""

import numpy as np
from numpy.typing import NDArray

from veilrank.crypto.randomness import keystream
from veilrank.crypto.texts import Texts, unpad

_WIDTH_STEP = 32  # the width shows only roughly how long the longest id is


def padded_ids(ids: Texts) -> NDArray[np.uint8]:
    return ids.padded((int(ids.lengths.max(initial=0)) // _WIDTH_STEP + 1) * _WIDTH_STEP)


def seal(ids: Texts, key: bytes) -> NDArray[np.uint8]:
    """Encrypt with one AES-CTR stream, of which each row has its own stretch."""
    sealed = padded_ids(ids)
    sealed ^= keystream(key, sealed.size).reshape(sealed.shape)
    return sealed


def unseal(sealed: NDArray[np.uint8], rows: NDArray[np.int32], key: bytes) -> list[str]:
    width = sealed.shape[1]
    stream = keystream(key, (int(rows.max(initial=-1)) + 1) * width).reshape(-1, width)
    return open_rows(sealed, stream[rows])


def open_rows(sealed: NDArray[np.uint8], pads: NDArray[np.uint8]) -> list[str]:
    return [unpad(row.tobytes()) for row in sealed ^ pads]
