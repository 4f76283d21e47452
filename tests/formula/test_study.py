"""The step from X, y and fit params to clean arrays, seen through the simplest count model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning

from skepi.exceptions import DataWarning, SkepiError
from skepi.formula import Adjustment
from skepi.glm import AdjustedPoissonRegressor

ADJUST = Adjustment("z + city", strata="code", offset="log(population)")


@pytest.fixture
def days(days):
    mean = days.population / 50 * np.exp(0.01 * days.x + 0.02 * days.z + 0.1 * days.code)
    return days.assign(deaths=np.random.default_rng(1).poisson(mean))


def params(days):
    confounders = days[["z", "city"]]
    return {"confounders": confounders, "strata": days.code, "offset": np.log(days.population)}


def by_columns(days, adjust=ADJUST, **options):
    return AdjustedPoissonRegressor("x", adjust=adjust, **options).fit(days, days.deaths)


def by_params(days, **changed):
    return AdjustedPoissonRegressor("x").fit(days, days.deaths, **(params(days) | changed))


def by_statsmodels(days, formula="z + city + C(code)"):
    model = smf.poisson(f"deaths ~ x + {formula}", days, offset=np.log(days.population))
    return model.fit(disp=False)


@pytest.mark.parametrize("fit", [by_columns, by_params])
def test_each_lost_row_is_counted_once_under_its_first_cause(days, fit):
    days = days.astype({"deaths": float, "code": float})
    days.loc[[0, 1], "deaths"] = np.nan
    days.loc[[1, 2, 3, 4], "x"] = np.nan
    days.loc[[4, 5], "city"] = None
    days.loc[[6, 7, 8, 9], "code"] = np.nan
    days["unused"] = np.nan
    model = fit(days)
    strata = "code" if fit is by_columns else "strata"
    causes = {"missing y": 2, "missing x": 3, "missing city": 1, f"missing {strata}": 4}
    assert model.dropped_rows_ == causes
    assert_allclose(model.coef_, by_statsmodels(days[10:]).params["x"], rtol=1e-6)


def test_outputs_keep_every_row_in_place(days):
    model, expected = by_columns(days), by_statsmodels(days).predict()
    days.loc[3, "x"] = days.loc[5, "z"] = expected[[3, 5]] = np.nan
    assert_allclose(model.predict(days), expected, rtol=1e-6)
    assert np.flatnonzero(np.isnan(model.predict_rate_ratio(days))).tolist() == [3]
    assert_array_equal(model.predict(days.loc[[3, 5]]), [np.nan, np.nan])
    assert model.score(days, days.deaths) == model.score(days.dropna(), days.dropna().deaths)


def test_losing_over_a_fifth_warns_at_the_users_line(days):
    days = days[:500].copy()
    days.loc[:59, "x"] = days.loc[60:99, "z"] = np.nan
    assert by_columns(days).dropped_rows_ == {"missing x": 60, "missing z": 40}
    days.loc[100, "z"] = np.nan
    with pytest.warns(DataWarning, match="101 of 500.*missing x: 60, missing z: 41") as caught:
        by_columns(days)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("name", ["confounders", "strata", "offset"])
def test_both_spellings_at_once_are_refused(days, name):
    model = AdjustedPoissonRegressor("x", adjust=ADJUST)
    with pytest.raises(SkepiError, match=f"Both adjust= and the fit param '{name}'"):
        model.fit(days, days.deaths, **{name: params(days)[name]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjust": ADJUST}, "name the exposures"),
        ({"exposures": "x", "adjust": "z"}, r"Adjustment\('z'\)"),
        ({"exposures": []}, "No exposure"),
        ({"exposures": "x", "date": ["date", "x"]}, "date must be the name"),
    ],
)
def test_a_bad_choice_of_columns_is_explained(days, options, message):
    with pytest.raises(SkepiError, match=message):
        AdjustedPoissonRegressor(**options).fit(days, days.deaths)


def test_a_column_equal_to_y_is_refused(days):
    days.loc[0, "x"] = np.nan
    fits = [
        lambda: AdjustedPoissonRegressor().fit(days[["x", "deaths"]], days.deaths.to_numpy()),
        lambda: by_columns(days, Adjustment("ns(deaths, 3)")),
        lambda: by_columns(days, Adjustment.case_crossover(temperature="deaths")),
        lambda: by_params(days, confounders=days[["z", "deaths"]]),
    ]
    for fit in fits:
        with pytest.raises(SkepiError, match="'deaths' is equal to y"):
            fit()


@pytest.mark.parametrize("name", ["y", "confounders", "strata", "offset"])
def test_inputs_must_describe_the_same_rows(days, name):
    given, model = {"y": days.deaths, **params(days)}, AdjustedPoissonRegressor("x")
    with pytest.raises(SkepiError, match=f"X has 731 rows but {name} has 730"):
        model.fit(days, **given | {name: given[name].to_numpy()[1:]})
    with pytest.raises(SkepiError, match=f"indexes of X and {name} disagree"):
        model.fit(days, **given | {name: given[name][::-1]})


def test_indexes_are_compared_even_if_x_has_none(days):
    with pytest.raises(SkepiError, match="indexes of y and strata disagree"):
        AdjustedPoissonRegressor().fit(days[["x"]].to_numpy(), days.deaths, strata=days.code[::-1])


def test_y_and_the_offset_are_one_column_each(days):
    with pytest.raises(SkepiError, match="offset must be one column"):
        by_params(days, offset=days[["z", "population"]])
    with pytest.raises(SkepiError, match="y must be one column"):
        AdjustedPoissonRegressor("x").fit(days, days[["deaths", "code"]])
    with pytest.warns(DataConversionWarning):
        model = AdjustedPoissonRegressor("x").fit(days, days[["deaths"]], **params(days))
    assert_array_equal(model.coef_, by_params(days).coef_)


@pytest.mark.parametrize(
    "respell",
    [
        lambda c: c,
        lambda c: c.astype({"city": "category"}),
        lambda c: c.assign(city=pd.Categorical(pd.factorize(c.city)[0])),
        lambda c: c.to_numpy(),
        lambda c: c.assign(constant=1),
        lambda c: pd.get_dummies(c),
    ],
)
def test_categorical_confounders_as_fit_params(days, respell):
    given = params(days) | {"confounders": respell(days[["z", "city"]])}
    model, expected = by_params(days, **given), by_statsmodels(days)
    assert_allclose(model.coef_, expected.params["x"], rtol=1e-6)
    in_seoul = (days.city == "Seoul").to_numpy()  # one level alone must keep its own coding
    predicted = model.predict(days[in_seoul], **{k: v[in_seoul] for k, v in given.items()})
    assert_allclose(predicted, expected.predict()[in_seoul], rtol=1e-6)


def test_several_columns_of_strata_are_crossed(days):
    model = by_params(days, confounders=days.z, strata=days[["city", "code"]])
    assert_allclose(model.coef_, by_statsmodels(days, "z + city * C(code)").params["x"], rtol=1e-6)


def test_frames_are_matched_by_name(days):
    expected = by_statsmodels(days).predict()
    model, used = by_columns(days), days[["population", "city", "code", "z", "x"]]
    assert_allclose(model.predict(used), expected, rtol=1e-6)
    assert_allclose(model.predict_rate_ratio(days[["x"]]), model.predict_rate_ratio(days))
    with pytest.raises(SkepiError, match="X has no column 'z'"):
        model.predict(used.drop(columns="z"))

    model = by_params(days)
    assert_allclose(model.predict(used, **params(days) | {"confounders": used}), expected, 1e-6)
    with pytest.raises(SkepiError, match="confounders has no column 'z'"):
        model.predict(days, **params(days) | {"confounders": days[["x", "city"]]})


def test_arrays_are_matched_by_width(days):
    model, arrays = by_params(days), {k: v.to_numpy() for k, v in params(days).items()}
    expected = by_statsmodels(days).predict()
    assert_allclose(model.predict(days.to_numpy(), **arrays), expected, rtol=1e-6)
    with pytest.raises(SkepiError, match=r"X has 1 features.*expecting 7"):
        model.predict(days[["x"]].to_numpy(), **arrays)
    with pytest.raises(SkepiError, match="confounders has 1 columns, but had 2"):
        model.predict(days, **arrays | {"confounders": days[["z"]].to_numpy()})


def test_later_calls_need_the_fit_params_of_fit_and_no_others(days):
    with pytest.raises(SkepiError, match=r"given 'strata', 'offset'.*routing.*adjust=Adjustment"):
        by_params(days).score(days, days.deaths, confounders=days[["z", "city"]])
    with pytest.raises(SkepiError, match="not given 'offset'"):
        by_params(days, offset=None).predict(days, **params(days))


@pytest.mark.parametrize("spell", [lambda d: d, lambda d: d.dt.strftime("%Y-%m-%d")])
def test_a_date_spline_alone_gives_the_model_its_date(days, spell):
    adjust = Adjustment("ns(date, 32)")
    shuffled = days.assign(date=spell(days.date)).sample(frac=1, random_state=0)
    in_order = by_columns(days.assign(t=np.arange(731)), Adjustment("ns(t, 32)"))
    for table in ("summary", "residual_autocorrelation"):
        expected = getattr(by_columns(days, adjust, date="date"), table)()
        pd.testing.assert_frame_equal(getattr(by_columns(shuffled, adjust), table)(), expected)
    pd.testing.assert_frame_equal(in_order.residual_autocorrelation(), expected)


def test_a_real_level_called_missing_is_kept(days):
    days["city"] = days.city.replace({"Daegu": "missing"})
    expected = by_statsmodels(days, "city").params["x"]
    assert_allclose(by_params(days, confounders=days.city, strata=None).coef_, expected, rtol=1e-6)
    days["city"] = days.city.mask((days.city == "missing") & (days.index < 300))
    model = by_columns(days, Adjustment("category(city)", offset="log(population)"))
    assert model.dropped_rows_ == {}
    assert_allclose(model.coef_, expected, rtol=1e-6)


def test_a_polynomial_is_scored_on_a_fold_with_fewer_values_than_its_degree(days):
    fold = days[:40].assign(z=np.resize([3.0, 5.0], 40))
    model = by_columns(days, Adjustment("poly(z, 3)", offset="log(population)"))
    base = np.log(fold.population)
    fits = [smf.poisson("deaths ~ C(z)", fold, offset=base + b * fold.x) for b in (0, *model.coef_)]
    means = [fit.fit(disp=False).predict() for fit in fits]
    alone, with_effect = ((fold.deaths * np.log(fold.deaths / mean)).sum() for mean in means)
    assert model.score(fold, fold.deaths) == pytest.approx(1 - with_effect / alone, rel=1e-6)
