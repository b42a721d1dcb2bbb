"""What a method provides. The roles call these between alignment and release."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from veilrank.jobs.inputs import FeatureSource, LabelInput
from veilrank.jobs.outcomes import Contribution, Ranking
from veilrank.protocols.align import Group
from veilrank.protocols.columns import Columns
from veilrank.protocols.session import Session
from veilrank.records import Indices
from veilrank.storage import Archive


@dataclass(frozen=True, repr=False)
class AlignedFeatures:
    source: FeatureSource
    rows: Indices  # each row's index in the source
    columns: Columns


class Method(Protocol):
    def groups(self, given: LabelInput) -> list[Group]:
        """Sort the label holder's people into groups, or refuse its file."""

    def train(self, session: Session, groups: NDArray[np.uint8]) -> Ranking:
        """End with a checkpoint, so that a rerun releases the same rows."""

    def contribute_to_training(self, session: Session, own: AlignedFeatures) -> Contribution: ...

    def coordinate_training(self, session: Session, rows: int) -> None: ...

    def score(self, session: Session, model: Archive, rows: int) -> Ranking: ...

    def contribute_to_scoring(
        self, session: Session, model: Archive, own: AlignedFeatures
    ) -> None: ...

    def coordinate_scoring(self, session: Session, rows: int) -> None: ...
