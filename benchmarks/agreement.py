"""Time a large import and report as a user runs them, and the ICC beside pingouin's.

The readers, slides and scores are simulated, in a temporary data directory.
"""

import csv
import time
import timeit
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pingouin

from benchmarks.harness import Measurement, print_measurements, time_pdl1, use_temporary_home
from pdl1_assets.analysis.agreement.icc import compute_icc_2_1, compute_icc_3_1
from pdl1_assets.db.connection import begin_transaction, execute_sql
from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.orchestration.instance import open_instance

SLIDE_COUNT, READER_COUNT = 10_000, 5
IMPORT_TARGET_S, REPORT_TARGET_S, ICC_TARGET_RATIO = 5, 10, 2
ASSAY, ASSAY_WITHOUT_SCANS = "demo-dlbcl", "demo-breast"

# Scoring 10,000 scans is not what is timed here, so their rows are written directly, with the
# statistics that Postgres would have gathered meanwhile.
SCORED_SLIDES = """
    WITH simulated AS (
        SELECT 'slide-' || number AS id, number, value
        FROM unnest(CAST(:values AS double precision[])) WITH ORDINALITY AS given (value, number)
    ), new_slides AS (
        INSERT INTO slides (
            slide_id, content_hash, path, file_stem, signature, offered_assay, site, cohort, specimen_type
        )
        SELECT id, id, id || '.svs', id, '', :assay, 'site ' || number % 5, 'cohort ' || number % 3,
            'type ' || number % 2
        FROM simulated
    ), new_scores AS (
        INSERT INTO scores (slide_id, assay, measure, is_primary, value, region, provenance)
        SELECT id, :assay, 'tps_star', true, value, 'all_tissue', '{"tps_score": {"version": 1}}'
        FROM simulated RETURNING slide_id, score_id
    )
    INSERT INTO results (
        slide_id, asset, fingerprint, outcome, made_from, provenance, facts, score_id, awaits_check
    )
    SELECT slide_id, asset, '', 'computed', '{}', '{}', '{}', score, false
    FROM new_scores, LATERAL (VALUES ('tps_score', score_id), ('stain_quality', NULL)) AS step (asset, score)
"""


def main() -> None:
    rng = np.random.default_rng(0)
    true_scores = 100 * rng.beta(0.6, 1.2, (SLIDE_COUNT, 1))
    scores = rng.normal(true_scores, 1 + np.sqrt(true_scores), (SLIDE_COUNT, READER_COUNT + 1)).clip(0, 100)
    ratings = scores[:, 1:].round()
    with use_temporary_home() as directory:
        measurements = time_commands(directory, ratings, scores[:, 0])
    print(f"{SLIDE_COUNT:,} synthetic slides by {READER_COUNT} readers.\n")
    print_measurements(measurements + compare_with_pingouin(ratings))


def time_commands(directory: Path, ratings: FloatArray, algorithm: FloatArray) -> list[Measurement]:
    csv_path, xlsx_path = write_sheets(directory, ratings)
    open_instance()
    with begin_transaction() as db:
        execute_sql(db, SCORED_SLIDES, assay=ASSAY, values=algorithm.tolist())
        execute_sql(db, "ANALYZE")
    commands = [
        (
            "import CSV, before the scans",
            IMPORT_TARGET_S,
            ASSAY_WITHOUT_SCANS,
            ["labels", "import", csv_path],
        ),
        ("import xlsx, slides scored", IMPORT_TARGET_S, ASSAY, ["labels", "import", xlsx_path]),
        ("import that xlsx again", IMPORT_TARGET_S, ASSAY, ["labels", "import", xlsx_path]),
        ("report, readers alone", REPORT_TARGET_S, ASSAY_WITHOUT_SCANS, ["report", "agreement"]),
        ("report, algorithm and 10 strata", REPORT_TARGET_S, ASSAY, ["report", "agreement"]),
    ]
    return [
        Measurement(name, time_pdl1(*arguments, "--assay", assay).seconds, "s", target)
        for name, target, assay, arguments in commands
    ]


def write_sheets(directory: Path, ratings: FloatArray) -> tuple[str, str]:
    header = ["slide", *(f"reader {number + 1}" for number in range(READER_COUNT))]
    rows = [header, *([f"slide-{number}", *row] for number, row in enumerate(ratings.tolist(), start=1))]
    with (directory / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.worksheets[0].append(row)
    workbook.save(directory / "labels.xlsx")
    return str(directory / "labels.csv"), str(directory / "labels.xlsx")


def compare_with_pingouin(ratings: FloatArray) -> list[Measurement]:
    long_table = pd.DataFrame(ratings).reset_index().melt("index")

    def compute_pingouin_icc() -> float:
        with warnings.catch_warnings(action="ignore"):
            return float(pingouin.intraclass_corr(long_table, "index", "variable", "value")["ICC"][1])

    def compute_icc() -> float | None:
        compute_icc_3_1(ratings)
        return compute_icc_2_1(ratings).value

    own_seconds, pingouin_seconds = (
        min(timeit.repeat(icc, timer=time.process_time, number=1, repeat=3))
        for icc in (compute_icc, compute_pingouin_icc)
    )
    assert np.isclose(compute_icc(), compute_pingouin_icc())
    return [
        Measurement("ICC(2,1) and ICC(3,1) with intervals", 1000 * own_seconds, "ms"),
        Measurement("pingouin's intraclass_corr, which gives six forms", 1000 * pingouin_seconds, "ms"),
        Measurement("... over ours", pingouin_seconds / own_seconds, "times", at_least=ICC_TARGET_RATIO),
    ]
