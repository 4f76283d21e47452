"""Files as people really hold them give the clean result, or a refusal that names the cause."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import KFold, cross_validate

from skepi import Adjustment, DayTypeTree, DoubleKMeans, LogicHeatRegressor, ProfileRegressionDP
from skepi.exceptions import SkepiError
from skepi.genetics import odds_ratios
from skepi.glm import AdjustedPoissonRegressor
from skepi.logic import LogicRegressor
from skepi.preprocessing import Lags, ModifiedZScore, MovingAverage, NaturalSpline
from skepi.simulate import make_cities
from skepi.tree import MultiCityDayTypeTree
from tests.contract.readers import QUICK, READERS, two_cities

MATCHED = "year(date):month(date):weekday(date)"
COUNT_MODELS = {
    "Poisson": lambda **options: AdjustedPoissonRegressor("no2", **options),
    "tree": lambda **options: DayTypeTree("no2", **options),
    "heat": lambda **options: LogicHeatRegressor("no2", quantiles=[0.9], **options),
    "logic": lambda **options: LogicRegressor(["dirty"], n_leaves=1, **options),
    "cities": lambda **options: MultiCityDayTypeTree(DayTypeTree("no2", **options)),
    "profile": lambda **options: ProfileRegressionDP("no2", **options),
}
SEARCHES = ["tree", "heat", "logic"]
every_count_model = pytest.mark.parametrize("kind", COUNT_MODELS)


@pytest.fixture(scope="module")
def stacked():
    days = make_cities(2, 1096, mean_count=[200, 50], random_state=0).frame
    return Lags("no2", by="city").fit_transform(days.assign(dirty=days.no2 > days.no2.median()))


@pytest.fixture
def one(stacked):
    return stacked[stacked.city == stacked.city[0]].copy()


DATE_PLACES = {
    "another name": lambda days: days.rename(columns={"date": "when"}),
    "text": lambda days: days.drop(columns="date").assign(t=days.date.dt.strftime("%d %b %Y")),
    "yyyymmdd": lambda d: d.drop(columns="date").assign(t=d.date.dt.strftime("%Y%m%d").map(int)),
    "index": lambda days: days.set_index("date").rename_axis(None),
    "level": lambda days: days.set_index(["city", "date"]),
}


@every_count_model
@pytest.mark.parametrize("place", DATE_PLACES)
def test_stacked_cities_are_refused_wherever_their_dates_are(stacked, kind, place):
    days = DATE_PLACES[place](stacked.sample(frac=1, random_state=0))
    with pytest.raises(SkepiError, match="cities"):
        COUNT_MODELS[kind](adjust=Adjustment("temperature")).fit(days, days.deaths)


@every_count_model
@pytest.mark.parametrize("formula", [None, "temperature"])
def test_stacked_cities_are_refused_if_only_the_adjustment_saw_the_dates(stacked, kind, formula):
    params = Adjustment(formula, strata=MATCHED).fit(stacked).matrices(stacked)
    with pytest.raises(SkepiError, match="cities"):
        COUNT_MODELS[kind]().fit(stacked.drop(columns="date"), stacked.deaths, **params)


def test_stacked_cities_with_ragged_gaps_are_known_by_their_city_column(stacked):
    days = stacked.sample(frac=0.4, random_state=0).rename(columns={"date": "when"})
    with pytest.raises(SkepiError, match="cities"):
        COUNT_MODELS["Poisson"]().fit(days, days.deaths)


@pytest.mark.parametrize("formula", ["C(city)", "C(city, contr.sum)"])
def test_cities_told_apart_by_fit_params_fit(formula):
    days = make_cities(3, 400, random_state=0).frame
    adjust = Adjustment(f"{formula} + month(date)")
    given = AdjustedPoissonRegressor().fit(
        days[["no2"]], days.deaths, **adjust.fit(days).matrices(days)
    )
    named = COUNT_MODELS["Poisson"](adjust=adjust).fit(days, days.deaths)
    pd.testing.assert_frame_equal(given.summary(), named.summary())


def test_the_matrices_keep_their_dates_in_folds_and_pickles(stacked):
    params = pickle.loads(pickle.dumps(Adjustment(strata=MATCHED).fit(stacked).matrices(stacked)))
    X, folds = stacked[["no2"]].to_numpy(), KFold(5, shuffle=True, random_state=0)
    with config_context(enable_metadata_routing=True), pytest.raises(ValueError, match="cities"):
        cross_validate(AdjustedPoissonRegressor(), X, stacked.deaths, params=params, cv=folds)


@pytest.mark.parametrize("kind", ["Poisson", *SEARCHES])
@pytest.mark.parametrize("place", DATE_PLACES)
def test_shuffled_days_are_put_in_order_by_dates_that_were_not_named(one, kind, place):
    adjust, days = Adjustment("temperature"), DATE_PLACES[place](one.sample(frac=1, random_state=0))
    expected = COUNT_MODELS[kind](adjust=adjust, date="date").fit(one, one.deaths).summary()
    found = COUNT_MODELS[kind](adjust=adjust).fit(days, days.deaths).summary()
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "offsets",
    [
        lambda rng: rng.integers(200, size=3000),
        lambda rng: rng.integers(2000, size=3000),
        lambda rng: rng.integers(25_000, size=3000),
        lambda rng: np.arange(3000) // 15,
    ],
    ids=["visits", "rare visits", "births", "fixed slots"],
)
def test_people_with_dates_are_not_a_series(offsets):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"x": rng.normal(size=3000), "sex": rng.integers(2, size=3000)})
    stays = 1 + rng.poisson(1, 3000)
    model = AdjustedPoissonRegressor("x", adjust=Adjustment("sex"))
    expected = model.fit(people, stays).summary()
    people["id"] = np.arange(3000)
    people["seen"] = pd.Timestamp("1950-01-01") + pd.to_timedelta(offsets(rng), "D")
    pd.testing.assert_frame_equal(model.fit(people, stays).summary(), expected)


@pytest.mark.parametrize("date", [None, "date"])
def test_individual_case_crossover_data_fits(one, date):
    rng = np.random.default_rng(0)
    one["stratum"] = one.date.dt.strftime("%Y-%m-%a")
    cases = one.sample(800, replace=True, random_state=0)[["stratum", "date"]]
    sets = cases.assign(id=range(800)).merge(one, on="stratum", suffixes=("_case", ""))
    sets["no2"] += rng.normal(size=len(sets))  # at each person's address
    model = AdjustedPoissonRegressor("no2", adjust=Adjustment(strata="id"), date=date)
    model.fit(sets, (sets.date == sets.date_case).astype(int))
    assert model.diagnostics()["strata"] == 800


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("code", [-999, -99.9, 9999])
def test_a_code_in_a_confounder_is_named(reader, code):
    days = two_cities()
    days.loc[[5, 600], "temperature"] = code
    with pytest.raises(SkepiError, match=f"'temperature' is {code} on 2 row.*row 5.*NaN"):
        READERS[reader](Adjustment("ns(temperature, 3)"), days)


@pytest.mark.parametrize("reader", [name for name in READERS if name not in ("matrices", "logic")])
def test_a_code_in_an_exposure_is_named(reader):
    days = two_cities()
    days.loc[9, ["no2", "no2_lag0"]] = -999
    with pytest.raises(SkepiError, match="is -999 on 1 row"):
        READERS[reader](Adjustment("temperature"), days)


@every_count_model
@pytest.mark.parametrize("role", ["y", "confounders", "strata", "offset"])
def test_a_code_in_y_or_a_fit_param_is_named(one, kind, role):
    params = {"y": one.deaths, "confounders": one.temperature, "strata": one.date.dt.year}
    params["offset"] = np.log(one.o3 + 50)
    params[role] = params[role].mask(one.index == 4, -9999)
    with pytest.raises(SkepiError, match=f"'{role}' is -9999"):
        COUNT_MODELS[kind]().fit(one, **params)


@pytest.mark.parametrize("step", [Lags, MovingAverage, NaturalSpline, ModifiedZScore])
@pytest.mark.parametrize("code", [-9, -99.99, 999.9, 32767, 9.96921e36])
def test_a_code_is_named_before_a_transformer_hides_it(one, step, code):
    one["o3"] = one.o3.abs().astype(np.float32)
    one.loc[[3, 8], "o3"] = np.float32(code)
    with pytest.raises(SkepiError, match="code for a missing value"):
        step("o3").fit_transform(one)


def test_a_code_is_named_in_new_rows_and_in_case_control_data(one):
    model = COUNT_MODELS["Poisson"]().fit(one, one.deaths)
    with pytest.raises(SkepiError, match="-999"):
        model.predict_rate_ratio(pd.DataFrame({"no2": [30, -999]}))
    with pytest.raises(SkepiError, match=r"7777|9999"):
        odds_ratios(one.assign(no2=[7777, 9999, *one.no2[2:]]), one.dirty, exposure="no2")


def test_a_code_for_a_missing_date_is_named(one):
    one.loc[5, "date"] = pd.Timestamp("1900-01-01")
    with pytest.raises(SkepiError, match=r"1900-01-01.*missing date"):
        COUNT_MODELS["Poisson"](adjust=Adjustment("ns(date, 12)")).fit(one, one.deaths)


def test_true_nines_and_declared_codes_are_let_through(one):
    rng = np.random.default_rng(0)
    one["age"], one["dust"] = rng.integers(18, 91, len(one)), rng.lognormal(4, 0.8, len(one))
    one["area"] = rng.choice([1, 2, 99], len(one))
    one.loc[3, ["age", "dust"]] = 99, 999
    for formula in "age + dust + C(area)", "I(area == 99)":
        model = COUNT_MODELS["Poisson"](adjust=Adjustment(formula)).fit(one, one.deaths)
        assert not model.dropped_rows_
    X = one[["o3", "no2", "age"]].astype(float)
    X.loc[5, "o3"] = np.nan
    expected = DoubleKMeans(2, 2, random_state=0).fit(X).row_labels_
    for coded in X.fillna(-999), X.fillna(-999).astype("Float64"):
        found = DoubleKMeans(2, 2, missing_value=-999, random_state=0).fit(coded).row_labels_
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("reader", QUICK)
@pytest.mark.filterwarnings("ignore::skepi.exceptions.SkepiWarning")  # of effects that are weak
def test_decimal_commas_are_read(reader):
    days = two_cities().round({"temperature": 1, "no2": 1})
    typed = days.assign(
        **{k: days[k].map(str).str.replace(".", ",") for k in ("temperature", "no2")}
    )
    adjust = Adjustment("temperature")
    np.testing.assert_allclose(READERS[reader](adjust, typed), READERS[reader](adjust, days))


@pytest.mark.parametrize("spell", ["{:,.0f}", "{:,.2f}"])
def test_commas_that_may_separate_thousands_are_refused(one, spell):
    one["traffic"] = (one.o3.abs() * 100).map(spell.format)
    with pytest.raises(SkepiError, match=r"'traffic'.*comma.*thousands"):
        COUNT_MODELS["Poisson"](adjust=Adjustment("traffic")).fit(one, one.deaths)


@every_count_model
@pytest.mark.parametrize("lost", ["rows", "counts", "unnamed date", "fit params"])
@pytest.mark.filterwarnings("ignore:.*rows are left out")
def test_a_series_without_its_empty_days_is_refused(one, kind, lost):
    one["visits"] = np.random.default_rng(0).poisson(1.5, len(one))
    days = one.assign(visits=one.visits.replace(0, np.nan))
    days = days if lost == "counts" else days.dropna(subset="visits")
    options, params = {"adjust": Adjustment(strata=MATCHED)}, {}
    if lost in ("unnamed date", "fit params"):
        params = options["adjust"].fit(days).matrices(days) if lost == "fit params" else {}
        days, options = days.rename(columns={"date": "when"}), {}
        days = days.drop(columns="when") if params else days
    with pytest.raises(SkepiError, match=r"no events.*daily_counts"):
        COUNT_MODELS[kind](**options).fit(days, days.visits, **params)


def test_so_are_stacked_series_without_them_and_suppressed_small_counts(stacked, one):
    rng = np.random.default_rng(0)
    days = stacked.assign(visits=rng.poisson(1.5, len(stacked))).query("visits > 0")
    with pytest.raises(SkepiError, match="no events"):
        COUNT_MODELS["Poisson"](adjust=Adjustment(strata=f"city:{MATCHED}")).fit(days, days.visits)
    visits = pd.Series(rng.poisson(6, len(one))).where(lambda counts: counts >= 5)
    with pytest.raises(SkepiError, match="zero to 4 events"), pytest.warns(match="left out"):
        COUNT_MODELS["Poisson"](date="date").fit(one, visits)


@pytest.mark.parametrize("mean", [0.2, 2, 6, 9, 600])
def test_sampled_and_broken_series_fit(one, mean):
    rng, model = np.random.default_rng(0), COUNT_MODELS["Poisson"](date="date")
    one["visits"] = rng.poisson(mean, len(one))
    summers = one[one.date.dt.month.between(5, 9)]
    for days in one[::3], summers, one.sample(frac=0.7, random_state=0):
        assert model.fit(days, days.visits).summary().days.item() == len(days)


@every_count_model
@pytest.mark.parametrize("sizes", [(0.5, 3), (28, 31)], ids=["millions", "days"])
def test_a_small_offset_that_was_not_logged_is_named(one, kind, sizes):
    rng = np.random.default_rng(0)
    size = rng.uniform(*sizes, len(one))
    with pytest.raises(SkepiError, match="far better once it is logged"):
        COUNT_MODELS[kind]().fit(one, rng.poisson(3 * size), offset=size)


def test_a_log_offset_that_fits_badly_is_still_used(one):
    rng = np.random.default_rng(0)
    offset, y = np.log(rng.uniform(1e5, 1e6, len(one))), rng.poisson(50, len(one))
    assert COUNT_MODELS["Poisson"]().fit(one, y, offset=offset).dispersion_ > 5


def widths(table):
    return np.log(table.upper / table.lower) / np.log(table.naive_upper / table.naive_lower)


@pytest.mark.parametrize("kind", SEARCHES)
@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.filterwarnings("ignore:The columns.*lags of one metric")
def test_a_part_of_the_searched_deaths_keeps_the_allowance(stacked, one, kind, dated):
    if not dated:
        stacked, one = stacked.drop(columns="date"), one.drop(columns="date")
    early, late, other = one[:800], one[800:], stacked.drop(one.index)
    model = COUNT_MODELS[kind](adjust=Adjustment("ns(temperature, 3)")).fit(early, early.deaths)
    part = model.confirm(early, np.random.default_rng(0).binomial(early.deaths, 0.3))
    assert part.note.str.contains("keep the allowance for the search").all()
    assert (widths(part) > 0.7 * widths(model.summary())).all()
    for fresh in late, other:
        assert not model.confirm(fresh, fresh.deaths).note.str.contains("allowance").any()


def test_deaths_that_overlap_are_known_though_the_monitor_differs(one):
    rng = np.random.default_rng(0)
    tree = COUNT_MODELS["tree"](adjust=Adjustment(strata=MATCHED)).fit(one, one.deaths)
    other_monitor = one.assign(no2=one.no2 + rng.normal(size=len(one)))
    assert tree.confirm(other_monitor, rng.binomial(one.deaths, 0.7)).note.all()


def test_one_searched_city_among_several_keeps_the_allowance(stacked):
    tree = DayTypeTree("no2", adjust=Adjustment(strata=MATCHED), max_leaves=2)
    model = MultiCityDayTypeTree(tree, by="city").fit(stacked, stacked.deaths)
    part = model.confirm(stacked, np.random.default_rng(0).binomial(stacked.deaths, 0.5))
    assert part.note.all()
    assert (widths(part) > 0.8 * widths(model.summary())).all()
