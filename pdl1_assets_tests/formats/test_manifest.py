from datetime import date

import pytest

from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.manifest import ManifestRow
from pdl1_assets.formats.manifest import read_manifest


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_reads_every_field_under_the_usual_headings(write_csv, encoding):
    path = write_csv(
        "Batch 7, week 2\r\n\r\n"
        "File;SLIDE_ID;Patient ID;Assay;Centre;Study;Specimen Type;Run;Control;Pixel size (µm);Notes\r\n"
        "a.svs;0012;P1;SP142-Breast;Zürich;trial;biopsy;B7;Positive control;0,25 µm;fine\r\n"
        ";;;;;;;;;;\r\n"
        "b.svs;NA;n/a;;;;;none;no;NA;\r\n",
        encoding,
    )
    assert read_manifest(path) == [
        ManifestRow(
            "a.svs", "0012", "P1", "sp142-breast", "Zürich", "trial", "biopsy", "B7", "positive", 0.25
        ),
        ManifestRow("b.svs", name="NA"),
    ]


@pytest.mark.parametrize("heading", ["slide", "Name", "image", "case", ""])
def test_single_identifier_column_is_the_file_column(write_csv, heading):
    assert read_manifest(write_csv(f"{heading},mpp,ic\nfield,2E+00,>=1\nTotal,2,\n")) == [
        ManifestRow("field", mpp=2)
    ]


def test_lists_every_bad_cell_at_once(write_csv):
    path = write_csv("file,control,mpp\na,yes,353\nb,neg,0,25\n,pos,1\nc,,1\nc,,2\n")
    with pytest.raises(InputError) as error:
        read_manifest(path)
    addresses = [line.split()[0] for line in str(error.value).splitlines()[1:]]
    assert addresses == ["B2", "C2", "B3", "C3", "D3", "A4", "B4", "A6"]


def test_a_workbook_keeps_leading_zeros_dates_and_merged_cells(write_xlsx):
    path = write_xlsx(
        merge="B2:B3",
        notes=[["Ask the lab"]],
        slides=[["slide", "batch"], [(12, "0000"), date(2026, 3, 1)], [12]],
    )
    assert read_manifest(path) == [
        ManifestRow("0012", batch="2026-03-01"),
        ManifestRow("12", batch="2026-03-01"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("file,mpp\n", "no slides below"),
        ("colour,size\nred,1\n", "no column that names the slides"),
        ("file,mpp,MPP\na,1,2\n", "repeats the heading in B1"),
        ('file,mpp\n"a,1\nb,2\n', "row 2 has a stray or unclosed quote"),
        ("\0\1\2", "not text"),
        ("PK\3\4 cut short", "damaged"),
    ],
)
def test_invalid_manifest_is_rejected_with_the_cause(write_csv, text, cause):
    with pytest.raises(InputError, match=cause):
        read_manifest(write_csv(text))


def test_the_guide_fields_scores_are_a_manifest(reference_data):
    rows = read_manifest(reference_data / "sp142-fields" / "scores.csv")
    assert len(rows) == 10
    assert rows[0] == ManifestRow("field-01.png", mpp=2)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("file,batch,contorl\na,B1,positive\n", "nearly the heading 'control'"),
        ("file,bach,control\na,B1,positive\n", "nearly the heading 'batch'"),
        ("file,batch,control\na,B1,positive\nb,B 1,\n", "nearly the batch 'B1'"),
    ],
)
def test_typo_that_separates_a_slide_from_its_control_is_rejected(tmp_path, text, expected_message):
    (tmp_path / "manifest.csv").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_manifest(tmp_path / "manifest.csv")
