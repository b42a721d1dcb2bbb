"""A file as a frame of cells. Text stays text: guessing types would turn the id 007 into 7."""

from pathlib import Path

import polars as pl

from veilrank.errors import InputError

Source = Path | pl.DataFrame


def describe(source: Source) -> str:
    return str(source) if isinstance(source, Path) else "the data frame"


def read_cells(source: Source) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if not source.exists():
        raise InputError(f"There is no file {source}. Check the path.")
    try:
        if source.suffix == ".parquet":
            return pl.read_parquet(source, glob=False)
        return pl.read_csv(source, infer_schema=False, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"Cannot read {source} as a table: {error}") from None


def require_column(frame: pl.DataFrame, name: str, source: Source, setting: str) -> str:
    if name not in frame.columns:
        raise InputError(
            f"{describe(source)} has no column {name!r}; it has {', '.join(frame.columns[:20])}. "
            f"Name the right one with {setting}."
        )
    return name
