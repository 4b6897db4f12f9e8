"""Alert messages: the cause, the affected slides and the remedy."""

from pdl1_assets.domain.alerts import AlertCause, AlertMessage

MAX_LISTED_CODES = 20
ALERT_TEMPLATES = {
    "batch_failed": (
        "Batch {batch} failed on its control",
        "{detail}\nThe whole batch is held: {slides} so far. None of its scores is shown.",
    ),
    "batch_waits": (
        "Batch {batch} waits for its control",
        "The control cannot be evaluated yet. {detail}\nUntil it passes, no score is shown for {slides}.",
    ),
    "held": (
        "{slides} held",
        "{example}{detail}\nNo score is shown. `pdl1 qc override` releases a slide that is fine as it is.",
    ),
    "needs_regions": (
        "Control tissue is not located on {slides}",
        "No score is shown until it is. Draw it with the class Control, in the viewer or in QuPath.",
    ),
    "needs_review": (
        "The cell review is overdue for {slides}",
        "Their scores have been provisional for 3 days. Review their cells in the viewer, or sign a score. "
        "No further alert is sent until this backlog is cleared.",
    ),
    "rejected": ("{files} rejected", "{detail}"),
    "not_imported": (
        "{files} not imported ({detail})",
        "The view `inbox` says why. Correct the file and save it again. "
        "While a manifest is rejected, the new scans in its directory wait.",
    ),
    "out_of_reach": (
        "The inbox cannot process {files}",
        "A watched directory cannot be read, or does not belong to an assay. `pdl1 doctor` says which.",
    ),
    "scoring_fails": (
        "Scoring fails for {slides}",
        "The runs failed; the view `slide_status` says why. They are tried again for about an hour. "
        "After that, remove the cause and run `pdl1 rescore --failed`.",
    ),
    "run_failed": (
        "A run of {detail} failed",
        "Its error is under Runs in the Dagster UI. The inbox resumes automatically.",
    ),
    "disk_low": (
        "The data directory's disk is nearly full",
        "{detail} Scoring pauses before it is full, and resumes automatically once space is free. "
        "`pdl1 prune --all` frees the cached pixels.",
    ),
}
KINDS_WITHOUT_FILES = ("run_failed", "disk_low")


def format_alert(cause: AlertCause, alert_id: int) -> AlertMessage:
    plural = "s" * (cause.count != 1)
    title, body = (
        template.format(
            batch=" ".join((cause.batch or "").split()),
            detail=cause.detail or "`pdl1 qc list` says why.",
            example="One of them: " if plural else "",
            slides=f"{cause.count} slide{plural}",
            files=f"{cause.count} file{plural}",
        )
        for template in ALERT_TEMPLATES[cause.kind]
    )
    lines = [body]
    if cause.codes:
        omitted = len(cause.codes) - MAX_LISTED_CODES
        lines.append(
            f"Slides: {', '.join(cause.codes[:MAX_LISTED_CODES])}"
            f"{f' and {omitted} more' if omitted > 0 else ''}"
        )
    if cause.kind not in KINDS_WITHOUT_FILES:
        lines.append(f"For the names: pdl1 alerts {alert_id}")
    assay = f", {cause.assay}" if cause.assay else ""
    return AlertMessage(f"PD-L1 alert {alert_id}{assay}: {title}", "\n".join(lines))
