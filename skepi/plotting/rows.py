"""The rows of a forest plot: their order, their headings and their labels."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import pandas as pd

from skepi.exceptions import SkepiError
from skepi.plotting.words import Wording

Tables = dict[Any, pd.DataFrame]


@dataclass(frozen=True)
class Rows:
    """The ``labels`` from the top, of which some are ``headings``.

    ``places`` has the positions of each table's rows. Tables are ``stacked``, or side by side.
    """

    labels: list[str]
    headings: list[int]
    places: dict[Any, list[int]]
    reference: str
    stacked: bool

    @classmethod
    def of(
        cls, tables: Tables, given: Mapping[Any, str], reference: str | None, wording: Wording
    ) -> Self:
        """A reference that varies goes with each heading, or else with each row."""
        stacked = not _share_rows(tables)
        nested = all(table.index.nlevels == 2 for table in tables.values())

        shared = _reworded([*tables.values()], wording)

        # By heading and then by row: its label, and what each table has it relative to.
        blocks: dict[Hashable, dict[Hashable, tuple[str, dict[Any, str]]]] = {}
        keys: dict[Any, list[tuple[Hashable, Hashable]]] = {}
        for name, table in tables.items():
            own = described(table) if stacked else {}
            words = partial(_label, _reworded([table], wording) if stacked else shared)
            for row, stated in zip(table.index, _references(table, reference), strict=True):
                block, label = (
                    (name, own.get(row, row)) if stacked else row if nested else ("", row)
                )
                entry = words(given.get(row, label)), dict[Any, str]()
                blocks.setdefault(block, {}).setdefault(row, entry)[1][name] = words(stated)
                keys.setdefault(name, []).append((block, row))

        against = {(b, row): _joined(blocks[b][row][1]) for b in blocks for row in blocks[b]}
        varies = len(set(against.values())) > 1
        labels: list[str] = []
        headings, place = [], {}
        for block, rows in blocks.items():
            by_row = varies
            if stacked or nested:
                first, *others = {against[block, row] for row in rows}
                by_row = bool(others)
                heading = str(block) if stacked else _label(shared, given.get(block, block))
                headings.append(len(labels))
                labels.append(heading + f" (against {first})" * (varies and not by_row))
            for row, (label, _) in rows.items():
                place[block, row] = len(labels)
                labels.append(label + f" (against {against[block, row]})" * by_row)
        places = {name: [place[key] for key in keys[name]] for name in tables}
        reference = "each row's reference" if varies else next(iter(against.values()))
        return cls(labels, headings, places, reference, stacked)


def described(table: pd.DataFrame) -> dict[Any, str]:
    """Labels such as "leaf 3: o3 > 40", if the table has conditions."""
    kind = f"{table.index.name} " if table.index.name else ""
    return {row: f"{kind}{row}: {text}" for row, text in table.get("conditions", {}).items()}


def _share_rows(tables: Tables) -> bool:
    """Whether most tables have a row in common. Two trees' leaves may share only a number."""
    rows = [
        set(zip(table.index, table.get("conditions", table.index), strict=True))
        for table in tables.values()
    ]
    if all("conditions" in table or table.index.name == "rule" for table in tables.values()):
        return set().union(*rows) in rows
    counts = Counter(row for table in tables.values() for row in table.index)
    return 2 * max(counts.values()) > len(tables)


def _label(reworded: dict[str, str], label: object) -> str:
    if isinstance(label, tuple):
        return ", ".join(_label(reworded, part) for part in label)
    kind, colon, rest = str(label).partition(": ")
    return reworded.get(str(label), kind + colon + reworded.get(rest, rest))


def _reworded(tables: list[pd.DataFrame], wording: Wording) -> dict[str, str]:
    """The conditions and rules that the tables hold, each with its wording in a figure."""
    conditions, rules = set[str](), set[str]()
    for table in tables:
        if "conditions" in table:
            conditions |= {*map(str, [*table.conditions, *table.get("relative_to", [])])}
        if "rule" in table.index.names:
            rules |= {*map(str, table.index.unique("rule"))}
    wording = wording.knowing(conditions, rules)
    return {c: wording.conditions(c) for c in conditions} | {r: wording.rule(r) for r in rules}


def _references(table: pd.DataFrame, reference: str | None) -> list[str]:
    if reference is not None:
        return [reference] * len(table)
    if "relative_to" not in table:
        raise SkepiError(
            "Say what the effects are relative to, with reference= or a 'relative_to' column."
        )
    return [*map(str, table.relative_to)]


def _joined(stated: dict[Any, str]) -> str:
    """What a row is relative to, by table where they differ."""
    each = "; ".join(f"{text} ({name})" for name, text in stated.items())
    return each if len(set(stated.values())) > 1 else next(iter(stated.values()))
