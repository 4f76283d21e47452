"""Awkward sets of cities each get a clear result or message."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from skepi import Adjustment, DayTypeTree, SkepiError
from skepi.exceptions import DataWarning
from skepi.simulate import make_cities
from skepi.tree import MultiCityDayTypeTree

ADJUST = Adjustment("ns(temperature, 3)", strata="year(date):month(date):weekday(date)")
TABLES = [
    "summary",
    "attributable",
    "compare_continuous",
    "continuous_tests",
    "city_ratios",
    "heterogeneity",
    "describe_day_types",
    "describe_mixtures",
    "correlations",
    "diagnostics",
    "confounder_curves",
]


def pool(exposures=("o3", "no2"), by="city", **params):
    tree = DayTypeTree([*exposures], adjust=ADJUST, alpha=0.001).set_params(**params)
    return MultiCityDayTypeTree(tree, by=by)


def tables(model):
    return {name: getattr(model, name)() for name in TABLES}


@pytest.fixture(scope="module")
def truth():
    return make_cities(3, 1096, mean_count=1000, random_state=0)


@pytest.fixture
def days(truth):
    return truth.frame.copy()


@pytest.fixture(scope="module")
def fitted(truth):
    return pool().fit(truth.frame, truth.frame.deaths)


def test_it_finds_the_planted_mixtures(fitted, truth, days):
    assert fitted.cuts_ == {name: truth.cuts[name] for name in ("o3", "no2")}
    assert fitted.mixtures_.day_types.tolist() == ["1-3/1-3", "1-3/4", "4/1-4"]
    summary = fitted.summary()
    assert summary.index.tolist() == [1, 2, 3]  # no day is left over
    assert (summary.lower < [1, 1.05, 1.1]).all()
    assert (summary.upper > [1, 1.05, 1.1]).all()
    np.testing.assert_allclose(fitted.predict_rate_ratio(days), truth.rate_ratio, atol=0.01)
    assert fitted.joint_test().p_value < 1e-6
    assert fitted.search_p_value() < 0.01


def test_each_citys_tree_is_the_one_it_would_grow_alone(fitted, days):
    for city, own in days.groupby("city"):
        alone = clone(fitted.estimator).set_params(cuts=fitted.cuts_).fit(own, own.deaths)
        pd.testing.assert_frame_equal(fitted.estimators_[city].summary(), alone.summary())
        np.testing.assert_allclose(fitted.estimators_[city].predict(own), alone.predict(own))


def test_confirm_refits_the_same_mixtures_on_new_cities(fitted, days):
    columns = ["days", "rate_ratio", "naive_lower", "naive_upper"]
    same = fitted.confirm(days.assign(city=days.city + 10), days.deaths)
    pd.testing.assert_frame_equal(same[columns], fitted.summary()[columns])
    assert (same.lower > fitted.summary().lower).all()
    null = make_cities(2, 1096, mean_count=1000, effects=[], random_state=1).frame
    np.testing.assert_allclose(fitted.confirm(null, null.deaths).rate_ratio, 1, atol=0.015)


SPOILT = {
    "no referent days": lambda own: own.assign(o3=own.o3 + 100),
    "no usable rows": lambda own: own.assign(no2=np.nan),
    "no days can be compared": lambda own: own[:5],
    "no degrees of freedom": lambda own: own[:9],
    "all zero": lambda own: own.assign(deaths=0),
}


@pytest.mark.parametrize(("reason", "spoil"), SPOILT.items(), ids=SPOILT)
def test_a_city_with_too_few_days_is_left_out(fitted, days, reason, spoil):
    extra = spoil(days[days.city == 2][:400].assign(city=0))
    more = pd.concat([extra, days], ignore_index=True)
    with pytest.warns(DataWarning, match=f"City 0 is left out, with its {len(extra)} .*{reason}"):
        model = pool(cuts=fitted.cuts_).fit(more, more.deaths)
    assert [*model.dropped_cities_] == [0]
    assert sum(model.dropped_rows_.values()) == len(extra)
    pd.testing.assert_frame_equal(model.summary(), fitted.summary())
    assert np.isfinite(model.score(more, more.deaths))


def test_no_referent_days_anywhere(days):
    with pytest.raises(SkepiError, match=r"No city can be analysed.*no referent days"):
        pool().fit(days.assign(no2=-days.o3), days.deaths)


@pytest.mark.parametrize("by", ["city", None])
def test_a_single_city_gives_its_trees_leaves(days, by):
    one = days[days.city == 1]
    with pytest.warns(DataWarning, match="only one city"):
        model = pool(by=by).fit(one, one.deaths)
    columns, found = ["days", "rate_ratio", "naive_lower", "naive_upper"], tables(model)
    alone = clone(model.estimator).fit(one, one.deaths).summary().set_index("conditions")
    assert len(alone) == 3
    pd.testing.assert_frame_equal(
        found["summary"].set_index("conditions")[columns], alone[columns], check_like=True
    )
    assert found["heterogeneity"].drop(columns="cities").isna().all(axis=None)
    assert "Q =" not in model.plot_cities(1).ax_.get_title("left")


def test_trees_that_share_no_mixture():
    frames = [
        make_cities(1, 1096, mean_count=1000, effects=[({name: [3, 4]}, 1.2)], random_state=0).frame
        for name in ("o3", "no2")
    ]
    days = pd.concat([frames[0], frames[1].assign(city=2)], ignore_index=True)
    with pytest.warns(DataWarning, match="no mixtures.*Lower agreement"):
        model = pool(quantiles=[0.6], max_leaves=2).fit(days, days.deaths)
    found = tables(model)
    assert model.mixtures_.empty
    assert found["summary"].index.tolist() == ["other"]
    assert found["summary"].lower.item() > 1.05
    assert model.joint_test().df == 1
    assert set(model.apply(days)) == {0, 1}
    assert len(model.plot_forest().points_["mixtures"].get_xdata()) == 1
    assert len(model.plot_cities("other").points_[""].get_xdata()) == 3

    model.set_params(agreement=0.5).fit(days, days.deaths)
    assert model.mixtures_.agreement.tolist() == [0.5]


def test_a_mixture_that_one_city_never_has(fitted, days):
    days = days[(days.city != 2) | (fitted.apply(days) != 3)]
    model = pool(cuts=fitted.cuts_).fit(days, days.deaths)
    found, last = tables(model), len(model.mixtures_)
    absent = found["city_ratios"].xs(last)
    assert (absent.days == 0).tolist() == absent.rate_ratio.isna().tolist() == [False, True, False]
    assert found["heterogeneity"].cities[last] == 2
    missing = found["heterogeneity"].isna().stack()
    assert missing.index[missing].tolist() == [("other", "p_value")]
    assert found["describe_mixtures"].xs(last).days[2] == 0
    assert found["summary"].rate_ratio[last] == pytest.approx(1.1, abs=0.02)
    assert "not estimable" in [text.get_text() for text in model.plot_cities(last).ax_.texts]


def test_a_box_without_days_is_no_mixture_and_has_no_ratio():
    frames = [
        make_cities(1, 1096, mean_count=1000, effects=[({name: 4}, 1.2)], random_state=0).frame
        for name in ("o3", "no2")
    ]
    days = pd.concat([frames[0], frames[1].assign(city=2)], ignore_index=True)
    cuts = {name: days[name].quantile([0.4, 0.8, 0.9]).tolist() for name in ("o3", "no2")}
    both = (days.o3 > cuts["o3"][1]) & (days.no2 > cuts["no2"][1])
    model = pool(cuts=cuts, max_leaves=2).fit(days[~both], days.deaths[~both])
    assert model.mixtures_.day_types.tolist() == ["1-2/1-2", "1-2/3-4", "3-4/1-2"]
    assert np.isnan(model.predict_rate_ratio(days)).tolist() == both.tolist()
    assert np.isnan(model.predict(days)).tolist() == both.tolist()
    assert set(model.apply(days[both])) == {4}


def test_twelve_exposures():
    truth = make_cities(3, 1096, n_pollutants=12, mean_count=1000, random_state=0)
    days = truth.frame
    model = pool(truth.exposures, quantiles=(0.7, 0.8, 0.9), max_leaves=3).fit(days, days.deaths)
    np.testing.assert_allclose(model.predict_rate_ratio(days), truth.rate_ratio, atol=0.01)
    assert model.summary().lower.max() > 1.05
    day_types = model.describe_day_types().xs("days", axis=1, level="statistic")
    assert day_types.sum().tolist() == [1096] * 3
    assert day_types.sum(axis=1).min() == 1
    assert model.continuous_tests(models=["linear", "squares"]).df.tolist() == [12, 24, 12]
    with pytest.raises(SkepiError, match=r"interactions model.*models="):
        model.compare_continuous()


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_names_and_a_city_called_all(fitted, days, dtype):
    names = {1: "all", 2: "other", 3: "referent"}
    named = days.assign(city=days.city.map(names).astype(dtype))
    model = pool().fit(named, named.deaths)
    assert [*model.estimators_] == [*names.values()]
    for name, expected in tables(fitted).items():
        found = getattr(model, name)()
        assert found.to_csv(header=False, index=False) == expected.to_csv(header=False, index=False)
    totals = model.describe_mixtures().days.groupby("city").sum().to_dict()
    assert totals == {"all cities": 3288, "all": 1096, "other": 1096, "referent": 1096}
    np.testing.assert_allclose(model.predict(named), fitted.predict(days))


def test_rows_without_a_city(days):
    gaps = days.assign(city=days.city.mask(days.index % 500 == 7))  # which makes the codes floats
    model, known = pool().fit(gaps, gaps.deaths), days[gaps.city.notna()]
    assert model.dropped_rows_ == {"missing city": 7}
    expected = pool().fit(known, known.deaths)
    pd.testing.assert_frame_equal(model.summary(), expected.summary())
    assert np.isnan(model.predict(gaps)).tolist() == gaps.city.isna().tolist()
    np.testing.assert_allclose(model.predict(known), expected.predict(known))
    np.testing.assert_allclose(expected.predict(gaps), model.predict(gaps))
    assert np.isfinite(model.predict_rate_ratio(gaps)).all()
    assert model.describe_referent(gaps).loc["days", "count"].sum() == len(known)


def test_workers_give_the_same_results_and_warnings(days):
    days.loc[(days.city == 1) & (days.index % 3 == 0), "o3"] = np.nan
    days = pd.concat([days, days[:5].assign(city=4)], ignore_index=True)
    outcomes = []
    for n_jobs in (None, 2):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = pool(quantiles=(0.2, 0.8)).set_params(n_jobs=n_jobs).fit(days, days.deaths)
        outcomes.append(
            (model.summary(), [(w.category, str(w.message), w.filename) for w in caught])
        )
    (serial, warned), (parallel, warned_too) = outcomes
    pd.testing.assert_frame_equal(serial, parallel, rtol=1e-9)
    assert warned == warned_too
    assert [message[:10] for _, message, _ in warned] == ["City 4 is ", "In city 1:", "In city 1:"]
    assert "366 of 1096 rows" in warned[1][1]
    assert warned[2][1].endswith("Likewise in '2', '3'.")
    assert {file for *_, file in warned} == {__file__}


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"by": None}, "Dates repeat.*by="),
        ({"by": "citty"}, "Did you mean 'city'"),
        ({"agreement": 0}, "agreement"),
        ({"agreement": 80}, "agreement"),
        ({"estimator": "tree"}, "must be a DayTypeTree"),
        ({"estimator__alpha": 2}, "alpha"),
    ],
)
def test_parameters_that_cannot_work(days, params, cause):
    with pytest.raises(SkepiError, match=cause):
        pool().set_params(**params).fit(days, days.deaths)


def test_calls_that_cannot_work(fitted, days):
    with pytest.raises(SkepiError, match=r"Unseen city: 4.*predict_rate_ratio"):
        fitted.predict(days.assign(city=4))
    with pytest.raises(SkepiError, match="'squares'"):
        fitted.plot_forest(compare="quadratic")
    with pytest.raises(SkepiError, match="no mixture 4"):
        fitted.plot_cities(4)


def assert_drawn(display, name, table):
    np.testing.assert_allclose(display.points_[name].get_xdata(), table.rate_ratio)
    ends = np.array(display.intervals_[name].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, table[["lower", "upper"]])


def test_plot_forest(fitted):
    display = fitted.plot_forest(confidence_level=0.9, compare="squares")
    assert_drawn(display, "mixtures", fitted.summary(0.9))
    assert_drawn(
        display, "model with squares", fitted.compare_continuous(0.9).loc["squares", "mean"]
    )
    assert display.ax_.get_title("right").startswith("90% intervals")
    assert display.ax_.get_yticklabels()[2].get_text() == f"3: o3 > {fitted.cuts_['o3'][2]:.1f}"
    ax = plt.subplots()[1]
    alone = fitted.plot_forest(compare=None, ax=ax)
    assert (alone.ax_, [*alone.points_]) == (ax, ["mixtures"])
    table = fitted.summary()
    naive = table.assign(lower=table.naive_lower, upper=table.naive_upper)
    assert_drawn(fitted.plot_forest(naive=True), "conventional", naive)


def test_plot_cities(fitted):
    ax = plt.subplots()[1]
    display = fitted.plot_cities(2, confidence_level=0.9, ax=ax)
    table = pd.concat([fitted.city_ratios(0.9).xs(2), fitted.summary(0.9).loc[[2]]])
    assert_drawn(display, "", table)
    names = zip([1, 2, 3, "All cities, pooled"], table.days, strict=True)
    assert [x.get_text() for x in ax.get_yticklabels()] == [f"{c} ({n} days)" for c, n in names]
    assert f"Q = {fitted.heterogeneity().q[2]:.1f}," in ax.get_title("left")
