"""Print the status and score of each file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pdl1_assets.cli.exits import ExitStatus
from pdl1_assets.cli.printing import OutputFormat, print_stderr, print_table
from pdl1_assets.domain.measures import get_measure
from pdl1_assets.domain.scores import format_interval, format_rounded_down
from pdl1_assets.domain.slides import SlideStatus

if TYPE_CHECKING:
    from pdl1_assets.services.scoring.runs import ScoringResult

COLUMNS = [
    "slide",
    "assay",
    "status",
    "measure",
    "value",
    "category",
    "region",
    "mpp",
    "reason",
    "slide_id",
    "path",
    "ci_low",
    "ci_high",
    "borderline",
    "positive_probability",
    "predicted",
    "why_no_probability",
    "control",
    "reviewed",
    "provisional_value",
]


def print_scoring_result(result: "ScoringResult", output_format: OutputFormat = "table") -> ExitStatus:
    exit_status = print_statuses(result.statuses, output_format)
    for note in result.manifest.notes if result.manifest else ():
        print_stderr(note)
    if result.manifest and (waiting := result.manifest.waiting):
        examples = ", ".join(waiting[:5]) + (", ..." if len(waiting) > 5 else "")
        print_stderr(f"Rows of the manifest that wait for their scans ({len(waiting)}): {examples}")
    for slide, mpp in result.previous_mpps.items():
        print_stderr(f"{slide} had {mpp:g} um a pixel. To keep a file's own size, give it in a manifest.")
    for path, reason in result.left_out.items():
        print_stderr(f"Left out {path}: {reason}")
    for path, failure in result.failures.items():
        print_stderr(f"Error: {path}: {failure}")
    return ExitStatus.FAILED if result.failures else exit_status


def print_statuses(rows: Sequence[SlideStatus], output_format: OutputFormat = "table") -> ExitStatus:
    if output_format != "table":
        print_table(COLUMNS, [[getattr(row, column) for column in COLUMNS] for row in rows], output_format)
    elif rows:
        print_table(
            ["slide", "status", "score", "category", "region", "control", "um/px", "reason"],
            [
                [
                    r.slide,
                    r.status,
                    _format_score_with_interval(r),
                    format_category(r),
                    r.region,
                    r.control,
                    _format_mpp(r),
                    _format_note(r),
                ]
                for r in rows
            ],
        )
    if any(row.status in ("held", "rejected") for row in rows):
        return ExitStatus.SOME_HELD_OR_REJECTED
    return ExitStatus.OK


def format_status_score(row: SlideStatus) -> str | None:
    value = row.provisional_value if row.value is None else row.value
    if row.measure is None or value is None:
        return None
    measure = get_measure(row.measure)
    text = f"{measure.label} {format_rounded_down(value, 2)}{measure.suffix}"
    return f"provisional {text}" if row.value is None else text


def format_prediction(row: SlideStatus) -> str | None:
    if row.positive_probability is None:
        return row.why_no_probability and f"No probability. {row.why_no_probability}"
    percent = min(max(row.positive_probability, 1), 99)
    return f"The released model calls it {row.predicted} (probability of positive: {percent:.0f}%)."


def _format_score_with_interval(row: SlideStatus) -> str | None:
    if row.ci_low is None or row.ci_high is None:
        return format_status_score(row)
    return f"{format_status_score(row)} ({format_interval(row.ci_low, row.ci_high)})"


def format_category(row: SlideStatus) -> str | None:
    flags = ["borderline"] * bool(row.borderline) + ["reviewed"] * bool(row.reviewed)
    return row.category and ", ".join([row.category, *flags])


def _format_mpp(row: SlideStatus) -> str | None:
    return f"{row.mpp:.3g}" if row.mpp else None


def _format_note(row: SlideStatus) -> str:
    control = row.control_role and f"A {row.control_role} control, not a patient's score."
    return " ".join(filter(None, [control, row.reason, format_prediction(row)]))
