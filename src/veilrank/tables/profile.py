"""What a party understood of its own file. It stays with that party."""

from collections import Counter
from typing import Literal

from veilrank.records import Record

ColumnKind = Literal["number", "category", "date"]

_LISTED_COLUMNS = 60


class ColumnProfile(Record):
    name: str
    kind: ColumnKind
    missing_rate: float
    dropped: str | None = None  # why, if it is not used
    levels: int | None = None  # of a category
    convention: str | None = None  # its decimal mark, or its order of day and month

    def describe(self) -> str:
        facts: list[str] = [self.kind]
        if self.levels is not None:
            facts = [f"category with {_count(self.levels, 'level')}"]
        if self.convention not in (None, "decimal point"):
            facts.append(str(self.convention))
        if self.missing_rate:
            share = f"{self.missing_rate:.1%}" if self.missing_rate >= 0.001 else "under 0.1%"
            facts.append(f"{share} missing")
        name = self.name if self.name.isprintable() else repr(self.name)
        return f"{name}: {', '.join(facts)}" + (
            f"; dropped: {self.dropped}" if self.dropped else ""
        )


class TableProfile(Record):
    rows_read: int
    blank_ids: int
    duplicates: int
    columns: tuple[ColumnProfile, ...] = ()
    notes: tuple[str, ...] = ()  # how the file was read, and what its labels are

    @property
    def people(self) -> int:
        return self.rows_read - self.blank_ids - self.duplicates

    def describe(self) -> list[str]:
        """Return a line on the rows, then one for each column, or a tally if there are many."""
        rows = [f"{self.people:,} {'person' if self.people == 1 else 'people'}"]
        if self.people != self.rows_read:
            rows[0] += f" in {_count(self.rows_read, 'row')}"
        if self.duplicates:
            rows.append(f"{_count(self.duplicates, 'duplicate')} removed")
        if self.blank_ids:
            rows.append(f"{_count(self.blank_ids, 'blank id')} left out")
        lines = ["; ".join([*rows, *self.notes])]
        if len(self.columns) <= _LISTED_COLUMNS:
            return lines + [column.describe() for column in self.columns]
        used = Counter(column.kind for column in self.columns if not column.dropped)
        dropped = [column.describe() for column in self.columns if column.dropped]
        lines += [f"{_count(count, f'{kind} column')}" for kind, count in sorted(used.items())]
        if len(dropped) > _LISTED_COLUMNS:
            dropped[_LISTED_COLUMNS:] = [f"{len(dropped) - _LISTED_COLUMNS:,} more columns dropped"]
        return lines + dropped


def _count(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
