import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.labels import SheetOptions
from pdl1_assets.services.labels.importing import Effect, import_labels
from pdl1_assets.services.labels.unmatched_names import UnmatchedName, find_unmatched_names
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets_tests.deployment import get_breast_slide

_serial_numbers = itertools.count()


class Study:
    """A private assay, so that tests can share one database."""

    def __init__(self, deployment):
        self.deployment, self.assay = deployment, f"study-{next(_serial_numbers)}"
        deployment.write_assay(self.assay, 'extends = "sp142-breast"')

    def import_csv(self, text, round=None, **options):
        path = self.deployment.directory / f"labels-{next(_serial_numbers)}.csv"
        path.write_text(text)
        return import_labels(path, self.assay, SheetOptions(round=round), **options)

    def register_slide(self, name):
        return register_slide_file(
            self.deployment.write_scan(
                f"{self.assay}/{name}", get_breast_slide(0, next(_serial_numbers), 256)
            ),
            self.assay,
        )

    def select_rows(self, columns, view="reader_scores"):
        query = f"SELECT {columns} FROM {view} WHERE assay = '{self.assay}' ORDER BY imported_at, cell"
        return [tuple(row.values()) for row in self.deployment.query_rows(query)]


@pytest.fixture
def study(deployment):
    return Study(deployment)


def test_raw_text_is_stored_verbatim_with_its_parsed_value(study):
    name = "x'); DROP TABLE labels; -- :assay %s \\N"
    study.import_csv(f'slide,a,b,c,d\n"{name}","5,0",<1%,NE,\n')
    assert study.select_rows("slide, reader, round, raw_text, value, low, high") == [
        (name, "a", 1, "5,0", 5, 5, 5),
        (name, "b", 1, "<1%", None, 0, 1),
        (name, "c", 1, "NE", None, None, None),
    ]
    assert all(
        source.endswith(".csv") and imported_at
        for source, imported_at in study.select_rows("source, imported_at")
    )


def test_a_bad_cell_or_a_dry_run_stores_nothing(study):
    with pytest.raises(InputError):
        study.import_csv("slide,a\ns1,5\ns2,150\n")
    assert [effect for _, effect in study.import_csv("slide,a\ns1,5\n", dry_run=True).effects] == [Effect.NEW]
    assert study.select_rows("slide", "reader_score_history") == []


def test_a_correction_supersedes_never_erases_and_can_be_undone(study):
    for score in (5, 5, 10, 5, 5):
        study.import_csv(f"slide,a,b\ns,{score},7\n")
    assert study.select_rows("reader, value") == [("b", 7), ("a", 5)]
    history = study.select_rows("reader, value, superseded", "reader_score_history")
    assert history == [("a", 5, True), ("b", 7, False), ("a", 10, True), ("a", 5, False)]


def test_a_correction_stays_within_its_reader_and_round(study):
    study.import_csv("slide,Reader 1\ns,5\n")
    study.import_csv("slide,READER_1\ns,6\n", round=2)
    study.import_csv("slide,reader 1\ns,7\n")
    assert study.select_rows("reader, round, value") == [("Reader 1", 2, 6), ("Reader 1", 1, 7)]


def test_an_empty_cell_withdraws_nothing_but_na_does(study):
    study.import_csv("slide,a,b\ns,5,6\n")
    effects = [effect for _, effect in study.import_csv("slide,a,b\ns,,NA\n").effects]
    assert effects == [Effect.PREVIOUS_SCORE_KEPT, Effect.CORRECTED]
    assert study.select_rows("reader, value") == [("a", 5), ("b", None)]


def test_unblinded_flag_persists_until_set_explicitly(study):
    study.import_csv("slide,a\ns,5\n", blind=False)
    study.import_csv("slide,a\ns,6\n")
    assert study.select_rows("value, blind") == [(6, False)]
    study.import_csv("slide,a\ns,6\n", blind=True)
    assert study.select_rows("value, blind") == [(6, True)]


def test_concurrent_imports_of_one_sheet_are_stored_once(study):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(study.import_csv, ["slide,a\ns,5\n"] * 4))
    assert study.select_rows("value", "reader_score_history") == [(5,)]


def test_label_matches_only_the_exact_slide_name(study):
    study.register_slide("12")
    assert study.import_csv("slide,a\n0012,5\n").unmatched == [UnmatchedName("0012", [], likely="12")]
    assert study.select_rows("slide_id") == [(None,)]
    slide_id = study.register_slide("0012")
    assert study.select_rows("slide_id") == [(slide_id,)]


def test_ambiguous_name_stays_unmatched_and_slide_id_matches(study):
    ids = sorted([study.register_slide("north/s"), study.register_slide("south/s")])
    assert study.import_csv("slide,a\ns,5\n").unmatched == [UnmatchedName("s", ids)]
    assert study.import_csv(f"slide,a\n{ids[1]},6\n").unmatched == []
    assert study.select_rows("slide_id, value") == [(None, 5), (ids[1], 6)]


def test_two_names_of_one_slide_share_one_label(study):
    slide_id = study.register_slide("s")
    for name, score in (("s", 5), ("s.svs", 6), (slide_id, 7), ("s", 5)):
        study.import_csv(f"slide,a\n{name},{score}\n")
        assert study.select_rows("slide_id, value") == [(slide_id, score)]
    with pytest.raises(InputError, match="B3 contradicts B2"):
        study.import_csv("slide,a\ns,5\ns.svs,6\n")


def test_the_likely_match_is_a_slide_that_the_sheet_has_not_labelled():
    slides = {"case-001": ["a"], "case-002": ["b"], "biopsy-17": ["c"]}
    assert find_unmatched_names(["zebra", "case-001", "CASE_2", "biopsi-17"], slides) == [
        UnmatchedName("CASE_2", [], "case-002"),
        UnmatchedName("biopsi-17", [], "biopsy-17"),
        UnmatchedName("zebra", []),
    ]
