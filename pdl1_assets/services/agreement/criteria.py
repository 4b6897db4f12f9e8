"""Record the acceptance criteria of an assay's validation study."""

from typing import Any

from pydantic import ValidationError

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.labels import lock_labels
from pdl1_assets.db.validation import add_criteria
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.validation import AcceptanceCriteria
from pdl1_assets.reports.agreement.validation_messages import format_criteria


def record_criteria(assay_name: str, measure: str | None, author: Author, **fields: Any) -> str:
    """`fields` are those of AcceptanceCriteria, and None selects a default. Return the criteria as text."""
    assay = load_assay(assay_name).add_review_measures().select_measure(measure)
    cutoffs = sorted(set(fields.pop("cutoffs", None) or assay.scale.cutoffs))
    if not set(cutoffs) <= set(assay.scale.cutoffs):
        choices = ", ".join(f"{cutoff:g}" for cutoff in assay.scale.cutoffs)
        raise UsageError(
            f"--cutoff must be a cut-off of {assay.measure} in the assay {assay.name}: {choices}."
        )
    given = {name: value for name, value in fields.items() if value is not None}
    try:
        criteria = AcceptanceCriteria(cutoffs=tuple(cutoffs), **given)
    except ValidationError as error:
        problems = "".join(f"\n  --{str(e['loc'][0]).replace('_', '-')}: {e['msg']}" for e in error.errors())
        raise UsageError(f"The criteria were not recorded:{problems}") from None
    with begin_transaction() as db:
        lock_labels(db, assay.name)
        add_criteria(db, assay, criteria, author)
    return format_criteria(criteria, assay.primary_measure)
