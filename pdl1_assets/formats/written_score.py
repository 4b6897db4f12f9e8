"""Parse score notations: numbers, ranges, categories and IC classes."""

import re
from dataclasses import replace
from functools import lru_cache

from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.labels import ScoreForm, WrittenScore
from pdl1_assets.formats.sheet import NUMBER, describe_non_value, normalize_symbols

_NO_SCORE = {
    "",
    "na",
    "n/a",
    "n.a.",
    "nan",
    "ne",
    "n/e",
    "n.e.",
    "notevaluable",
    "non-evaluable",
    "unevaluable",
}
_POSITIVE = {"pos", "pos.", "positive", "+"}
_NEGATIVE = {"neg", "neg.", "negative", "-"}
_IC_CLASSES = {
    "ic0": WrittenScore(ScoreForm.IC_CLASS, 0, 1, high_excluded=True),
    "ic1": WrittenScore(ScoreForm.IC_CLASS, 1, 5, high_excluded=True),
    "ic2": WrittenScore(ScoreForm.IC_CLASS, 5, 10, high_excluded=True),
    "ic3": WrittenScore(ScoreForm.IC_CLASS, 10, 100),
}

_PERCENT = rf"({NUMBER})%?"
_NUMBER = re.compile(_PERCENT)
_MINUS_ONE = re.compile(r"-1(?:\.0+)?")
_BELOW = re.compile(rf"(<=?){_PERCENT}")
_ABOVE = re.compile(rf">=?{_PERCENT}")
_BETWEEN = re.compile(rf"(?:>=?)?{_PERCENT}(?:-|to|and)(<=?)?{_PERCENT}")
_DATE = re.compile(
    r"\d+([-/.])\d+\1\d+.*|0\d[-/.]\d\d|\d+/\d+|.*\b(jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])\b.*"
)


class NotAScoreError(ValueError):
    """The message follows the cell's text, as in: '150' is over 100%."""


def parse_score(text: str, assay: Assay) -> WrittenScore:
    """Parse a score for `assay`. Raises an InputError that quotes `text` and names the cause."""
    try:
        return parse_score_cell(text, assay)
    except NotAScoreError as error:
        raise InputError(f"{text!r} {error}.") from None


def parse_score_cell(text: str, assay: Assay) -> WrittenScore:
    """Like `parse_score`, but raises NotAScoreError, for callers that report the cell themselves."""
    measure = assay.primary_measure
    if measure.unit != "%" and "%" in normalize_symbols(text):
        raise NotAScoreError(f"is a percentage, but {measure.label} is not; write it without %")
    score = read_score(text, assay.scale.cutoffs[0], measure.maximum, measure.suffix)
    if score.form is ScoreForm.IC_CLASS and measure.clinical_name != "IC":
        raise NotAScoreError(
            f"is an immune-cell class, but the assay {assay.name} scores {measure.clinical_name}; "
            "write a number"
        )
    return score if score.suffix == measure.suffix else replace(score, suffix=measure.suffix)


@lru_cache(maxsize=4096)
def read_score(text: str, first_cutoff: float, maximum: float = 100, suffix: str = "%") -> WrittenScore:
    """Parse `text`. `first_cutoff` is the value that separates `negative` from `positive`."""
    if problem := describe_non_value(text):
        raise NotAScoreError(problem)
    normalized = re.sub(r"(?<![0-9.\s])\s+|\s+(?![0-9.\s])", "", normalize_symbols(text))
    if normalized in _NO_SCORE or _MINUS_ONE.fullmatch(normalized):
        return WrittenScore(ScoreForm.NO_SCORE)
    if normalized in _POSITIVE:
        return WrittenScore(ScoreForm.CATEGORY, first_cutoff, maximum)
    if normalized in _NEGATIVE:
        return WrittenScore(ScoreForm.CATEGORY, 0, first_cutoff, high_excluded=True)
    if normalized in _IC_CLASSES:
        return _IC_CLASSES[normalized]
    if _DATE.fullmatch(normalized):
        raise NotAScoreError(
            "is a date: Excel turns a range such as 1-5 into one. Format the cell as text and type it again"
        )

    def parse_bound(digits: str) -> float:
        if float(digits) > maximum:
            raise NotAScoreError(f"is over {maximum:g}{suffix}")
        return float(digits)

    if match := _NUMBER.fullmatch(normalized):
        return WrittenScore(ScoreForm.NUMBER, parse_bound(match[1]), parse_bound(match[1]))
    if match := _BELOW.fullmatch(normalized):
        return _create_range(0.0, parse_bound(match[2]), high_excluded=match[1] == "<")
    if match := _ABOVE.fullmatch(normalized):
        return _create_range(parse_bound(match[1]), float(maximum), high_excluded=False)
    if match := _BETWEEN.fullmatch(normalized):
        return _create_range(parse_bound(match[1]), parse_bound(match[3]), high_excluded=match[2] == "<")
    raise NotAScoreError("is not a score; write, for example, 5, <1, 1-49, IC2, pos or NA")


def is_score(text: str) -> bool:
    try:
        return read_score(text, first_cutoff=1).form is not ScoreForm.NO_SCORE
    except NotAScoreError:
        return False


def is_free_text(text: str) -> bool:
    """Whether `text` is prose, such as a comment, and not a valid or mistyped score."""
    try:
        read_score(text, first_cutoff=1)
    except NotAScoreError:
        return text[0].isalpha() and not _DATE.fullmatch(text.casefold())
    return False


def _create_range(low: float, high: float, *, high_excluded: bool) -> WrittenScore:
    if low >= high:
        raise NotAScoreError("is a range whose lower bound is not below its upper bound")
    return WrittenScore(ScoreForm.RANGE, low, high, high_excluded)
