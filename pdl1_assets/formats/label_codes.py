"""Small integers in a label sheet, which may be percentages, category codes or IC classes."""

import re

from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.labels import Label, ScoreForm, SheetOptions, WrittenScore, ZeroOne, ZeroToThree
from pdl1_assets.formats.measures import find_measures, has_score_word, is_class_heading
from pdl1_assets.formats.written_score import NotAScoreError, parse_score_cell

_CODE = re.compile(r"([0-3])(?:[.,]0+)?")
_MIN_CODE_COUNT = 3
"""Fewer cells than this are a correction of single scores, unless their heading suggests classes."""


def parse_label_cell(text: str, heading: str, assay: Assay, options: SheetOptions) -> WrittenScore:
    """Parse a cell with the meaning that `options`, or else its column's `heading`, gives to numbers."""
    code = _parse_code(text)
    score = parse_score_cell(text, assay)
    if score.value is None:
        return score
    if options.zero_one is ZeroOne.CATEGORY:
        if code not in (0, 1):
            raise NotAScoreError("is a percentage, yet --zero-one says that the sheet holds categories")
        return parse_score_cell("positive" if code else "negative", assay)
    if options.zero_to_three is ZeroToThree.PERCENT or (
        options.zero_one is ZeroOne.PERCENT and code in (0, 1)
    ):
        return score
    if options.zero_to_three is ZeroToThree.IC_CLASS or _is_ic_class_heading(heading):
        if code is None:
            raise NotAScoreError("is not an IC class from 0 to 3, which its column is declared to hold")
        return parse_score_cell(f"IC{code}", assay)
    if code is None and "%" not in text and is_class_heading(heading):
        raise NotAScoreError(
            f"is a class code, since its heading is {heading!r}; write a percentage or range"
        )
    return score


def validate_label_codes(
    file_name: str, labels: list[Label], score_headings: list[str], assay: Assay, options: SheetOptions
) -> None:
    numeric = [label for label in labels if label.score.form in (ScoreForm.NUMBER, ScoreForm.RANGE)]
    codes = [_parse_code(label.raw_text) for label in numeric]
    if not codes or options.zero_to_three is not None:
        return
    if set(codes) <= {0, 1}:
        if options.zero_one is None:
            raise UsageError(
                f"{file_name} holds only 0 and 1, which is ambiguous. Add `--zero-one category` if they mean "
                "negative and positive, or `--zero-one percent` if they mean 0% and 1%."
            )
        return
    may_be_classes = (
        None not in codes
        and not all("%" in heading for heading in score_headings)
        and (len(codes) >= _MIN_CODE_COUNT or any(map(has_score_word, score_headings)))
    )
    has_class_column = any(
        is_class_heading(heading) and not _is_ic_class_heading(heading) for heading in score_headings
    )
    if may_be_classes or (has_class_column and set(codes) != {None}):
        class_remedy = (
            "If they are the classes IC0 to IC3, write them so or add `--zero-to-three ic-class`."
            if assay.primary_measure.clinical_name == "IC"
            else "If they are classes, write each as its range, such as 1-49."
        )
        raise UsageError(
            f"{file_name} has numbers from 0 to 3 that may be classes or percentages. {class_remedy} "
            "If they are percentages, write them with % or add `--zero-to-three percent`."
        )


def _parse_code(text: str) -> int | None:
    match = _CODE.fullmatch(text)
    return int(match[1]) if match else None


def _is_ic_class_heading(heading: str) -> bool:
    # `IC category` is excluded: its 1 may mean positive, or the first of the categories.
    return (
        is_class_heading(heading)
        and "IC" in find_measures(heading)
        and bool(re.search(r"[ck]lass|0\D.*3", heading.casefold()))
    )
