"""The validation study's criteria and outcome as plain text. The caller must escape it for HTML."""

from pdl1_assets.domain.measures import Measure
from pdl1_assets.domain.scores import format_rounded_down
from pdl1_assets.domain.validation import AcceptanceCriteria, CutoffResult, Outcome, ScoreKind, Validation

OUTCOME_LABELS = {
    Outcome.PASS: "PASS",
    Outcome.FAIL: "FAIL",
    Outcome.POST_HOC: "NOT VALIDATED",
    Outcome.SYNTHETIC: "NOT A VALIDATION",
}
KIND_LABELS = {kind: kind.value.replace("_", " ") for kind in ScoreKind}


def format_criteria(criteria: AcceptanceCriteria, measure: Measure) -> str:
    cutoffs = ", ".join(map(measure.format_cutoff, criteria.cutoffs))
    kinds = " or ".join(KIND_LABELS[kind] for kind in criteria.accepted_kinds)
    return (
        f"At {'each of ' if len(criteria.cutoffs) > 1 else ''}{cutoffs}: "
        f"at least {criteria.min_concordance:g}% overall concordance, on at least "
        f"{criteria.min_positive_cases:,} positive and {criteria.min_negative_cases:,} negative cases"
        f"{f' of the cohort {criteria.cohort}' if criteria.cohort else ''}, with {kinds} scores"
        f"{f' from the scanner {criteria.scanner}' if criteria.scanner else ''}."
    )


def format_fraction(count: int, total: int) -> str:
    """Round down, so that a concordance just under its criterion never appears to reach it."""
    return f"{format_rounded_down(100 * count / total, 1)}% ({count:,} of {total:,})" if total else "no cases"


def explain_outcome(validation: Validation, measure: Measure) -> str:
    match validation.outcome:
        case Outcome.SYNTHETIC:
            return "The study has synthetic slides, so it can neither pass nor fail."
        case Outcome.POST_HOC:
            return (
                "The criteria are met, but they were relaxed or given another scope after a report had shown "
                "the algorithm's results on these cases. Validate on a new cohort."
            )
        case Outcome.PASS:
            counts = validation.slide_counts_by_kind
            kinds = " and ".join(
                f"{counts[kind]:,} {label}" for kind, label in KIND_LABELS.items() if kind in counts
            )
            scanners = " and ".join(validation.scanners) or "an unknown scanner"
            return f"The criteria are met, with {kinds} scores of scans from {scanners}."
    return " ".join(
        f"At {measure.format_cutoff(result.cutoff)}: {'; '.join(failures)}."
        for result in validation.results
        if (failures := _list_failures(result, validation.record.criteria))
    )


def list_validation_cautions(validation: Validation, measure: Measure) -> list[str]:
    criteria, cautions = validation.record.criteria, []
    for result in validation.results:
        for name, total, discordant in (
            ("positive", result.positive_cases, result.discordant_positive_cases),
            ("negative", result.negative_cases, result.discordant_negative_cases),
        ):
            if 100 * (total - discordant) < criteria.min_concordance * total:
                cautions.append(
                    f"At {measure.format_cutoff(result.cutoff)}, concordance on the {name} cases is only "
                    f"{format_fraction(total - discordant, total)}."
                )
    if validation.relabelled_slide_count:
        cautions.append(
            "Slides whose labels were changed or added to after a report had shown the algorithm's results: "
            f"{validation.relabelled_slide_count:,}. Check reader_score_history before signing."
        )
    return cautions


def summarize_validation(validation: Validation, measure: Measure) -> list[str]:
    outcome = (
        f"Validation study: {OUTCOME_LABELS[validation.outcome]}. {explain_outcome(validation, measure)}"
    )
    return [outcome, *list_validation_cautions(validation, measure)]


def _list_failures(result: CutoffResult, criteria: AcceptanceCriteria) -> list[str]:
    missing = f", with no usable call on {result.cases_without_call:,}" if result.cases_without_call else ""
    failures = {
        "concordance": f"concordance is {format_fraction(result.concordant_cases, result.cases)}{missing}, "
        f"and {criteria.min_concordance:g}% is required",
        "positive_cases": f"{result.positive_cases:,} of the {criteria.min_positive_cases:,} required "
        "positive cases",
        "negative_cases": f"{result.negative_cases:,} of the {criteria.min_negative_cases:,} required "
        "negative cases",
    }
    if not result.cases:
        failures["concordance"] = "no case of the study has a reference call"
    return [failures[name] for name, is_met in result.check_criteria(criteria).items() if not is_met]
