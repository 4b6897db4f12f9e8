"""Check an assay's labels and scores as a whole, and build Data Docs."""

from contextlib import suppress
from pathlib import Path

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db import quality as rows
from pdl1_assets.db.connection import acquire_lock, begin_transaction
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.domain.scores import CheckResult
from pdl1_assets.quality.cohort_suites import check_labels, check_scores
from pdl1_assets.quality.data_docs import render_data_docs
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import write_atomically

DATA_DOCS = "data-docs"
SUITES = {
    "reference_scores": (rows.get_label_values, check_labels),
    "cohort_scores": (rows.get_score_values, check_scores),
}


def check_cohort(asset: str, assay: str) -> list[CheckResult]:
    read, check = SUITES[asset]
    definition = load_assay(assay)
    with begin_transaction() as db:
        values = read(db, definition)
    return check(values, definition) if values else []


def build_data_docs() -> Path:
    """Build Data Docs from the stored check results, outside scoring. Return the index page's path."""
    with begin_transaction() as db:
        acquire_lock(db, DATA_DOCS)
        observations = rows.list_observations(db)
        cohort_results: dict[tuple[str, str], list[CheckResult]] = {}
        for assay in rows.list_assays_with_data(db):
            # An assay whose file is gone has no limits left to check its cohort by.
            with suppress(Pdl1Error):
                cohort_results |= {(asset, assay): check_cohort(asset, assay) for asset in SUITES}
        index = get_settings().get_data_directory(DATA_DOCS) / "index.html"
        with write_atomically(index) as temporary_path:
            temporary_path.write_text(render_data_docs(observations, cohort_results), encoding="utf-8")
    return index
