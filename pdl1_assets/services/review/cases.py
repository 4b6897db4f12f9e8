"""Read, sign and print a case."""

from pathlib import Path

from pdl1_assets.assays.loader import load_assay, load_assays
from pdl1_assets.db import cases as case_rows
from pdl1_assets.db.assays import save_all_assays
from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.domain.cases import CaseResult
from pdl1_assets.domain.decisions import Author, ConflictError
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.reports.case.page import render_case_page
from pdl1_assets.services.output_paths import validate_output_path
from pdl1_assets.services.review.signatures import check_replacement, parse_final_score
from pdl1_assets.store.atomic import write_atomically


class UnknownCaseError(UsageError):
    """No slide, manifest row or signature has the accession."""


def load_case(accession: str) -> list[CaseResult]:
    save_all_assays()
    with begin_transaction() as db:
        return _require_results(db, accession)


def sign_case(
    accession: str,
    text: str,
    author: Author,
    *,
    assay: str | None = None,
    measure: str | None = None,
    replaces: int | None = None,
    version: str | None = None,
) -> CaseResult:
    """Sign the score `text`. With `version`, refuse a result whose `CaseResult.version` is another.

    Another person's signature is replaced only if `replaces` is its id, or `version` covers it.
    """
    save_all_assays()
    with begin_transaction() as db:
        case_rows.lock_case(db, accession)
        result = _select_result(_require_results(db, accession), assay, measure)
        if version not in (None, result.version):
            raise ConflictError("This case changed while you had it open. Reload it, then try again.")
        if not result.is_signable:
            raise UsageError(f"The case {result.accession} cannot be signed yet. {result.reason}")
        definition = load_assay(str(result.assay)).add_review_measures().select_measure(result.measure)
        score = parse_final_score(text, definition)
        if version is None:
            check_replacement(result.accession, result.signature, replaces, author)
        case_rows.add_case_signature(db, result, author, *score)
        return _select_result(_require_results(db, accession), result.assay, result.measure)


def render_case_report(results: list[CaseResult]) -> str:
    return render_case_page(results, load_assays({result.assay for result in results if result.assay}))


def write_case_report(accession: str, output_path: Path) -> list[CaseResult]:
    validate_output_path(output_path, ".html")
    results = load_case(accession)
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_text(render_case_report(results), encoding="utf-8")
    return results


def _require_results(db: Connection, accession: str) -> list[CaseResult]:
    if results := case_rows.list_case_results(db, accession.strip()):
        return results
    raise UnknownCaseError(
        f"No case has the accession {accession!r}. It comes from the manifest's `accession` column."
    )


def _select_result(results: list[CaseResult], assay: str | None, measure: str | None) -> CaseResult:
    """`assay` may be None if the case has only one. `measure` defaults to the assay's primary measure."""
    names = list(dict.fromkeys(result.assay for result in results))
    if measure and not assay:
        names = list(dict.fromkeys(result.assay for result in results if result.measure == measure)) or names
    name = assay.strip().lower() if assay else names[0]
    if name not in names or (not assay and len(names) > 1):
        raise UsageError(f"Choose one of the case's assays with --assay: {', '.join(map(str, names))}.")
    of_assay = [result for result in results if result.assay == name]
    for result in of_assay:
        if measure in (None, result.measure):
            return result
    measures = ", ".join(str(result.measure) for result in of_assay)
    raise UsageError(f"The case has no measure {measure!r}. Choose from: {measures}.")
