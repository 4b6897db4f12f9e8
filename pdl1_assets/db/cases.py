"""Case results and case signatures."""

from dataclasses import fields

from pdl1_assets.db.connection import Connection, acquire_lock, execute_sql
from pdl1_assets.domain.cases import CaseFile, CaseResult
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.labels import WrittenScore
from pdl1_assets.domain.names import fold_name


def lock_case(db: Connection, accession: str) -> None:
    acquire_lock(db, f"case {fold_name(accession)}")


def list_case_results(db: Connection, accession: str) -> list[CaseResult]:
    """Return the results by assay, each primary measure first. One statement gives one consistent state."""
    columns = ", ".join(field.name for field in fields(CaseResult) if field.name != "files")
    statement = f"""
        SELECT {columns}, ARRAY(
            SELECT file || jsonb_build_object(
                'batch', batch, 'stainer', stainer, 'antibody_lot', antibody_lot,
                'scanner', coalesce(scanner, facts ->> 'scanner')
            )
            FROM jsonb_array_elements(files) WITH ORDINALITY AS listed (file, ordinal)
            LEFT JOIN slides ON slides.slide_id = file ->> 'slide_id'
            LEFT JOIN results ON results.slide_id = slides.slide_id AND asset = 'slide_metadata'
            ORDER BY ordinal
        ) AS files
        FROM signed_cases WHERE accession_key = fold_name(:accession)
        ORDER BY
            assay, measure <> (SELECT measures[1] FROM assays WHERE assay = signed_cases.assay), measure
    """
    results = []
    for row in execute_sql(db, statement, accession=accession).mappings():
        files = [CaseFile(*(file[field.name] for field in fields(CaseFile))) for file in row["files"]]
        results.append(CaseResult(**{**row, "files": files}))
    return results


def add_case_signature(
    db: Connection, result: CaseResult, author: Author, score: WrittenScore, score_text: str, category: str
) -> None:
    statement = """
        INSERT INTO case_signatures (
            accession, patient, assay, measure, final_value, final_text, final_category,
            signed_by, authenticated, reason, fingerprint, content_hashes
        ) VALUES (
            :accession, :patient, :assay, :measure, :value, :score_text, :category,
            trim(:person), :authenticated, trim(:reason), :fingerprint,
            ARRAY(SELECT content_hash FROM slides WHERE slide_id = ANY(:slide_ids))
        )
    """
    signed = {"value": score.value, "score_text": score_text, "category": category}
    slide_ids = [file.slide_id for file in result.files if file.slide_id]
    execute_sql(db, statement, slide_ids=slide_ids, **vars(result) | vars(author) | signed)


def delete_case_signatures(db: Connection, assays: list[str]) -> None:
    execute_sql(db, "DELETE FROM case_signatures WHERE assay = ANY(:assays)", assays=assays)
