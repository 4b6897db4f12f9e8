import pytest

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.domain.labels import SheetOptions
from pdl1_assets.formats.label_sheet import read_label_sheet


def read_values(path, **options):
    sheet = read_label_sheet(path, load_assay("sp142-breast"), SheetOptions(**options))
    return {label.reader: label.score.value for label in sheet.labels if label.raw_text}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("slide,Reader 1,Reader 2,Consensus\ns1,5,6,7", {}),
        ("slide,Final consensus IC (%),Reader 1,Reader 2,Consensus date\ns1,7,5,6,3", {}),
        ("slide,Reader 1,Reader 2,Konsens,Consensus CPS,Before consensus\ns1,5,6,7,40,9", {}),
        ("slide,Reader 1,Reader 2,Ground truth,Consensus\ns1,5,6,7,8", {"ignored_columns": ("E",)}),
        ("slide,reader,score\ns1,Reader 1,5\ns1,Reader 2,6\ns1,CONSENSUS,7", {}),
        ("slide,reader,score,consensus score\ns1,Reader 1,5,7\ns1,Reader 2,6,7", {}),
    ],
)
def test_consensus_is_read_in_every_layout(write_csv, text, options):
    assert read_values(write_csv(text), **options) == {"Reader 1": 5, "Reader 2": 6, "consensus": 7}


def test_consensus_needs_no_reader_and_is_not_renamed_by_the_reader_option(write_csv):
    assert read_values(write_csv("slide,consensus\ns1,7")) == {"consensus": 7}
    assert read_values(write_csv("slide,score\ns1,7"), reader="Consensus") == {"consensus": 7}
    assert read_values(write_csv("slide,score,consensus\ns1,5,7"), reader="Ana") == {"Ana": 5, "consensus": 7}


def test_conflicting_consensus_is_refused(write_csv):
    with pytest.raises(UsageError, match="several consensus columns"):
        read_values(write_csv("slide,a,Consensus,Gold standard\ns1,5,7,8"))
    with pytest.raises(InputError, match="contradicts D2"):
        read_values(write_csv("slide,reader,score,consensus\ns1,a,5,7\ns1,b,6,8"))
