"""Trees of people, against a refit of every candidate by statsmodels."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.text import Text
from statsmodels.discrete.conditional_models import ConditionalLogit

from skepi import Adjustment, DayTypeTree, SkepiError
from skepi.exceptions import ConvergenceWarning, DataWarning

CUTS = {"no2": [0.0, 0.7], "noise": [0.0]}
SETS = {"1:1": (1, 2), "1:4": (1, 5), "2:3": (2, 5)}  # cases, members
DESIGNS = ["poisson", "normal", "binomial", *SETS]
OF_PEOPLE = pytest.mark.parametrize("design", ["normal", "binomial", "2:3"])


def make_people(design, seed=0, n=600):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(rng.normal(size=(n, 3)), columns=["no2", "noise", "age"])
    eta = 1.2 * (people.no2 > 0.7) + 0.9 * (people.no2 > 0) * (people.noise > 0) + people.age / 3
    if design in SETS:
        cases, members = SETS[design]
        people["matched"] = people.index // members
        ranks = (eta + rng.gumbel(size=n)).groupby(people.matched).rank(ascending=False)
        return people.assign(y=1 * (ranks <= cases))
    outcomes = {
        "poisson": rng.poisson(np.exp(eta / 2)),
        "normal": eta + rng.normal(size=n),
        "binomial": 1 * (eta + rng.logistic(size=n) > 1),
    }
    return people.assign(y=outcomes[design])


def make_tree(design, **params):
    adjust = Adjustment("age", strata="matched" if design in SETS else None)
    family = "binomial" if design in SETS else design
    defaults = {"cuts": CUTS, "min_days": 40, "dependence": "independent", "max_depth": 2}
    return DayTypeTree([*CUTS], adjust=adjust, family=family, **defaults | params)


def plain_fit(design, people, columns, offset=None):
    """The fit of some columns and then age, and its deviance."""
    X = np.column_stack([*(column[people.index] for column in columns), people.age]).astype(float)
    y, offset = people.y.to_numpy(), np.zeros(len(X)) if offset is None else offset
    if design in SETS:
        used = (people.groupby("matched").y.transform("nunique") == 2).to_numpy()
        groups = people.matched.to_numpy()[used]
        model = ConditionalLogit(y[used], X[used], groups=groups, offset=offset[used])
        fit = model.fit(method="newton", disp=False)
        return fit, -2 * fit.llf
    family = {"poisson": "Poisson", "normal": "Gaussian", "binomial": "Binomial"}[design]
    model = sm.GLM(y, np.c_[X, np.ones(len(X))], getattr(sm.families, family)(), offset=offset)
    fit = model.fit(
        tol=1e-12, scale="X2" if design == "poisson" else None, use_t=design == "normal"
    )
    return fit, fit.deviance


def plain_splits(design, people, split_on, node=1, inside=None, left_behind=()):
    exposed = (people.no2 > 0) | (people.noise > 0)
    inside, tests = exposed if inside is None else inside, []
    for name, cut in [(k, x) for k in CUTS for x in CUTS[k]] if node < 4 else []:
        high = inside & (people[name] > cut)
        if min(high.sum(), (inside & ~high).sum()) >= 40:
            rows, others = (exposed, left_behind) if split_on == "all" else (inside, ())
            fit = plain_fit(design, people[rows], [high, *others])[0]
            tests.append((fit.pvalues[0], name, cut, fit.params[0]))
    if not tests or min(tests)[0] >= 0.15:
        return {}
    high = inside & (people[min(tests)[1]] > min(tests)[2])
    low = inside & ~high
    return (
        {node: (*min(tests), inside.sum())}
        | plain_splits(design, people, split_on, 2 * node, low, (*left_behind, high))
        | plain_splits(design, people, split_on, 2 * node + 1, high, (*left_behind, low))
    )


def plain_leaves(design, tree, people):
    leaves = pd.Series(tree.apply(people))
    return plain_fit(design, people, [leaves == leaf for leaf in tree.leaves_])[0]


def linear(design, effects):
    return effects if design == "normal" else np.log(effects)


def assert_conventional(design, table, fit):
    n = len(table)
    figures = linear(
        design, table.iloc[:, 1].to_frame().join(table[["naive_lower", "naive_upper"]])
    )
    np.testing.assert_allclose(figures, np.c_[fit.params[:n], fit.conf_int()[:n]], atol=1e-5)


@pytest.mark.parametrize("split_on", ["all", "node"])
@pytest.mark.parametrize("design", DESIGNS)
def test_a_tree_equals_a_refit_of_every_candidate(design, split_on):
    people = make_people(design)
    tree = make_tree(design, split_on=split_on).fit(people, people.y)
    expected = plain_splits(design, people, split_on)
    assert len(expected) > 1
    assert list(tree.splits_.index) == sorted(expected)
    for node, exposure, _, cut, p_value, size, effect in tree.splits_.itertuples():
        p, *split, coef, n = expected[node]
        assert [exposure, cut, size] == [*split, n]
        np.testing.assert_allclose([p_value, linear(design, effect)], [p, coef], rtol=1e-4)
    table = tree.summary()
    assert_conventional(design, table, plain_leaves(design, tree, people))
    assert ((table.lower < table.naive_lower) & (table.upper > table.naive_upper)).all()
    assert tree.search_p_value() < 0.01


@OF_PEOPLE
def test_fresh_people_confirm_and_score(design):
    people, fresh = make_people(design), make_people(design, seed=1)
    tree = make_tree(design).fit(people, people.y)
    table = tree.confirm(fresh, fresh.y)
    assert_conventional(design, table, plain_leaves(design, tree, fresh))
    assert table.lower.equals(table.naive_lower)
    assert (table.note == "").all()
    effects = pd.Series(tree.coef_, tree.leaves_).reindex(tree.apply(fresh), fill_value=0)
    alone, fixed = (plain_fit(design, fresh, [], known)[1] for known in (None, effects.to_numpy()))
    assert tree.score(fresh, fresh.y) == pytest.approx(1 - fixed / alone)


def test_fresh_pairs_listed_in_the_same_order_confirm():
    people, fresh = (make_people("1:1", seed).sort_values(["matched", "y"]) for seed in (0, 1))
    assert np.array_equal(people.y, fresh.y)
    assert (make_tree("1:1").fit(people, people.y).confirm(fresh, fresh.y).note == "").all()


@pytest.mark.parametrize("kind", ["measured", "graded", "dated"])
@pytest.mark.parametrize("design", ["normal", "binomial"])
def test_the_same_people_are_recognised_in_any_order(design, kind):
    people, fresh = make_people(design), make_people(design, seed=1)
    for rows in people, fresh:
        rows["date"] = pd.Timestamp("2020") + pd.to_timedelta(rows.index % 100, "D")
        if kind == "graded":
            rows[[*CUTS]] = np.ceil(rows[[*CUTS]] / 0.7).clip(0, 2) * 0.7
    tree = make_tree(design, date="date" if kind == "dated" else None).fit(people, people.y)
    shuffled = people.sample(frac=1, random_state=0)
    with pytest.raises(SkepiError, match="cannot confirm"):
        tree.confirm(shuffled, shuffled.y)
    table = tree.confirm(
        shuffled, shuffled.y.where(shuffled.index % 3 > 0, 1)
    )  # a wider definition
    assert table.note.str.contains("keep the allowance").all()
    assert (table.lower < table.naive_lower).all()
    assert (tree.confirm(fresh, fresh.y).note == "").all()


@pytest.mark.parametrize("cluster", [None, "area"])
@OF_PEOPLE
def test_neither_the_order_of_people_nor_the_spelling_matters(design, cluster):
    people = make_people(design).assign(area=np.arange(600) // 10)
    tree = make_tree(design, cluster=cluster, dependence="auto").fit(people, people.y)
    expected, figures = tree.summary(), (tree.search_p_value(), tree.score(people, people.y))
    rows = people.sample(frac=1, random_state=0).sort_values("y")
    params = {"confounders": rows[["age"]], "strata": rows.get("matched")}
    tree.set_params(adjust=None).fit(rows, rows.y, **params)
    pd.testing.assert_frame_equal(tree.summary(), expected, atol=0)
    found = tree.search_p_value(), tree.score(rows, rows.y, **params)
    np.testing.assert_allclose(found, figures, rtol=1e-5)


@pytest.mark.parametrize(("origin", "unit"), [(1e8, 1), (0, 1e-12), (0, 1e12)])
def test_the_origin_and_unit_of_a_measurement_do_not_matter(origin, unit):
    people, figures = make_people("normal"), ["difference", "lower", "upper"]
    plain, moved = (
        make_tree("normal").fit(people, y) for y in (people.y, origin + unit * people.y)
    )
    np.testing.assert_allclose(moved.summary()[figures] / unit, plain.summary()[figures], atol=1e-5)
    np.testing.assert_allclose(moved.search_p_value(), plain.search_p_value(), rtol=1e-3)


def test_a_referent_without_cases_gives_no_intervals():
    people = make_people("binomial")
    with pytest.warns(ConvergenceWarning, match="separation"):
        tree = make_tree("binomial").fit(people, people.y * (people[[*CUTS]].max(axis=1) > 0))
    table = tree.summary()
    assert np.isposinf(table.odds_ratio).all()
    assert table.filter(regex="lower|upper|p_value").isna().all(axis=None)
    assert tree.search_p_value() < 1e-6


@OF_PEOPLE
def test_tables_text_and_messages_do_not_speak_of_days(design):
    people, measure = make_people(design), "difference" if design == "normal" else "odds_ratio"
    tree = make_tree(design).fit(people, people.y)
    table, text = tree.summary(), tree.export_text()
    assert table.n.sum() + table.referent_n.iloc[0] == len(people)
    assert {"n", measure} <= {*table} & {*tree.splits_}
    for leaf, n in table.n.items():
        shown = re.search(rf"leaf {leaf}, {n} rows, (\S+)", text)[1]
        assert float(shown) == pytest.approx(table[measure][leaf], abs=0.05)
    drawn = [t.get_text() for d in (tree.plot(), tree.plot_forest()) for t in d.ax_.findobj(Text)]
    with pytest.warns(DataWarning, match="referent") as few:
        make_tree(design, cuts={"no2": [-0.5], "noise": [-0.5]}).fit(people, people.y)
    with pytest.raises(SkepiError, match="no referent") as none:
        make_tree(design, cuts={"no2": [-9]}).fit(people, people.y)
    words = [text, *table, *tree.splits_, *drawn, *tree.diagnostics().index]
    said = " ".join([*words, str(few[0].message), str(none.value)])
    assert not re.search(r"day|\brate|event", said, re.IGNORECASE)
    assert not hasattr(tree, "attributable")
    assert not hasattr(tree, "predict_rate_ratio")
