import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from skepi import LogicHeatRegressor, SkepiError
from skepi.logic import (
    HeatCalendarDisplay,
    LagTableDisplay,
    LogicTreeDisplay,
    Rule,
    ScoreBySizeDisplay,
)
from skepi.preprocessing import Lags
from skepi.simulate import make_heat_days


@pytest.fixture(scope="module")
def days():
    city = make_heat_days(4, metric="tmax", quantile=0.95, rate_ratio=1.4, random_state=0)
    return Lags("tmax").fit_transform(city.frame)


@pytest.fixture(scope="module")
def model(days):
    return LogicHeatRegressor("tmax", date="date", months=range(5, 10)).fit(days, days.visits)


def texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.mark.parametrize("method", ["plot", "plot_lags", "plot_calendar", "plot_path"])
def test_plots_need_a_fit_and_take_axes(model, method):
    with pytest.raises(NotFittedError):
        getattr(LogicHeatRegressor(), method)()
    figure, ax = plt.subplots()
    display = getattr(model, method)(ax=ax)
    assert (display.ax_, display.figure_, len(plt.get_fignums())) == (ax, figure, 1)


def test_the_tree_shows_its_rule_without_overlap():
    display = LogicTreeDisplay("a > 30 and (not `b $^$` or c and a_long_name_lag10 <= 2.5)").plot()
    assert sorted(texts(display.gates_)) == ["AND", "AND", "OR"]
    leaves = ["a above 30", "a_long_name at or below 2.5, 10 days ago", "c", r"not `b \$^\$`"]
    assert sorted(texts(display.leaves_)) == leaves
    display.figure_.canvas.draw()
    boxes = [text.get_bbox_patch().get_window_extent() for text in display.ax_.texts]
    for box in boxes:
        assert box.count_overlaps(boxes) == 1
        assert display.figure_.bbox.count_contains(box.corners()) == 4


@pytest.mark.parametrize(("unit", "scale", "zero"), [("°C", 1, 0), ("°F", 1.8, 32)])
def test_a_learned_rule_is_stated_in_its_unit(days, unit, scale, zero):
    days = days.assign(**days.filter(like="tmax") * scale + zero)
    cut = 33.0014 * scale + zero
    rule = f"tmax_lag0 > {cut} and tmax_lag2 > {cut}"
    model = LogicHeatRegressor(rule=rule, date="date", months=range(5, 10)).fit(days, days.visits)
    hot = f"tmax above {cut:.1f} {unit}"
    assert texts(model.plot().leaves_) == [f"{hot} today", f"{hot} 2 days ago"]
    assert texts(model.plot_lags().ax_.get_yticklabels()) == [hot]
    assert texts(model.plot_forest().ax_.get_yticklabels()) == [f"{hot} today and 2 days ago"]
    assert model.plot_calendar().ax_.get_title("left") == f"Heat day: {hot} today and 2 days ago"


def test_the_lag_table(model):
    assert model.plot_lags().table_.to_numpy().tolist() == [["Y", "Y", "", ""]]
    rule = Rule("a > 30 and c <= 30 and y > 20 or b > 30")
    display = LagTableDisplay(rule, {"day": [*"abc"], "$^$": [*"xyz"]}).plot()
    display.figure_.canvas.draw()
    rows = ["day above 30", r"and \$^\$ above 20", "or day above 30"]
    assert texts(display.ax_.get_yticklabels()) == rows
    assert "".join(texts(display.ax_.texts)).replace(" ", "") == "Y·N·Y··Y·"


def test_the_calendar_marks_the_model_s_days(model, days):
    marked = [
        pd.Timestamp(round(bar.get_center()[1]), 5, 1) + pd.Timedelta(days=bar.get_x())
        for bar in model.plot_calendar().heat_days_
    ]
    hot = days.date[(model.is_heat_day(days) == 1) & days.date.dt.month.between(5, 9)]
    assert marked == hot.tolist()


def test_a_southern_summer_is_one_row():
    dates = pd.date_range("1999-12-01", "2000-02-28")
    display = HeatCalendarDisplay(dates, dates.day == 1).plot()
    assert texts(display.ax_.get_yticklabels()) == ["1999/00"]
    assert [bar.get_x() for bar in display.heat_days_] == [0, 31, 62]
    assert texts(display.ax_.texts) == ["3"]


def test_score_by_size(model):
    display = model.plot_path()
    assert display.chosen == 2
    for name in ("score", "held_out_score"):
        np.testing.assert_array_equal(display.lines_[name].get_ydata(), model.path_[name])


def test_what_cannot_be_drawn_is_named(days):
    given = LogicHeatRegressor(rule="tmax_lag0 > 33").fit(days.drop(columns="date"), days.visits)
    with pytest.raises(SkepiError, match="needs dates"):
        given.plot_calendar()
    with pytest.raises(SkepiError, match="rule was given"):
        given.plot_path()
    with pytest.raises(SkepiError, match="always True"):
        LogicTreeDisplay("a or not a").plot()


def test_a_path_may_count_rows_for_days(model):
    display = ScoreBySizeDisplay(model.path_.rename(columns={"days": "n"})).plot()
    assert list(display.lines_["score"].get_ydata()) == list(model.path_.score)
