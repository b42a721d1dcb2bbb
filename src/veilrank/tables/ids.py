"""Ids: as their owner wrote them, and in the form in which two parties' spellings match."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from veilrank.crypto.texts import Texts


@dataclass(frozen=True, repr=False)
class Ids:
    written: Texts
    normalised: Texts

    def __len__(self) -> int:
        return len(self.written)


def normalise(ids: pl.Series, case_sensitive: bool) -> pl.Series:
    text = ids.cast(pl.String).str.normalize("NFKC").str.strip_chars()
    return text if case_sensitive else text.str.to_lowercase()


def pack(texts: pl.Series) -> Texts:
    lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
    return Texts.from_joined(texts.str.join("").cast(pl.Binary).item(), lengths)
