"""The stick-breaking paper's simulation (its Tables 3 to 6), fitted in the true stick order."""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import parallel_config
from scipy import special

from benchmarks.measure import repeat, show
from skepi.exceptions import ConvergenceWarning
from skepi.multinomial import StickBreakingMultinomial
from skepi.simulate import make_severity

IQR = 1.349  # of a standard normal
LEVELS = (0, 20, 50, 80)  # % of outcomes that are missing
IMPUTED_AT = 80
N_IMPUTATIONS = 25
# The paper's RMSE, width and coverage for the exposures' slopes, at each of the levels.
ESTIMATES = {
    ("data", "signal"): {
        "partly": ((0.35, 0.87, 95), (0.38, 0.92, 94), (0.43, 1.02, 94), (0.51, 1.20, 93)),
        "fully": ((0.35, 0.87, 95), (0.38, 0.93, 94), (0.45, 1.08, 93), (0.59, 1.41, 91)),
        "complete": ((0.35, 0.87, 95), (0.39, 0.96, 95), (0.46, 1.16, 95), (0.63, 1.62, 96)),
    },
    ("data", "null"): {
        "partly": ((0.34, 0.83, 95), (0.38, 0.90, 95), (0.44, 1.07, 94), (0.53, 1.35, 95)),
        "fully": ((0.34, 0.83, 95), (0.38, 0.91, 95), (0.45, 1.11, 94), (0.56, 1.49, 94)),
        "complete": ((0.34, 0.83, 95), (0.38, 0.93, 95), (0.47, 1.16, 95), (0.62, 1.68, 96)),
    },
    ("equal", "signal"): {
        "partly": ((0.15, 0.40, 94), (0.16, 0.42, 94), (0.18, 0.47, 93), (0.21, 0.55, 93)),
        "fully": ((0.15, 0.40, 94), (0.16, 0.43, 94), (0.20, 0.52, 93), (0.30, 0.74, 90)),
        "complete": ((0.15, 0.40, 94), (0.17, 0.45, 95), (0.21, 0.56, 95), (0.32, 0.86, 95)),
    },
    ("equal", "null"): {
        "partly": ((0.10, 0.26, 95), (0.11, 0.28, 94), (0.12, 0.33, 94), (0.16, 0.41, 92)),
        "fully": ((0.10, 0.26, 95), (0.11, 0.29, 94), (0.13, 0.35, 93), (0.20, 0.52, 92)),
        "complete": ((0.10, 0.26, 95), (0.11, 0.29, 95), (0.14, 0.37, 95), (0.22, 0.59, 95)),
    },
}
# The paper's precision and recall in %, for the classes in stick order.
IMPUTATIONS = {
    ("data", "signal", "partly"): ((92, 69, 54, 43, 31, 31), (92, 69, 53, 43, 31, 31)),
    ("data", "signal", "fully"): ((85, 47, 30, 21, 13, 13), (85, 47, 30, 21, 13, 13)),
    ("data", "null", "partly"): ((88, 50, 28, 13, 7, 6), (88, 49, 28, 13, 7, 7)),
    ("data", "null", "fully"): ((77, 16, 5, 1, 1, 1), (76, 16, 5, 2, 1, 1)),
    ("equal", "signal", "partly"): ((71, 67, 63, 63, 59, 62), (71, 68, 63, 63, 58, 61)),
    ("equal", "signal", "fully"): ((55, 50, 44, 44, 38, 42), (56, 50, 45, 43, 38, 41)),
    ("equal", "null", "partly"): ((28, 31, 35, 36, 27, 35), (29, 31, 35, 36, 27, 34)),
    ("equal", "null", "fully"): ((14, 16, 19, 19, 14, 18), (14, 16, 19, 19, 13, 18)),
}


def columns(cases):
    return cases.frame[cases.exposures + cases.confounders]


def fit(cases, seed, n_draws):
    """The paper's prior is N(0, 1) per unit, and the model's is per interquartile range of an
    exposure. So every column goes in as an exposure, under a prior that is wider by that range.
    """
    model = StickBreakingMultinomial(
        classes=cases.classes,
        stick_order=cases.stick_order,
        prior_scale=IQR,
        intercept_scale=1,
        n_chains=1,
        n_warmup=100,
        n_draws=n_draws,
        random_state=seed,
    )
    return model.fit(columns(cases), cases.frame.outcome)


def estimates(model, cases):
    """Coverage is of all slopes. The rest are of the exposures' slopes, as in the paper."""
    errors = (model.posterior_["coef"][0] - cases.coef)[:, :, 1:]
    # Of n independent draws, the default quantiles enclose (n - 1) / (n + 1) of 95%, and these 95%.
    lower, upper = np.quantile(errors, [0.025, 0.975], axis=0, method="weibull")
    table = model.summary()
    covered = (table.lower <= cases.coef.ravel()) & (cases.coef.ravel() <= table.upper)
    own = np.s_[..., : len(cases.exposures)]
    return {
        "coverage": 100 * np.mean((lower <= 0) & (upper >= 0)),
        "summary's": 100 * covered.drop("intercept", level="term").mean(),
        "width": np.mean((upper - lower)[own]),
        "bias": errors[own].mean(),
        "RMSE": np.sqrt(np.mean(errors[own].mean(axis=0) ** 2)),
        "over draws": np.sqrt(np.mean(errors[own] ** 2)),
    }


def imputations(model, cases):
    """Each class's precision and recall among the hidden rows, averaged over the draws."""
    hidden = (cases.frame.outcome != cases.labels).to_numpy()
    draws = model.impute(columns(cases)[hidden], cases.frame.outcome[hidden], n_draws=N_IMPUTATIONS)
    figures = {}
    for name in cases.stick_order:
        chosen, true = draws == name, cases.labels[hidden] == name
        hits, n_chosen = (chosen & true).sum(axis=1), chosen.sum(axis=1)
        figures[f"precision {name}"] = np.mean(hits[n_chosen > 0] / n_chosen[n_chosen > 0])
        figures[f"recall {name}"] = hits.mean() / true.sum()
    return figures


def with_squares(figures):
    return figures | {f"{name} squared": value**2 for name, value in figures.items()}


def trial(rng, simulate, levels, n_draws):
    """Both kinds of missingness hide the same rows of one data set, so share complete cases."""
    (seed, chain_seed), found = rng.integers(2**31, size=2), {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The chains have not converged", ConvergenceWarning)
        for level in levels:
            for kind in ("partly", "fully") if level else ("complete",):
                cases = simulate(missing=level / 100, partly=kind == "partly", random_state=seed)
                model = fit(cases, chain_seed, n_draws)
                found[level, kind] = estimates(model, cases)
                if level == IMPUTED_AT:
                    found[level, kind] |= imputations(model, cases)
                if kind == "partly":
                    found[level, "complete"] = estimates(model.complete_cases(), cases)
    return with_squares(
        {f"{level} {kind} {k}": x for (level, kind), row in found.items() for k, x in row.items()}
    )


def known_recall(rng, simulate, kind):
    """The expected recall of imputations from the true coefficients, which needs no fit."""
    cases = simulate(missing=IMPUTED_AT / 100, partly=kind == "partly", random_state=rng)
    hidden = (cases.frame.outcome != cases.labels).to_numpy()
    shares = special.expit(
        cases.coef[:, 0] + columns(cases).to_numpy()[hidden] @ cases.coef[:, 1:].T
    )
    ones = np.ones((len(shares), 1))
    chances = np.hstack([shares, ones]) * np.hstack([ones, 1 - shares]).cumprod(axis=1)
    codes, labels = pd.factorize(cases.frame.outcome[hidden])
    chances *= np.array([np.isin(cases.stick_order, label.split("|")) for label in labels])[codes]
    chances /= chances.sum(axis=1, keepdims=True)
    true = cases.labels[hidden]
    return {name: chances[true == name, k].mean() for k, name in enumerate(cases.stick_order)}


def standard_error(means, name, n_runs):
    return np.sqrt(max(means[f"{name} squared"] - means[name] ** 2, 0) / (n_runs - 1))


def estimate_rows(means, paper, levels, n_runs):
    rows = {}
    for level in levels:
        for kind in paper if level else ("complete",):
            rmse, width, coverage = paper[kind][LEVELS.index(level)]
            published = {"coverage": coverage, "width": width, "over draws": rmse}
            row = rows[f"{level}% {kind}"] = {}
            for name in ("coverage", "summary's", "width", "bias", "RMSE", "over draws"):
                row[name] = means[f"{level} {kind} {name}"]
                row[f"{name[:3]}. s.e."] = standard_error(means, f"{level} {kind} {name}", n_runs)
                if name in published:
                    row[f"{name[:3]}. paper"] = published[name]
    return rows


def imputation_rows(means, kind, paper, known, n_runs):
    rows = {}
    for figure, published in zip(("precision", "recall"), paper, strict=True):
        keys = {name: f"{IMPUTED_AT} {kind} {figure} {name}" for name in known.index}
        rows[figure] = {name: means[key] for name, key in keys.items()}
        rows[f"{figure} s.e."] = {n: standard_error(means, key, n_runs) for n, key in keys.items()}
        rows[f"{figure}, paper"] = dict(zip(keys, np.divide(published, 100), strict=True))
    return rows | {"recall, coefficients known": known}


def main(runs, known_runs, rows, draws, missing):
    for (probabilities, effects), paper in ESTIMATES.items():
        title = f"{probabilities} probabilities, {effects}"
        simulate = partial(
            make_severity, rows, probabilities=probabilities, signal=effects == "signal"
        )
        means = repeat(trial, runs, simulate=simulate, levels=missing, n_draws=draws)
        show(f"Slopes: {title}", estimate_rows(means, paper, missing, runs))
        for kind in ("partly", "fully") if IMPUTED_AT in missing else ():
            known = repeat(known_recall, known_runs, simulate=simulate, kind=kind)
            show(
                f"Imputations: {title}, {IMPUTED_AT}% {kind} missing",
                imputation_rows(
                    means, kind, IMPUTATIONS[probabilities, effects, kind], known, runs
                ),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30, help="data sets; the paper has 500")
    parser.add_argument("--known-runs", type=int, default=300, help="those that need no fit")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--draws", type=int, default=250)
    parser.add_argument("--missing", type=int, nargs="+", choices=LEVELS, default=[0, 50, 80])
    with parallel_config("loky", inner_max_num_threads=1):
        main(**vars(parser.parse_args()))
