"""The figures of curves, lags and pools draw the numbers of their tables."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skepi import Adjustment, LogicHeatRegressor, SkepiError
from skepi.glm import AdjustedLinearRegressor, AdjustedLogisticRegressor, AdjustedPoissonRegressor
from skepi.inference import ExposureResponseDisplay, LagContourDisplay, LagResponseDisplay
from skepi.pooling import TwoStage
from skepi.preprocessing import Lags

TERM = "distributed_lag(temp, 6, quantiles=[0.5], lag_knots=1)"
SEASON = Adjustment("ns(date, 6)")
PLACES = ["Pooled", "a $\\x$", "c", "d"]
KINDS = {
    "rate_ratio": AdjustedPoissonRegressor,
    "odds_ratio": AdjustedLogisticRegressor,
    "difference": AdjustedLinearRegressor,
}


@pytest.fixture(scope="module")
def days():
    rng, frames = np.random.default_rng(0), []
    for shift, place in enumerate(PLACES):
        temp, no2 = rng.normal(12 + shift, 5, 900), rng.gamma(9, 3, 900)
        risk = np.convolve((temp - 13 - shift) ** 2, [6e-4, 4e-4, 2e-4])[:900]
        y = rng.poisson(60 * np.exp(risk + 0.001 * shift * no2))
        dates = pd.date_range("2001", periods=900)
        frames += [pd.DataFrame({"place": place, "date": dates, "temp": temp, "no2": no2, "y": y})]
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(scope="module", params=KINDS)
def fitted(request, days):
    own = days[days.place == "c"]
    y = own.y > own.y.median() if request.param == "odds_ratio" else own.y
    return request.param, KINDS[request.param]([TERM, "no2"], adjust=SEASON).fit(own, y)


@pytest.fixture(scope="module")
def pooled(days):
    model = AdjustedPoissonRegressor([TERM, "no2"], adjust=SEASON)
    return TwoStage(model, by="place").fit(days, days.y)


def check_curve(display, name, table, measure="rate_ratio"):
    assert_allclose(display.lines_[name].get_xydata(), np.c_[table.index, table[measure]])
    edges = pd.DataFrame(display.bands_[name].get_paths()[0].vertices).groupby(0)[1]
    assert_allclose(edges.agg(["min", "max"]), table[["lower", "upper"]])
    ax = display.lines_[name].axes
    assert ax.get_yscale() == ("linear" if measure == "difference" else "log")
    assert table[measure].between(*ax.get_ylim()).all()


def check_rows(forest, name, numbers):
    numbers = np.asarray(numbers, dtype=float)
    assert_allclose(forest.points_[name].get_xdata(), numbers[:, 0])
    assert_allclose(np.array(forest.intervals_[name].get_segments())[..., 0], numbers[:, 1:])


@pytest.mark.parametrize("options", [{}, {"reference": 10, "confidence_level": 0.8}])
def test_exposure_response(fitted, options):
    measure, model = fitted
    display, table = model.plot_exposure_response(**options), model.exposure_response(**options)
    check_curve(display, "", table, measure)
    marked = display.references_[""].get_xydata()
    assert_allclose(marked, [[table.reference.iloc[0], measure != "difference"]])
    assert display.ax_.get_ylabel().endswith(f"relative to {table.relative_to.iloc[0]}")
    assert display.ax_.get_title("right") == f"{80 if options else 95}% intervals"


def test_the_histogram_is_of_the_data(fitted, days):
    display, temp = fitted[1].plot_exposure_response(), days.temp[days.place == "c"]
    heights, edges, _ = display.histograms_[""].get_data()
    assert_allclose(display.ax_.get_xlim(), [temp.min(), temp.max()])
    assert_allclose(heights / heights.sum(), np.histogram(temp, edges)[0] / len(temp), atol=0.003)


def test_lag_response(fitted):
    measure, model = fitted
    display, table = model.plot_lag_response([25, 2], 12), model.lag_response([25, 2], 12)
    assert [ax.get_title("left") for ax in display.axes_] == ["temp = 25", "temp = 2"]
    for value in (25, 2):
        check_curve(display, value, table.xs(value), measure)


def test_contours_hold_the_table_and_are_centred_on_no_effect(fitted):
    measure, model = fitted
    contours = model.plot_lag_contour(reference=12).contours_
    levels = contours.levels if measure == "difference" else np.log(contours.levels)
    assert_allclose(levels, -levels[::-1])
    colors = contours.get_facecolor()
    assert colors[len(colors) // 2].min() > 0.95
    assert colors[0, 2] > colors[0, 0]
    assert colors[-1, 0] > colors[-1, 2]
    table = model.lag_response(model.exposure_response().index, 12)[measure]
    assert_allclose([contours.zmin, contours.zmax], [table.min(), table.max()])
    assert contours.levels[0] <= table.min() < table.max() <= contours.levels[-1]
    for lag, line in zip(range(7), table.unstack(0).to_numpy(), strict=True):
        for level, path in zip(contours.levels[:-1], contours.get_paths(), strict=True):
            x = path.vertices[np.isclose(path.vertices[:, 1], lag), 0]
            assert (np.interp(x, table.index.unique(0), line) >= level - 1e-9).all()


def test_the_colour_bar_states_its_levels(fitted):
    bar = fitted[1].plot_lag_contour().colorbar_
    stated = np.array([float(label.get_text()) for label in bar.ax.get_yticklabels()])
    assert_allclose(stated, bar.get_ticks(), atol=np.diff(bar.get_ticks()).min() / 20)


def test_a_regressions_forest_takes_curves(fitted):
    measure, model = fitted
    display, table = model.plot_forest(per=10), model.summary(per=10)
    assert len(table) == 3
    check_rows(display, "", table[[measure, "lower", "upper"]])


def test_pooled_curves(pooled):
    check_curve(pooled.plot_exposure_response(), "", pooled.exposure_response())
    for group in (None, "c"):
        table = pooled.lag_response(25, group=group).xs(25)
        check_curve(pooled.plot_lag_response(25, group=group), 25, table)


@pytest.mark.parametrize(("groups", "drawn"), [(True, PLACES), (["d", "c"], "dc"), ("c", "c")])
def test_each_groups_curve(pooled, groups, drawn):
    display = pooled.plot_exposure_response(groups=groups)
    assert [*display.lines_] == [*drawn]
    for group in drawn:
        check_curve(display, group, pooled.exposure_response(group=group))
    display.figure_.canvas.draw()


def test_pooled_forest(pooled):
    display = pooled.plot_forest(per=10, confidence_level=0.9)
    summary, groups = pooled.summary(0.9, per=10), pooled.group_ratios(0.9, per=10)
    assert [*display.forests_] == [*summary.index]
    for row, forest in display.forests_.items():
        own, pool = groups.loc[row], summary.loc[row]
        check_rows(forest, "own", own[["rate_ratio", "lower", "upper"]])
        check_rows(forest, "shrunken", own[["shrunken", "shrunken_lower", "shrunken_upper"]])
        ends = [["lower", "upper"], ["prediction_lower", "prediction_upper"]]
        check_rows(forest, "pooled", [pool[["rate_ratio", *limits]] for limits in ends])
        labels = [label.get_text().replace("\\$", "$") for label in forest.ax_.get_yticklabels()]
        assert labels == [*PLACES, "Pooled", "Prediction interval"]
        reference = "10 units less" if row == "no2" else "point of least risk"
        assert forest.ax_.get_xlabel().endswith(reference)
    display.figure_.canvas.draw()


def test_two_groups_and_a_heat_rule(days):
    two = Lags("temp", by="place").fit_transform(days[days.place >= "c"])
    rule = LogicHeatRegressor("temp", rule="lag0 or lag1", quantiles=[0.95], adjust=SEASON)
    model = TwoStage(rule, by="place").fit(two, two.y)
    (forest,) = model.plot_forest().forests_.values()
    check_rows(forest, "own", model.group_ratios()[["rate_ratio", "lower", "upper"]])
    assert [label.get_text() for label in forest.ax_.get_yticklabels()] == ["c", "d", "Pooled"]


def test_names_stay_text(days):
    own = days[days.place == "c"].rename(columns={"temp": "$\\x$"})
    model = AdjustedPoissonRegressor("distributed_lag(`$\\x$`, 3)", adjust=SEASON).fit(own, own.y)
    assert model.plot_exposure_response().ax_.get_xlabel() == "\\$\\x\\$"
    for plot in (model.plot_exposure_response, model.plot_lag_response, model.plot_lag_contour):
        plot().figure_.canvas.draw()


def test_the_users_axes(fitted):
    figure, axes = plt.subplots(2, 2)
    assert fitted[1].plot_lag_contour(ax=axes[0, 0]).ax_ is axes[0, 0]
    assert fitted[1].plot_exposure_response(ax=axes[0, 1]).ax_.get_ylabel()
    assert [*fitted[1].plot_lag_response(ax=axes[1]).axes_] == [*axes[1]]
    assert plt.get_fignums() == [figure.number]


def test_what_cannot_be_drawn(pooled):
    curve = pooled.exposure_response()
    for display, message in [
        (ExposureResponseDisplay(dict.fromkeys(range(61), curve)), "1 to 60 curves"),
        (ExposureResponseDisplay(curve.assign(rate_ratio=np.nan)), "could not be estimated"),
        (LagResponseDisplay(curve), "indexed by exposure and lag"),
        (LagContourDisplay(pooled.lag_response(25)), "two or more values"),
    ]:
        with pytest.raises(SkepiError, match=message):
            display.plot()
    assert not plt.get_fignums()
