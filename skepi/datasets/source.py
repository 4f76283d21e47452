"""Get one published file into the cache, check it, and read it."""

import importlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from skepi.exceptions import SkepiError

Folder: TypeAlias = str | os.PathLike[str] | None

HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Source:
    """A file in a GitHub repository, at a fixed commit."""

    repository: str
    commit: str
    path: str
    sha256: str

    @property
    def url(self) -> str:
        return f"{HOST}/{self.repository}/{self.commit}/{self.path}"

    def read(self, data_home: Folder) -> pd.DataFrame:
        """The file's table, downloading it if it is not in the cache."""
        if self.path.endswith(".csv"):
            return pd.read_csv(self._fetch(data_home), parse_dates=["date"])
        (frame,) = self._r_objects(data_home).values()
        return _plain_frame(frame)

    def read_list(self, name: str, data_home: Folder) -> dict[str, pd.DataFrame]:
        """The tables in one of the file's R lists."""
        frames = self._r_objects(data_home)[name]
        return {str(key): _plain_frame(frame) for key, frame in frames.items()}

    def _r_objects(self, data_home: Folder) -> dict[str, Any]:
        rdata = _from_extra("rdata")
        constructors = {**rdata.conversion.DEFAULT_CLASS_MAP, "Date": _r_dates}
        return rdata.read_rda(self._fetch(data_home), constructor_dict=constructors)

    def _fetch(self, data_home: Folder) -> Path:
        pooch = _from_extra("pooch")
        folder = data_home or os.environ.get("SKEPI_DATA") or pooch.os_cache("skepi")
        file = Path(folder).expanduser().absolute() / Path(self.path).name
        if not file.exists():
            self._download(pooch, file)
        # pooch would replace a file that differs, but it may be the user's own "london.csv".
        elif (found := pooch.file_hash(str(file))) != self.sha256:
            raise SkepiError(
                f"{file} has the wrong checksum: its SHA-256 is {found}, not {self.sha256}. It is "
                f"damaged or is another file. Move it away and try again, or get {self.url}"
            )
        return file

    def _download(self, pooch: Any, file: Path) -> None:
        try:
            pooch.retrieve(self.url, self.sha256, fname=file.name, path=file.parent)
        except OSError as error:
            raise SkepiError(
                f"Could not download {file.name}. Get {self.url} by other means and save it as "
                f"{file}, or name a folder that holds it with SKEPI_DATA or data_home. "
                f"The cause was: {error}"
            ) from error
        except ValueError as error:
            raise SkepiError(
                f"The download of {self.url} has the wrong checksum and was discarded. A proxy or "
                f"a login page may have replaced it. Try again, or get the file by other means and "
                f"save it as {file}."
            ) from error


def _from_extra(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'skepi.datasets needs {module}. Run pip install ".[data]" in the skepi checkout.'
        ) from error


def _r_dates(days: Any, attributes: Any) -> Any:
    return pd.to_datetime(days, unit="D").as_unit("us")


def _plain_frame(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({str(name): _plain(column) for name, column in frame.items()})


def _plain(column: pd.Series) -> Any:
    """An R column with the dtype that pandas gives the same numbers in a CSV file."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        used = column.array.remove_unused_categories()
        return used.set_categories([level for level in used.categories if level])
    if column.dtype.kind == "M":
        return column.to_numpy()
    numbers = column.to_numpy(dtype="float64", na_value=float("nan"))
    return numbers if (numbers % 1).any() else numbers.astype("int64")
