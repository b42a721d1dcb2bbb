"""Sealing a secret from one party to another, under the P-256 keys that the job pins."""

from collections.abc import Mapping
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from veilrank.crypto.randomness import Randomness, digest
from veilrank.errors import ProtocolError

_IV = bytes(12)  # each key seals once: it depends on the start's nonce, the purpose and the pair


@dataclass(frozen=True, repr=False)
class PinnedKeys:
    own: ec.EllipticCurvePrivateKey
    public: Mapping[str, ec.EllipticCurvePublicKey]  # by party

    def seal(self, to: str, context: bytes, secret: bytes) -> bytes:
        return self._shared_with(to, context).encrypt(_IV, secret, None)

    def unseal(self, sender: str, context: bytes, sealed: bytes) -> bytes:
        try:
            return self._shared_with(sender, context).decrypt(_IV, sealed, None)
        except InvalidTag:
            raise ProtocolError(f"A secret from {sender} was changed on its way.") from None

    def _shared_with(self, party: str, context: bytes) -> AESGCM:
        return AESGCM(digest(b"seal", self.own.exchange(ec.ECDH(), self.public[party]), context))


def throwaway_keys(parties: list[str], source: Randomness) -> dict[str, PinnedKeys]:
    """Keys for parties that have no certificates because they share one process."""
    private = {
        party: ec.derive_private_key(int.from_bytes(source.key()[:31]) + 1, ec.SECP256R1())
        for party in parties
    }
    public = {party: key.public_key() for party, key in private.items()}
    return {party: PinnedKeys(key, public) for party, key in private.items()}
