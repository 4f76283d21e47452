import numpy as np
import pytest

from skepi.families import Poisson
from skepi.solver.candidates import best_candidate
from skepi.solver.fit import fit_glm


def problem(seed, mean, effect):
    """Threshold candidates on some rows, and copies, complements and redundant ones."""
    rng = np.random.default_rng(seed)
    n = rng.integers(60, 300)
    design = rng.normal(size=(n, rng.integers(5)))
    strata = rng.integers(rng.choice([1, 10, n // 4]), size=n)
    exposures = rng.normal(size=(n, 3)) + rng.choice([0, 1]) * design.sum(axis=1, keepdims=True)
    above = np.hstack([exposures > cut for cut in np.quantile(exposures, [0.4, 0.8, 0.95], axis=0)])
    rows = np.flatnonzero(rng.random(n) < rng.choice([0.5, 1]))
    offset = rng.normal(0, 0.2, n)
    eta = offset + 0.1 * design.sum(axis=1) + above @ rng.normal(0, effect / 3, 9)
    y = rng.poisson(mean * np.exp(eta)).astype(float)
    candidates = np.column_stack([above, above[:, 0], ~above[:, 1], strata == 0, strata < 0])
    return Poisson.of(y, strata, offset), design, rows, candidates[rows].astype(float)


def extended(design, rows, values):
    wider = np.column_stack([design, np.zeros(len(design))])
    wider[rows, -1] = values
    return wider


def refitted_z(counts, design, dispersion):
    fit, last = fit_glm(counts, design), np.eye(design.shape[1])[-1:]
    if not (fit.basis.estimable(last) and fit.bounded(last)):
        return 0.0
    direction = fit.directions(last)[:, 0]
    variance = direction @ fit.information.solve(direction) * (dispersion or fit.dispersion)
    return fit.coef[-1] / np.sqrt(variance)


def check_chain(seed, mean, effect, dispersion):
    counts, design, rows, candidates = problem(seed, mean, effect)
    base = fit_glm(counts, design)
    for _ in range(3):
        designs = [extended(design, rows, values) for values in candidates.T]
        z = np.array([refitted_z(counts, wider, dispersion) for wider in designs])
        best = best_candidate(base, rows, candidates, least_z=0.1, dispersion=dispersion)
        if not (np.abs(z) > 0.1).any():
            assert best is None
            return
        assert best.candidate == np.argmax(np.abs(z) > np.nanmax(np.abs(z)) * (1 - 1e-7))
        assert best.z == pytest.approx(z[best.candidate], rel=1e-6, abs=1e-5)
        base, design = best.solution, designs[best.candidate]
        refit = fit_glm(counts, design)
        assert best.coef == pytest.approx(refit.coef[-1], rel=1e-6)
        assert base.df_residual == refit.df_residual


@pytest.mark.parametrize("dispersion", [None, 1.5])
@pytest.mark.parametrize("effect", [0, 0.1, 3])
@pytest.mark.parametrize("mean", [0.3, 5, 100, 1e6])
def test_a_chain_of_choices_equals_full_refits(mean, effect, dispersion):
    for seed in range(4):
        check_chain(seed, mean, effect, dispersion)


def test_the_winner_must_exceed_least_z():
    counts, design, rows, candidates = problem(0, 100, 0.1)
    base = fit_glm(counts, design)
    best = best_candidate(base, rows, candidates)
    assert best_candidate(base, rows, candidates, least_z=0.999 * abs(best.z)).z == best.z
    assert best_candidate(base, rows, candidates, least_z=1.001 * abs(best.z)) is None


@pytest.mark.parametrize("mean", [0.3, 100, 1e6])
def test_a_candidate_already_in_the_fit_never_wins(mean):
    for seed in range(20):
        counts, design, rows, candidates = problem(seed, mean, 0.3)
        best = best_candidate(fit_glm(counts, design), rows, candidates)
        assert best_candidate(best.solution, rows, candidates[:, [best.candidate]]) is None


def test_no_candidates_rows_or_degrees_of_freedom_give_no_winner():
    counts, design, rows, candidates = problem(0, 100, 0.1)
    base = fit_glm(counts, design)
    assert best_candidate(base, rows, candidates[:, :0]) is None
    assert best_candidate(base, rows[:0], candidates[:0]) is None
    pair = fit_glm(Poisson.of(np.array([3.0, 9.0])), np.empty((2, 0)))
    assert best_candidate(pair, np.arange(2), np.eye(2)) is None
    assert best_candidate(pair, np.arange(2), np.eye(2), dispersion=1.0).z == pytest.approx(
        np.log(3 / 9) / np.sqrt(1 / 3 + 1 / 9)
    )
