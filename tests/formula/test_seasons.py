import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from skepi import Adjustment, DayTypeTree, SkepiError
from skepi.data.inputs import tables_of
from skepi.data.table import Table
from skepi.exceptions import DataWarning
from skepi.formula.specification import Specification
from skepi.glm import AdjustedPoissonRegressor, compare_adjustments

NORTH, SOUTH = (5, 6, 7, 8, 9), (11, 12, 1, 2, 3)
OUTSIDE = "outside the months modelled"


def series(start="2001-01-01", end="2004-12-31", seed=0):
    rng, dates = np.random.default_rng(seed), pd.date_range(start, end)
    x = rng.normal(size=len(dates))
    y = rng.poisson(100 * np.exp(0.05 * x + 0.2 * np.sin(np.arange(len(dates)) / 45)))
    return pd.DataFrame({"date": dates, "x": x, "dew": rng.normal(15, 3, len(dates)), "y": y})


def fitted(days, **options):
    adjust = Adjustment.warm_season(**options)
    return AdjustedPoissonRegressor("x", adjust=adjust).fit(days, days.y)


def by_truncated_powers(days, months):
    """The same model from the textbook basis of a natural spline, by statsmodels."""
    days = days[days.date.dt.month.isin(months)]
    date = days.date.dt
    first = pd.Timestamp(2001, months[0], 1)
    starts = (pd.date_range(first, periods=len(months) + 1, freq="MS") - first).days.to_numpy()
    k = date.month.map(months.index).to_numpy()
    t = (starts[k] + (date.day - 1) * np.diff(starts)[k] / date.days_in_month).to_numpy() / 100
    *knots, last = np.append(starts[:-1], starts[-1] - 1) / 100
    cubes = [np.maximum(t - knot, 0) ** 3 / (last - knot) for knot in knots]
    basis = np.column_stack([t**0, t, *(cube - cubes[-1] for cube in cubes[:-1])])
    years = (date.year - (date.month < months[0])).to_numpy()
    blocks = [basis * (years == year)[:, None] for year in np.unique(years)]
    left, sizes, _ = np.linalg.svd(np.hstack([*blocks, np.eye(7)[date.day_of_week]]), False)
    return sm.GLM(days.y, np.c_[days.x, left[:, sizes > 1e-9]], sm.families.Poisson()).fit()


@pytest.mark.parametrize("months", [NORTH, SOUTH, (7,), (12, 1)])
@pytest.mark.parametrize("seed", range(4))
def test_matches_statsmodels_with_partial_seasons_and_missing_days(months, seed):
    days = series(seed=seed)
    first, last = np.random.default_rng(seed).integers(0, 365, 2)
    days = days[first : len(days) - last].sample(frac=0.9, random_state=seed)
    model, oracle = fitted(days, months=months), by_truncated_powers(days, months)
    inside = days.date.dt.month.isin(months).to_numpy()
    predicted = model.predict(days)
    assert model.coef_[0] == pytest.approx(oracle.params.iloc[0], rel=1e-6)
    np.testing.assert_allclose(predicted[inside], oracle.fittedvalues, rtol=1e-5)
    assert np.isnan(predicted[~inside]).all()
    assert model.dropped_rows_ == {OUTSIDE: (~inside).sum()}


def test_a_southern_summer_is_one_stratum_in_any_order():
    days = series().set_index("date", drop=False)
    params = Adjustment.warm_season(months=sorted(SOUTH)).fit(days).matrices(days)
    strata = pd.Series(params["strata"], days.index, dtype=object)
    assert set(strata["2002-11":"2003-03"]) == {2002}
    assert strata["2003-04":"2003-10"].isna().all()
    assert np.isnan(params["confounders"][strata.isna()]).all()


def test_holidays_and_dew_point_are_adjusted_for():
    days = series()
    adjust = Adjustment.warm_season(country="GB", subdiv="SCT", dew_point="dew").fit(days)
    matrix = adjust.matrices(days)["confounders"]
    columns = pd.DataFrame(matrix, days.date, adjust.get_feature_names_out())
    holidays = columns.filter(like="holiday").iloc[:, 0]
    assert holidays[["2003-08-04", "2003-08-25"]].tolist() == [1, 0]  # England has the second
    assert columns.filter(like="ns(dew").shape[1] == 3


def test_held_out_years_are_scored_but_not_predicted():
    days, later = series(end="2004-06-10"), series("2005-01-01", "2006-07-20", seed=1)
    model, summer = fitted(days), later[later.date.dt.month.isin(NORTH)]
    assert model.score(later, later.y) == model.score(summer, summer.y) > 0.1
    for unseen in (later, series("2004-08-01")):
        with pytest.raises(SkepiError, match="predict_rate_ratio and score"):
            model.predict(unseen)
    winter = days[:60]
    assert np.isnan(model.predict(winter)).all()
    with pytest.raises(SkepiError, match=r"outside the months modelled, \(5, 6"):
        model.score(winter, winter.y)


def test_only_losses_within_the_season_warn():
    days = series()
    days.loc[days.date.dt.month == 1, "x"] = np.nan
    days.loc[40, "date"] = pd.NaT
    assert fitted(days).dropped_rows_ == {OUTSIDE: 848, "missing date": 1}
    days.loc[days.date.dt.month.isin([6, 7]), "x"] = np.nan
    with pytest.warns(DataWarning, match=r"245 of 613 rows are left out \(missing x"):
        fitted(days)


def test_trees_curves_and_comparisons_take_a_whole_year():
    days, adjust = series(), Adjustment.warm_season()
    assert DayTypeTree(["x"], adjust=adjust).fit(days, days.y).dropped_rows_ == {OUTSIDE: 849}
    assert fitted(days).confounder_curves()["by"].nunique() == 5  # four years, and the weekdays
    table = compare_adjustments([adjust, Adjustment()], days, days.y, exposures="x")
    summer = days[days.date.dt.month.isin(NORTH)]
    crude = AdjustedPoissonRegressor("x").fit(summer, summer.y)
    assert table["dispersion"].iloc[1] == pytest.approx(crude.dispersion_)


@pytest.mark.parametrize("adjust", [None, Adjustment.warm_season()])
def test_a_specification_reads_its_months(adjust):
    days = series()
    tables = tables_of(Table(days))
    specification = Specification.of(tables, "x", adjust, "date", months=[6, 8])
    rows = specification.for_prediction().read(tables).rows
    np.testing.assert_array_equal(rows, np.flatnonzero(days.date.dt.month.isin([6, 8])))


@pytest.mark.parametrize(
    ("adjust", "months", "message"),
    [
        (None, [6], "date="),
        (Adjustment.warm_season(), [4, 5], r"\[4\], outside the adjustment's season"),
        (Adjustment.warm_season(), [13], "from 1 to 12"),
        (Adjustment.warm_season(), [6, 6], "each month once"),
        (Adjustment.warm_season(), "summer", "each month once"),
        (Adjustment("season_year(date, (5, 9))"), None, "consecutive"),
        (Adjustment("day_of_season(date)"), None, "months written out"),
    ],
)
def test_bad_months_are_named(adjust, months, message):
    with pytest.raises(SkepiError, match=message):
        Specification.of(tables_of(Table(series())), "x", adjust, months=months)
