"""The cipher that a job's settings name."""

from veilrank.config.settings import Settings
from veilrank.crypto.cipher import Cipher
from veilrank.crypto.lattice import LatticeCipher


def cipher_for(settings: Settings) -> Cipher:
    return LatticeCipher()
