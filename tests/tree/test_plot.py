"""The tree's picture and the forest plot, read back from what was drawn."""

import subprocess
import sys
from itertools import combinations, product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from skepi import Adjustment, DayTypeTree, SkepiError
from skepi.glm import AdjustedPoissonRegressor
from skepi.inference import ForestDisplay
from skepi.inference.groups import groups_forest
from skepi.plotting.formats import wrap
from skepi.simulate import make_day_types
from skepi.tree import DayTypeTreeDisplay

ADJUST = Adjustment.case_crossover(temperature="temperature")


@pytest.fixture(scope="module")
def days():
    effects = [({"o3": 4}, 1.15), ({"o3": [1, 2, 3], "no2": 4}, 0.9)]
    return make_day_types(n_pollutants=12, effects=effects, random_state=0).frame


def grown(days, exposures, **params):
    return DayTypeTree(exposures, adjust=ADJUST, **params).fit(days, days.deaths)


@pytest.fixture(scope="module")
def tree(days):
    return grown(days, ["o3", "no2"], max_leaves=3)


def words(artists):
    return [artist.get_text() for artist in artists]


def filled(bars):
    return {name: [i for i, w in enumerate(bars[name], 1) if w.get_fill()] for name in bars}


def ratios(rows, index=None):
    return pd.DataFrame(rows, index, ["rate_ratio", "lower", "upper"]).assign(relative_to="mild")


def assert_legible(display, frame):
    display.figure_.draw_without_rendering()
    boxes = [(text.get_text(), text.get_window_extent()) for text in display.ax_.texts]
    corners = [(text, corner) for text, box in boxes for corner in box.corners()]
    assert [text for text, corner in corners if not frame.bbox.contains(*corner)] == []
    assert [(a, b) for (a, x), (b, y) in combinations(boxes, 2) if x.overlaps(y)] == []


def test_the_more_harmful_branch_is_bold(tree):
    width = {node: line.get_linewidth() for node, line in tree.plot().branches_.items()}
    assert width[3] > width[2]  # high ozone is harmful
    assert width[4] > width[5]  # high NO2 is protective


def test_bars_fill_the_levels_that_a_leaf_holds(tree):
    assert {leaf: filled(bars) for leaf, bars in tree.plot().wedges_.items()} == {
        0: {"o3": [1], "no2": [1]},
        3: {"o3": [4], "no2": [1, 2, 3, 4]},
        4: {"o3": [1, 2, 3], "no2": [1, 2, 3]},
        5: {"o3": [1, 2, 3], "no2": [4]},
    }


def test_a_level_that_only_the_referent_has_is_not_filled(days):
    assert filled(grown(days, "o3", max_leaves=1).plot().wedges_[1]) == {"o3": [2, 3, 4]}


def test_the_tree_states_cuts_referent_and_ratios_beside_their_leaves(tree):
    display, table, cuts = tree.plot(confidence_level=0.9), tree.summary(0.9), tree.cuts_
    o3, no2 = ([f"{cut:.1f}" for cut in cuts[name]] for name in ("o3", "no2"))
    ranges = {
        3: [f"> {o3[2]}", "any"],
        4: [f"≤ {o3[2]}", f"≤ {no2[2]}"],
        5: [f"≤ {o3[2]}", f"> {no2[2]}"],
    }

    def row_of(name):
        at = {text: text.get_position() for text in display.ax_.texts}
        ((x, y),) = (place for text, place in at.items() if text.get_text() == name)
        return words(sorted((t for t in at if at[t][1] == y and at[t][0] > x), key=at.get))

    referent = [f"≤ {o3[0]}", f"≤ {no2[0]}", f"{table.referent_days.iloc[0]}", "1 (reference)"]
    assert row_of("referent") == referent
    assert any("90% intervals" in text for text in words(display.ax_.texts))
    for row in table.itertuples():
        ratio = f"{row.rate_ratio:.3f} ({row.lower:.3f} to {row.upper:.3f})"
        assert row_of(f"leaf {row.Index}") == [*ranges[row.Index], f"{row.days:,}", ratio]


def test_a_tree_on_percentiles_says_so():
    display = family_tree("rate_ratio", "days")
    display.cuts = {"o3_percentile": [40], "no2_percentile": [20]}
    display.splits["exposure"] += "_percentile"
    shown = words(display.plot().ax_.texts)
    assert {"o3 above its", "40th percentile", "o3\n(percentile)", "> 20th"} <= set(shown)
    assert_legible(display, display.figure_)


def test_trees_whose_leaves_share_only_numbers_are_stacked():
    def leaves(cut, rows):
        conditions = [f"o3 <= {cut}", f"o3 > {cut}"]
        table = ratios(rows, pd.Index([2, 3], name="leaf"))
        return table.assign(conditions=conditions, relative_to=f"o3 <= {cut / 2}")

    a, b = leaves(33.0014, [[1.1, 1, 1.2]] * 2), leaves(48.26, [[1.3, 1.2, 1.4], [1.5, 1.4, 1.6]])
    display = ForestDisplay({"A": a, "B": b}).plot()
    assert words(display.ax_.get_yticklabels()) == [
        *("A (against o3 ≤ 16.5)", "leaf 2: o3 ≤ 33.0", "leaf 3: o3 > 33.0"),
        *("B (against o3 ≤ 24.1)", "leaf 2: o3 ≤ 48.3", "leaf 3: o3 > 48.3"),
    ]
    assert_allclose(display.points_["B"].get_xydata(), [[1.3, 4], [1.5, 5]])
    assert display.ax_.get_legend() is None


def test_each_place_has_its_own_rule_even_if_most_agree():
    rules = {"A": "t_lag1 > 30.2041", "B": "t_lag1 > 30.2041", "C": "t_lag0 > 28"}
    tables = {k: ratios([[1.1, 1, 1.2]], pd.Index([v], name="rule")) for k, v in rules.items()}
    shown = words(ForestDisplay(tables).plot().ax_.get_yticklabels())
    assert shown[::2] == [*rules]
    assert shown[1::2] == ["t above 30.2 yesterday"] * 2 + ["t above 28 today"]


def test_groups_are_drawn_in_headed_blocks():
    rules = pd.Index(["t_percentile_lag1 > 98", "wet"], name="rule")
    pooled = ratios([[1.1, 1, 1.2], [1.4, 1, 1.5]], rules)
    own = pd.concat({"north": pooled.assign(rate_ratio=[1.05, 1.3])}).swaplevel()
    display = groups_forest(own, pooled, 0.95, None)
    labels = display.ax_.get_yticklabels()
    assert words(labels)[::3] == ["t above its 98th percentile yesterday", "wet"]
    assert words(labels)[1:3] == words(labels)[4:] == ["north", "All groups"]
    assert [label.get_fontweight() == "bold" for label in labels] == [True, False, False] * 2
    assert_allclose(display.points_[""].get_xydata(), [[1.05, 1], [1.1, 2], [1.3, 4], [1.4, 5]])


@pytest.mark.parametrize(("n_exposures", "n_leaves"), [(1, 1), (12, 22)])
def test_no_text_overlaps_or_leaves_the_figure(days, n_exposures, n_leaves):
    exposures = list(days.columns[4 : 4 + n_exposures])
    limits = {"alpha": 1, "min_days": 40, "max_leaves": n_leaves}
    tree = grown(days, exposures, quantiles=(0.7, 0.8, 0.9), **limits)
    display = tree.plot()
    assert len(display.wedges_) == n_leaves + 1
    assert_legible(display, display.figure_)


def test_the_tree_follows_axes_that_shrink_after_it_is_drawn(tree):
    figure, (left, right) = plt.subplots(1, 2, figsize=(16, 5))
    display, forest = tree.plot(ax=left), tree.plot_forest(ax=right)
    assert (display.ax_, forest.ax_, forest.figure_) == (left, right, figure)
    assert plt.get_fignums() == [figure.number]
    figure.set_size_inches(10, 4)
    assert_legible(display, figure)


def test_a_dollar_sign_is_not_mathematics(days):
    name = r"$\nosuch{$"  # as mathematics, it would fail to draw
    tree = grown(days.rename(columns={"o3": name}), [name], max_leaves=2)
    forest = ForestDisplay({name: ratios([[1.1, 1, 1.2]], [name])}, reference=name)
    for display in (tree.plot(), tree.plot_forest(), forest.plot()):
        display.figure_.draw_without_rendering()
        shown = words([*display.ax_.texts, *display.ax_.get_yticklabels()])
        assert any("nosuch" in text for text in shown)


def test_a_leaf_without_a_ratio_is_marked(tree):
    table = tree.summary().assign(rate_ratio=[np.nan, np.inf, 0], lower=np.nan, upper=np.nan)
    shown = words(DayTypeTreeDisplay(tree.cuts_, tree.splits_, table).plot().ax_.texts)
    assert {"not estimable", "infinity (no interval)", "0 (no interval)"} <= set(shown)


def test_the_forest_draws_the_summary(tree):
    display, table = tree.plot_forest(confidence_level=0.8, naive=True), tree.summary(0.8)
    for name, prefix in {"corrected": "", "conventional": "naive_"}.items():
        limits = np.array(display.intervals_[name].get_segments())[:, :, 0]
        assert_allclose(limits, table[[f"{prefix}lower", f"{prefix}upper"]])
        assert_allclose(display.points_[name].get_xdata(), table.rate_ratio)
    assert display.ax_.get_xscale() == "log"
    assert f"o3 ≤ {tree.cuts_['o3'][0]:.1f} and" in display.ax_.get_xlabel()
    assert words(display.ax_.get_yticklabels())[0] == f"leaf 3: o3 > {tree.cuts_['o3'][2]:.1f}"
    assert_legible(display, display.figure_)


def test_tables_side_by_side_are_matched_by_row():
    tables = {
        "tree": ratios([[1.1, 1, 1.2], [1.3, 1.2, 1.4]], ["a", "b"]),
        "_linear": ratios([[1.5, 1.4, 1.6], [1.7, 1.6, 1.8]], ["c", "a"]),
    }
    display = ForestDisplay(tables, labels={"c": "third"}).plot()
    first, second = (points.get_ydata() for points in display.points_.values())
    assert words(display.ax_.get_yticklabels()) == ["a", "b", "third"]
    assert (list(first.round()), list(second.round())) == ([0, 1], [2, 0])
    assert first[0] < second[1]
    assert words(display.ax_.get_legend().texts) == list(tables)
    assert len({points.get_marker() for points in display.points_.values()}) == 2


def test_references_that_differ_are_stated_by_row(days):
    model = AdjustedPoissonRegressor(["o3", "no2"], adjust=ADJUST).fit(days, days.deaths)
    ax = ForestDisplay.from_estimator(model, per={"o3": 10, "no2": 5}).ax_
    assert words(ax.get_yticklabels()) == [
        "o3 (against 10 units less)",
        "no2 (against 5 units less)",
    ]
    table = ratios([[1.1, 1, 1.2]])
    ax = ForestDisplay({"a": table, "b": table.assign(relative_to="cool")}).plot().ax_
    assert ax.get_xlabel().endswith("mild (a); cool (b)")


def test_the_forest_marks_what_it_cannot_place():
    nan, inf = np.nan, np.inf
    table = ratios([[1.2, 1.1, 1.3], [nan] * 3, [inf, nan, nan], [0, nan, nan], [1.1, 0.9, 1e9]])
    ax = ForestDisplay(table).plot().ax_
    assert len(ax.get_yticklabels()) == 5
    assert {"not estimable", "infinity (no interval)", "0 (no interval)"} <= set(words(ax.texts))
    arrows = {line.get_marker(): list(line.get_ydata()) for line in ax.lines}
    assert (arrows["<"], arrows[">"]) == ([3], [2, 4])
    assert ax.get_xlim()[1] < 2


def test_the_forest_draws_any_mix_of_odd_values():
    odd = [np.nan, 0, 1, 1e300, np.inf]
    for table in (ratios([[np.nan] * 3]), ratios([[1, 1, 1]]), ratios(product(odd, [0], odd))):
        display = ForestDisplay(table).plot()
        display.figure_.draw_without_rendering()
        low, high = display.ax_.get_xlim()
        assert 0 < low < 1 < high < np.inf


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (ratios([[1, 1, 1]]).drop(columns="upper"), "lacks the columns 'upper'"),
        (ratios([[1, 1, 1]]).drop(columns="relative_to"), "reference="),
        ({"Busan": ratios([[1, 1, 1]] * 2, ["a", "a"])}, "'Busan' repeats the rows 'a'"),
        (ratios([[0.1, -0.1, 0.3]]), "logarithms"),
        (ratios([["high", 1, 1]]), "numbers"),
        ([1.1, 1, 1.2], "DataFrame"),
    ],
)
def test_bad_tables_are_refused_before_a_figure_opens(tables, message):
    with pytest.raises(SkepiError, match=message):
        ForestDisplay(tables).plot()
    assert plt.get_fignums() == []


@pytest.mark.parametrize("method", ["plot", "plot_forest"])
def test_plots_need_a_fit_and_matplotlib(tree, method, monkeypatch):
    with pytest.raises(NotFittedError):
        getattr(DayTypeTree(), method)()
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="plot extra"):
        getattr(tree, method)()


def test_importing_skepi_does_not_load_matplotlib():
    code = "import sys, skepi.__main__; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_label_keeps_a_name_with_its_unit():
    label = wrap("O3 (ppb) > 25 and NO2 (ppb) <= 33", 24)
    assert label == "O3 (ppb) > 25 and\nNO2 (ppb) ≤ 33"


def family_tree(measure, size, scale=1):
    """High ozone is harmful; below it, high NO2 is protective."""
    to_measure = (lambda x: scale * x) if measure == "difference" else np.exp
    splits = pd.DataFrame({"exposure": ["o3", "no2"], "level": 1, "cut": [40, 20]}, [1, 2])
    splits[size], splits[measure] = [2000, 1688], to_measure(np.array([0.4, -0.2]))
    effects = np.array([[0.4123], [0.0123], [-0.2123]]) + np.array([0, -0.1, 0.1])
    summary = pd.DataFrame(to_measure(effects), [3, 4, 5], [measure, "lower", "upper"])
    summary[size], summary[f"referent_{size}"] = [312, 1200, 488], 1500
    return DayTypeTreeDisplay({"o3": [40], "no2": [20]}, splits, summary)


@pytest.mark.parametrize(
    ("measure", "title", "compared", "null", "effect"),
    [
        ("odds_ratio", "Odds ratios", "odds", 1, "0.809 (0.732 to 0.894)"),
        ("difference", "Differences", "mean", 0, "-0.212 (-0.312 to -0.112)"),
    ],
)
def test_the_tree_speaks_in_its_familys_terms(measure, title, compared, null, effect):
    display = family_tree(measure, "n").plot()
    shown = words(display.ax_.texts)
    assert {
        f"{title} against the referent rows, with intervals",
        f"At each split, the bold branch had the higher {compared}.",
        "n",
        "1,500",
        f"{null} (reference)",
        "rows",
        "312",
        effect,
    } <= set(shown)
    assert [text for text in shown if "day" in text] == []
    width = {node: line.get_linewidth() for node, line in display.branches_.items()}
    assert width[3] == width[4] > width[2] == width[5]


@pytest.mark.parametrize("scale", [1.1e-6, 1.1e-3, 1.1e8])
def test_the_tree_has_room_for_differences_of_any_size(scale):
    display = family_tree("difference", "n", scale)
    display.interval = "95% intervals that allow for the search"
    assert_legible(display.plot(), display.figure_)


def test_a_split_without_an_effect_has_no_bold_branch():
    display = family_tree("rate_ratio", "days")
    display.splits["rate_ratio"] = [np.nan, 1]
    assert len({line.get_linewidth() for line in display.plot().branches_.values()}) == 1


def test_the_splits_and_the_summary_must_be_of_one_family():
    display = family_tree("difference", "n")
    display.splits = family_tree("odds_ratio", "n").splits
    with pytest.raises(SkepiError, match="splits lacks the columns 'difference'"):
        display.plot()
    assert plt.get_fignums() == []


def differences(rows):
    return ratios(rows).rename(columns={"rate_ratio": "difference"})


@pytest.mark.parametrize("scale", [1e-6, 3e-5, 1e-3, 0.7, 1, 1e3, 1e6])
def test_differences_are_drawn_on_a_linear_axis_round_zero(scale):
    numbers = scale * np.array([[2.345, 1.2, 3.49], [-1.5, -4.1, 1.1], [0.01, -2, 2.02]])
    display = ForestDisplay(differences(numbers)).plot()
    ax = display.ax_
    assert (ax.get_xscale(), ax.get_xlabel()) == ("linear", "Difference relative to mild")
    assert list(ax.lines[0].get_xdata()) == [0, 0]
    assert_allclose(display.points_[""].get_xdata(), numbers[:, 0])
    assert_allclose(np.array(display.intervals_[""].get_segments())[:, :, 0], numbers[:, 1:])
    assert np.ptp(ax.get_xlim()) < 1.2 * np.ptp(numbers)
    assert_legible(display, display.figure_)
    ticks = words(ax.get_xticklabels())
    assert "0" in ticks
    read = [float(tick.replace(",", "").replace("\N{MINUS SIGN}", "-")) for tick in ticks]
    assert_allclose(read, ax.get_xticks(), atol=1e-9 * scale)


def test_odd_differences_do_not_squeeze_the_rest():
    rows = [[-2, -3, -1], [np.nan] * 3, [-np.inf, np.nan, np.nan], [-1, -2, 1e9]]
    ax = ForestDisplay(differences(rows)).plot().ax_
    arrows = {line.get_marker(): list(line.get_ydata()) for line in ax.lines}
    assert (arrows["<"], arrows[">"]) == ([2], [3])
    assert -4 < ax.get_xlim()[0] < 0 < ax.get_xlim()[1] < 1
    odd = [np.nan, 0, -1e300, np.inf]
    for rows in ([[np.nan] * 3], [[0, 0, 0]], [[0, -1, 1]], product(odd, odd, odd)):
        display = ForestDisplay(differences(rows)).plot()
        display.figure_.draw_without_rendering()
        low, high = display.ax_.get_xlim()
        assert -np.inf < low < 0 < high < np.inf


def test_differences_are_not_mixed_with_ratios():
    pair = {"weight": differences([[1, 0.5, 1.5]]), "deaths": ratios([[1.1, 1, 1.2]], [1])}
    with pytest.raises(SkepiError, match="differences in 'weight' cannot share an axis"):
        ForestDisplay(pair).plot()
    with pytest.raises(SkepiError, match="mixes rows of 'rate_ratio', 'difference'"):
        ForestDisplay(pd.concat(pair.values())).plot()
    assert plt.get_fignums() == []
