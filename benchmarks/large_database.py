"""Fill the database with thousands of slides.

A few synthetic slides are scored for real. The others are copies of their rows, and share their files.
"""

from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg

from pdl1_assets.db.connection import Connection, begin_transaction, execute_sql, get_connection_keywords
from pdl1_assets.demo.synthetic_slides import generate_breast_slide, generate_lymphoma_slide
from pdl1_assets.domain.decisions import Author
from pdl1_assets.orchestration.runs import run_job
from pdl1_assets.services.review.decisions import record_baseline
from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets.settings import get_settings
from pdl1_assets.slides.writing import write_svs
from pdl1_assets.store.results import get_slide_directory

BREAST, LYMPHOMA = "sp142-breast", "22c3-dlbcl"
SLIDES_PER_BATCH = 40

COPIES = """
    CREATE TEMPORARY TABLE copies ON COMMIT DROP AS
    SELECT number, 'slide-' || number AS copy_id, slide_id
    FROM generate_series(1, :count) AS number
    JOIN unnest(CAST(:source_ids AS text[])) WITH ORDINALITY AS sources (slide_id, ordinal)
        ON number % cardinality(CAST(:source_ids AS text[])) = ordinal - 1
"""
DECISIONS = """
    INSERT INTO decisions (
        slide_id, action, person, reason, value, score_id,
        assay, assay_revision, measure, score_text, category
    )
    SELECT
        copy_id, CASE number % 500 WHEN 0 THEN 'hold' ELSE 'sign' END, 'Simulated', '', value, score_id,
        assay, 0, measure, round(value) || '%', category
    FROM copies JOIN scores ON scores.slide_id = copy_id WHERE is_primary AND number % 2 = 0
"""
RECORDS = """
    UPDATE slides SET
        path = regexp_replace(path, '[^/]*$', name || '.svs'),
        replaces = CASE WHEN number % 80 = 11 THEN 'slide-' || number - 1 END
    FROM copies WHERE slides.slide_id = copy_id;

    INSERT INTO manifest_rows (file, file_key, details, source, slide_id)
    SELECT path, copy_id || '.svs', jsonb_strip_nulls(to_jsonb(details)), 'manifest.csv', copy_id
    FROM copies JOIN slides ON slides.slide_id = copy_id,
        LATERAL (SELECT name, patient, accession, block, batch, control_role, replaces) AS details;

    INSERT INTO manifest_rows (file, file_key, details, source)
    SELECT 'awaited-' || number, 'awaited-' || number,
        jsonb_build_object('patient', patient, 'accession', accession, 'batch', batch), 'manifest.csv'
    FROM copies JOIN slides ON slides.slide_id = copy_id WHERE number % 200 = 20;

    INSERT INTO other_files (path, file_stem, assay, duplicate_of)
    SELECT '/copies/' || copy_id || '.svs', copy_id, assay, copy_id
    FROM copies JOIN slides ON slides.slide_id = copy_id WHERE number % 200 = 22;

    INSERT INTO case_signatures (
        accession, patient, assay, measure, final_value, final_text, final_category,
        signed_by, authenticated, reason, fingerprint, content_hashes
    )
    SELECT accession, patient, decisions.assay, measure, value, score_text, category,
        person, false, '', '', ARRAY[content_hash]
    FROM decisions JOIN slides USING (slide_id)
    WHERE action = 'sign' AND control_role IS NULL AND category IS NOT NULL
"""
LABELS = """
    WITH imports AS (
        INSERT INTO label_imports (assay, measure, source, sha256)
        SELECT DISTINCT assay, measure, 'readers.csv', '' FROM scores WHERE is_primary RETURNING *
    )
    INSERT INTO labels (
        import_id, cell, slide, reader, round, raw_text, form, low, high, high_excluded, blind
    )
    SELECT import_id, 'A1', slide_id, 'reader ' || reader, 1, reading, 'number', reading, reading, false, true
    FROM imports JOIN scores USING (assay, measure), generate_series(1, 3) AS reader,
        least(100, round(coalesce(value, 0) * (0.7 + (score_id * reader) % 7 / 10.0))) AS reading
"""
COLUMN_OVERRIDES = {
    "slides": {
        "content_hash": "md5(copy_id)",
        "file_stem": "copy_id",
        "name": "copy_id",
        "patient": "'patient-' || number / 2",
        "accession": "'case-' || number / 2",
        "block": "chr(65 + number % 2)",
        "batch": f"'batch-' || number / {SLIDES_PER_BATCH}",
        "site": "'site ' || number % 5",
        "cohort": "'cohort ' || number % 3",
        "specimen_type": "'type ' || number / 7 % 2",
    },
    "scores": {"value": "least(100, value * (0.9 + number % 21 / 100.0))"},
    "results": {
        "score_id": """(
            SELECT copy.score_id FROM scores AS copy JOIN scores AS original USING (measure)
            WHERE copy.slide_id = copy_id AND original.score_id = results.score_id
        )"""
    },
    "check_results": {},
}


def fill_database(directory: Path, count: int = 10_000) -> None:
    """Add the slides `slide-1` to `slide-<count>` to PDL1_HOME, and write their scans to `directory`.

    Each batch has two controls, and one slide that is held. Half of the scores are signed. Each patient has
    one signed case of two blocks. One slide in 80 is a rescan, and one in 200 is duplicated or awaited.
    """
    breast = [generate_breast_slide(ic, seed=900) for ic in (0.2, 2, 8, 10, 0)]
    lymphoma = [generate_lymphoma_slide(tps, seed=901) for tps in (5, 70, 80, 0)]
    source_ids = [
        *_score_batch(directory, BREAST, [*breast, generate_breast_slide(1, 903, side_um=64)]),
        *_score_batch(directory, LYMPHOMA, [*lymphoma, generate_lymphoma_slide(30, 904, side_um=256)]),
    ]
    with begin_transaction() as db:
        copy_slides(db, source_ids, count)
        execute_sql(db, DECISIONS)
        for statement in RECORDS.split(";"):
            execute_sql(db, statement)
        execute_sql(db, "ANALYZE decisions, slides, manifest_rows, other_files, case_signatures")
        for copy_id, slide_id in execute_sql(db, "SELECT copy_id, slide_id FROM copies"):
            get_slide_directory(copy_id).symlink_to(get_slide_directory(slide_id))


def insert_labels() -> None:
    """Add three readers' labels for every slide, without the cost of importing sheets."""
    with begin_transaction() as db:
        execute_sql(db, LABELS)
        execute_sql(db, "ANALYZE labels, label_imports")


def vacuum_database() -> None:
    """Vacuum now, since autovacuum would otherwise run during the timings."""
    with psycopg.connect(**get_connection_keywords(get_settings()), autocommit=True) as db:
        db.execute("VACUUM ANALYZE")


def copy_slides(db: Connection, source_ids: list[str], count: int) -> None:
    """Copy the rows of `source_ids` round-robin. The table `copies` lists the copies until commit."""
    execute_sql(
        db, COPIES.replace(":count", str(count)).replace(":source_ids", f"'{{{','.join(source_ids)}}}'")
    )
    for table, overrides in COLUMN_OVERRIDES.items():
        _copy_rows(db, table, overrides | {"slide_id": "copy_id"})
        execute_sql(db, f"ANALYZE {table}")
    execute_sql(db, "UPDATE slides SET due_at = NULL")


def _score_batch(directory: Path, assay: str, painted: list) -> list[str]:
    """Score `painted` (patients, positive and negative control, poor slide), and return a batch's IDs."""
    paths = [directory / f"{assay}-{number}.svs" for number in range(len(painted))]
    for path, slide in zip(paths, painted, strict=True):
        write_svs(path, slide.rgb, slide.mpp)
    *patients, positive, negative, poor = slide_ids = [register_slide_file(path, assay) for path in paths]
    manifest = directory / f"{assay}-manifest.csv"
    manifest.write_text(f"file,batch,control\n{paths[-3]},{assay},positive\n{paths[-2]},{assay},negative\n")
    import_manifest(manifest)
    for slide_id in slide_ids:
        run_job("score_slide", slide_id)
    record_baseline([positive], Author("Simulated", "Timing."))
    run_job("score_slide", positive)
    return [*islice(cycle(patients), SLIDES_PER_BATCH - 3), positive, negative, poor]


def _copy_rows(db: Connection, table: str, overrides: dict[str, str]) -> None:
    writable = """
        SELECT column_name FROM information_schema.columns
        WHERE (table_schema, table_name, is_generated, is_identity) = ('pdl1_data', :table, 'NEVER', 'NO')
    """
    columns = list(execute_sql(db, writable, table=table).scalars())
    values = ", ".join(overrides.get(column, f"{table}.{column}") for column in columns)
    copies = f"SELECT {values} FROM {table} JOIN copies USING (slide_id)"
    execute_sql(db, f"INSERT INTO {table} ({', '.join(columns)}) {copies}")


def write_labels(directory: Path, reader_count: int = 3) -> dict[str, Path]:
    """Write one sheet of simulated reader scores per assay, and return the paths by assay."""
    rng, sheets = np.random.default_rng(0), {}
    for assay in (BREAST, LYMPHOMA):
        with begin_transaction() as db:
            statement = """
                SELECT slide, coalesce(value, 0) FROM score_history
                WHERE assay = :assay AND slide_id NOT IN (SELECT slide_id FROM superseded_slides)
            """
            slides, values = zip(*execute_sql(db, statement, assay=assay), strict=True)
        readings = rng.normal(values, 1 + np.sqrt(values), (reader_count, len(slides))).clip(0, 100).round()
        sheets[assay] = directory / f"{assay}.csv"
        pd.DataFrame(readings.T, pd.Index(slides, name="slide")).add_prefix("reader ").to_csv(sheets[assay])
    return sheets
