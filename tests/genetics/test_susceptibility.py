import pickle
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.base import clone

from skepi import Adjustment, SkepiError
from skepi.genetics import (
    PolygenicScore,
    SusceptibilityAnalysis,
    cluster_table,
    odds_ratios,
    select_snps,
)
from skepi.genetics.snps.selection import Growth
from skepi.genetics.susceptibility.crossfit import Learner
from skepi.genetics.susceptibility.effects import Sample
from skepi.simulate import make_susceptibility

ADJUST = Adjustment("smokers + bmi", strata="matched_set")
GROUPS = {2: "mild"} | dict.fromkeys(range(3, 8), "severe")
FIGURES = ["odds_ratio", "lower", "upper", "p_value"]


@pytest.fixture(scope="module")
def data():
    return make_susceptibility(n_snps=12, interaction=4, letters=False, random_state=0)


def analyse(data, frame=None, **params):
    frame = data.frame if frame is None else frame
    settings = {"snps": data.snps, "adjust": ADJUST, "groups": GROUPS, "n_leaves": 4}
    model = SusceptibilityAnalysis("bap", **settings | {"stereotype": False} | params)
    return model.fit(frame, frame["severity"])


@pytest.fixture(scope="module")
def model(data):
    return analyse(data)


def test_ratios_state_their_step(data, model):
    in_doublings = analyse(
        data, data.frame.assign(bap=np.log2(data.frame.bap)), log=False
    ).summary()
    table = model.summary(per=np.log(2))
    pd.testing.assert_frame_equal(table[FIGURES], in_doublings[FIGURES], rtol=1e-4)
    assert in_doublings.relative_to.iloc[0] == "bap less 1"
    ratios = ["the ratio at a low score", "the ratio at one SD less"]
    assert table.relative_to.mild.tolist() == ["bap divided by 2"] * 3 + ratios


@pytest.mark.parametrize(("n_folds", "note"), [(2, "SNPs selected in only 2 of 5 folds"), (3, "")])
def test_a_minority_of_folds_gives_no_estimate(model, n_folds, note):
    found = model._report.findings["severe"]
    found = replace(found, fold_rules=found.fold_rules[:n_folds] + [None] * (5 - n_folds))
    effects = found.effects(np.ones(len(found.rows), dtype=bool), crossed=False)[0]
    assert [effect.note for effect in effects] == ["", *[note] * 4]


def test_the_whole_chain_gives_the_papers_tables_and_finds_a_strong_interaction():
    data = make_susceptibility(n_causal=1, interaction=10, random_state=0)
    model = SusceptibilityAnalysis("bap", snps=data.snps, adjust=ADJUST)
    tables = model.fit(data.frame, data.frame.severity).tables()
    assert list(tables) == [2, 3, 4, 5, 6, 7]
    assert tables[2].n.to_dict() == data.frame.severity.value_counts().to_dict()
    assert tables[2].merged_score.is_monotonic_increasing
    assert tables[2].merged_n.min() >= 10
    assert tables[2].merged_score.iloc[-1] == tables[2].merged_level.max()
    names = {"controls": "control", "group 1": "mild", "group 2": "severe"}
    assert model.groups_.rename_categories(names).tolist() == data.groups.tolist()
    means = data.frame.bap.groupby(data.groups).mean()
    assert tables[3].loc[("bap", "mean")].iloc[:3].tolist() == pytest.approx(means.tolist())
    assert tables[4].n.tolist() == tables[5].n.groupby("group").sum().tolist() == [81, 124]
    assert tables[6].iloc[0].dropna().tolist() == tables[5].n.tolist()
    assert "bap" not in tables[6].index.get_level_values("variable")
    for group in ("group 1", "group 2"):
        assert model.snps_.loc[group].index[0] in data.causal[names[group]]
    assert model.interaction_test().holm_p_value.min() < 0.05


def test_the_naive_figures_are_the_steps_run_by_hand(data, model):
    frame = data.frame[data.groups != "mild"]
    cases = frame[frame.severity > 1]
    snps = select_snps(cases[data.snps], cases.bap, n_leaves=4)
    assert model.group_table().snps["severe"] == ", ".join(snps)
    steps = PolygenicScore(snps, risk_allele="association").fit(cases, np.log(cases.bap))
    counts = frame[snps].fillna(frame[snps].mean())
    score = np.where(steps.flipped_, 2 - counts, counts).sum(axis=1)
    with pytest.warns(UserWarning, match="have no case"):
        table = odds_ratios(frame, frame.severity > 1, "bap", score=score, adjust=ADJUST)
    naive = model.summary().loc["severe"][[f"naive_{name}" for name in FIGURES]]
    np.testing.assert_allclose(naive, table[FIGURES], rtol=1e-6)


def test_a_folds_scores_do_not_depend_on_its_own_exposures(data, model):
    own = model.folds_ == 0
    frame = data.frame.copy()
    frame.loc[own, "bap"] = np.exp(5 * frame.snp000.fillna(0))[own]
    again = analyse(data, frame)
    pd.testing.assert_frame_equal(again.scores_[own], model.scores_[own])
    assert not again.scores_[~own].equals(model.scores_[~own])
    assert (pd.Series(model.folds_).groupby(frame.matched_set).nunique() == 1).all()
    by_fold = model.scores_.groupby(model.folds_)
    np.testing.assert_allclose([by_fold.mean(), by_fold.std(ddof=0) - 1], 0, atol=1e-12)


def test_the_test_is_the_pooled_model_with_its_variance_inflated(data, model):
    rows, test = data.groups != "mild", model.interaction_test()
    frame, score = data.frame[rows], model.scores_.severe[rows]
    with pytest.warns(UserWarning, match="have no case"):
        pooled = odds_ratios(frame, frame.severity > 1, "bap", score=score, adjust=ADJUST).iloc[-1]
    severe = test.loc["severe"]
    assert severe.odds_ratio == pytest.approx(pooled.odds_ratio)
    assert severe.inflation > 1.2
    z = stats.norm.isf(pooled.p_value / 2) / severe.inflation**0.5
    assert severe.p_value == pytest.approx(2 * stats.norm.sf(z))
    least, most = sorted(test.p_value)
    assert sorted(test.holm_p_value) == pytest.approx([2 * least, max(2 * least, most)], abs=0)


def test_candidates_and_risk_alleles_follow_their_options():
    rng, case = np.random.default_rng(0), np.arange(400) < 200
    counts = rng.binomial(2, np.where(case[:, None], [0.3, 0.3, 0.2, 0.2], [0.3, 0.3, 0.5, 0.5]))
    exposure = 3.0 * counts[:, 0] + counts[:, 3]
    sample, growth = Sample(case, exposure, np.empty((400, 0))), Growth(2, False, 5, 0)
    assert Learner(growth, "exposure", None).learn(counts, sample).snps.tolist() == [0]
    for risk_allele, flipped in (("exposure", False), ("cases", True), ("minor", False)):
        rule = Learner(growth, risk_allele, np.array([0, 0, 1, 1])).learn(counts, sample)
        assert (rule.snps.tolist(), rule.flipped.tolist()) == ([3], [flipped])


def test_other_spellings_of_the_same_study_agree(data, model):
    frame, expected = data.frame, model.summary()
    params = clone(model).set_params(adjust=None, snps=None, groups="kind")
    X = frame[["bap", *data.snps]].assign(kind=data.groups)
    params.fit(X, frame.severity, frame[["smokers", "bmi"]], frame.matched_set)
    polars = pl.DataFrame({name: frame[name].tolist() for name in frame})
    shuffled = frame.sample(frac=1, random_state=0)
    for other in (
        params,
        analyse(data, polars),
        analyse(data, shuffled),
        pickle.loads(pickle.dumps(model)),
    ):
        pd.testing.assert_frame_equal(other.summary(), expected)
    # A column of text has no order to test a trend over, but groups of severity levels have.
    assert params.trait_table().trend_p_value.isna().all()
    assert model.trait_table().trend_p_value.iloc[2] < 0.001


def test_options_reach_the_odds_ratios(data):
    frame = data.frame.assign(monitor=data.frame.matched_set % 15)
    options = {"cluster": "monitor", "confounder_interactions": True}
    adjust = Adjustment("smokers + bmi")
    model = analyse(data, frame, adjust=adjust, min_change=0.05, n_folds=None, **options)
    assert model.confounders_.kept.to_dict() == {"smokers": True, "bmi": False}
    expected = odds_ratios(
        frame,
        frame.severity > 1,
        "bap",
        groups=data.groups,
        adjust=Adjustment("smokers"),
        trim=True,
        **options,
    )
    table = model.summary(trim=True)
    np.testing.assert_allclose(table.xs("overall", level="effect")[FIGURES], expected[FIGURES])
    assert table.note["mild", "high score"] == "not cross-fitted"
    assert table.naive_odds_ratio.notna().all()


def test_small_groups_bad_snps_and_incomplete_rows_are_marked(data):
    frame = data.frame.assign(
        kind=np.where(np.arange(384) > 380, "tiny", "rest"),
        three=np.resize(["AA", "AC", "AG"], 384),
        blank=np.nan,
    )
    frame.loc[0, "bmi"] = frame.loc[1, [*data.snps, "three"]] = np.nan
    with pytest.warns(UserWarning, match="'0', '1' have no case or no control"):
        model = analyse(data, frame, groups="kind", snps=[*data.snps, "three", "blank"])
    assert model.coder_.snps_.reason.iloc[-2:].tolist() == ["more than two alleles", "no calls"]
    assert list(model.dropped_rows_.values()) == [1, 1, 4]
    assert np.flatnonzero(model.groups_.isna()).tolist() == [0, 1]
    tiny = model.tables()[7].loc["tiny"]
    assert tiny.note.tolist() == [
        "fewer than 5 cases or controls",
        *["too few cases for a tree"] * 4,
    ]
    assert tiny.filter(regex="ratio|lower|upper|p_value").isna().all(axis=None)


def test_a_group_too_small_for_a_tree_without_a_fold_is_marked(data):
    frame = data.frame.assign(kind=np.where(np.arange(384) > 372, "eleven", "rest"))
    model = analyse(data, frame, groups="kind", adjust=None, n_leaves=2)
    assert model.summary().note["eleven", "per SD of score"] == "too few cases for a tree"
    assert model.group_table().note["eleven"] != "too few cases for a tree"


def test_no_snp_selected_is_a_result(data):
    model = analyse(
        data,
        min_leaf=40,
        n_leaves=2,
        groups=dict.fromkeys(GROUPS, "all"),
        snps=["rare"],
        frame=data.frame.assign(rare=np.arange(384) % 20 == 0).astype({"rare": int}),
    )
    tables = model.tables()
    assert tables[7].note.tolist() == ["", *["no SNP selected"] * 4]
    assert [tables[5].empty, tables[6].empty, model.snps_.empty] == [True] * 3
    display = model.plot_scores()
    assert display.axes_[0].texts[0].get_text() == "no score"
    plt.close(display.figure_)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"groups": {2: "mild"}}, "no label for the severity '3'"),
        ({"groups": dict.fromkeys(GROUPS, "controls")}, "kept for the controls"),
        ({"groups": None, "n_groups": 300, "outcome_weight": 0}, "more than the 205"),
        ({"n_folds": 200}, "179 matched sets"),
        ({"n_leaves": "best"}, "n_leaves"),
        ({"risk_allele": "major"}, "risk_allele"),
        ({"snps": None}, "'severity' is equal to y"),
    ],
)
def test_bad_parameters_are_named(data, params, message):
    with pytest.raises(SkepiError, match=message):
        analyse(data, **params)


def test_text_severity_needs_an_order(data, model):
    with pytest.raises(SkepiError, match="ordered categorical"):
        clone(model).fit(data.frame, data.groups)
    y = pd.Categorical(data.groups, ["control", "severe", "mild"], ordered=True)
    found = clone(model).set_params(groups=None, candidates="cluster").fit(data.frame, y)
    assert found.group_table().n.tolist() == [124, 81]


def test_the_cluster_table_matches_pandas_and_scipy(data):
    frame, groups = data.frame[["bmi", "sex"]].copy(), data.frame.severity.clip(upper=3)
    frame.loc[:20, "bmi"] = np.nan
    table, by_group = cluster_table(frame, groups), frame.dropna().bmi.groupby(groups)
    np.testing.assert_allclose(table.loc[("bmi", "se"), [1, 2, 3]], by_group.sem())
    tests = [
        stats.kruskal(*(values for _, values in by_group)).pvalue,
        stats.chi2_contingency(pd.crosstab(frame.sex, groups)).pvalue,
    ]
    assert table.p_value.dropna().tolist() == pytest.approx(tests)
    trend = stats.kendalltau(frame.bmi, groups, nan_policy="omit").pvalue
    assert table.trend_p_value.dropna().tolist() == pytest.approx([trend], rel=0.01)
    assert cluster_table(frame, data.groups).trend_p_value.isna().all()


def test_the_plots_draw_the_tables(data, model):
    forest, table = model.plot_forest(naive=True), model.summary()
    np.testing.assert_allclose(forest.points_["cross-fitted"].get_xdata(), table.odds_ratio)
    np.testing.assert_allclose(forest.points_["in-sample"].get_xdata(), table.naive_odds_ratio)
    assert forest.ax_.get_xlabel().endswith(
        "Odds ratio (log scale) relative to bap divided by 2.718"
    )
    histograms = model.plot_scores()
    shares, edges, _ = histograms.axes_[1].patches[0].get_data()
    scores = model.naive_scores_.severe[data.groups == "severe"].round()
    assert shares @ (edges[:-1] + 0.5) == pytest.approx(scores.mean())
    assert {panel.figure for panel in histograms.plot(forest.ax_).axes_} == {forest.figure_}
    with pytest.raises(SkepiError, match="one Axes or 1 x 2"):
        histograms.plot([forest.ax_] * 3)
    plt.close("all")
