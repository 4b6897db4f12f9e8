"""Test a study against its acceptance criteria. The unit is the case, however many slides it has."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pdl1_assets.analysis.agreement.cohort import build_panel, select_scanner_scores, select_usable_reads
from pdl1_assets.analysis.agreement.reference import compute_algorithm_calls, compute_reference_call
from pdl1_assets.domain.agreement import Panel
from pdl1_assets.domain.arrays import BoolArray, IntArray
from pdl1_assets.domain.cohort import AMBIGUOUS_NAME, Case, Read, Scan
from pdl1_assets.domain.names import fold_name
from pdl1_assets.domain.validation import CriteriaRecord, CutoffResult, Outcome, StudyHistory, Validation


def evaluate_study(
    cases: Sequence[Case],
    reads: Sequence[Read],
    scans: Sequence[Scan],
    record: CriteriaRecord,
    history: StudyHistory,
    *,
    is_synthetic: bool,
) -> Validation:
    """Every slide with a reference counts, so that no missing score can raise the concordance."""
    criteria = record.criteria
    slides = [
        case
        for case in cases
        if case.exclusion == AMBIGUOUS_NAME
        or (case.exclusion is None and fold_name(criteria.cohort) in ("", fold_name(case.cohort)))
    ]
    if criteria.scanner:
        slides = select_scanner_scores(slides, scans, criteria.scanner)
    scored = [slide for slide in slides if slide.score is not None and slide.kind in criteria.accepted_kinds]
    panel = build_panel(slides, select_usable_reads(reads), criteria.accepted_kinds)
    _, case_indices = np.unique([slide.specimen_key or slide.key for slide in slides], return_inverse=True)
    results = [_count_cases(panel, case_indices, cutoff) for cutoff in criteria.cutoffs]

    label_times = [history.label_times[slide.key] for slide in slides if slide.key in history.label_times]
    first_labelled_at = min((first for first, _ in label_times), default=None)
    earlier = [
        used for issued_at, used in history.reports if first_labelled_at and issued_at > first_labelled_at
    ]
    if is_synthetic or any(slide.synthetic for slide in slides):
        outcome = Outcome.SYNTHETIC
    elif not all(all(result.check_criteria(criteria).values()) for result in results):
        outcome = Outcome.FAIL
    else:
        outcome = Outcome.PASS if all(map(criteria.implies, earlier)) else Outcome.POST_HOC
    return Validation(
        record,
        outcome,
        results,
        slide_count=len(slides),
        consensus_slide_count=int(panel.consensus.rated.sum()) if panel.consensus else 0,
        relabelled_slide_count=sum(
            any(first < issued_at < last for issued_at, _ in history.reports) for first, last in label_times
        ),
        slide_counts_by_kind=dict(Counter(slide.kind for slide in scored)),
        scanners=sorted({slide.scanner for slide in scored if slide.scanner}),
    )


def _count_cases(panel: Panel, case_indices: IntArray, cutoff: float) -> CutoffResult:
    """A case is positive if any of its slides is, and concordant only if all of them are."""

    def aggregate_by_case(slides: BoolArray) -> BoolArray:
        return np.bincount(case_indices, weights=slides) > 0

    reference, calls = compute_reference_call(panel, cutoff), compute_algorithm_calls(panel, cutoff)
    has_reference = aggregate_by_case(~np.isnan(reference))
    lacks_call = aggregate_by_case(~np.isnan(reference) & np.isnan(calls))
    is_discordant = aggregate_by_case(abs(reference - calls) == 1)
    is_positive = aggregate_by_case(reference == 1) & ~lacks_call
    is_negative = has_reference & ~lacks_call & ~is_positive
    return CutoffResult(
        cutoff,
        positive_cases=int(is_positive.sum()),
        negative_cases=int(is_negative.sum()),
        discordant_positive_cases=int((is_positive & is_discordant).sum()),
        discordant_negative_cases=int((is_negative & is_discordant).sum()),
        cases_without_call=int(lacks_call.sum()),
        cases_without_reference=int((~has_reference).sum()),
    )
