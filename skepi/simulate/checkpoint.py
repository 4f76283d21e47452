"""The file in which a simulation study keeps its finished fits.

It has a line of JSON for each, after a first line that gives the format's version.
"""

import json
from codecs import BOM_UTF8
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import IO, NamedTuple, Self

import pandas as pd
from filelock import FileLock, Timeout

from skepi.exceptions import SkepiError
from skepi.simulate.repetition import KEYS, NOTES, Key, Rows, table_of

_HEADER = json.dumps({"skepi study": 1}).encode()


class _Fit(NamedTuple):
    key: Key
    settings: str
    rows: Rows
    code: dict[str, str]


def read_study(path: str | PathLike[str]) -> pd.DataFrame:
    """The fits in a checkpoint, as ``run_study`` returns them, without the code that made them.

    The file is only read, so its study may be unfinished or still running. Of a fit that was tried
    again, the last attempt is given.

    Parameters
    ----------
    path : path
        The ``checkpoint`` of a ``run_study``.

    Returns
    -------
    DataFrame
        By ``scenario`` and ``estimator``, as they first occur in the file, and by ``repetition``.
    """
    fits = {fit.key: fit.rows for fit in _parse(Path(path).expanduser().read_bytes(), path)[0]}
    scenarios, estimators = (list(dict.fromkeys(key[k] for key in fits)) for k in (0, 1))
    order = sorted(fits, key=lambda k: (scenarios.index(k[0]), estimators.index(k[1]), k[2]))
    return table_of({key: fits[key] for key in order})


class Checkpoint:
    """``settings`` has a ``digest``, by scenario and estimator, of what the results depend on.

    ``code`` has, by the same keys, the ``code_digest`` of each role that has one.
    """

    def __init__(
        self,
        path: str | PathLike[str] | None,
        settings: dict[tuple[str, str], str],
        code: dict[tuple[str, str], dict[str, str]],
    ) -> None:
        self.path, self.settings, self.code = path, settings, code
        self.file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self.path is not None:
                path = Path(self.path).expanduser().resolve()
                self.file = stack.enter_context(path.open("a+b"))
                try:
                    # The operating system holds it, and lets go if the process dies.
                    stack.enter_context(FileLock(f"{path}.lock", timeout=0))
                except Timeout:
                    raise SkepiError(
                        f"Another study is writing to {self.path}. Wait for it to end, or name "
                        "another file. read_study gives its rows so far."
                    ) from None
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def read(self) -> dict[Key, Rows]:
        """Call it before ``add``. A last line that was cut off is removed."""
        if not self.file:
            return {}
        self.file.seek(0)
        content = self.file.read()
        fits, length = _parse(content, self.path)
        for key, settings, rows, code in fits:
            # A failure is often mended by changing a setting, and leaves nothing to keep.
            if rows[0]["error"]:
                continue
            if self.settings.get(key[:2], settings) != settings:
                raise SkepiError(
                    f"{self.path} holds {key[1]!r} on {key[0]!r} with other settings: a change to "
                    "the scenario, the estimator, evaluate or random_state. Name another file, or "
                    "delete it to start again. read_study gives its rows."
                )
            for role, now in self.code.get(key[:2], {}).items():
                if code.get(role, now) != now:
                    what = "evaluate" if role == "evaluate" else f"the {role}"
                    raise SkepiError(
                        f"{self.path} holds {key[1]!r} on {key[0]!r} from before a change to the "
                        f"code of {what}, or of a function that it uses. Undo the change, name "
                        "another file, or delete it to start again. If the change cannot alter "
                        f"the saved rows, replace every {code[role]} in the file with {now} to "
                        "go on."
                    )
        self.file.truncate(length)
        if not content[:length].endswith(b"\n"):
            self.file.write(b"\n" if length else _HEADER + b"\n")
        self.file.flush()
        return {fit.key: fit.rows for fit in fits}

    def add(self, fits: dict[Key, Rows]) -> None:
        if self.file:
            for key, rows in fits.items():
                line = dict(zip(KEYS, key, strict=True), settings=self.settings[key[:2]], rows=rows)
                if code := self.code[key[:2]]:
                    line["code"] = code
                self.file.write(json.dumps(line).encode() + b"\n")
            self.file.flush()


def _parse(content: bytes, path: object) -> tuple[list[_Fit], int]:
    """The fits, and the length of the content without a last line that was cut off."""
    header, *lines = content.removeprefix(BOM_UTF8).split(b"\n")
    if not lines and _HEADER.startswith(header.rstrip()):
        return [], 0
    if header.rstrip() != _HEADER:
        raise SkepiError(
            f"{path} is not a checkpoint of a study, in UTF-8 and starting with the line "
            f"{_HEADER.decode()}. Name another file."
        )
    fits = []
    for number, line in enumerate(lines, start=2):
        if fit := _fit(line):
            fits.append(fit)
        elif number > len(lines):
            return fits, len(content) - len(line)
        elif line.strip():
            raise SkepiError(
                f"Line {number} of {path} is damaged. Delete that line, and its fit will be made "
                "again."
            )
    return fits, len(content)


def _fit(line: bytes) -> _Fit | None:
    try:
        fit = json.loads(line)
        key, rows = (fit["scenario"], fit["estimator"], fit["repetition"]), fit["rows"]
        code = dict(fit.get("code", {}))
        return _Fit(key, fit["settings"], rows, code) if set(NOTES) <= set(rows[0]) else None
    except (ValueError, LookupError, TypeError):
        return None
