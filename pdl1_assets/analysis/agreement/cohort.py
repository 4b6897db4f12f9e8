"""Select the slides and reads of a report, and record the reason for each exclusion."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pdl1_assets.analysis.agreement import reference
from pdl1_assets.domain.agreement import UNDER_ONE_PERCENT, Panel
from pdl1_assets.domain.arrays import BoolArray
from pdl1_assets.domain.cohort import STRATIFIERS, Case, Cohort, CohortExclusion, ExclusionScope, Read, Scan
from pdl1_assets.domain.labels import ScoreForm
from pdl1_assets.domain.names import fold_name
from pdl1_assets.domain.validation import ScoreKind

NOT_GIVEN = "not given"
RESCANNED = "a slide with several scans counts once against the readers"
ONLY_PAIRED = "it is only compared with the other scans of its slide"
REASON_BY_KIND = {
    ScoreKind.REVIEWED: "its score followed a review of its cells, and is reported apart",
    ScoreKind.MANUALLY_EDITED: "its score followed a manual edit, and is reported apart",
}


def select_round(cases: Sequence[Case], reads: Sequence[Read], round_: int) -> tuple[list[Case], list[Read]]:
    """Return the cases and reads of `round_`. A case without a consensus in it takes its latest one."""
    keys = {read.case for read in reads if read.round == round_}
    consensus_reads = (read for read in reads if read.is_consensus and read.case in keys)
    consensus = {r.case: r for r in sorted(consensus_reads, key=lambda r: (r.round == round_, r.round))}
    own_reads = [read for read in reads if read.round == round_ and not read.is_consensus]
    return [case for case in cases if case.key in keys], [*own_reads, *consensus.values()]


def select_usable_reads(reads: Sequence[Read]) -> list[Read]:
    return [read for read in reads if read.blind and read.form != ScoreForm.NO_SCORE]


def assemble_cohort(
    cases: Sequence[Case],
    reads: Sequence[Read],
    cutoffs: Sequence[float],
    scans: Sequence[Scan] = (),
    suffix: str = "%",
) -> Cohort:
    """`reads` are of one round. `suffix` is the unit that follows a cut-off in an exclusion's reason."""
    usable = select_usable_reads(reads)
    rated = {read.case for read in usable}
    included = [case for case in cases if case.exclusion is None and case.key in rated]
    included_keys = {case.key for case in included}
    automatic = _build_cohort(included, usable, scans, ScoreKind.AUTOMATIC)
    assisted = {
        kind: _build_cohort(of_kind, usable, scans, kind)
        for kind in REASON_BY_KIND
        if (of_kind := [case for case in included if case.kind is kind and case.score is not None])
    }
    exclusions = [
        *_list_excluded_cases(cases, rated),
        *(
            CohortExclusion(scan, ExclusionScope.ONE_SCAN, RESCANNED)
            for case in included
            for scan in case.other_scans
        ),
        *(
            CohortExclusion(scan.slide_id, ExclusionScope.ONE_SCAN, ONLY_PAIRED)
            for scan in scans
            if scan.case not in included_keys
        ),
        *_list_unblinded_reads(cases, reads),
        *_list_unscored_cases(included),
        *(
            CohortExclusion(included[slide].name, scope, reason)
            for slides, scope, reason in _list_missing_ratings(build_panel(included, usable), cutoffs, suffix)
            for slide in np.flatnonzero(slides)
        ),
    ]
    return replace(automatic, assisted=assisted, left_out=exclusions)


def build_panel(
    cases: Sequence[Case], reads: Sequence[Read], kinds: Collection[ScoreKind] = tuple(ScoreKind)
) -> Panel:
    """The algorithm's scores are NaN unless they are of one of `kinds`."""
    keys = {case.key for case in cases}
    reads = [read for read in reads if read.case in keys]
    panel = _build_rater_panel(cases, [read for read in reads if not read.is_consensus], kinds)
    consensus = [read._replace(reader="") for read in reads if read.is_consensus]
    return replace(panel, consensus=_build_rater_panel(cases, consensus, kinds)) if consensus else panel


def select_scanner_scores(cases: Sequence[Case], scans: Sequence[Scan], scanner: str) -> list[Case]:
    """Give each case the score of its latest usable scan on `scanner`, or else none."""
    key = fold_name(scanner)
    latest = {scan.case: scan for scan in scans if fold_name(scan.scanner) == key and scan.score is not None}

    def select_score(case: Case) -> Case:
        if scan := latest.get(case.key):
            return replace(
                case, score=scan.score, indeterminate=scan.indeterminate, kind=scan.kind, scanner=scan.scanner
            )
        return case if fold_name(case.scanner) == key else replace(case, score=None)

    return list(map(select_score, cases))


def _build_cohort(
    cases: Sequence[Case], reads: Sequence[Read], scans: Sequence[Scan], kind: ScoreKind
) -> Cohort:
    panel = build_panel(cases, reads, [kind])
    strata = {name: panel.select_slides(slides) for name, slides in _build_strata(cases).items()}
    keys = {case.key for case in cases}
    scored_scans: list[Case | Scan] = [*cases, *(scan for scan in scans if scan.case in keys)]
    scanners = {fold_name(s.scanner): s.scanner for s in scored_scans if s.scanner and s.score is not None}
    for _, scanner in sorted(scanners.items()) if len(scanners) > 1 else ():
        scanned = select_scanner_scores(cases, scans, scanner)
        scored = [case for case in scanned if case.score is not None and case.kind is kind]
        strata[f"scanner={scanner}"] = build_panel(scored, reads)
    return Cohort([case.name for case in cases], panel, strata)


def _build_rater_panel(cases: Sequence[Case], reads: Sequence[Read], kinds: Collection[ScoreKind]) -> Panel:
    row_by_case = {case.key: row for row, case in enumerate(cases)}
    column_by_reader = {
        reader: column for column, reader in enumerate(dict.fromkeys(read.reader for read in reads))
    }
    cells = np.full((len(cases), len(column_by_reader), 4), np.nan)
    for read in reads:
        cells[row_by_case[read.case], column_by_reader[read.reader]] = (
            read.low,
            read.high,
            read.high_excluded,
            _get_numeric_rating(read),
        )
    low, high, high_excluded, numbers = np.moveaxis(cells, 2, 0)
    scores = np.array([case.score if case.kind in kinds else None for case in cases], dtype=float)
    indeterminate = np.array([case.indeterminate for case in cases], dtype=bool)
    return Panel(tuple(column_by_reader), low, high, high_excluded == 1, numbers, scores, indeterminate)


def _get_numeric_rating(read: Read) -> float | None:
    if read.form == ScoreForm.NUMBER:
        return read.low
    is_under_one = (read.form, read.low, read.high, read.high_excluded) == (ScoreForm.RANGE, 0, 1, True)
    return UNDER_ONE_PERCENT if is_under_one else None


def _build_strata(cases: Sequence[Case]) -> dict[str, BoolArray]:
    strata = {}
    for stratifier in STRATIFIERS:
        values: list[str] = [getattr(case, stratifier) or NOT_GIVEN for case in cases]
        first_spelling = {value.casefold(): value for value in reversed(values)}
        if set(first_spelling) - {NOT_GIVEN}:
            folded = np.array([value.casefold() for value in values])
            for key in sorted(first_spelling, key=lambda key: (key == NOT_GIVEN, key)):
                strata[f"{stratifier}={first_spelling[key]}"] = folded == key
    return strata


def _list_excluded_cases(cases: Sequence[Case], rated: set[str]) -> Iterator[CohortExclusion]:
    for case in cases:
        if case.exclusion or case.key not in rated:
            yield CohortExclusion(
                case.name, ExclusionScope.EVERY_FIGURE, case.exclusion or "no blind read gives it a score"
            )


def _list_unblinded_reads(cases: Sequence[Case], reads: Sequence[Read]) -> Iterator[CohortExclusion]:
    name_by_case = {case.key: case.name for case in cases}
    for read in reads:
        if not read.blind:
            yield CohortExclusion(
                name_by_case[read.case], ExclusionScope.ONE_READ, f"the read by {read.reader} was not blind"
            )


def _list_unscored_cases(cases: Sequence[Case]) -> Iterator[CohortExclusion]:
    for case in cases:
        if case.score is None:
            yield CohortExclusion(case.name, ExclusionScope.ALGORITHM, case.why_no_score or "it has no score")
            continue
        if case.kind in REASON_BY_KIND:
            yield CohortExclusion(case.name, ExclusionScope.AUTOMATIC_SCORES, REASON_BY_KIND[case.kind])
        if case.indeterminate:
            yield CohortExclusion(
                case.name,
                ExclusionScope.ALGORITHM_CALLS,
                "its score is indeterminate until a region is drawn",
            )


def _list_missing_ratings(
    panel: Panel, cutoffs: Sequence[float], suffix: str
) -> Iterator[tuple[BoolArray, ExclusionScope, str]]:
    """Yield the (slide,) mask, the scope and the reason of each exclusion for missing ratings."""
    numeric, scored = reference.select_numeric_readers(panel), ~np.isnan(panel.algorithm)
    if len(numeric.readers) > 1:
        is_incomplete = np.asarray(np.isnan(numeric.numbers).any(axis=1))
        yield (
            is_incomplete,
            ExclusionScope.READERS_NUMBERS,
            "not every reader gave it a blind score as a number",
        )
    yield (
        scored & np.isnan(reference.compute_reference_value(panel)),
        ExclusionScope.ALGORITHM_NUMBERS,
        "its reference is a range or a category, and gives no mean",
    )
    for cutoff in cutoffs:
        if len(panel.readers) > 1:
            is_incomplete = np.asarray(np.isnan(reference.compute_reader_calls(panel, cutoff)).any(axis=1))
            yield (
                is_incomplete,
                ExclusionScope.READERS_CALLS,
                f"not every reader gave it a blind category at {cutoff:g}{suffix}",
            )
        tied = scored & np.isnan(reference.compute_reference_call(panel, cutoff))
        yield (
            tied,
            ExclusionScope.ALGORITHM_CALLS,
            f"the readers tie, or its reference gives no call, at {cutoff:g}{suffix}",
        )
