"""DayTypeTree against R, against a tree of plain refits, and against its own promises."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import norm
from sklearn.base import clone

from skepi import Adjustment, DayTypeTree, SkepiError
from skepi.exceptions import DataWarning
from skepi.preprocessing import MovingAverage
from skepi.simulate import make_day_types

ADJUST = Adjustment.case_crossover(temperature="temperature")
POLLUTANTS = ["o3", "no2", "pm10"]
FIGURES = ["days", "rate_ratio", "lower", "upper", "p_value", "naive_lower", "naive_p_value"]


@pytest.fixture(scope="module")
def city():
    return make_day_types(random_state=0)


@pytest.fixture(scope="module")
def days(city):
    return city.frame


@pytest.fixture(scope="module")
def used(days):
    """The days that have three weeks of temperature before them."""
    return days[21:]


def grown(days, exposures=POLLUTANTS, **params):
    return DayTypeTree(exposures, adjust=ADJUST, **{"alpha": 0.3} | params).fit(days, days.deaths)


@pytest.fixture(scope="module")
def tree(days):
    tree = grown(days)
    assert len(tree.leaves_) > 4
    return tree


def naive_se(table):
    return np.log(table.naive_upper / table.naive_lower) / (2 * norm.ppf(0.975))


@pytest.fixture(scope="module")
def seoul_tree(real_data, r_results):
    columns = ["maxo3", "meanno2", "meanpm10", "maxtemp", "meanhumi"]
    days = MovingAverage(columns).fit_transform(real_data("korea_cities").query("ccode == 11"))
    adjust = Adjustment(
        "ns(maxtemp_ma3, 4) + ns(meanhumi_ma3, 3) + ns(day_of_year(date), 3)",
        strata="year(date):month(date):weekday(date)",
    )
    cuts = r_results["seoul_tree"]["cuts"]
    tree = DayTypeTree(list(cuts), adjust=adjust, cuts=cuts)
    return lambda split_on: clone(tree).set_params(split_on=split_on).fit(days, days.nonacc)


@pytest.mark.parametrize("split_on", ["all", "node"])
def test_seoul_splits_match_r(seoul_tree, r_results, split_on):
    expected = pd.DataFrame(r_results["seoul_tree"][f"splits_{split_on}"])
    expected = expected.set_index("node").sort_index()
    splits = seoul_tree(split_on).splits_
    assert_frame_equal(splits[["exposure", "level"]], expected[["exposure", "level"]])
    assert_allclose(splits.p_value, expected.p_value, rtol=1e-5)


def test_seoul_leaves_match_r(seoul_tree, r_results):
    expected, tree = r_results["seoul_tree"]["leaves_all"], seoul_tree("all")
    table = tree.summary()
    assert list(table.index) == expected["leaf"]
    assert list(table.days) == expected["days"]
    assert set(table.referent_days) == {expected["referent_days"]}
    assert_allclose(np.log(table.rate_ratio), expected["log_rate_ratio"], rtol=1e-5)
    assert_allclose(naive_se(table), expected["naive_se"], rtol=1e-5)
    assert_allclose(tree.dispersion_, expected["dispersion"], rtol=1e-5)


def refit(data, rows, columns):
    """The last columns' coefficients and errors, with a dummy variable for each stratum."""
    dummies = pd.get_dummies(data["strata"][rows]).to_numpy(float)
    design = np.column_stack([dummies, data["confounders"][rows], np.transpose(columns)[rows]])
    model = sm.GLM(data["y"][rows], design, sm.families.Poisson(), offset=data["offset"][rows])
    fit = model.fit(tol=1e-11)
    errors = fit.bse * np.sqrt(fit.pearson_chi2 / fit.df_resid)
    return fit.params[-len(columns) :], errors[-len(columns) :]


def plain_tree(data, levels, split_on, alpha, min_days):
    """Splits and leaves, found by refitting the whole model for every candidate."""
    exposed, splits, leaves = (levels > 1).any(axis=1), {}, np.zeros(len(levels), dtype=int)

    def visit(node, inside, left_behind):
        trials = []
        for j in range(levels.shape[1]):
            for level in range(1, levels[:, j].max()):
                high = inside & (levels[:, j] > level)
                if min(high.sum(), (inside & ~high).sum()) < min_days:
                    continue
                rows, kept = (exposed, left_behind) if split_on == "all" else (inside, [])
                coef, se = refit(data, rows, [*kept, high])
                trials.append((2 * norm.sf(abs(coef[-1] / se[-1])), j, level, coef[-1]))
        if not trials or min(trials)[0] >= alpha:
            leaves[inside] = node
            return
        p_value, j, level, coef = min(trials)
        splits[node] = f"x{j}", level, p_value, np.exp(coef)
        high, low = inside & (levels[:, j] > level), inside & (levels[:, j] <= level)
        visit(2 * node, low, [*left_behind, high])
        visit(2 * node + 1, high, [*left_behind, low])

    visit(1, exposed, [])
    columns = ["exposure", "level", "p_value", "rate_ratio"]
    return pd.DataFrame(splits.values(), list(splits), columns).sort_index(), leaves


@pytest.mark.parametrize("split_on", ["all", "node"])
@pytest.mark.parametrize("seed", range(3))
def test_matches_a_tree_of_plain_refits(seed, split_on):
    rng, n = np.random.default_rng(seed), 600
    X = rng.normal(size=(n, 3)) + rng.normal(size=(n, 1))
    data = {
        "confounders": X[:, :2] + rng.normal(size=(n, 2)),
        "strata": np.arange(n) // 60,
        "offset": rng.normal(0, 0.2, n),
    }
    effect = 0.3 * (X[:, 0] > 1) + 0.2 * (X[:, 1] > 0) * (X[:, 2] < 1)
    means = np.exp(2 + effect + 0.1 * data["confounders"][:, 0] + data["offset"])
    data["y"] = rng.poisson(means * rng.gamma(30, 1 / 30, n))
    levels = 1 + (X > 0).astype(int) + (X > 1)
    cuts = {f"x{j}": [0, 1] for j in range(3)}

    tree = DayTypeTree(cuts=cuts, alpha=0.8, min_days=35, split_on=split_on).fit(X, **data)
    splits, leaves = plain_tree(data, levels, split_on, alpha=0.8, min_days=35)
    assert splits.index.max() >= 4
    assert_frame_equal(tree.splits_[splits.columns], splits, check_names=False, rtol=1e-5, atol=0)
    assert_array_equal(tree.apply(X), leaves)
    coef, se = refit(data, leaves >= 0, [leaves == leaf for leaf in np.unique(leaves)[1:]])
    assert_allclose(tree.coef_, coef, rtol=1e-5)
    assert_allclose(naive_se(tree.summary()), se, rtol=1e-5)


@pytest.mark.parametrize("split_on", ["all", "node"])
def test_recovers_the_planted_tree(split_on):
    city = make_day_types(mean_count=400, random_state=1)
    tree = grown(city.frame, cuts=city.cuts, alpha=0.001, split_on=split_on)
    found = tree.splits_[["exposure", "level"]].T.to_dict("list")
    assert found == {1: ["o3", 3], 2: ["no2", 3]}
    assert_allclose(tree.predict_rate_ratio(city.frame), city.rate_ratio, atol=0.015)
    assert tree.search_p_value() < 1e-6


def test_twelve_exposures():
    city = make_day_types(n_pollutants=12, mean_count=400, random_state=0)
    tree = grown(city.frame, city.exposures, quantiles=(0.6, 0.8), max_leaves=3)
    assert list(tree.splits_.exposure) == ["o3", "no2"]
    table = tree.summary().loc[[3, 4, 5]]
    assert ((table.lower < [1.10, 1, 1.05]) & (table.upper > [1.10, 1, 1.05])).all()
    assert table.lower[3] > 1
    assert tree.day_types(city.frame)[0].count("/") == 11


def test_row_order_does_not_matter(tree, days):
    shuffled = grown(days.sample(frac=1, random_state=0))
    assert_frame_equal(shuffled.splits_, tree.splits_)
    assert_frame_equal(shuffled.summary(), tree.summary())


def test_only_the_ranks_of_an_exposure_matter(tree, days):
    converted = grown(days.assign(o3=days.o3 * 1e-9, no2=days.no2 - 500, pm10=np.log(days.pm10)))
    assert_frame_equal(converted.splits_.drop(columns="cut"), tree.splits_.drop(columns="cut"))
    assert_frame_equal(converted.summary()[FIGURES], tree.summary()[FIGURES])
    assert_allclose(converted.cuts_["o3"], np.multiply(tree.cuts_["o3"], 1e-9))


def test_exposure_order_does_not_matter(tree, days):
    turned = grown(days, POLLUTANTS[::-1])
    assert_frame_equal(turned.splits_, tree.splits_)
    assert_allclose(turned.coef_, tree.coef_)
    # The allowance for the search is simulated, and the order changes the draws.
    assert_allclose(turned.summary().upper, tree.summary().upper, rtol=2e-3)


def test_default_cuts_are_quantiles_and_given_cuts_replace_them(days, used):
    cuts = grown(days, cuts={"no2": [45, 30]}, max_leaves=1).cuts_
    quantiles = used[POLLUTANTS].quantile([0.4, 0.6, 0.8]).to_dict("list")
    assert cuts == quantiles | {"no2": [30, 45]}


def test_a_value_equal_to_a_cut_is_in_the_lower_level(tree):
    at = pd.DataFrame(tree.cuts_)
    above = np.nextafter(at, np.inf)
    assert list(tree.day_types(at)) == ["1/1/1", "2/2/2", "3/3/3"]
    assert list(tree.day_types(above)) == ["2/2/2", "3/3/3", "4/4/4"]
    assert tree.apply(at)[0] == 0
    assert tree.apply(above)[0] > 0


def test_tied_cuts_merge(days):
    days = days.assign(dust=np.maximum(days.o3 - days.o3.quantile(0.7), 0))
    tree = grown(days, ["dust"])
    assert tree.cuts_ == {"dust": [0, days.dust[21:].quantile(0.8)]}
    assert set(tree.day_types(days)) == {"1", "2", "3"}


def test_max_leaves_grows_the_smallest_p_value_first(tree, days):
    expected = []
    for max_leaves in range(1, 6):
        assert list(grown(days, max_leaves=max_leaves).splits_.index) == sorted(expected)
        splits = tree.splits_.drop(expected)
        expected.append(splits.p_value[(splits.index // 2).isin([0, *expected])].idxmin())


@pytest.mark.parametrize("max_depth", [0, 1, 2])
def test_max_depth_trims_the_full_tree(tree, days, max_depth):
    expected = tree.splits_[tree.splits_.index < 2**max_depth]
    assert len(expected) < len(tree.splits_)
    assert_frame_equal(grown(days, max_depth=max_depth).splits_, expected)


def test_alpha_is_compared_with_each_p_value(tree, days):
    node = tree.splits_.p_value.idxmax()
    p_value = tree.splits_.p_value[node]
    assert node in grown(days, alpha=p_value * 1.001).splits_.index
    assert node not in grown(days, alpha=p_value * 0.999).splits_.index


def test_min_days_is_the_fewest_allowed(days, used):
    fewest = int((used.o3 > used.o3.quantile(0.8)).sum())
    assert grown(days, min_days=fewest).summary().days.min() == fewest
    assert grown(days, min_days=fewest + 1).summary().days.min() > fewest


def test_leaves_agree_with_apply_day_types_and_conditions(tree, days):
    leaves, table = tree.apply(days), tree.summary()
    levels = pd.Series(tree.day_types(days)).str.split("/", expand=True).astype(int)
    referent = (levels == 1).all(axis=1)
    assert_array_equal(leaves == 0, referent)
    assert_array_equal(days.eval(table.relative_to.iloc[0]), referent)
    assert list(tree.leaves_) == list(table.index)
    for leaf, bounds in tree.leaves_.items():
        low, high = np.transpose(list(bounds.values()))
        inside = ((levels >= low) & (levels <= high)).all(axis=1) & ~referent
        assert_array_equal(leaves == leaf, inside)
        assert_array_equal(days.assign(referent=referent).eval(table.conditions[leaf]), inside)
        assert table.days[leaf] == inside[21:].sum()
    ratios = table.rate_ratio.reindex(leaves, fill_value=1)
    assert_allclose(tree.predict_rate_ratio(days), ratios)


def test_a_day_with_a_missing_exposure_keeps_its_place(tree, days):
    gappy = days.loc[:2, POLLUTANTS].assign(no2=[20, np.nan, 60])
    assert list(tree.apply(gappy) == -1) == [False, True, False]
    assert [day is None for day in tree.day_types(gappy)] == [False, True, False]


def test_confirm_keeps_the_leaves_and_refits_their_ratios(tree, days):
    other = make_day_types(effects=[], start="2010-01-01", random_state=5).frame
    table, leaves = tree.confirm(other, other.deaths), tree.apply(other)
    assert list(table.days) == [(leaves[21:] == leaf).sum() for leaf in tree.leaves_]
    assert_allclose(table.rate_ratio, 1, atol=0.04)

    # Doubling the counts changes neither a quasi-Poisson ratio nor its interval.
    later = days.assign(date=days.date + pd.DateOffset(years=28))  # the same calendar
    again, summary = tree.confirm(later, 2 * days.deaths), tree.summary()
    assert_frame_equal(again.filter(like="naive"), summary.filter(like="naive"))
    assert ((summary.lower < again.lower) & (again.upper < summary.upper)).all()


def test_confirm_knows_the_searched_days_whatever_their_temperature(tree, days):
    with pytest.raises(SkepiError, match="outcomes that the model was fitted on"):
        tree.confirm(days, days.deaths)
    rng = np.random.default_rng(0)
    other_station = days.assign(temperature=days.temperature + rng.normal(size=len(days)))
    assert "note" in tree.confirm(other_station, rng.poisson(50, len(days)))


def test_attributable_events_follow_from_the_ratios(tree, used):
    table, summary = tree.attributable(), tree.summary()
    events = used.deaths.groupby(tree.apply(used)).sum().drop(0)
    leaves = table.drop("all")
    assert_allclose(leaves["count"], events * (1 - 1 / summary.rate_ratio))
    assert_allclose(leaves.count_lower, events * (1 - 1 / summary.lower))
    assert_allclose(table.fraction["all"], leaves["count"].sum() / used.deaths.sum())


def test_export_text(days, used):
    cuts = {"o3": [25, 44], "no2": [33, 47.5]}
    tree = grown(days, list(cuts), cuts=cuts, max_leaves=3)
    leaf = {
        row.Index: f"leaf {row.Index}, {row.days} days, "
        f"{row.rate_ratio:.3f} ({row.lower:.3f} to {row.upper:.3f})"
        for row in tree.summary(0.9).itertuples()
    }
    assert tree.export_text(0.9).splitlines() == [
        "Rate ratios, with 90% intervals that allow for the search",
        f"referent: o3 <= 25 and no2 <= 33, {len(used.query('o3 <= 25 and no2 <= 33'))} days",
        "other days",
        "|-- o3 <= 44",
        f"|   |-- no2 <= 47.5: {leaf[4]}",
        f"|   `-- no2 > 47.5: {leaf[5]}",
        f"`-- o3 > 44: {leaf[3]}",
    ]


def test_few_referent_days_warn(days):
    with pytest.warns(DataWarning, match=r"Only \d+ days are referent days"):
        grown(days, quantiles=(0.15, 0.8), max_leaves=1)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"cuts": {"o3": [-1]}}, "no referent days.*Widen"),
        ({"cuts": {name: [1e6] for name in POLLUTANTS}}, "Every day is a referent day"),
        ({"cuts": {"pm1O": [50]}}, "pm1O"),
        ({"cuts": {"o3": [np.nan]}}, "cuts of 'o3'"),
        ({"cuts": [20, 40]}, "dict of lists"),
        ({"quantiles": (40, 60)}, "between 0 and 1"),
        ({"alpha": 0}, "alpha"),
        ({"min_days": 0}, "min_days"),
        ({"max_leaves": 2.5}, "max_leaves"),
        ({"max_depth": -1}, "max_depth"),
        ({"split_on": "leaf"}, "split_on"),
    ],
)
def test_bad_parameters_are_named(days, params, message):
    with pytest.raises(SkepiError, match=message):
        grown(days, **params)


def test_printed_conditions_pick_out_the_same_days_when_values_tie_with_a_cut(days):
    tied = days.assign(o3=days.o3.round() / 3 + 10)
    row = grown(tied, ["o3"], max_leaves=1).summary().iloc[0]
    assert len(tied[21:].query(row.relative_to)) == row.referent_days
