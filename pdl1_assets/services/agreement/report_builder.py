"""Build and store an assay's agreement report from its current labels and scores."""

import hashlib
import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from typing import Any

from pdl1_assets.analysis.agreement.cohort import assemble_cohort, select_round
from pdl1_assets.analysis.agreement.cohort_statistics import (
    measure_cohort,
    measure_scan_pairs,
    measure_within_readers,
)
from pdl1_assets.analysis.agreement.repeats import build_round_panels, pair_scans
from pdl1_assets.analysis.agreement.validation import evaluate_study
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db import cohort as cohort_rows
from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.db.labels import lock_labels
from pdl1_assets.db.reports import add_report, get_latest_report
from pdl1_assets.db.validation import get_criteria_record, get_study_history
from pdl1_assets.domain.agreement import Figures
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.cohort import AgreementReport, Case, IssuedReport, Read, ReportProvenance, Scan
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.validation import CriteriaRecord, StudyHistory
from pdl1_assets.reports.agreement.messages import summarize_agreement
from pdl1_assets.store.reports import get_page_path, save_report

METHOD_VERSION = 2
"""Increment it whenever the same labels and scores would give a different report."""


@dataclass(frozen=True)
class _ReportInputs:
    """`cases` and `reads` are those of all rounds."""

    assay: Assay
    cases: list[Case]
    reads: list[Read]
    scans: list[Scan]
    criteria_record: CriteriaRecord

    @cached_property
    def within_reader_figures(self) -> dict[str, Figures]:
        return measure_within_readers(build_round_panels(self.cases, self.reads), self.assay.scale.cutoffs)

    def compute_fingerprint(self, round_: int) -> str:
        """Other rounds count only through the within-reader figures, which a few new reads do not give."""
        within_reader = [
            (stratum, statistic, estimate.n, round(estimate.value, 6))
            for stratum, figures in self.within_reader_figures.items()
            for statistic, estimate in figures.items()
            if estimate.value is not None
        ]
        settings = [self.assay.measure, self.assay.scale.cutoffs, self.criteria_record.criteria]
        return _hash_json([settings, select_round(self.cases, self.reads, round_), self.scans, within_reader])


def build_agreement_report(
    assay_name: str, round_: int | None = None, measure: str | None = None
) -> tuple[IssuedReport, bool]:
    """Return the report, and whether it is new. The latest report is reused if its inputs are unchanged."""
    assay = load_assay(assay_name).add_review_measures().select_measure(measure)
    with begin_transaction() as db:
        lock_labels(db, assay.name)
        inputs, rounds = _load_inputs(db, assay), cohort_rows.count_reads_by_round(db, assay)
        # Paired scans need no labels.
        round_ = choose_round(assay, rounds or ({1: 0} if inputs.scans else {}), round_)
        sources = ReportProvenance(
            label_files=cohort_rows.list_label_files(db, assay),
            score_versions=_list_score_versions(db, inputs, round_),
            software={name: version(name) for name in ("pdl1-assets", "numpy", "scipy")}
            | {"report method": str(METHOD_VERSION)},
            other_rounds=[other for other in rounds if other != round_],
        )
        input_fingerprint = inputs.compute_fingerprint(round_)
        fingerprint = _hash_json(
            [
                assay.model_dump(mode="json"),
                round_,
                input_fingerprint,
                sources,
                inputs.criteria_record.recorded_by,
            ]
        )
        latest = get_latest_report(db, assay)
        if latest and latest.fingerprint == fingerprint and get_page_path(latest).exists():
            return latest, False
        report = _compute_report(inputs, round_, get_study_history(db, assay, round_), fingerprint, sources)
        return _publish_report(db, report, input_fingerprint), True


def choose_round(assay: Assay, read_counts: dict[int, int], requested: int | None) -> int:
    """The default is the last round with more than half as many blind reads as the largest round."""
    if not read_counts:
        raise UsageError(
            f"The assay {assay.name} has no labels of {assay.measure}. Import some with `pdl1 labels import`."
        )
    if requested is not None and requested not in read_counts:
        rounds = ", ".join(map(str, read_counts))
        raise UsageError(f"The assay {assay.name} has no labels of round {requested}. Its rounds: {rounds}.")
    largest_count = max(read_counts.values())
    return requested or max(read_counts, key=lambda round_: (2 * read_counts[round_] > largest_count, round_))


def compute_input_fingerprint(db: Connection, assay: Assay, round_: int) -> str:
    """The `input_fingerprint` that a report of `round_` would have if it were issued now."""
    return _load_inputs(db, assay).compute_fingerprint(round_)


def _load_inputs(db: Connection, assay: Assay) -> _ReportInputs:
    cases = cohort_rows.list_cases(db, assay)
    excluded_keys = {case.key for case in cases if case.exclusion}
    scans = [scan for scan in cohort_rows.list_repeated_scans(db, assay) if scan.case not in excluded_keys]
    return _ReportInputs(
        assay, cases, cohort_rows.list_reads(db, assay), scans, get_criteria_record(db, assay)
    )


def _compute_report(
    inputs: _ReportInputs, round_: int, history: StudyHistory, fingerprint: str, sources: ReportProvenance
) -> AgreementReport:
    assay, scans, cutoffs = inputs.assay, inputs.scans, inputs.assay.scale.cutoffs
    cases, reads = select_round(inputs.cases, inputs.reads, round_)
    cohort = assemble_cohort(cases, reads, cutoffs, scans, assay.primary_measure.suffix)
    scan_pairs, unpaired = pair_scans(scans)
    figures = measure_cohort(cohort, cutoffs)
    for stratum, statistics in (
        *inputs.within_reader_figures.items(),
        *((pairs.stratum, measure_scan_pairs(pairs, cutoffs)) for pairs in scan_pairs),
    ):
        figures.setdefault(stratum, {}).update(statistics)
    validation = None
    if any(case.scanner or case.score is not None for case in cases if case.exclusion is None):
        record = inputs.criteria_record
        validation = evaluate_study(cases, reads, scans, record, history, is_synthetic=assay.synthetic)
    cohort = replace(cohort, left_out=[*cohort.left_out, *unpaired])
    return AgreementReport(
        assay, round_, datetime.now(UTC), fingerprint, cohort, figures, sources, scan_pairs, validation
    )


def _hash_json(values: list[Any]) -> str:
    return hashlib.sha256(json.dumps(values, default=vars).encode()).hexdigest()


def _list_score_versions(db: Connection, inputs: _ReportInputs, round_: int) -> list[dict[str, str]]:
    cases, _ = select_round(inputs.cases, inputs.reads, round_)
    scored: list[Case | Scan] = [*(case for case in cases if case.exclusion is None), *inputs.scans]
    score_ids = [entry.score_id for entry in scored if entry.score_id is not None]
    return [
        {"Scores": f"{count:,}", "Made by these steps, versions and parameters": _describe_method(method)}
        for method, count in cohort_rows.count_score_methods(db, score_ids)
    ]


def _describe_method(method: dict[str, Any]) -> str:
    def flatten_values(values: dict[str, Any]) -> str:
        return ", ".join(
            f"{key} ({flatten_values(value)})" if isinstance(value, dict) else f"{key} {value}"
            for key, value in values.items()
        )

    return "\n".join(f"{asset}: {flatten_values(parameters)}" for asset, parameters in sorted(method.items()))


def _publish_report(db: Connection, report: AgreementReport, input_fingerprint: str) -> IssuedReport:
    from pdl1_assets.reports.agreement.page import render_agreement_page
    from pdl1_assets.reports.agreement.plots import Plots

    file_name = f"agreement-{report.issued_at:%Y%m%d-%H%M%S}-{report.fingerprint[:12]}.html"
    issued, plots = (
        IssuedReport(report.assay.name, report.fingerprint, summarize_agreement(report), file_name),
        Plots(report),
    )
    save_report(issued, render_agreement_page(plots), plots.main)
    add_report(db, report, issued, input_fingerprint)
    return issued
