"""``python -m skepi``."""

import re
import runpy
import sys

import matplotlib.pyplot as plt
import pytest

from skepi import __main__ as tour


def test_the_tour_prints_tables_and_names_the_figures_it_saves(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["skepi"])
    runpy.run_path(tour.__file__, run_name="__main__")
    printed = capsys.readouterr().out
    assert "rate_ratio" in printed
    assert "`-- o3 >" in printed
    assert re.search(r"atmin_lag0 > \S+ and atmin_lag1 > \S+ +\d+ +1\.1", printed)
    assert re.search(r"\n2 +98 +1\.162 +1\.1[5-7]\d ", printed)  # the smallest cluster, as planted
    planted, lower, upper = re.search(
        r"\nasymptomatic +(\S+) +\S+ +(\S+) +(\S+)\n", printed
    ).groups()
    assert float(lower) < float(planted) < float(upper) < 0
    assert (tmp_path / "skepi-tour" / "severity_odds_ratios.png").is_file()
    files = list((tmp_path / "skepi-tour").iterdir())
    assert {"day_type_tree", "mixtures_forest", "cities_forest", "heat_calendar", "profiles"} <= {
        file.stem for file in files
    }
    for file in files:
        assert f"Saved {file.relative_to(tmp_path)}" in printed
        assert plt.imread(file)[..., :3].std() > 0.02
    assert plt.get_fignums() == []


def test_double_k_means_finds_the_planted_children(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tour, "STOPS", [tour.double_k_means])
    tour.main([str(tmp_path)])
    assert re.findall(r"\n(\d+) children", capsys.readouterr().out) == ["170", "130", "84"]
    assert (tmp_path / "genotype_blocks.png").is_file()


def test_an_argument_chooses_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tour, "STOPS", [tour.poisson_regression])
    tour.main([str(tmp_path / "new" / "figures")])
    assert (tmp_path / "new" / "figures" / "poisson_forest.png").is_file()


def test_a_folder_that_cannot_be_made_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tour, "STOPS", [])
    (tmp_path / "taken").touch()
    with pytest.raises(SystemExit, match="2"):
        tour.main([str(tmp_path / "taken")])
    assert f"cannot save the figures in {tmp_path / 'taken'}" in capsys.readouterr().err


def test_without_matplotlib_it_says_how_to_get_the_figures(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    tour.main([str(tmp_path / "figures")])
    printed = capsys.readouterr().out
    assert "`-- o3 >" in printed
    assert 'pip install ".[plot]"' in printed
    assert not (tmp_path / "figures").exists()
