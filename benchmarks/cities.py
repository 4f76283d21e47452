"""The real series that the benchmarks use."""

from skepi import Adjustment
from skepi.datasets import fetch_korea
from skepi.preprocessing import MovingAverage

POLLUTANTS = ["maxo3_ma3", "meanno2_ma3", "meanpm10_ma3"]
KOREAN_ADJUSTMENT = Adjustment(
    "ns(maxtemp_ma3, 4) + ns(meanhumi_ma3, 3) + ns(day_of_year(date), 3)",
    strata="year(date):month(date):weekday(date)",
)


def korea():
    """The complete days of the six cities, with 3-day means."""
    columns = ["maxo3", "meanno2", "meanpm10", "maxtemp", "meanhumi"]
    days = MovingAverage(columns, date="date", by="ccode").fit_transform(fetch_korea().frame)
    return days.dropna(subset=["nonacc", *(f"{column}_ma3" for column in columns)])


def seoul():
    return korea().query("ccode == 11")
