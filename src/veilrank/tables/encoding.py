"""Which encoding a text file has, and which others it might have as well."""

import codecs
from dataclasses import dataclass
from typing import IO

_SAMPLE_BYTES = 1 << 16
_PREFERRED = ("cp1252", "gb18030")
_LEGACY = (*_PREFERRED, "cp1250", "cp1251", "cp932", "cp949", "cp950")
_WIDE = ("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be")
_PREFERENCE = 0.1  # in charset-normalizer's measure of mess, which runs from 0 to 1
_TIE = 0.02


@dataclass(frozen=True)
class Encoding:
    name: str
    rivals: tuple[str, ...] = ()  # others that fit as well: an id must read the same in each


def detect(file: IO[bytes], chosen: str | None) -> Encoding | None:
    """Return None for a file that is not text."""
    start = file.read(4096)
    file.seek(0)
    if start.startswith(codecs.BOM_UTF8):
        return Encoding("utf-8")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return Encoding("utf-32" if start.startswith(codecs.BOM_UTF32_LE) else "utf-16")
    if chosen:
        # One setting often covers several files, and UTF-8 is seldom valid by accident.
        lines = [] if b"\0" in start else _foreign_lines(file)
        rival = lines and all(map(_is_utf8, lines)) and codecs.lookup(chosen).name != "utf-8"
        return Encoding(chosen, ("utf-8",) if rival else ())
    if start.count(0) > len(start) // 4:
        return _guess(start, _WIDE)
    lines = _foreign_lines(file)
    if 2 * sum(map(_is_utf8, lines)) >= len(lines):
        return Encoding("utf-8")  # a line that is not will be refused by its number
    return _guess(b"\n".join(lines), _LEGACY)


def _foreign_lines(file: IO[bytes]) -> list[bytes]:
    """Return the first lines that are not ASCII: only those tell encodings apart."""
    lines: list[bytes] = []
    size = 0
    while size < _SAMPLE_BYTES and (chunk := file.read(1 << 18)):
        if not chunk.isascii():
            found = (chunk + file.readline(1 << 22)).splitlines()
            lines += [line for line in found if not line.isascii()]
            size = sum(map(len, lines))
    return lines


def _is_utf8(line: bytes) -> bool:
    return line.decode(errors="ignore").encode() == line


def _guess(sample: bytes, among: tuple[str, ...]) -> Encoding | None:
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=list(among), threshold=1, preemptive_behaviour=False)
    mess = {name: match.chaos for match in matches for name in match.could_be_from_charset}
    if not mess:
        return None
    best = min(mess, key=lambda name: mess[name] - _PREFERENCE * (name in _PREFERRED))
    if among is _WIDE:
        return Encoding(best)
    return Encoding(best, tuple(n for n in mess if n != best and mess[n] <= mess[best] + _TIE))
