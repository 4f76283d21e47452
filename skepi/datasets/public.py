"""Four daily mortality series and one case-control study."""

from importlib.resources import files

import pandas as pd
from sklearn.utils import Bunch

from skepi.datasets.source import Folder, Source

SOURCES = {
    "korea": Source(
        "cran/HEAT",
        "2d8801ce45157fe12d46d165005f8ef480858f1e",
        "data/mort.rda",
        "d551f9337d77ba8c767851a64b4048367fd93389d5b4e22b3d621654de047379",
    ),
    "chicago": Source(
        "gasparrini/dlnm",
        "18ed5d047b0be41c05fc414d2640b12994b53d73",
        "data/chicagoNMMAPS.rda",
        "8218f662cfd3bc8263e2c6001f2df668b0beb980ef1082a1d5af18a501dbb07f",
    ),
    "london": Source(
        "gasparrini/2014_gasparrini_BMCmrm_Rcodedata",
        "e629be7809853f390d305d8e73ac4b152a54f092",
        "london.csv",
        "62387cba84d5dcf0443fc048b3df0f3b589e6c16d525277b7222e79ec75f64d1",
    ),
    "england_wales": Source(
        "aureliotobias/tsdatasets",
        "7d2ed5790cdb74953b0ee43214c9931011483a0c",
        "tsdatasets_location.RData",
        "edd1a53c9e7a5f05e960c2e229d7fa9c57fee7c8582dec85f264d84788914f75",
    ),
    "asthma": Source(
        "cran/SNPassoc",
        "78545fdf1f17de55cefded57bec32adff6518af1",
        "data/asthma.rda",
        "08a238bb848ee4f7fbca40a40291582ad69e249bd84cbd205462c6896f18dbf3",
    ),
}

_REGIONS = {
    "neas": "North East",
    "nwes": "North West",
    "york": "Yorkshire",
    "emid": "East Midlands",
    "wmid": "West Midlands",
    "east": "East",
    "lond": "London",
    "seas": "South East",
    "swes": "South West",
    "wale": "Wales",
}


def _fetch(name: str, data_home: Folder) -> Bunch:
    return _described(name, SOURCES[name].read(data_home))


def _described(name: str, frame: pd.DataFrame) -> Bunch:
    description = files("skepi.datasets") / "descr" / f"{name}.txt"
    return Bunch(frame=frame, DESCR=description.read_text("utf-8"))


def fetch_korea(*, data_home: Folder = None) -> Bunch:
    """Daily deaths, air pollution and weather in six Korean cities, 2000 to 2007.

    Parameters
    ----------
    data_home : path, optional
        The cache folder. By default ``SKEPI_DATA``, or else the user's cache folder.

    Returns
    -------
    sklearn.utils.Bunch
        ``frame`` has a row for each city and day. ``DESCR`` gives columns, quirks and credit.

    Examples
    --------
    >>> from skepi.datasets import fetch_korea
    >>> fetch_korea().frame.shape  # doctest: +SKIP
    (17562, 24)
    """
    return _fetch("korea", data_home)


def fetch_chicago(*, data_home: Folder = None) -> Bunch:
    """Daily deaths, PM10, ozone and weather in Chicago, 1987 to 2000.

    Parameters
    ----------
    data_home : path, optional
        The cache folder. By default ``SKEPI_DATA``, or else the user's cache folder.

    Returns
    -------
    sklearn.utils.Bunch
        ``frame`` has a row for each day. ``DESCR`` gives columns, quirks and credit.

    Examples
    --------
    >>> from skepi.datasets import fetch_chicago
    >>> fetch_chicago().frame.shape  # doctest: +SKIP
    (5114, 14)
    """
    return _fetch("chicago", data_home)


def fetch_london(*, data_home: Folder = None) -> Bunch:
    """Daily deaths and weather in London, 1993 to 2006.

    Parameters
    ----------
    data_home : path, optional
        The cache folder. By default ``SKEPI_DATA``, or else the user's cache folder.

    Returns
    -------
    sklearn.utils.Bunch
        ``frame`` has a row for each day. ``DESCR`` gives columns, quirks and credit.

    Examples
    --------
    >>> from skepi.datasets import fetch_london
    >>> fetch_london().frame.shape  # doctest: +SKIP
    (5113, 13)
    """
    return _fetch("london", data_home)


def fetch_england_wales(*, data_home: Folder = None) -> Bunch:
    """Daily deaths and mean temperature in ten regions of England and Wales, 1990 to August 2012.

    Parameters
    ----------
    data_home : path, optional
        The cache folder. By default ``SKEPI_DATA``, or else the user's cache folder.

    Returns
    -------
    sklearn.utils.Bunch
        ``frame`` has a row for each region and day. ``DESCR`` gives columns, quirks and credit.

    Examples
    --------
    >>> from skepi.datasets import fetch_england_wales
    >>> fetch_england_wales().frame.shape  # doctest: +SKIP
    (82790, 4)
    """
    places = SOURCES["england_wales"].read_list("dlist", data_home)
    regions = [places[f"{code}.uk9012"].assign(region=name) for code, name in _REGIONS.items()]
    frame = pd.concat(regions, ignore_index=True).rename(columns={"all": "death"})
    frame["region"] = pd.Categorical(frame.region, [*_REGIONS.values()])
    return _described("england_wales", frame[["region", "date", "death", "temp"]])


def fetch_asthma(*, data_home: Folder = None) -> Bunch:
    """A case-control study of asthma, with 51 SNPs.

    Parameters
    ----------
    data_home : path, optional
        The cache folder. By default ``SKEPI_DATA``, or else the user's cache folder.

    Returns
    -------
    sklearn.utils.Bunch
        ``frame`` has a row for each person. ``DESCR`` gives columns, quirks and credit.

    Examples
    --------
    >>> from skepi.datasets import fetch_asthma
    >>> fetch_asthma().frame.shape  # doctest: +SKIP
    (1578, 57)
    """
    return _fetch("asthma", data_home)
