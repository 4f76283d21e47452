import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit
from statsmodels.discrete.conditional_models import ConditionalLogit

from skepi import Adjustment, SkepiError
from skepi.bicluster import DoubleKMeans
from skepi.exceptions import DataWarning
from skepi.genetics import GenotypeCoder, PolygenicScore, odds_ratios, select_confounders
from skepi.genetics.susceptibility.effects import Sample, Scores, score_effects
from skepi.genetics.susceptibility.logistic import fit_logistic
from skepi.genetics.susceptibility.terms import interaction_terms
from skepi.preprocessing import NaturalSpline
from skepi.simulate import make_susceptibility

FIGURES = ["odds_ratio", "lower", "upper"]
MATCHED = Adjustment("smokers", strata="matched_set")


@pytest.fixture(scope="module")
def children():
    data = make_susceptibility(n_snps=4, interaction=2, random_state=0)
    frame = data.frame
    return frame.assign(
        case=frame.severity > 1, x=np.log(frame.bap), score=data.scores["severe"], kind=data.groups
    )


def logit(case, *columns, **options):
    design = np.column_stack([*columns, np.ones(len(case))]).astype(float)
    return sm.Logit(np.asarray(case), design).fit(disp=0, **options)


def figures(fit, j=0):
    return pytest.approx(np.exp([fit.params[j], *fit.conf_int()[j]]), rel=1e-5)


def firth(case, *columns):
    """The first two coefficients, by Firth's modified scores."""
    design = np.column_stack([*columns, np.ones(len(case))]).astype(float)
    coef = np.zeros(design.shape[1])
    for _ in range(200):
        p = expit(design @ coef)
        solved = np.linalg.solve(design.T * p * (1 - p) @ design, design.T)
        leverage = (design * solved.T).sum(axis=1) * p * (1 - p)
        coef += solved @ (case.to_numpy() - p + leverage * (0.5 - p)) / 2
    return coef[:2]


def spline(values, df):
    distinct = np.unique(values.round(9))[:, None]
    return NaturalSpline(df=df).fit(distinct).transform(values.to_numpy()[:, None])


def test_the_conditional_logit_matches_r(real_data, r_results):
    women, expected = real_data("infert"), r_results["infert_conditional_logit"]
    design = women[["spontaneous", "induced"]].to_numpy(float)
    fit = fit_logistic(design, women.case.to_numpy(bool), women.stratum.to_numpy())
    assert fit.estimates(np.eye(2)) == pytest.approx(expected["coef"], rel=1e-6)
    assert np.diag(fit.covariance_of(np.eye(2))) ** 0.5 == pytest.approx(expected["se"], rel=1e-6)
    assert fit.likelihood.at(fit.coef)[0].log_likelihood == pytest.approx(expected["loglik"])
    adjust = Adjustment("induced + age", strata="stratum")  # age is matched on
    table = odds_ratios(women, women.case, "spontaneous", adjust=adjust, log=False)
    assert np.log(table.odds_ratio.item()) == pytest.approx(expected["coef"][0], rel=1e-6)


def test_sets_with_several_cases_match_statsmodels(children):
    few = children[children.matched_set < 30]
    sets, design = few.matched_set.to_numpy() % 11, few[["x", "smokers"]].to_numpy()
    model = ConditionalLogit(few.case.to_numpy(), design, groups=sets)
    table = odds_ratios(few, few.case, "bap", confounders=few.smokers, strata=sets)
    assert table[FIGURES].iloc[0].tolist() == figures(model.fit(method="newton", disp=0))


def test_every_effect_matches_a_model_written_out(children):
    table = odds_ratios(
        children,
        children.case,
        "bap",
        score="score",
        cut=0,
        groups="kind",
        adjust=Adjustment("smokers"),
    )
    d = children[children.kind != "mild"]
    high, z = d.score >= 0, (d.score - d.score.mean()) / d.score.std(ddof=0)
    assert table.loc["severe"][FIGURES].iloc[0].tolist() == figures(logit(d.case, d.x, d.smokers))
    curve, smokers = spline(d.x, 4), d.smokers - d.smokers.mean()
    p = logit(d.case, curve).predict()
    bends = sm.WLS(curve[:, 1:], sm.add_constant(d.x.to_numpy()), p * (1 - p)).fit()
    bends = curve[:, 1:] - np.outer(d.x, bends.params[1])
    shared = [bends, spline(z, 3), smokers, smokers**2, d.x * smokers]
    low, ratio = firth(d.case, d.x, d.x * high, high, high * smokers, *shared)
    slope = firth(d.case, d.x, d.x * z, z * smokers, *shared)[1]
    expected = np.exp([low, low + ratio, ratio, slope])
    np.testing.assert_allclose(table.loc["severe"].odds_ratio.iloc[1:], expected, rtol=1e-5)
    assert table.loc["severe"].method.tolist() == ["maximum likelihood", *["Firth"] * 4]
    assert table.n_cases["severe", "high score"] == (high & d.case).sum()


def test_trimming_and_confounder_by_exposure_terms(children):
    options = {"adjust": Adjustment("smokers"), "trim": True, "confounder_interactions": True}
    table = odds_ratios(children, children.case, "bap", **options)
    d = children[children.bap <= 3 * children.bap.quantile(0.75)]
    expected = logit(d.case, d.x, d.smokers, d.x * (d.smokers - d.smokers.mean()))
    assert table[FIGURES].iloc[0].tolist() == figures(expected)
    assert table.attrs["dropped_rows"] == {"exposure over 3 x the 75th percentile": 384 - len(d)}


def jackknifed(y, design, monitor):
    """The first ratio and its limits, from a Newton step of statsmodels without each monitor."""
    coef = sm.Logit(y, design).fit(disp=0).params
    rests = [sm.Logit(y[monitor != k], design[monitor != k]) for k in range(12)]
    shifts = np.array([np.linalg.solve(m.hessian(coef), m.score(coef))[0] for m in rests])
    reach = stats.t.isf(0.025, 11) * np.sqrt(11 / 12 * shifts @ shifts)
    return pytest.approx(np.exp(coef[0] + np.array([0, -reach, reach])), rel=1e-5)


def test_clustered_errors_are_the_jackknifes(children):
    monitor = children.matched_set.to_numpy() % 12
    table = odds_ratios(children, children.case, "bap", cluster=monitor)
    design = sm.add_constant(children.x.to_numpy(), prepend=False)
    assert table[FIGURES].iloc[0].tolist() == jackknifed(children.case.to_numpy(), design, monitor)

    pairs = children.iloc[:358].assign(monitor=monitor[:358])
    gaps = pairs.x.to_numpy()[179:] - pairs.x.to_numpy()[:179]
    table = odds_ratios(pairs, pairs.case, "bap", strata=pairs.matched_set, cluster="monitor")
    assert table[FIGURES].iloc[0].tolist() == jackknifed(np.ones(179), gaps[:, None], monitor[:179])
    with pytest.warns(DataWarning, match="3 cluster"):
        odds_ratios(children, children.case, "bap", cluster="site")


@pytest.mark.parametrize("seed", range(95, 115))
def test_the_higher_of_two_penalised_maxima_is_taken(seed):
    rng = np.random.default_rng(seed)
    log_x, s, z = rng.normal(size=(3, 400))
    d = pd.DataFrame({"x": np.exp(log_x), "s": s})
    case = rng.random(400) < expit(-1 + 0.6 * d.x + 0.3 * z + 0.2 * s * d.x)
    design = interaction_terms(case.to_numpy(), d.x.to_numpy(), z[:, None], False, s, s)
    fit = fit_logistic(design, case.to_numpy())
    starts = [fit.coef * share for share in np.linspace(0, 1, 6)]
    ends = [minimize(fit.likelihood.loss, start, jac=True).fun for start in starts]
    assert fit.likelihood.loss(fit.penalised().coef)[0] == pytest.approx(min(ends))


def test_a_band_or_group_within_one_cluster_is_marked(children):
    monitor = children.matched_set % 12
    options = {"y": children.case, "exposure": "bap", "cluster": monitor}
    table = odds_ratios(children, score=(monitor == 0) * 1.0, **options).loc["cases"]
    assert table.note.tolist() == ["", "", *["only one cluster"] * 3]
    table = odds_ratios(children, groups=np.where(monitor == 0, "one", "rest"), **options)
    assert table.note.tolist() == ["only one cluster", ""]


@pytest.mark.parametrize("n_varying", [1, 2, 5, 20])
def test_a_slope_in_the_score_counts_the_clusters_where_it_varies(n_varying):
    rng, monitor = np.random.default_rng(0), np.arange(1000) % 20
    x, case = rng.normal(size=(1000, 1)), rng.random(1000) < 0.5
    score = rng.normal(size=1000) * (monitor < n_varying)
    row = odds_ratios(x, case, 0, score=score, cluster=monitor, log=False).iloc[-1]
    assert (row.note == "only one cluster") == np.isnan(row.p_value) == (n_varying == 1)
    assert row.n_cases == case.sum()
    sample = Sample(case, x[:, 0], np.empty((1000, 0)), None, monitor)
    assert score_effects(sample, Scores(score, score > 0))[-1].df == n_varying - 1


def test_each_band_has_the_degrees_of_freedom_of_its_own_clusters(children):
    case, monitor = children.case.to_numpy(), children.matched_set.to_numpy() % 12
    sample = Sample(case, children.x.to_numpy(), np.empty((384, 0)), None, monitor)
    effects = score_effects(sample, Scores(children.score.to_numpy(), monitor < 3))
    assert [effect.df for effect in effects] == [8, 2, 2, 11]


def test_inflation_widens_the_interaction_and_both_bands(children):
    sample = Sample(children.case.to_numpy(), children.x.to_numpy(), np.empty((384, 0)))
    scores = Scores(children.score.to_numpy(), children.score.to_numpy() > 0)
    low, high, ratio, slope = (e.se**2 for e in score_effects(sample, scores))
    # Each band takes the share of the ratio's extra variance that their covariance explains.
    shares = [((ratio + gap) / 2) ** 2 / ratio for gap in (low - high, high - low)]
    expected = [low + shares[0], high + shares[1], 2 * ratio, 2 * slope]
    assert [e.se**2 for e in score_effects(sample, scores, inflation=2)] == pytest.approx(expected)


@pytest.mark.parametrize("matched", [False, True])
def test_a_separated_band_is_marked_and_the_other_is_kept(children, matched):
    d = children.assign(score=children.matched_set % 4 == 0)
    d["bap"] = d.bap * np.where(d.score & d.case, 1e3, 1)
    strata = d.matched_set if matched else None
    table = odds_ratios(d, d.case, "bap", score="score", strata=strata).loc["cases"]
    assert table.note.tolist() == ["", "", *["separation"] * 3]
    assert table[[*FIGURES, "p_value"]].iloc[2:].isna().all(axis=None)
    low = d[~d.score]
    alone = odds_ratios(low, low.case, "bap", strata=low.matched_set if matched else None)
    # The band's own model is a plain line, so the two agree only roughly.
    ours, theirs = table.loc["low score", FIGURES], alone[FIGURES].iloc[0]
    assert ours.tolist() == pytest.approx(theirs.tolist(), rel=0.1)


def test_small_groups_and_matched_exposures_are_marked(children):
    groups = np.where(np.arange(384) > 380, "tiny", "rest")
    table = odds_ratios(children, children.case, "bap", groups=groups, adjust=MATCHED)
    assert table.note.tolist() == ["", "fewer than 5 cases or controls"]
    assert table.odds_ratio.isna().tolist() == [False, True]
    same = children.assign(bap=0.1 + children.matched_set / 7)
    assert "does not vary" in odds_ratios(same, same.case, "bap", adjust=MATCHED).note.item()


def test_a_set_with_no_case_is_named_and_counted(children):
    d = children[~((children.matched_set == 100) & children.case)]
    with pytest.warns(DataWarning, match="'100' have no case"):
        table = odds_ratios(d, d.case, "bap", adjust=MATCHED)
    assert list(table.attrs["dropped_rows"].values()) == [1]
    assert table.n_controls.item() == 178


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"y": d.severity}, "1 for a case"),
        (lambda d: {"y": d.case | True}, "both cases and controls"),
        (lambda d: {"exposure": "x"}, "no logarithm"),
        (lambda d: {"strata": d.case}, "No matched set"),
        (lambda d: {"adjust": MATCHED, "cluster": "kind"}, "span two clusters"),
        (lambda d: {"adjust": Adjustment(offset="age")}, "no offset"),
        (lambda d: {"score": d.age * 0}, "score does not vary"),
        (lambda d: {"cut": 2}, "give score="),
        (lambda d: {"groups": d.kind.where(d.kind != "mild")}, "missing for 81"),
    ],
)
def test_bad_input_is_named(children, change, message):
    with pytest.raises(SkepiError, match=message):
        odds_ratios(children, **{"y": children.case, "exposure": "bap"} | change(children))


def test_one_of_two_twin_confounders_is_kept_and_noise_is_not():
    rng = np.random.default_rng(0)
    z, noise, x = rng.normal(size=(3, 1500))
    d = pd.DataFrame({"x": x + z, "z": z, "twin": z + 0.01 * rng.normal(size=1500), "noise": noise})
    case = rng.logistic(size=1500) < 0.5 * d.x + z
    adjust = Adjustment("z + twin + ns(noise, 3)")
    table = select_confounders(d, case, "x", adjust=adjust, log=False)
    assert table.kept.tolist() in ([True, False, False], [False, True, False])
    assert table.odds_ratio[table.kept].item() == pytest.approx(np.exp(logit(case, d.x).params[0]))


def test_the_steps_run_on_the_real_asthma_study(real_data):
    people = real_data("asthma_snps")
    coder = GenotypeCoder(list(people.columns[6:])).set_output(transform="pandas")
    counts = coder.fit_transform(people)
    assert counts.isna().any(axis=None)
    cases = people.casecontrol == 1
    groups = pd.Series(DoubleKMeans(2, 2, n_init=2, random_state=0).fit_predict(counts[cases]))
    groups = groups.set_axis(people.index[cases]).reindex(people.index)
    score = PolygenicScore().fit_transform(counts)
    adjust = Adjustment("age + smoke + gender + country")
    table = odds_ratios(people, cases, "bmi", score=score, groups=groups, adjust=adjust)
    assert (table.note == "").all()
    assert set(table.attrs["dropped_rows"]) == {"missing bmi", "missing smoke"}

    # Countries with cases alone separate, which is the same as leaving them out.
    d = people[~cases | (groups == 0)].dropna(subset=["bmi", "smoke"])
    d = d[d.groupby("country").casecontrol.transform("nunique") == 2]
    dummies = pd.get_dummies(d[["gender", "country"]], drop_first=True)
    expected = logit(d.casecontrol, np.log(d.bmi), d.age, d.smoke, dummies)
    assert table[FIGURES].iloc[0].tolist() == figures(expected)
