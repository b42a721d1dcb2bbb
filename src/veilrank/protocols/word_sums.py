"""Giving the label holder the sum, mod 2^64, of the feature holders' masked words."""

import numpy as np

from veilrank.crypto.masks import Words
from veilrank.errors import ProtocolError
from veilrank.protocols.session import Session
from veilrank.records import Record, WordRows


class Outputs(Record):
    masked: WordRows


class AddUp(Record):
    pass


class LabelHolderWords:
    def __init__(self, session: Session) -> None:
        self._session = session

    def receive(self, shape: tuple[int, ...]) -> Words:
        total = np.zeros(shape, np.uint64)
        for peer in self._session.feature_holders:
            masked = peer.receive(Outputs).masked
            if masked.shape != shape:
                raise ProtocolError(f"The outputs of {peer.party} do not fit the batch.")
            total += masked
        return total


class FeatureHolderWords:
    def __init__(self, session: Session) -> None:
        self._session = session

    def send(self, masked: Words) -> None:
        self._session.label_holder.send(Outputs(masked=masked))


class CoordinatorWords:
    def __init__(self, session: Session) -> None:
        self._session = session

    def answer(self, task: AddUp) -> None:
        raise ProtocolError("Masked outputs do not pass through the coordinator.")
