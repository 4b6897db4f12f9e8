import csv
import io
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.domain.errors import InputError, Pdl1Error, UsageError
from pdl1_assets.domain.labels import SheetOptions, ZeroOne
from pdl1_assets.formats.label_sheet import read_label_sheet

BREAST = load_assay("sp142-breast")
EXPECTED = {
    ("0012", "zoë", 1): "5%",
    ("0012", "ben", 1): "0.5%",
    ("12", "zoë", 1): "0 to under 1%",
    ("12", "ben", 1): "10.5%",
    ("NA", "zoë", 1): "no score",
    ("NA", "ben", 1): "50 to 100%",
}
WIDE = [["slide", "Zoë", "Ben"], ["0012", "5", "0.5"], ["12", "<1", "10.5"], ["NA", "NE", ">=50"]]
LONG = [["Case ID", "Pathologist", "PD-L1 score (%)"]] + [
    [row[0], WIDE[0][column], row[column]] for row in WIDE[1:] for column in (1, 2)
]


def read_labels(path, **options):
    sheet = read_label_sheet(path, BREAST, SheetOptions(**options))
    return {label.key: str(label.score) for label in sheet.labels}


def get_error_addresses(path, **options):
    with pytest.raises(InputError) as error:
        read_labels(path, **options)
    return [line.split()[0] for line in str(error.value).splitlines()[1:]]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    table=st.sampled_from([WIDE, LONG]),
    first_heading=st.sampled_from(["slide", "SLIDE_ID", "Name", "", "Fall"]),
    above=st.sampled_from([[], [["Scores, 2026; final"], []], [["Name", "Dr X"], ["Version", "2"]]]),
    separator=st.sampled_from(",;\t"),
    point=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    case=st.sampled_from([str.upper, str.lower]),
)
def test_labels_are_independent_of_csv_dialect(
    write_csv, table, first_heading, above, separator, point, line_end, encoding, case
):
    header = [case(heading) for heading in [first_heading, *table[0][1:]]]
    rows = [[cell.replace(".", point) for cell in row] for row in table[1:]]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end)
    writer.writerows([*above, header, rows[0], [], *rows[1:], ["", "", ""]])
    assert read_labels(write_csv(text.getvalue(), encoding)) == EXPECTED


def test_a_workbook_is_read_as_excel_shows_it(write_xlsx):
    path = write_xlsx(
        notes=[["Read blind", "by two readers"]],
        scores=[
            ["Round one"],
            [None, "Zoë", "Ben"],
            [(12, "0000"), (0.05, "0%"), 0.5],
            [12, "<1", (10.5, '0.0"%"')],
            ["NA", -1, "≥50%"],
        ],
    )
    assert read_labels(path) == EXPECTED


def test_a_percentage_format_adds_no_rounding_error(write_xlsx):
    path = write_xlsx(scores=[["slide", "a"], ["s", (0.07, "0.00%")]])
    assert read_label_sheet(path, BREAST, SheetOptions()).labels[0].score.value == 7


def test_every_bad_cell_is_listed_at_once(write_xlsx):
    rows = [
        ["slide", "a", "b"],
        ["s1", date(2026, 1, 5), 150],
        ["s2", "abc", "=B2"],
        [None, 5],
        ["s5", (5, "0%")],
    ]
    assert get_error_addresses(write_xlsx(scores=rows)) == ["B2", "C2", "B3", "C3", "A4", "B5"]


@pytest.mark.parametrize(
    ("text", "addresses"),
    [
        ("slide,a,b\ns1,5,5,\ns2,5,7\n", ["D2"]),
        ("slide,a,A\ns1,5,\n", ["C1"]),
        ("slide;a;\ns1;5;7\n", ["C1"]),
        ("slide,a\ns1,5\ns1,6\n", ["B3"]),
        (",a,b\ns1,5,abc\n", ["C2"]),
        ("slide,reader,score,round\ns1,,5,1\ns2,a,5,first\n", ["B2", "D3"]),
        ("slide,assay,a\ns1,SP142,5\ns2,22C3,5\n", ["B3"]),
        (f"slide,a\n{'s' * 300},5\n", ["A2"]),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused(write_csv, text, addresses):
    assert get_error_addresses(write_csv(text)) == addresses


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("s1,5,6\ns2,NA,NA\ns3,7,8\n", "no header row"),
        ("reader,s1,s2\nann,5,6\n", "no header row"),
        ("a,b\n5,6\n7,8\n", "no header row"),
        ("slide,a\n", "no scores"),
        ("slide,age\ns1,50\n", "no column of scores"),
        ("slide,reader,IC score,second score\ns1,a,5,6\n", "--ignore-column"),
    ],
)
def test_a_layout_that_is_unclear_is_refused_with_the_remedy(write_csv, text, cause):
    with pytest.raises(Pdl1Error, match=cause):
        read_labels(write_csv(text))


def test_ignored_columns_and_rows_are_reported(write_csv):
    path = write_csv(
        ",slide,Age,a,Mean score,organ,weight\n0,s1,61,5,5,lung,3\n1,s2,70,6,6,skin,4\n2,s3,44,7,7,lung,5\n"
        "3,Mean,58,6,6,,4\n"
    )
    sheet = read_label_sheet(path, BREAST, SheetOptions(ignored_columns=("Weight",)))
    assert [label.key for label in sheet.labels] == [("s1", "a", 1), ("s2", "a", 1), ("s3", "a", 1)]
    assert sheet.notes[1:] == [
        "Columns not read as scores: A (unnamed), C (Age), E (Mean score), F (organ), G (weight).",
        "Rows not read as slides: 5 (Mean).",
    ]


def test_readers_may_be_numbered_or_set_by_option(write_csv):
    assert read_labels(write_csv(",1,2\ns,5,6\n")) == {("s", "1", 1): "5%", ("s", "2", 1): "6%"}
    assert read_labels(write_csv("slide,score\ns,5\n"), reader="Ann", round=2) == {("s", "ann", 2): "5%"}


def test_round_column_must_match_round_option(write_csv):
    path = write_csv("slide,reader,round,score\ns,a,1,5\ns,a,Round 2,6\n")
    assert read_labels(path) == {("s", "a", 1): "5%", ("s", "a", 2): "6%"}
    assert get_error_addresses(path, round=2) == ["C2"]


def test_binary_values_require_zero_one_option(write_csv):
    path = write_csv("slide,a,b,c\ns,0,1.0,-1\n")
    with pytest.raises(UsageError, match="--zero-one"):
        read_labels(path)
    assert list(read_labels(path, zero_one=ZeroOne.PERCENT).values()) == ["0%", "1%", "no score"]
    assert list(read_labels(path, zero_one=ZeroOne.CATEGORY).values()) == [
        "0 to under 1%",
        "1 to 100%",
        "no score",
    ]
    assert get_error_addresses(write_csv("slide,a,b\ns,1,5\n"), zero_one=ZeroOne.CATEGORY) == ["C2"]


def test_multiple_score_sheets_require_sheet_option(write_xlsx):
    path = write_xlsx(first=[["slide", "a"], ["s", 5]], second=[[None, "a"], ["s", 6]])
    with pytest.raises(UsageError, match="'first', 'second'"):
        read_labels(path)
    assert read_labels(path, sheet="Second") == {("s", "a", 1): "6%"}
