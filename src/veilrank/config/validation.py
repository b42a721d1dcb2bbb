"""Frozen sections of settings, whose errors name the key and the fix."""

import difflib
from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from veilrank.errors import InputError


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, given: Mapping[str, object], source: str = "the settings") -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problems = "\n".join(f"  {problem}" for problem in cls._describe(error))
            raise InputError(f"Cannot use {source}:\n{problems}") from None

    @classmethod
    def _describe(cls, error: ValidationError) -> list[str]:
        by_key: dict[str, list[str]] = {}
        for problem in error.errors():
            path = [str(part) for part in problem["loc"]]
            if problem["type"] == "extra_forbidden":
                text = f"unknown setting. {_suggest(path[-1])}"
            else:
                text = problem["msg"].removeprefix("Value error, ")
                # A union reports once for each of its types, under that type's name.
                path = [part for part in path if not part.startswith(("constrained-", "literal["))]
            by_key.setdefault(".".join(path), []).append(text)
        return [f"{key}: {', or '.join(texts)}".removeprefix(": ") for key, texts in by_key.items()]


def _suggest(unknown: str) -> str:
    known = {name for section in Section.__subclasses__() for name in section.model_fields}
    close = difflib.get_close_matches(unknown, sorted(known), n=1)
    if close == [unknown]:
        return "It belongs in another section or file: see docs/settings.md."
    return f"Did you mean {close[0]}?" if close else "Remove it, or see docs/settings.md."
