from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdl1_assets.analysis.agreement.cohort import assemble_cohort, select_round
from pdl1_assets.analysis.agreement.cohort_statistics import measure_cohort, measure_scan_pairs
from pdl1_assets.analysis.agreement.icc import compute_icc_2_1
from pdl1_assets.analysis.agreement.repeats import pair_scans
from pdl1_assets.analysis.agreement.validation import evaluate_study
from pdl1_assets.domain.agreement import Comparison, Statistic
from pdl1_assets.domain.cohort import AMBIGUOUS_NAME, Case, Read, Scan
from pdl1_assets.domain.validation import (
    AcceptanceCriteria,
    CriteriaRecord,
    Outcome,
    ScoreKind,
    StudyHistory,
)

CUTOFFS = (10,)
TRUTHS = [30.0] * 20 + [2.0] * 20
NO_USABLE_CALL = [
    {"score": None},
    {"indeterminate": True},
    {"kind": ScoreKind.MANUALLY_EDITED},
    {"score": None, "exclusion": AMBIGUOUS_NAME},
]
pytestmark = pytest.mark.filterwarnings("error")


def create_cases(scores, **fields):
    return [Case(str(index), str(index), score=score, **fields) for index, score in enumerate(scores)]


def create_reads(values, reader="consensus", round_=1):
    return [
        Read(str(index), reader, "number", value, value, False, True, round_, reader == "consensus")
        for index, value in enumerate(values)
    ]


def run_study(cases, reads, *, scans=(), history=None, is_synthetic=False, **criteria):
    record = CriteriaRecord(AcceptanceCriteria(**{"cutoffs": CUTOFFS} | criteria))
    history = history or StudyHistory([], {})
    return evaluate_study(cases, reads, scans, record, history, is_synthetic=is_synthetic)


@pytest.mark.parametrize(("error_count", "expected"), [(4, Outcome.PASS), (5, Outcome.FAIL)])
def test_default_concordance_of_90_percent_is_inclusive(error_count, expected):
    cases = create_cases([0] * error_count + TRUTHS[error_count:])
    assert run_study(cases, create_reads(TRUTHS)).outcome is expected


@pytest.mark.parametrize("truths", [TRUTHS[1:], TRUTHS[:-1], [30.0] * 40, []])
def test_perfect_concordance_on_too_few_cases_fails(truths):
    assert run_study(create_cases(truths), create_reads(truths)).outcome is Outcome.FAIL


def test_every_cutoff_must_meet_the_criteria():
    assert run_study(create_cases(TRUTHS), create_reads(TRUTHS), cutoffs=(10, 50)).outcome is Outcome.FAIL


@given(st.dictionaries(st.integers(0, 59), st.sampled_from(NO_USABLE_CALL)), st.integers(7, 20))
def test_withholding_calls_never_turns_a_failure_into_a_pass(changes, error_count):
    truths = [30.0, 2.0] * 30
    cases = create_cases([32 - truth for truth in truths[:error_count]] + truths[error_count:])
    changes = dict.fromkeys(range(error_count), NO_USABLE_CALL[0]) | changes
    cases = [replace(case, **changes.get(index, {})) for index, case in enumerate(cases)]
    validation = run_study(cases, create_reads(truths))
    assert validation.outcome is Outcome.FAIL
    assert (validation.results[0].cases, validation.results[0].cases_without_call) == (60, len(changes))


def test_slides_of_one_specimen_are_one_case_that_is_concordant_only_as_a_whole():
    cases = [replace(c, specimen_key=str(i // 2)) for i, c in enumerate(create_cases([0, *TRUTHS[1:]]))]
    (result,) = run_study(cases, create_reads(TRUTHS)).results
    assert (result.positive_cases, result.negative_cases, result.concordant_cases) == (10, 10, 19)


def test_synthetic_data_never_passes():
    cases, reads = create_cases(TRUTHS), create_reads(TRUTHS)
    assert run_study(cases, reads, is_synthetic=True).outcome is Outcome.SYNTHETIC
    assert run_study([replace(cases[0], synthetic=True), *cases[1:]], reads).outcome is Outcome.SYNTHETIC


def test_criteria_select_the_kind_of_score_the_cohort_and_the_scanner():
    cases, reads = (
        create_cases(TRUTHS, kind=ScoreKind.REVIEWED, cohort="Main", scanner="A"),
        create_reads(TRUTHS),
    )
    scans = [Scan(case.key, f"b{case.key}", "B", 50) for case in cases]
    assert run_study(cases, reads, scans=scans, cohort="main", scanner="a").outcome is Outcome.PASS
    for criteria in ({"scores": "automatic"}, {"cohort": "pilot"}, {"scanner": "B"}, {"scanner": "C"}):
        assert run_study(cases, reads, scans=scans, **criteria).outcome is Outcome.FAIL


@pytest.mark.parametrize(
    ("report_day", "min_concordance", "expected"),
    [(3, 80, Outcome.POST_HOC), (3, 95, Outcome.PASS), (1, 80, Outcome.PASS)],
)
def test_criteria_relaxed_after_a_report_on_the_same_cases_give_no_pass(
    report_day, min_concordance, expected
):
    reported_at, labelled_at = (datetime(2030, 1, day, tzinfo=UTC) for day in (report_day, 2))
    history = StudyHistory([(reported_at, AcceptanceCriteria(cutoffs=CUTOFFS))], {"0": (labelled_at,) * 2})
    validation = run_study(
        create_cases(TRUTHS), create_reads(TRUTHS), history=history, min_concordance=min_concordance
    )
    assert validation.outcome is expected


def test_consensus_is_the_reference_and_no_reader():
    truths = np.arange(12.0) * 2
    cases, readers = (
        create_cases(truths + 1),
        [*create_reads(truths + 20, "a"), *create_reads(truths * 2, "b")],
    )
    without, with_consensus = (
        measure_cohort(assemble_cohort(cases, reads, CUTOFFS), CUTOFFS)["all"]
        for reads in (readers, [*readers, *create_reads(truths)])
    )
    assert without.items() < with_consensus.items()
    assert with_consensus[Statistic(Comparison.ALGORITHM_VS_CONSENSUS, "mean_difference")].value == 1
    assert with_consensus[
        Statistic(Comparison.READER_VS_CONSENSUS, "icc_2_1", reader="b")
    ] == compute_icc_2_1(np.column_stack([truths * 2, truths]))


def test_slide_without_a_consensus_takes_the_majority_and_a_round_takes_the_latest_consensus():
    reads = [*create_reads([30] * 3, "a", round_=2), *create_reads([2]), *create_reads([2, 2], round_=3)]
    (result,) = run_study(*select_round(create_cases([2, 2, 30]), reads, 2)).results
    assert (result.positive_cases, result.negative_cases, result.concordance) == (1, 2, 100)


def test_automatic_and_reviewed_scores_share_no_figure():
    truths = np.arange(12.0) * 2
    cases = [
        replace(case, score=case.score + 5, kind=ScoreKind.REVIEWED) if index % 2 else case
        for index, case in enumerate(create_cases(truths, site="north"))
    ]
    figures = measure_cohort(assemble_cohort(cases, create_reads(truths), CUTOFFS), CUTOFFS)
    statistic = Statistic(Comparison.ALGORITHM_VS_CONSENSUS, "mean_difference")
    assert {stratum: (f[statistic].n, f[statistic].value) for stratum, f in figures.items()} == {
        "all": (6, 0),
        "site=north": (6, 0),
        "reviewed": (6, 5),
        "reviewed, site=north": (6, 5),
    }


def test_paired_scans_recover_their_offsets_in_any_order_of_arrival():
    rng, scans = np.random.default_rng(0), []
    for index, truth in enumerate(rng.uniform(10, 80, 40)):
        offsets = [("A", 0), ("B", 4), ("A", -1)] if index % 2 == 0 else [("B", 4), ("A", 0), ("A", -1)]
        scans += [
            Scan(str(index), f"{index}-{number}", scanner, truth + offset)
            for number, (scanner, offset) in enumerate(offsets)
        ]
    scans[1], scans[3] = replace(scans[1], score=None), replace(scans[3], kind=ScoreKind.REVIEWED)
    groups, exclusions = pair_scans(scans)
    differences = {
        pairs.stratum: measure_scan_pairs(pairs, CUTOFFS)[Statistic(pairs.comparison, "mean_difference")]
        for pairs in groups
    }
    assert {stratum: (d.n, d.value) for stratum, d in differences.items()} == {
        "B minus A": (38, pytest.approx(5)),
        "A scan 2 minus A scan 1": (40, pytest.approx(-1)),
    }
    assert [exclusion.slide for exclusion in exclusions] == ["0-1", "1-0"]
