"""From genotype calls, however they are spelled, to counts of the minor allele."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skepi._arrays import Floats, Ints
from skepi._estimator import Estimator, stops_searches
from skepi._parameters import check_number
from skepi.data.table import Table, input_names, remember_columns, table_as_fitted
from skepi.exceptions import SkepiError, check_memory, listed, warn

Call = tuple[str, ...]  # two alleles, or none for a missing call

_COUNTS = {"0": ("ref", "ref"), "1": ("ref", "alt"), "2": ("alt", "alt")}
_NO_CALL = {"", ".", "-", "--", "-/-", "- -", "?", "N", "NA", "N/A", "NAN", "NC"}
_NO_ALLELE = {"0", ".", "?", "N"}
_ALLELE = re.compile(r"[ACGT]+|[BDI]")  # arrays' A and B, and deletions and insertions
_VCF = re.compile(r"(\d)[/|](\d)")
_SEPARATOR = re.compile(r"\s*[/|:_]\s*|\s+")
_HAPLOID = (
    "Write a haploid call, such as a man's on the X chromosome, as a homozygote ('1/1', 'AA') or "
    "as NaN, and test Hardy-Weinberg equilibrium in the diploid rows alone."
)


class GenotypeCoder(TransformerMixin, Estimator):
    """Count each SNP's minor allele, and leave out the SNPs that fail quality filters.

    A call may be spelled ``AG``, ``A/G``, ``a g``, ``0/1`` as in a VCF file, or 0, 1 or 2. In the
    last two the alleles are called ``ref`` and ``alt``, and the count is reversed if ``alt`` is the
    commoner. NaN, blank text, ``NA``, ``NN``, ``00``, ``--``, ``./.`` and half calls give NaN.
    Haploid calls, such as ``A`` or a ``1`` among ``0/1``, are refused.

    Parameters
    ----------
    columns : str, int, list or column selector, optional
        The SNPs. By default all columns. The others are not passed on.
    min_allele_frequency : float
        The least frequency of the minor allele among the calls, from 0 to 0.5.
    min_call_rate : float
        The least share of rows with a call, from 0 to 1.

    Attributes
    ----------
    snps_ : DataFrame
        A row for each SNP: ``alleles`` from the commonest, ``major``, ``minor``, ``frequency``,
        ``call_rate``, ``kept`` and the ``reason`` if it is not. Of two equally common alleles, the
        first in the alphabet is the minor one.
    columns_ : list of str
        The SNPs that are kept, in the order of the output.

    Examples
    --------
    >>> calls = pd.DataFrame({"rs1": ["AA", "A/G", "a a", None], "rs2": ["CC", "CT", "CG", "CC"]})
    >>> coder = GenotypeCoder(min_call_rate=0.5)
    >>> coder.fit_transform(calls).ravel()
    array([ 0.,  1.,  0., nan])
    >>> coder.snps_.reason.tolist()
    ['', 'more than two alleles']
    """

    def __init__(
        self, columns: Any = None, *, min_allele_frequency: float = 0.01, min_call_rate: float = 0.9
    ) -> None:
        self.columns = columns
        self.min_allele_frequency = min_allele_frequency
        self.min_call_rate = min_call_rate

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find each SNP's alleles and apply the filters. ``y`` is ignored."""
        floors = (
            _share("min_allele_frequency", self.min_allele_frequency, 0.5),
            _share("min_call_rate", self.min_call_rate, 1),
        )
        table = Table(X)
        names = table.names if self.columns is None else table.select(self.columns)
        if not names or not table.n_rows:
            raise SkepiError(
                f"GenotypeCoder needs a row and a SNP, but has {table.n_rows} sample(s) and "
                f"{len(names)} column(s)."
            )
        rows, numerals = [], {}
        for name in names:
            codes, calls, numerals[name] = _read(table, name)
            rows.append(_describe(_alleles(name, codes, calls), table.n_rows, *floors))
        in_pairs = _check_ploidy(numerals)
        snps = pd.DataFrame(rows, index=pd.Index(names, name="snp"))
        if not snps.kept.any():
            warn(_none_kept(snps))
        self.snps_, self.columns_ = snps, snps.index[snps.kept].tolist()
        self._in_pairs = in_pairs
        remember_columns(self, table)
        return self

    @stops_searches
    def transform(self, X: Any) -> Floats:
        """Counts of 0, 1 or 2, or NaN, shaped (rows, kept SNPs)."""
        check_is_fitted(self)
        if not self.columns_:
            raise SkepiError(_none_kept(self.snps_))
        table, kept = table_as_fitted(self, X), self.snps_.loc[self.columns_]
        check_memory(table.n_rows, len(kept), "The counts", "Code fewer SNPs at a time.")
        counts = np.empty((table.n_rows, len(kept)), order="F")
        numerals = {}
        for j, (name, major, minor) in enumerate(kept[["major", "minor"]].itertuples()):
            codes, calls, numerals[name] = _read(table, name)
            if unseen := sorted({allele for call in calls for allele in call} - {major, minor}):
                raise SkepiError(
                    f"{name!r} has the allele {listed(unseen)}, but had only {major!r} and "
                    f"{minor!r} in fit. Check that the strand and the spelling are the same, set "
                    "those calls to NaN, or fit on all the rows."
                )
            counts[:, j] = np.array([c.count(minor) if c else np.nan for c in calls])[codes]
        _check_ploidy(numerals, self._in_pairs)
        return counts

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        names = input_names(self, input_features)
        return np.array([names[column] for column in self.columns_], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _text(value: Any) -> str:
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip().upper()


@lru_cache(maxsize=4096)
def _parse(text: str) -> Call | None:
    """None if the text is not a genotype."""
    if text in _NO_CALL:
        return ()
    if (count := text.removesuffix(".0")) in _COUNTS:
        return _COUNTS[count]
    if indices := _VCF.fullmatch(text):
        return tuple({"0": "ref", "1": "alt"}.get(k, f"alt{k}") for k in indices.groups())
    parts = list(text) if len(text) == 2 else _SEPARATOR.split(text)
    if len(parts) != 2:
        return None
    if "." in parts and _VCF.fullmatch(text.replace(".", "0")):
        return ()
    if not all(part in _NO_ALLELE or _ALLELE.fullmatch(part) for part in parts):
        return None
    return () if _NO_ALLELE.intersection(parts) else tuple(parts)


def _read(table: Table, name: str) -> tuple[Ints, list[Call], set[str]]:
    """Each row's position in a list of calls, and the numerals among them, such as 1 or 0/1.

    A column has few spellings, each parsed once.
    """
    column = table.column(name)
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise SkepiError(f"{name!r} must hold one call in each cell, as in 'AG'.") from None
    calls, numerals, values = [], set(), values.tolist()
    texts = [_text(value) for value in values]
    for code, (value, text) in enumerate(zip(values, texts, strict=True)):
        if (call := _parse(text)) is None:
            if _ALLELE.fullmatch(text):
                raise SkepiError(
                    f"{name!r} holds {value!r:.40} at row {(codes == code).argmax()}, which is one "
                    f"allele where two belong. {_HAPLOID}"
                )
            raise SkepiError(
                f"{name!r} holds {value!r:.40} at row {(codes == code).argmax()}, which is not a "
                "genotype such as 'AG', 'A/G', 0, 1 or 2. Set it to NaN if it means no call, or "
                "name the SNPs with columns=."
            )
        calls.append(call)
        if call and text[0].isdigit():
            numerals.add(text.removesuffix(".0"))
    alleles = {allele for call in calls for allele in call}
    if whole := [text for text in texts if len(text) == 2 and text in alleles]:
        raise SkepiError(
            f"{name!r} has {whole[0]!r} as one allele of a pair, and also alone. {_HAPLOID}"
        )
    return codes, [*calls, ()], numerals  # the code of NaN is -1


def _check_ploidy(numerals: dict[str, set[str]], in_pairs: bool = False) -> bool:
    """Whether any call is a pair like 0/1, beside which a lone number is an allele, not a count.

    Other columns may still hold counts, as from a second file, and a 2 shows that they do.
    """
    paired = {name for name, own in numerals.items() if own - _COUNTS.keys()}
    in_pairs = in_pairs or bool(paired)
    counted = any("2" in own for own in numerals.values())
    for name, own in numerals.items():
        lone = sorted(own & _COUNTS.keys())
        if lone and (name in paired or (in_pairs and not counted and "1" in lone)):
            raise SkepiError(
                f"{name!r} has {listed(lone)} where other calls are spelled like '0/1', so they "
                f"look haploid. {_HAPLOID} If they are counts, write them as pairs too."
            )
    return in_pairs


def _alleles(name: str, codes: Ints, calls: list[Call]) -> Counter[str]:
    copies: Counter[str] = Counter()
    for call, n_rows in zip(calls, np.bincount(codes + 1)[1:].tolist(), strict=False):
        for allele in call:
            copies[allele] += n_rows
    if len({allele.islower() for allele in copies}) > 1:
        raise SkepiError(
            f"{name!r} mixes letters with numbers, so the allele that the numbers count is "
            "unknown. Use one spelling, with NaN for no call."
        )
    return copies


def _describe(
    copies: Counter[str], n_rows: int, min_frequency: float, min_call_rate: float
) -> dict[str, Any]:
    alleles = sorted(copies, key=lambda allele: (copies[allele], allele), reverse=True)
    major, minor, *_ = *alleles, "", ""
    call_rate = copies.total() / (2 * n_rows)
    frequency = copies[minor] / copies.total() if len(alleles) in (1, 2) else np.nan
    faults = {
        "no calls": not alleles,
        "more than two alleles": len(alleles) > 2,
        "one allele": len(alleles) == 1,
        "low call rate": call_rate < min_call_rate,
        "rare minor allele": frequency < min_frequency,
    }
    reason = next((fault for fault, found in faults.items() if found), "")
    return {
        "alleles": "/".join(alleles),
        "major": major,
        "minor": minor if len(alleles) == 2 else "",
        "frequency": frequency,
        "call_rate": call_rate,
        "kept": not reason,
        "reason": reason,
    }


def _share(name: str, value: Any, most: float) -> float:
    if not 0 <= check_number(name, value) <= most:
        raise SkepiError(f"{name} must be from 0 to {most}, not {value!r}.")
    return float(value)


def _none_kept(snps: pd.DataFrame) -> str:
    causes = ", ".join(f"{reason}: {n}" for reason, n in snps.reason.value_counts().items())
    return f"No SNP is kept ({causes}). See snps_, and lower min_allele_frequency or min_call_rate."
