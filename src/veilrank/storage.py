"""Versioned files of named records, written atomically and readable by their owner alone."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import ValidationError

from veilrank.errors import InputError
from veilrank.records import AnyArray, Record

Kind = TypeVar("Kind", bound=Record)


@dataclass(frozen=True)
class Format:
    name: str
    version: int


MODEL = Format("model", 1)
CHECKPOINT = Format("checkpoint", 1)


def write_private(path: Path, content: bytes) -> None:
    """Replace the file in one step, so that a crash leaves the old content or the new."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".partial-", delete=False) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)


class Archive:
    """Named records, kept as one safetensors file with their JSON in its metadata."""

    def __init__(self, **records: Record) -> None:
        self._records: dict[str, Record] = records
        self._stored: dict[str, tuple[str, list[AnyArray]]] = {}
        self._source = "The archive"

    def __contains__(self, name: str) -> bool:
        return name in self._records or name in self._stored

    def put(self, name: str, record: Record) -> None:
        self._stored.pop(name, None)
        self._records[name] = record

    def get(self, name: str, kind: type[Kind]) -> Kind:
        if isinstance(record := self._records.get(name), kind):
            return record
        try:
            return kind.unflatten(*self._stored[name])
        except (KeyError, ValidationError):
            raise InputError(f"{self._source} is damaged: its {name} cannot be read.") from None

    def write(self, path: Path, file_format: Format) -> None:
        metadata = {"format": file_format.name, "version": str(file_format.version)}
        tensors = {}
        for name, (fields, arrays) in self._flattened():
            metadata[f"record.{name}"] = fields
            for index, array in enumerate(arrays):
                tensors[f"{name}.{index}"] = np.require(array, requirements="C")
        write_private(path, safetensors.numpy.save(tensors, metadata))

    @classmethod
    def read(cls, path: Path, file_format: Format) -> Self:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"Cannot read the {file_format.name} {path}: {error}") from None
        if metadata.get("format") != file_format.name:
            raise InputError(f"{path} is not a Veilrank {file_format.name}.")
        if metadata.get("version") != str(file_format.version):
            raise InputError(f"{path} was written by a newer Veilrank. Upgrade to open it.")
        archive = cls()
        archive._source = str(path)
        for key, fields in metadata.items():
            if key.startswith("record."):
                name = key.removeprefix("record.")
                arrays: list[AnyArray] = []
                while (array := tensors.get(f"{name}.{len(arrays)}")) is not None:
                    arrays.append(array)
                archive._stored[name] = fields, arrays
        return archive

    def _flattened(self) -> Iterator[tuple[str, tuple[str, list[AnyArray]]]]:
        yield from self._stored.items()
        for name, record in self._records.items():
            yield name, record.flatten()
