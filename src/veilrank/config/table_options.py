"""How one party's file is to be read."""

from typing import Literal

from pydantic import Field

from veilrank.config.validation import Section


class TableOptions(Section):
    id: str = Field("id", description="The column of ids.")
    label: str | None = Field(None, description="The column of labels; none for a customer list.")
    positive: str | None = Field(None, description="The label that counts as 1.")
    columns: tuple[str, ...] | None = Field(None, description="The columns offered; all if unset.")
    categorical: tuple[str, ...] = Field((), description="Categories that are coded as numbers.")
    max_missing: float = Field(
        0.99, ge=0, le=1, description="Drop a column with a larger share of missing values."
    )
    duplicates: Literal["refuse", "first", "last"] = Field(
        "refuse", description="What to do when one id has two different rows."
    )
