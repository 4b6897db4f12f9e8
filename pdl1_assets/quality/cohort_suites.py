"""Check suites for all labels and scores of an assay. A failure warns, and holds no slide."""

from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.quality import FRACTION, CohortValues
from pdl1_assets.domain.scores import CheckResult, Tier
from pdl1_assets.quality.expectations import Limit, evaluate_limits

MAX_LISTED_SLIDES = 5


def check_labels(values: CohortValues, assay: Assay) -> list[CheckResult]:
    return _check_cohort_values(
        "label",
        values,
        assay,
        orphans="have no scan of this assay. Submit the scans, or correct the names in the sheet.",
        duplicates="fit several scans. Use the slide_id in the sheet, or supersede the earlier scan.",
    )


def check_scores(values: CohortValues, assay: Assay) -> list[CheckResult]:
    return _check_cohort_values(
        "score",
        values,
        assay,
        orphans="are in no manifest, so no control can hold them. Import one that names them.",
        duplicates="share a name, patient and batch. Mark a rescan with `pdl1 qc supersede`.",
    )


def _check_cohort_values(
    kind: str, values: CohortValues, assay: Assay, *, orphans: str, duplicates: str
) -> list[CheckResult]:
    limits, measure = assay.cohort_limits, assay.primary_measure

    def build_fraction_limit(name: str, slides: list[str], limit: float, problem: str) -> Limit:
        listed = ", ".join(slides[:MAX_LISTED_SLIDES]) + (", ..." if len(slides) > MAX_LISTED_SLIDES else "")
        message = f"{len(slides):,} of {values.slides:,} slides with a {kind} ({listed}) {problem}"
        return Limit(
            f"{kind}_{name}",
            f"The share of {name}",
            Tier.QUALITY,
            len(slides) / values.slides,
            unit=FRACTION,
            high=limit,
            too_high=message.replace("{", "{{").replace("}", "}}"),
        )

    suite = [
        Limit(
            f"lowest_{kind}",
            f"The lowest {kind}",
            Tier.QUALITY,
            values.lowest,
            unit=measure.unit,
            low=limits.min_percent,
            too_low=f"A {kind} of {{observed:g}}{measure.suffix} lies under this assay's "
            f"{{limit:g}}{measure.suffix}. Check that slide.",
        ),
        Limit(
            f"highest_{kind}",
            f"The highest {kind}",
            Tier.QUALITY,
            values.highest,
            unit=measure.unit,
            high=limits.max_percent if "max_percent" in limits.model_fields_set else measure.maximum,
            too_high=f"A {kind} of {{observed:g}}{measure.suffix} lies over this assay's "
            f"{{limit:g}}{measure.suffix}. Check that slide.",
        ),
        build_fraction_limit("orphans", values.orphans, limits.max_orphan_share, orphans),
        build_fraction_limit("duplicates", values.duplicates, limits.max_duplicate_share, duplicates),
    ]
    return evaluate_limits(f"{kind}s", suite)
