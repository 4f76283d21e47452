"""A formula means what its writer meant, or is refused by its cause."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skepi import Adjustment, SkepiError
from skepi.glm import AdjustedPoissonRegressor
from tests.contract.readers import QUICK, READERS, two_cities


@pytest.fixture(scope="module")
def frame():
    return two_cities()


def columns(formula, X):
    return READERS["matrices"](Adjustment(formula), X)


def year_of(year):
    return pd.DataFrame({"date": pd.date_range(f"{year}-01-01", f"{year}-12-31")})


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("holiday(date, 'ES')", "ES covers 2008 to .*'2000'.*list of dates"),
        ("temperature %in% city", "no %in%.*x:g"),
    ],
)
@pytest.mark.parametrize("reader", READERS)
def test_every_estimator_refuses(frame, reader, formula, cause):
    with pytest.raises(SkepiError, match=cause):
        READERS[reader](Adjustment(formula), frame)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("country", "year"), [("ES", 2007), ("US", 2150), ("IN", 1999)])
def test_years_that_a_calendar_lacks(country, year):
    assert columns(f"holiday(date, {country!r})", year_of(2008)).sum() >= 8
    with pytest.raises(SkepiError, match="list of dates"):
        columns(f"holiday(date, {country!r})", year_of(year))


@pytest.mark.parametrize("subdiv", ["SCT", "sct", "scotland"])
def test_a_subdivision_in_any_case(subdiv):
    marked = columns(f"holiday(date, 'gb', subdiv={subdiv!r})", year_of(2019))[:, 0]
    assert marked[:3].tolist() == [1, 1, 0]  # 2 January is Scotland's alone


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("I(month(date) %in% c(6, 7))", "isin"),
        ("o3 %/% no2", "x // 7"),
        ("I(o3 %% 7)", "x % 7"),
        ("o3 %*% no2", r"x \* z"),
        ("I(o3 > 30 & no2 > 20)", "brackets"),
        ("I(o3 > 30 & (no2 > 20))", "brackets"),
        ("I((o3 > 30) | no2 > 20)", "brackets"),
    ],
)
def test_operators_that_r_reads_otherwise(frame, formula, advice):
    with pytest.raises(SkepiError, match=advice):
        columns(formula, frame)


def test_conditions_add_up_as_in_r(frame):
    a, b = (frame.o3 > 30).astype(int), (frame.no2 > 20).astype(int)
    assert (a + b).max() == 2
    for formula, expected in {
        "I((o3 > 30) + (no2 > 20))": a + b,
        "I((o3 > 30) - (no2 > 20))": a - b,
        "I(((o3 > 30) & (no2 > 20)) + city.isin(['a']))": a * b + (frame.city == "a"),
        "I(((o3 > 30) | (no2 > 20)) == 0)": a + b == 0,
    }.items():
        assert_array_equal(columns(formula, frame)[:, 0], expected, formula)


@pytest.mark.parametrize("name", ["temp d'air", 'the "temp"', "t %in% d'air (°C)"])
def test_any_name_stands_in_backticks_and_presets(frame, name):
    renamed = frame.rename(columns={"temperature": name, "date": "jour d'été"})
    formula = "`{0}` + ns(`{0}`, 3):C(city) + I(`{0}` * (city == 'a'))"
    assert_array_equal(
        columns(formula.format(name), renamed), columns(formula.format("temperature"), frame)
    )
    for preset in (Adjustment.case_crossover, Adjustment.warm_season):
        assert_array_equal(
            READERS["matrices"](preset("jour d'été", dew_point=name), renamed),
            READERS["matrices"](preset(dew_point="temperature"), frame),
        )


@pytest.mark.filterwarnings("ignore::skepi.exceptions.SkepiWarning")
@pytest.mark.parametrize("reader", QUICK)
def test_every_estimator_takes_an_apostrophe(frame, reader):
    renamed = frame.rename(columns={"temperature": "temp d'air"})
    assert_allclose(
        READERS[reader](Adjustment("ns(`temp d'air`, 2)"), renamed),
        READERS[reader](Adjustment("ns(temperature, 2)"), frame),
    )


@pytest.mark.parametrize("reader", READERS)
def test_every_estimator_refuses_a_wide_design_before_building_it(frame, reader):
    X = frame.assign(**dict.fromkeys("abc", frame.index % 20))
    tracemalloc.start()
    try:
        with pytest.raises(SkepiError, match=r"limit of 4 GiB.*strata="):
            READERS[reader](Adjustment("C(a):C(b):C(c):ns(temperature, 3)"), X)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_the_fit_counts_towards_the_limit_in_both_spellings():
    """The matrix alone would be 1.5 GiB."""
    rng, n = np.random.default_rng(0), 100_000
    X = pd.DataFrame({"x": rng.normal(size=n), "city": pd.Categorical(np.arange(n) % 2000)})
    y, refusal = rng.poisson(5, n), r"100,000 x 1,999 matrix \(6.0 GiB\).*strata="
    with pytest.raises(SkepiError, match=refusal):
        AdjustedPoissonRegressor("x", adjust=Adjustment("city")).fit(X, y)
    with pytest.raises(SkepiError, match=refusal):
        AdjustedPoissonRegressor("x").fit(X, y, confounders=X.city)
    model = AdjustedPoissonRegressor("x", adjust=Adjustment(strata="city")).fit(X, y)
    assert model.diagnostics()["strata"] == 2000
