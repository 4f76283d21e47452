import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.dates import date2num
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skepi import Adjustment, ProfileRegressionDP, SkepiError
from skepi.exceptions import ConvergenceWarning
from skepi.simulate import make_profiles

ODD = r"$\pm_{10$"  # matplotlib cannot draw it as mathematics
DAYS = make_profiles(300, n_exposures=3, random_state=0).frame.rename(columns={"pm10": ODD})
DAYS.loc[5, "deaths"] = np.nan


@pytest.fixture(scope="module")
def model():
    model = ProfileRegressionDP(
        ["number", ODD, "pm25"],
        adjust=Adjustment("ns(date, 3)"),
        n_chains=2,
        n_warmup=60,
        n_draws=20,
        random_state=0,
    )
    with pytest.warns(ConvergenceWarning):
        return model.fit(DAYS[::-1], DAYS.deaths[::-1])


def test_boxes_show_the_tables_medians_and_intervals(model):
    display = model.plot(units={ODD: ODD, "pm25": "µg/m³"}, confidence_level=0.8)
    display.figure_.canvas.draw()
    assert display.axes_[3].get_ylabel() == "Mean (µg/m³)"
    tables = model.summary(0.8).rename(columns={"rate_ratio": "mean"}), model.profiles(0.8)
    for boxes, table in [(display.boxes_[0], tables[0]), (display.boxes_[3], tables[1][2::3])]:
        np.testing.assert_allclose([m.get_ydata()[0] for m in boxes["medians"]], table["mean"])
        ends = [cap.get_ydata()[0] for cap in boxes["caps"]]
        np.testing.assert_allclose(ends, table[["lower", "upper"]].to_numpy().ravel())
    fills = [box.get_facecolor() for box in display.boxes_[0]["boxes"]]
    assert fills[0] != fills[2]
    with pytest.raises(SkepiError, match="units names 'o3'"):
        model.plot(units={"o3": "ppb"})


def test_one_unit_serves_for_all_and_a_logged_mean_is_called_geometric(model):
    with pytest.warns(ConvergenceWarning):
        logged = clone(model).set_params(log=["pm25"]).fit(DAYS, DAYS.deaths)
    labels = [panel.get_ylabel() for panel in logged.plot(units="ppb").axes_[2:]]
    assert labels == ["Mean (ppb)", "Geometric mean (ppb)"]


def test_membership_is_drawn_by_date_with_gaps(model):
    image = model.plot_membership().image_
    np.testing.assert_allclose(image.get_array().filled(np.nan)[::40].T, model.membership_[::-1])
    assert image.get_extent()[0] == date2num(DAYS.date[0]) - 0.5


def test_coefficients_and_traces_show_the_draws(model):
    display, coef = model.plot_coefficients(), model.posterior_["confounder_coef"]
    np.testing.assert_allclose(display.points_.get_xdata(), np.median(coef, axis=(0, 1)))
    assert display.ax_.get_yticklabels()[2].get_text() == "ns(date, 3)[2]"
    slowest = model.diagnostics().ess_bulk["confounder_coef"].argmin()
    panel = model.plot_traces().axes_[3]
    assert f"ns(date, 3)[{slowest}]" in panel.get_title("left")
    np.testing.assert_array_equal([line.get_ydata() for line in panel.lines], coef[:, :, slowest])


@pytest.mark.parametrize("name", ["plot", "plot_membership", "plot_coefficients", "plot_traces"])
def test_plots_take_an_axes_and_need_a_fit(model, name):
    figure, axes = plt.subplots(1, 2)
    assert getattr(model, name)(ax=axes[1]).ax_ is axes[1]
    assert plt.get_fignums() == [figure.number]
    assert all(ax.get_position().x0 > 0.5 for ax in figure.axes[1:])
    with pytest.raises(NotFittedError):
        getattr(clone(model), name)()


def test_without_counts_dates_or_confounders(model):
    bare = clone(model).set_params(adjust=None)
    with pytest.warns(ConvergenceWarning):
        bare.fit(DAYS.drop(columns="date"))
    assert (len(bare.plot().axes_), len(bare.plot_traces().axes_)) == (3, 2)
    assert bare.plot_membership().ax_.get_xlabel() == "Row"
    with pytest.warns(ConvergenceWarning):
        bare.fit(DAYS, DAYS.deaths)
    assert len(bare.plot_traces().axes_) == len(bare.summary()) + 3
    with pytest.raises(SkepiError, match="no confounders"):
        bare.plot_coefficients()
