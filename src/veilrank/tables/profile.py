"""What a party understood of its own file. It stays with that party."""

from typing import Literal

from veilrank.records import Record

ColumnKind = Literal["number", "category", "date"]


class ColumnProfile(Record):
    name: str
    kind: ColumnKind
    missing_rate: float
    dropped: str | None = None  # why, if it is not used


class TableProfile(Record):
    rows_read: int
    blank_ids: int
    duplicates: int
    columns: tuple[ColumnProfile, ...] = ()

    @property
    def people(self) -> int:
        return self.rows_read - self.blank_ids - self.duplicates
