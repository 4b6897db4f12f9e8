"""The table `assays`, which gives the views the settings that are otherwise only in the assay files."""

import json
from collections.abc import Iterable

from pdl1_assets.assays.loader import list_assay_names, load_assays
from pdl1_assets.db.connection import Connection, begin_transaction, execute_sql
from pdl1_assets.domain.assay import Assay


def save_all_assays() -> None:
    with begin_transaction() as db:
        save_assays(db, load_assays(list_assay_names()).values())


def save_assays(db: Connection, assays: Iterable[Assay]) -> None:
    """Insert or update the rows of `assays`. An unchanged row is neither written nor locked."""
    statement = """
        INSERT INTO assays
        SELECT * FROM jsonb_populate_recordset(CAST(NULL AS assays), :rows) EXCEPT TABLE assays ORDER BY assay
        ON CONFLICT (assay) DO UPDATE SET
            clone = excluded.clone, case_rule = excluded.case_rule,
            measures = excluded.measures, scales = excluded.scales
    """
    rows = [
        {
            "assay": assay.name,
            "clone": assay.clone,
            "case_rule": assay.case.rule,
            "measures": list(assay.scales),
            "scales": {
                name: scale.model_dump() for name, scale in assay.add_review_measures().scales.items()
            },
        }
        for assay in assays
    ]
    execute_sql(db, statement, rows=json.dumps(rows))
