"""A party's file as checked, typed columns with one row a person."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from veilrank.config.table_options import TableOptions
from veilrank.errors import InputError
from veilrank.tables.ids import Ids, normalise, pack
from veilrank.tables.profile import ColumnKind, ColumnProfile, TableProfile
from veilrank.tables.read import Source, describe, read_cells, require_column

UNLABELLED = -1


@dataclass(frozen=True, repr=False)
class FeatureTable:
    """`frame` has the used columns, in an order that their order in the file does not affect.

    Numbers and dates are Float64, categories are String, and null means missing.
    """

    ids: Ids
    frame: pl.DataFrame
    profile: TableProfile

    @property
    def kinds(self) -> dict[str, ColumnKind]:
        return {c.name: c.kind for c in self.profile.columns if c.dropped is None}


@dataclass(frozen=True, repr=False)
class LabelTable:
    ids: Ids
    labels: NDArray[np.int8] | None  # 0, 1 or UNLABELLED; None for a bare list of people
    profile: TableProfile


def load_features(
    source: Source,
    options: TableOptions,
    case_sensitive: bool,
    kinds: Mapping[str, ColumnKind] | None = None,
) -> FeatureTable:
    """With `kinds`, from a saved model, load just those columns, as those kinds, in that order."""
    cells = read_cells(source)
    names = list(
        kinds or sorted(set(options.columns or cells.columns) - {options.id, options.label})
    )
    for name in names:
        require_column(cells, name, source, "columns")
    ids, cells, profile = _one_row_each(cells, names, source, options, case_sensitive)
    columns, profiles = [], []
    for name in names:
        column = cells[name]
        numbers = column.cast(pl.Float64, strict=False)
        numeric = name not in options.categorical and numbers.null_count() == column.null_count()
        kind = kinds[name] if kinds else "number" if numeric else "category"
        column = numbers.fill_nan(None) if kind == "number" else column.cast(pl.String)
        missing = column.null_count() / len(column)
        dropped = (
            "too many values are missing" if missing > options.max_missing and not kinds else None
        )
        profiles.append(ColumnProfile(name=name, kind=kind, missing_rate=missing, dropped=dropped))
        if not dropped:
            columns.append(column)
    if not columns:
        raise InputError(f"{describe(source)} has no usable column beside the id.")
    profile = profile.model_copy(update={"columns": tuple(profiles)})
    return FeatureTable(ids, pl.DataFrame(columns), profile)


def load_labels(source: Source, options: TableOptions, case_sensitive: bool) -> LabelTable:
    """Load labels, or with no label column named, a list of customers or of opt-outs."""
    cells = read_cells(source)
    names = [require_column(cells, options.label, source, "--label")] if options.label else []
    ids, cells, profile = _one_row_each(cells, names, source, options, case_sensitive)
    labels = None
    if options.label:
        labels = cells[options.label].cast(pl.Int8).fill_null(UNLABELLED).to_numpy()
    return LabelTable(ids, labels, profile)


def _one_row_each(
    cells: pl.DataFrame,
    names: list[str],
    source: Source,
    options: TableOptions,
    case_sensitive: bool,
) -> tuple[Ids, pl.DataFrame, TableProfile]:
    written = cells[require_column(cells, options.id, source, "--id")].cast(pl.String)
    keys = normalise(written, case_sensitive)
    named = keys.fill_null("") != ""
    keep = named & keys.is_first_distinct()
    blank = len(keys) - int(named.sum())
    profile = TableProfile(
        rows_read=len(keys), blank_ids=blank, duplicates=len(keys) - blank - int(keep.sum())
    )
    ids = Ids(pack(written.filter(keep)), pack(keys.filter(keep)))
    return ids, cells.filter(keep).select(names), profile
