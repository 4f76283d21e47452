"""Run the Python blocks of the README and of each page of the docs, and follow their links."""

import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pooch
import pytest
import sklearn

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Each fenced block, with the number of lines above it."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [(text.count("\n", 0, block.start(1)), block[1]) for block in found]


@pytest.fixture
def run(request, tmp_path, monkeypatch):
    """Run a page in an empty folder, with the real data cached and no way to download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKEPI_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr(pooch, "retrieve", lambda url, *_, **__: pytest.fail(f"Downloads {url}"))
    plt.switch_backend("agg")

    def run(page):
        code, namespace = blocks(page, "python"), {"__name__": "__main__"}
        if any("skepi.datasets" in block for _, block in code):
            shutil.copytree(request.getfixturevalue("shared") / "data" / "upstream", "cache")
        with sklearn.config_context():
            for above, block in code:
                exec(compile("\n" * above + block, page, "exec"), namespace)

    yield run
    plt.close("all")


def test_the_readme_example_prints_what_it_shows(run, tmp_path, capsys):
    run(README)
    assert blocks(README, "text")[0][1] in capsys.readouterr().out
    assert (tmp_path / "seoul_tree.png").is_file()


@pytest.mark.parametrize(
    "page", [page for page in PAGES[1:] if blocks(page, "python")], ids=lambda page: page.name
)
def test_examples_run(run, page):
    run(page)


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]*)?\)", page.read_text(encoding="utf-8"))
    ]
    assert [link for link in links if not link.exists()] == []
    assert set(PAGES[1:]) <= {link.resolve() for link in links}
