"""Frozen sections of settings, whose errors name the key and the fix."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from veilrank.errors import InputError


def _as_text(given: object) -> object:
    """In TOML and Python, `positive = 1` is a natural way to write the text "1"."""
    return str(given) if isinstance(given, int | float) else given


def as_list(given: object) -> object:
    """Take a list as it is, or as comma-separated text."""
    if isinstance(given, str | int | float):
        return [item.strip() for item in str(given).split(",") if item.strip()]
    return given


Text = Annotated[str, BeforeValidator(_as_text)]
Names = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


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


def _setting_names(section: type[Section]) -> set[str]:
    return set(section.model_fields).union(*map(_setting_names, section.__subclasses__()))


def _suggest(unknown: str) -> str:
    known = _setting_names(Section)
    close = difflib.get_close_matches(unknown, sorted(known), n=1)
    if close == [unknown]:
        return "It belongs in another section or file: see docs/settings.md."
    return f"Did you mean {close[0]}?" if close else "Remove it, or see docs/settings.md."
