import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skepi import SkepiError
from skepi.data.dates import as_dates

DAYS = [
    dt.date(1950, 1, 1) + dt.timedelta(int(n))
    for n in np.random.default_rng(0).integers(0, 30_000, 200)
]
EXPECTED = np.array([*DAYS, "NaT"], dtype="datetime64[D]")
STAMPS = pd.Series(pd.to_datetime([*DAYS, None]))
LATE = STAMPS + pd.Timedelta("23h30min")
NUMBERS = pd.Series([d.year * 10_000 + d.month * 100 + d.day for d in DAYS] + [None])


def read(*cells):
    return as_dates(np.array(cells, dtype=object), "when").astype(str).tolist()


HOLDERS = {
    "nanoseconds": LATE.dt.as_unit("ns").to_numpy(),
    "seconds": LATE.dt.as_unit("s"),
    "west of UTC": LATE.dt.tz_localize("Etc/GMT+8"),
    "east of UTC": STAMPS.dt.tz_localize("Etc/GMT-9").array,
    "periods": STAMPS.dt.to_period("D").array,
    "date objects": np.array([*DAYS, None]),
    "timestamps": LATE.dt.tz_localize("Etc/GMT+8").astype(object),
    "categorical": LATE.dt.tz_localize("Etc/GMT+8").astype("category"),
    "categorical text": pd.Categorical([*map(str, DAYS), None], [*set(map(str, DAYS)), "unused"]),
    "nullable text": pd.array([*map(str, DAYS), None], dtype="string"),
    "unicode": EXPECTED.astype(str),
    "bytes": EXPECTED.astype("S"),
    "floats": NUMBERS.to_numpy(),
    "nullable integers": NUMBERS.astype("Int32").array,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_dtype_gives_the_local_calendar_day(holder):
    assert_array_equal(as_dates(HOLDERS[holder], "when"), EXPECTED, strict=True)


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%d", "%Y-%m-%d 23:59:59.5", "%Y-%m-%dT23:30:00-08:00", "%Y-%m-%dT00:00Z",
        "%Y-%m-%d 00:00:00 UTC", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d. %m. %Y", "%d-%m-%Y",
        "%m/%d/%Y", "%m/%d/%Y 11:00 PM", "%d %b %Y", "%B %d, %Y", "%b. %d, %Y", "%d%b%Y",
        "%d%b%Y:00:00:00", "%A, %d %B %Y", "%Y-%b-%d", "  %d   %B %Y ",
    ],
)  # fmt: skip
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_text_round_trips(layout, case):
    cells = [case(day.strftime(layout)) for day in DAYS]
    assert read(*cells, None) == EXPECTED.astype(str).tolist()


def test_spellings_may_be_mixed():
    cells = ["2001-9-5", "Sept 5th, 2001", "5th of September 2001", 20010905, dt.date(2001, 9, 5)]
    assert read(*cells, " ", "") == ["2001-09-05"] * 5 + ["NaT"] * 2


def test_nothing_to_read():
    assert read() == []
    assert read(None, np.nan, pd.NaT, pd.NA) == ["NaT"] * 4


def test_one_value_settles_the_order_for_the_column():
    assert read("5/3/2001", "25/3/2001") == ["2001-03-05", "2001-03-25"]
    assert read("5/3/2001", "3/25/2001") == ["2001-05-03", "2001-03-25"]
    assert read("3/3/2001", "4/4/2001") == ["2001-03-03", "2001-04-04"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2001", "01/02/2001"], "ambiguous date '01/02/2001'.*dayfirst"),
        (["05.03.2001", "3/25/2001"], "ambiguous date '05.03.2001'"),
        (["05/03/2001", "2001/03/25"], "ambiguous date '05/03/2001'"),
        (["25/03/2001", "03/26/2001"], "day-first.*'25/03/2001'.*month-first.*'03/26/2001'"),
        (["25/03/01"], "'25/03/01' is ambiguous.*four-digit"),
        (["05MAR01"], "'05MAR01' is ambiguous.*four-digit"),
        (["2001-02-28", "2001-02-29"], "'2001-02-29' is not a day in the calendar"),
        (["2001-25-03"], "not a day in the calendar"),
        (["31/04/2001", "13/04/2001"], "'31/04/2001' is not a day in the calendar"),
        ([20011301], "not a day in the calendar"),
        ([36955], "'36955' is a number.*Excel"),
        ([2001111], "is a number"),
        ([25032001], "25032001"),
        ([20010305.5], "is a number"),
        (["0001-03-05"], "0001-03-05"),
        (["2001-03"], "does not spell"),
        ([pd.Period("2001-03")], "does not spell"),
        (["March 2001"], "does not spell"),
        (["today"], "'today' does not spell"),
        (["2001-03-05 24:00"], "does not spell"),
        (["2001-03-05 to 2001-03-09"], "does not spell"),
        (["2001-03-05\n2001-03-09"], "does not spell"),
    ],
)
def test_doubtful_dates_are_refused_by_name(cells, message):
    with pytest.raises(SkepiError, match=f"'when'.*{message}"):
        read(*cells)


def test_float32_has_already_lost_the_day():
    with pytest.raises(SkepiError, match="'when' is float32"):
        as_dates(np.array([20010305], dtype=np.float32), "when")
