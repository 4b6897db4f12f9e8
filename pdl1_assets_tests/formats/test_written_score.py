import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.domain.errors import InputError
from pdl1_assets.formats.written_score import NotAScoreError, parse_score, read_score

MEANINGS = {
    "5%": ["5", "5%", "5 %", "5,0", "5.00", "5E+00", "\N{FULLWIDTH DIGIT FIVE}", "5\N{NO-BREAK SPACE}%"],
    "0.5%": ["0.5", "0,5", ".5"],
    "0.01%": ["0.01"],
    "0 to under 1%": ["<1", "<1%", "< 1 %", "IC0", "ic 0"],
    "0 to 1%": ["≤1", "<=1", "0-1"],
    "1 to 49%": ["1-49%", "1\N{EN DASH}49", "1 % - 49 %", "1 to 49"],
    "50 to 100%": ["≥50%", ">=50", ">50"],
    "1 to under 5%": ["IC1", "1-<5", "≥1% and <5%"],
    "5 to under 10%": ["IC2"],
    "10 to 100%": ["IC3"],
    "5 to 100%": ["pos", "Positive", "+"],
    "0 to under 5%": ["neg", "NEGATIVE", "-"],
    "no score": ["", "NA", "n/a", "NE", "Not evaluable", "-1", "-1,0"],
}


@pytest.mark.parametrize(
    ("text", "meaning"), [(text, meaning) for meaning, texts in MEANINGS.items() for text in texts]
)
def test_each_score_notation_is_parsed(text, meaning):
    assert str(read_score(text, first_cutoff=5)) == meaning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *[(text, "over 100") for text in ("150", "1-150", "100.1")],
        *[
            (text, "is a date")
            for text in ("2026-01-05", "5-Jan", "Jan-49", "01/05/2026", "01. Mai", "01-05")
        ],
        *[(text, "not a score") for text in ("abc", "-5", "5 0", "1e1", "inf", "IC4", "2+", "5²")],
        *[(text, "lower bound") for text in ("49-1", "<0")],
        ("=B2", "formula"),
        ("#DIV/0!", "spreadsheet error"),
        ("#N/A", "spreadsheet error"),
    ],
)
def test_invalid_score_raises_with_its_cause(text, cause):
    with pytest.raises(NotAScoreError, match=cause):
        read_score(text, first_cutoff=1)


@given(st.decimals(0, 100, places=2), st.sampled_from(".,"), st.sampled_from(["", "%", " %"]))
def test_number_is_parsed_as_a_percentage(number, point, unit):
    assert read_score(str(number).replace(".", point) + unit, first_cutoff=1).value == float(number)


def test_an_ic_class_is_valid_only_for_an_immune_cell_assay():
    assert str(parse_score("IC2", load_assay("sp142-breast"))) == "5 to under 10%"
    with pytest.raises(InputError, match=r"'IC2' is an immune-cell class.*22c3-dlbcl"):
        parse_score("IC2", load_assay("22c3-dlbcl"))
