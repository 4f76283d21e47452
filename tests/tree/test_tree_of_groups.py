"""One tree for several places or subgroups."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold

from skepi import Adjustment, DayTypeTree
from skepi.exceptions import SkepiError
from skepi.simulate import make_cities
from skepi.tree import MultiCityDayTypeTree

EXPOSURES = ["o3", "no2"]
ADJUST = Adjustment("temperature", strata="year(date)")
TREE = DayTypeTree(EXPOSURES, adjust=ADJUST, by="city", max_leaves=3)
FIGURES = ["days", "rate_ratio", "lower", "upper", "p_value"]


@pytest.fixture(scope="module")
def days():
    days = make_cities(4, 1096, random_state=0).frame
    return days.assign(city=np.array([*"abcd"])[pd.factorize(days.city)[0]])


@pytest.fixture(scope="module")
def tree(days):
    return fitted(days)


def fitted(days, **params):
    return clone(TREE).set_params(**params).fit(days, days.deaths)


def stacked_fit(days, columns):
    """The exposures' columns come first, then each city's own years and slope."""
    strata = pd.get_dummies(days.city + days.date.dt.year.astype(str))
    slopes = pd.get_dummies(days.city).mul(days.temperature, axis=0)
    design = np.column_stack([columns, strata, slopes]).astype(float)
    return sm.GLM(days.deaths.to_numpy(), design, sm.families.Poisson()).fit(scale="X2", tol=1e-11)


def above(days, name, quantile):
    return days[name] > days.groupby("city")[name].transform("quantile", quantile)


def test_ratios_and_predictions_are_those_of_the_stacked_design(tree, days):
    summary = tree.summary()
    fit = stacked_fit(days, tree.apply(days)[:, None] == summary.index.to_numpy())
    assert_allclose(summary.rate_ratio, np.exp(fit.params[:3]), rtol=1e-7)
    assert_allclose(summary.naive_lower, np.exp(fit.conf_int()[:3, 0]), rtol=1e-7)
    assert_allclose(tree.predict(days), fit.fittedvalues, rtol=1e-7)
    excess = fit.fittedvalues @ (1 - 1 / tree.predict_rate_ratio(days))
    assert np.isclose(tree.attributable().loc["all"].tolist()[:3], excess, rtol=1e-5).any()


@pytest.mark.parametrize("split_on", ["all", "node"])
def test_splits_are_the_best_of_refitting_every_candidate(days, split_on):
    splits = fitted(days, split_on=split_on, alpha=1, max_leaves=None, max_depth=2).splits_
    sides = {
        (f"{n}_percentile", q): above(days, n, q / 100) for n in EXPOSURES for q in (40, 60, 80)
    }
    exposed = above(days, "o3", 0.4) | above(days, "no2", 0.4)
    high = sides[splits.exposure[1], splits.cut[1]]
    for node, inside in {1: exposed, 2: exposed & ~high, 3: exposed & high}.items():
        rows = exposed if split_on == "all" else inside
        earlier = [high[rows]] * (node > 1 and split_on == "all")
        z = {
            split: stacked_fit(days[rows], np.array([(side & inside)[rows], *earlier]).T).tvalues[0]
            for split, side in sides.items()
            if min((side & inside).sum(), (~side & inside).sum()) >= 60
        }
        assert (splits.exposure[node], splits.cut[node]) == max(z, key=lambda k: abs(z[k]))


def test_one_places_units_and_the_order_of_rows_change_nothing(tree, days):
    other = days.assign(o3=days.o3.where(days.city != "b", 1.96 * days.o3 + 5))
    refitted = fitted(other.sample(frac=1, random_state=0))
    assert_allclose(refitted.summary()[FIGURES], tree.summary()[FIGURES], rtol=1e-5)
    assert refitted.percentiles_.loc["b", ("o3", 60)] == pytest.approx(
        other.o3[other.city == "b"].quantile(0.6)
    )


def test_given_cuts_stay_in_their_units(days):
    assert fitted(days, cuts={"o3": [40]}).cuts_ == {"o3": [40], "no2_percentile": [40, 60, 80]}
    cuts = {name: [days[name].median()] for name in EXPOSURES}
    assert fitted(days, cuts=cuts).percentiles_ is None


def test_a_model_of_one_season_takes_that_seasons_percentiles(days):
    tree = fitted(days, adjust=Adjustment.warm_season(months=(6, 7, 8)))
    summer = days[days.date.dt.month.isin([6, 7, 8])]
    assert_allclose(tree.percentiles_["o3", 80], summer.groupby("city").o3.quantile(0.8))


def test_a_group_that_cannot_be_fitted_is_left_out_by_name(days):
    with pytest.warns(UserWarning, match="Group 'd' is left out"):
        tree = fitted(days.assign(deaths=days.deaths.where(days.city != "d", 0)))
    assert (tree.groups_, [*tree.dropped_groups_]) == ([*"abc"], ["d"])
    assert_allclose(tree.coef_, fitted(days[days.city != "d"]).coef_)


@pytest.mark.filterwarnings("ignore:.*rows are left out")
def test_a_group_that_never_measured_an_exposure_is_left_out(days):
    days = days.assign(no2=days.no2.where(days.city != "a"))
    with pytest.warns(UserWarning, match="Group 'a' is left out"):
        tree = fitted(days)
    assert ((tree.apply(days) == -1) == (days.city == "a")).all()
    assert_allclose(tree.coef_, fitted(days[days.city != "a"]).coef_)


def test_a_copy_of_a_subgroup_adds_no_precision(days):
    one = days[days.city == "a"]
    alone = fitted(one, by=None, max_leaves=1).summary()
    twice = fitted(pd.concat([one, one.assign(city="b")]), max_leaves=1).summary()
    assert_allclose(twice.rate_ratio, alone.rate_ratio)
    assert_allclose(np.log(twice.upper / twice.lower), np.log(alone.upper / alone.lower), rtol=0.1)


def test_new_places_take_their_own_percentiles_and_known_ones_keep_theirs(days):
    early = days.date < days.date.median()
    train = days[early & (days.city < "c")]
    tree = fitted(train)
    new, later = days[days.city >= "c"], days[~early & (days.city < "c")]
    for rows, source in (new, new), (later, train):
        cuts = source.groupby("city")[EXPOSURES].quantile(0.4).loc[rows.city].to_numpy()
        leaves, table = tree.apply(rows), tree.confirm(rows, rows.deaths)
        assert ((leaves == 0) == (rows[EXPOSURES] <= cuts).all(axis=1)).all()
        fit = stacked_fit(rows, leaves[:, None] == table.index.to_numpy())
        assert_allclose(table.rate_ratio, np.exp(fit.params[: len(table)]), rtol=1e-7)
    with pytest.raises(SkepiError, match="cannot confirm"):
        tree.confirm(train, train.deaths)
    with pytest.raises(SkepiError, match="Unseen group"):
        tree.predict(new)


def test_each_groups_ratios_are_those_of_its_own_fit(tree, days):
    own = days[days.city == "c"]
    fit = stacked_fit(own, tree.apply(own)[:, None] == [*tree.leaves_])
    ratios = tree.group_ratios().xs("c", level="group").rate_ratio
    assert_allclose(ratios, np.exp(fit.params[:3]), rtol=1e-7)
    assert tree.heterogeneity().groups.tolist() == [4, 4, 4]


def test_figures_and_text_survive_a_pickle(tree):
    plt = pytest.importorskip("matplotlib.pyplot")
    copy = pickle.loads(pickle.dumps(tree))
    assert "o3_percentile <= 40" in copy.export_text()
    assert len(copy.plot_groups().ax_.get_yticks()) == 3 * (1 + 5)  # a heading for each leaf
    assert copy.plot().summary.equals(tree.summary())
    assert "all other days" in copy.plot_forest(reference="other days").ax_.get_xlabel()
    plt.close("all")


@pytest.mark.parametrize("folds", ["year", "city"])
def test_tuning_finds_that_splits_help(days, folds):
    search = GridSearchCV(TREE, {"max_leaves": [1, 3]}, cv=GroupKFold(2), error_score="raise")
    search.fit(days, days.deaths, groups=days.assign(year=days.date.dt.year)[folds])
    assert search.best_params_ == {"max_leaves": 3}


def test_a_refit_keeps_nothing_of_the_last(days):
    one = days[days.city == "a"]
    tree = fitted(one, by=None, family="normal")
    tree.set_params(by="city", family="poisson").fit(days, days.deaths)
    assert hasattr(tree, "attributable")
    tree.set_params(by=None).fit(one, one.deaths)
    assert tree.groups_ is None
    with pytest.raises(SkepiError, match="has no groups"):
        tree.group_ratios()


@pytest.mark.parametrize(
    "params", [{"family": "normal"}, {"cluster": "city"}, {"dependence": "independent"}]
)
def test_only_daily_counts_are_pooled(days, params):
    with pytest.raises(SkepiError, match="put 'city' in the adjustment's strata"):
        fitted(days, **params)


def test_a_tree_for_all_cities_is_no_template_for_each(days):
    with pytest.raises(SkepiError, match="already one tree for all cities"):
        MultiCityDayTypeTree(TREE, by="city").fit(days, days.deaths)
