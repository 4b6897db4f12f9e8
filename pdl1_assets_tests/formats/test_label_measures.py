import pytest

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.domain.errors import InputError, Pdl1Error, UsageError
from pdl1_assets.domain.labels import SheetOptions, ZeroToThree
from pdl1_assets.formats.label_sheet import read_label_sheet

BREAST, LYMPHOMA = load_assay("sp142-breast"), load_assay("22c3-dlbcl")


def read_scores(path, assay=BREAST, **options):
    return [
        (label.reader, str(label.score))
        for label in read_label_sheet(path, assay, SheetOptions(**options)).labels
    ]


@pytest.mark.parametrize(
    "heading",
    [
        *("Confidence score", "PD-L1 intensity", "Färbeintensität", "Intensité", "H-score", "Allred score"),
        *("CPS", "Ana_CPS", "AnaTPS", "TC (%)", "Tumor cells (%)", "sTILs", "Ki-67 (%)", "ER", "HER2 score"),
        *("Age at diagnosis", "Alter", "Patient age (years)", "Tumour content", "Number of cells", "年龄"),
        *(
            "% 2+",
            "% strong",
            "Negative (%)",
            "Immune cells (n)",
            "# cells",
            "IC fraction",
            "Total immune cells",
        ),
        *("Size (mm)", "Score (0-300)", "Rating (1-5)", "IC 22C3", "SP263 score", "Tumor area", "IC count"),
    ],
)
def test_a_column_of_another_measure_assay_or_quantity_is_never_read(write_csv, heading):
    assert read_scores(write_csv(f"slide,reader,{heading},Immune cells (%)\ns,Ana,4,20\n")) == [
        ("Ana", "20%")
    ]
    assert read_scores(write_csv(f"slide,{heading},Ana\ns,4,20\n")) == [("Ana", "20%")]
    with pytest.raises(InputError, match="no column of scores for the assay sp142-breast"):
        read_scores(write_csv(f"slide,reader,{heading}\ns,Ana,4\n"))


@pytest.mark.parametrize(
    "header", ["IC (% of tumor area),Ana IC", "Dr Young,P53", "Reader 1 (0-100),Reader 2 (0-100)", "R1,R2"]
)
def test_ordinary_headings_are_read(write_csv, header):
    for heading in header.split(","):
        assert read_scores(write_csv(f"slide,{heading}\ns,20\n")) == [(heading, "20%")]


@pytest.mark.parametrize(
    "text",
    [
        "slide,reader,score,xyz\ns,Ana,20,4\n",
        "slide,IC,xyz\ns,20,4\n",
        "slide,Ana IC,xyz\ns,20,4\n",
        "slide,reader 1,reader 2,xyz\ns,20,20,4\n",
    ],
)
def test_several_candidate_columns_are_refused_until_one_is_chosen(write_csv, text):
    with pytest.raises(UsageError, match=r"\(xyz\).*--ignore-column"):
        read_scores(write_csv(text))
    assert {score for _, score in read_scores(write_csv(text), ignored_columns=("xyz",))} == {"20%"}


def test_measures_do_not_become_readers(write_csv):
    path = write_csv("slide,TPS,CPS\ns,10,45\n")
    with pytest.raises(UsageError, match="--reader"):
        read_scores(path, LYMPHOMA)
    assert read_scores(path, LYMPHOMA, reader="Ana") == [("Ana", "10%")]


@pytest.mark.parametrize("groups", [",SP142,,22C3,", "slide,IC,,TPS,", "Assay,SP142 IC,,22C3 TPS,"])
def test_a_group_heading_selects_the_columns_of_the_assay(write_csv, groups):
    path = write_csv(f"{groups}\nslide,Ana,Ben,Ana,Ben\ns,5,6,7,8\n")
    assert read_scores(path) == [("Ana", "5%"), ("Ben", "6%")]
    assert read_scores(path, LYMPHOMA) == [("Ana", "7%"), ("Ben", "8%")]


def test_a_description_of_the_cohort_or_denominator_is_no_other_measure(write_csv):
    path = write_csv(
        "PD-L1 in the HER2-low immunotherapy trial\nslide,reader,TPS (% of viable tumor cells)\ns,Ana,20\n"
    )
    assert read_scores(path, LYMPHOMA) == [("Ana", "20%")]


def test_a_sheet_name_selects_the_assay(write_xlsx):
    path = write_xlsx(SP263=[["slide", "Ana"], ["s", 5]], SP142=[["slide", "Ana"], ["s", 6]])
    assert read_scores(path) == [("Ana", "6%")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("CPS of round 1\nslide,Ana\ns,5\n", "title names CPS"),
        (",Intensity\nslide,Ana\ns,5\n", "under 'Intensity'"),
        ("slide,reader,type,value\ns,Ana,IC,5\nt,Ana,CPS,6\n", "C3.*names CPS"),
        ("slide,clone,Ana\ns,SP263,5\n", "B2.*names the assay SP263"),
        ("slide,IC score (0-3)\ns,5\n", "not an IC class"),
        ("slide,Score category\ns,5\n", "is a class code"),
        ("slide,Ana\n#N/A,5\n", "A2.*spreadsheet error"),
    ],
)
def test_values_that_are_not_scores_of_the_assay_are_refused(write_csv, text, cause):
    with pytest.raises(Pdl1Error, match=cause):
        read_scores(write_csv(text))


@pytest.mark.parametrize("heading", ["IC score (0-3)", "IC class", "IC 0/1/2/3"])
def test_numbers_under_an_ic_class_heading_are_classes(write_csv, heading):
    scores = read_scores(write_csv(f"slide,{heading}\ns,2\nt,0\n"))
    assert [score for _, score in scores] == ["5 to under 10%", "0 to under 1%"]


@pytest.mark.parametrize("heading", ["IC score", "Ana", "Score (0-3)"])
def test_numbers_from_0_to_3_need_a_declared_meaning(write_csv, heading):
    path = write_csv(f"slide,{heading}\ns,2\nt,0\nu,3\n")
    with pytest.raises(UsageError, match="--zero-to-three"):
        read_scores(path)
    assert read_scores(path, zero_to_three=ZeroToThree.IC_CLASS)[0][1] == "5 to under 10%"
    assert read_scores(path, zero_to_three=ZeroToThree.PERCENT)[0][1] == "2%"
    with pytest.raises(InputError, match="immune-cell class"):
        read_scores(write_csv("slide,Ana\ns,2\n"), LYMPHOMA, zero_to_three=ZeroToThree.IC_CLASS)
