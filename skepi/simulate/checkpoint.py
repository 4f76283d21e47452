"""The file in which a simulation study keeps its finished repetitions.

It has a line of JSON for each, after a first line that gives the format's version.
"""

import json
from os import PathLike
from pathlib import Path
from typing import IO, Any, Self, TypeAlias

from skepi.exceptions import SkepiError

Rows: TypeAlias = list[dict[str, Any]]

_HEADER = json.dumps({"skepi study": 1}).encode() + b"\n"


class Checkpoint:
    """``settings`` is a digest, for each scenario, of what its results depend on."""

    def __init__(self, path: str | PathLike[str] | None, settings: dict[str, str]) -> None:
        self.path, self.settings = path, settings
        self.file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        if self.path is not None:
            self.file = Path(self.path).open("a+b")
        return self

    def __exit__(self, *_: object) -> None:
        if self.file:
            self.file.close()

    def read(self) -> dict[tuple[str, int], Rows]:
        """Call it before ``add``. A last line that was cut off is removed."""
        if not self.file:
            return {}
        self.file.seek(0)
        content = self.file.read()
        if not _HEADER.startswith(content[: len(_HEADER)]):
            raise SkepiError(f"{self.path} is not a checkpoint of a study. Name another file.")
        whole = content[: content.rfind(b"\n") + 1]
        lines = [json.loads(line) for line in whole.splitlines()[1:]]
        for line in lines:
            if self.settings.get(line["scenario"], line["settings"]) != line["settings"]:
                raise SkepiError(
                    f"{self.path} holds {line['scenario']!r} with other settings, estimators or "
                    "random_state. Name another file, or delete it to start again."
                )
        self.file.truncate(len(whole))
        self.file.write(b"" if whole else _HEADER)
        return {(line["scenario"], line["repetition"]): line["rows"] for line in lines}

    def add(self, key: tuple[str, int], rows: Rows) -> None:
        if self.file:
            line = {"scenario": key[0], "repetition": key[1], "settings": self.settings[key[0]]}
            self.file.write(json.dumps(line | {"rows": rows}).encode() + b"\n")
            self.file.flush()
