"""Each part of the package imports only from the layers above it."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1] / "skepi"
METHODS = {"glm", "tree", "logic", "profile", "multinomial", "bicluster", "genetics", "pooling"}
LAYERS = [
    {"exceptions"},
    {path.stem for path in ROOT.glob("_[!_]*.py")},
    *({name} for name in ("data", "preprocessing", "formula", "families", "solver")),
    *({name} for name in ("plotting", "inference", "base", "grouped")),
    METHODS,
    {"simulate", "datasets"},
    {"__init__"},
    {"__main__"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
FILES = sorted(ROOT.rglob("*.py"))


def part_of(path):
    return path.relative_to(ROOT).parts[0].removesuffix(".py")


def parts_imported(path):
    """Imports within functions and under TYPE_CHECKING count too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                package, part, *_ = f"{getattr(node, 'module', alias.name)}.{alias.name}".split(".")
                if package == "skepi":
                    yield part if part in DEPTH else "__init__"


def is_allowed(part, imported):
    return (
        imported == part
        or DEPTH[imported] < DEPTH[part]
        or (part, imported) == ("genetics", "bicluster")
        or {part, imported} <= LAYERS[1]
    )


@pytest.mark.parametrize("part", sorted({part_of(path) for path in FILES}))
def test_imports_obey_the_layers(part):
    assert part in DEPTH, "Give the new part a layer."
    assert not [
        f"{path.relative_to(ROOT)} imports {imported}"
        for path in FILES
        if part_of(path) == part
        for imported in parts_imported(path)
        if not is_allowed(part, imported)
    ]
