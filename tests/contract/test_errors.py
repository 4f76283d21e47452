"""Bad input is refused with its cause."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

from skepi import Adjustment, DayTypeTree, SkepiError
from skepi.preprocessing import Lags, MovingAverage
from tests.contract.count_models import ADJUST, EXPOSURES, fit_params


def with_cell(column, value):
    def spoil(days):
        dtype = object if isinstance(value, str) else float
        days = days.astype({column: dtype})
        days.loc[17, column] = value
        return days

    return spoil


FAULTS = {
    "negative count": (with_cell("deaths", -2), "negative count.*row 17"),
    "zero counts": (lambda days: days.assign(deaths=0), "all zero"),
    "infinite count": (with_cell("deaths", np.inf), "'y' is infinite.*row 17"),
    "infinite exposure": (with_cell("no2", np.inf), "'no2' is infinite.*row 17"),
    "infinite confounder": (with_cell("temperature", -np.inf), "'temperature' is infinite"),
    "infinite offset": (with_cell("population", 0), r"log\(population\)"),
    "text count": (with_cell("deaths", "<5"), "'y' must be numeric.*'<5' at row 17"),
    "text exposure": (with_cell("no2", "n/a"), "'no2' must be numeric.*'n/a' at row 17"),
    "text confounder": (with_cell("temperature", "M"), "'temperature' must be numeric.*'M'"),
    "misspelt exposure": (lambda days: days.rename(columns={"no2": "NO2"}), "you mean 'NO2'"),
    "misspelt confounder": (
        lambda days: days.rename(columns={"temperature": "temprature"}),
        "no column 'temperature'. Did you mean 'temprature'",
    ),
    "no usable rows": (lambda days: days.assign(no2=np.nan), "no usable rows.*no2"),
    "no rows": (lambda days: days[:0], "no usable rows"),
    "ambiguous dates": (
        lambda days: days[days.date.dt.day <= 12].assign(
            date=lambda rest: rest.date.dt.strftime("%d/%m/%Y")
        ),
        "'date'",
    ),
    "exposure equal to y": (lambda days: days.assign(no2=days.deaths), "'no2' is equal to y"),
}


@pytest.mark.parametrize(("spoil", "cause"), FAULTS.values(), ids=FAULTS)
def test_fit_and_score_name_the_cause(estimator, days, spoil, cause):
    bad = spoil(days)
    with pytest.raises(SkepiError, match=cause):
        estimator.fit(bad, bad.deaths)
    estimator.fit(days, days.deaths)
    with pytest.raises(SkepiError, match=cause):
        estimator.score(bad, bad.deaths)


@pytest.mark.parametrize("name", ["y", "confounders", "strata", "offset"])
def test_rows_that_do_not_line_up(model, days, name):
    given = {"y": days.deaths, **fit_params(days)}
    estimator = model.kind(EXPOSURES)
    with pytest.raises(SkepiError, match=f"X has 1096 rows but {name} has 1095"):
        estimator.fit(days, **given | {name: given[name].to_numpy()[1:]})
    with pytest.raises(SkepiError, match=f"indexes of X and {name} disagree"):
        estimator.fit(days, **given | {name: given[name][::-1]})


def test_parameters_that_cannot_work(model, days):
    with pytest.raises(SkepiError, match=r"Both adjust= and the fit param 'strata'"):
        model.kind(EXPOSURES, adjust=ADJUST).fit(days, days.deaths, strata=days.wind)
    with pytest.raises(SkepiError, match="name the exposures"):
        model.kind(adjust=ADJUST).fit(days, days.deaths)
    with pytest.raises(SkepiError, match="Did you mean 'pm10'"):
        model.kind("pm_10", adjust=ADJUST).fit(days, days.deaths)


def test_later_calls_take_what_fit_was_given(model, days):
    fitted = model.kind(EXPOSURES).fit(days, days.deaths, strata=days.wind)
    with pytest.raises(SkepiError, match="fit was given 'strata'"):
        fitted.predict(days)
    with pytest.raises(SkepiError, match="fit was not given 'offset'"):
        fitted.score(days, days.deaths, strata=days.wind, offset=days.pm10)
    if not has_fit_parameter(fitted, "sample_weight"):
        with pytest.raises(SkepiError, match="no sample_weight"):
            fitted.score(days, days.deaths, sample_weight=days.pm10, strata=days.wind)
        with pytest.raises(SkepiError, match="no sample_weight"):
            fitted.fit(days, days.deaths, sample_weight=days.pm10)


@pytest.mark.parametrize(
    ("adjust", "cause"),
    [
        (ADJUST, "Unseen stratum"),
        (Adjustment("wind"), "Unseen level of wind: 'south'"),
        (Adjustment("ns(date, 12)"), "date"),
    ],
    ids=["stratum", "level", "date spline"],
)
def test_predict_on_unseen_days_points_to_calls_that_work(model, days, adjust, cause):
    train, test = days[:731], days[731:].replace({"wind": {"west": "south"}})
    if adjust.strata:
        test = days[731:]
    fitted = model.kind(EXPOSURES, adjust=adjust).fit(train, train.deaths)
    with pytest.raises(SkepiError, match=cause) as error:
        fitted.predict(test)
    assert "predict_rate_ratio" in str(error.value)
    assert "score" in str(error.value)
    assert np.isfinite(fitted.predict_rate_ratio(test)).all()
    assert np.isfinite(fitted.score(test, test.deaths))


def test_scoring_too_few_rows_suggests_folds_by_year(estimator, days):
    estimator.fit(days, days.deaths)
    for few in (days[10:15], days[10:20]):  # no stratum has two days; three strata do
        with pytest.raises(SkepiError, match="by year"):
            estimator.score(few, few.deaths)


@pytest.mark.parametrize(
    "method",
    ["summary", "attributable", "diagnostics", "residual_autocorrelation", "confounder_curves"],
)
def test_tables_need_a_fit(estimator, method):
    with pytest.raises(NotFittedError):
        getattr(estimator, method)()


def test_no_referent_days(days):
    with pytest.raises(SkepiError, match="no referent days"):
        DayTypeTree(EXPOSURES, adjust=ADJUST).fit(days.assign(no2=-days.o3), days.deaths)


@pytest.mark.parametrize("transformer", [Lags, MovingAverage])
def test_duplicate_dates_within_a_city_when_lagging(days, transformer):
    days["city"] = "Seoul"
    days.loc[11, "date"] = days.date[10]
    with pytest.raises(SkepiError, match="2000-01-11") as error:
        transformer("o3", date="date", by="city").fit_transform(days)
    assert "Seoul" in str(error.value)
