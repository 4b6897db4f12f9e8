import pytest

from pdl1_assets.domain.errors import InputError
from pdl1_assets.formats.manifest import parse_manifest, read_manifest


def get_bad_addresses(path):
    with pytest.raises(InputError) as error:
        read_manifest(path)
    return [line.split()[0] for line in str(error.value).splitlines()[1:]]


def test_common_synonyms_of_batch_and_control_are_read(write_csv):
    rows = read_manifest(write_csv("file,IHC batch,Pos/Neg control\na,B1,positive\nb,B1,\n"))
    assert [(row.batch, row.control_role) for row in rows] == [("B1", "positive"), ("B1", None)]


@pytest.mark.parametrize(
    "heading",
    [
        *("Färbelauf", "Charge", "Chargennummer", "Lot de coloration", "Lote", "AutostainerRun", "Rack"),
        *("Stain date", "Färbedatum", "染色批次", "batchnummer", "Kontrolle", "Positivkontrolle", "Témoin"),
        *("Contrôle", "controllo", "isCtrl?", "QC", "Pos/Neg", "Type (control)", "对照", "Контроль"),
    ],
)
def test_an_unknown_heading_that_may_mean_batch_or_control_is_refused(write_csv, heading):
    assert get_bad_addresses(write_csv(f"file,{heading}\na,x\nb,y\n")) == ["B1"]
    manifest = parse_manifest(write_csv(f"file,note {heading}\na,x\nb,y\n"))
    assert manifest.notes == [f"Ignored manifest columns: B (note {heading})."]


@pytest.mark.parametrize(
    ("text", "addresses"),
    [
        ("file,batch,sample type\na,B1,positive control\nb,B1,\n", ["C2"]),
        ("file,batch,Art\na,B1,Negativkontrolle\nb,B1,Biopsie\n", ["C2"]),
        ("file,batch,kind\na,B1,positive\nb,B1,\n", ["C2"]),
        ("file,batch,kind\na,B1,Positiv\nb,B1,Patient\n", ["C2"]),
        ("file,batch,tissue\na,B1,Tonsil\nb,B1,breast\n", ["C2"]),
        ("file,batch,patient\na,B1,QC\nb,B1,P1\n", ["C2"]),
        ("file,batch,control,comment\na,B1,,neg ctrl\nb,B1,,\n", ["D2"]),
        ("file,batch\nPosCtrl_03.svs,B1\ntonsil-2.svs,B1\nNC1.svs,B1\nb.svs,B1\n", ["A2", "A3", "A4"]),
        ("file,batch\ncontrols/a.svs,B1\nb.svs,B1\n", ["A2"]),
        ("file,batch,control\ntonsil-1,B1,positive\ntonsil-2,B2,\n", ["A3"]),
        ("file,control\na,positive\nb,\n", ["B2"]),
        ("file,batch,control\na,,positive\nb,,\n", ["B2", "B3"]),
        ('file,batch\na,B1\nb,\nc,n/a\nd,-\ne,?\nf,""""\ng,ditto\n', ["B3", "B4", "B5", "B6", "B7", "B8"]),
        ("file,batch\na,B1\nb,B01\n", ["B3"]),
        ("file,batch,run\na,B1,R1\nb,B1,R2\n", ["C1"]),
        ("file,group\na,Run 12\nb,Run 12\n", ["B2"]),
        ("Batch:,B7\nfile,patient\na,P1\n", ["A1"]),
        ("file,patient,batch\n#REF!,#NV,#BEZUG!\nb,1.23E+11,=C2\n", ["A2", "B2", "C2", "B3", "C3"]),
        ("file,#REF!\na,B1\n", ["B1"]),
    ],
)
def test_a_cell_that_could_separate_a_slide_from_its_control_is_refused(write_csv, text, addresses):
    assert get_bad_addresses(write_csv(text)) == addresses


@pytest.mark.parametrize(
    "text",
    [
        "file,batch,control\ntonsil.svs,B1,no\nb,none,\n",
        "file,batch,patient,specimen type\ntonsil.svs,#12,P1,tonsil\nb,#12,P2,node\n",
        "file,batch,ER,outcome,cohort\nnegative.svs,B1,positive,positive,case-control\nb,B1,,neg,case-control\n",
        "file,batch,antibody lot,stain date,discharge\na,B1,L1,2026-01-05,x\nb,B1,L1,2026-01-05,y\n",
        "file,batch,replaces\na,B1,\nb,,a\n",
        "file,batch,control\na,,\nb,,\n",
    ],
)
def test_an_unambiguous_manifest_of_patients_is_accepted(write_csv, text):
    assert [row.control_role for row in read_manifest(write_csv(text))] == [None, None]


def test_every_ignored_column_and_sheet_is_listed(write_xlsx):
    path = write_xlsx(slides=[["file", "age", "case", "batch"], ["a", 61, "C1", "B1", "x"]], legend=[["x"]])
    assert parse_manifest(path).notes == [
        "Ignored manifest columns: B (age), C (case), E (unnamed).",
        "Ignored manifest sheets: 'legend'.",
    ]


def test_controls_on_another_sheet_are_refused(write_xlsx):
    path = write_xlsx(slides=[["file", "batch"], ["a", "B1"]], Controls=[["file"], ["c"]])
    with pytest.raises(InputError, match="'Controls' may list batches or controls"):
        read_manifest(path)


def test_workbook_errors_and_uncalculated_formulas_are_refused(write_xlsx):
    path = write_xlsx(slides=[["file", "patient", "batch"], ["a", "#N/A", "=C3"], ["b", "P2", "B1"]])
    assert get_bad_addresses(path) == ["B2", "C2"]


@pytest.mark.parametrize("row", ["b,,B,", "b,,B,p1", "b,-,B,", 'b,"""",B,P1', "b,pending,,P2", "b,S26 17,B,"])
def test_a_row_that_would_be_missing_from_its_case_is_refused(write_csv, row):
    assert get_bad_addresses(write_csv(f"file,accession,block,patient\na,S26-17,A,P1\n{row}\n")) == ["B3"]


def test_slides_without_a_case_are_counted_unless_they_say_none(write_csv):
    rows = ("a,S26-17,A,P1", "b,s26-17,B,", "c,none,C,P1", "d,,A,P2", "e,,,", "f,S2-617,A,P3")
    manifest = parse_manifest(write_csv("\n".join(["file,accession,block,patient", *rows])))
    assert manifest.notes == [
        "Rows without an accession, whose slides count in no case: 2. The first is row 5."
    ]
