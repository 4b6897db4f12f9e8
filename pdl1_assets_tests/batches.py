"""Synthetic slides with a known DAB density, and the manifests that assign them to batches."""

import csv
import itertools
from dataclasses import dataclass

import numpy as np

from pdl1_assets.db.connection import begin_transaction, execute_sql
from pdl1_assets.db.slides import list_file_statuses
from pdl1_assets.domain.decisions import Author
from pdl1_assets.pipeline.runner import run_checks, run_step
from pdl1_assets.pipeline.slide_pixels import share_decoded_pixels
from pdl1_assets.services.review.decisions import record_baseline
from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets.slides.writing import write_svs
from pdl1_assets_tests.deployment import Deployment
from pdl1_assets_tests.sections import DAB, create_section, render_densities

ANA = Author("Ana", "Looked at it.")
_serial_numbers = itertools.count()


def create_stained_section(strength, shape=(320, 320)):
    """Return the optical densities of a section in which DAB squares cover 1/16 of the tissue."""
    density = create_section(shape, np.s_[64:-64, 64:-64])
    y, x = np.indices(shape)
    squares = (y % 32 < 8) & (x % 32 < 8) & density.any(axis=2)
    if strength:
        density[squares] = strength * DAB
    return density


def score_queued_slides(slide_id=None):
    """Run all steps and checks on queued slides. Dagster is bypassed: it would triple the test time."""
    from pdl1_assets.pipeline.graph import STEPS

    with begin_transaction() as db:
        dequeued = execute_sql(
            db, "UPDATE slides SET due_at = NULL WHERE due_at IS NOT NULL RETURNING slide_id"
        )
        slide_ids = {*dequeued.scalars(), slide_id} - {None}
    for queued_id in slide_ids:
        with share_decoded_pixels():
            for step in STEPS.values():
                run_step(step, queued_id)
                run_checks(step, queued_id)


@dataclass
class BatchFixture:
    """A private assay and directory in a shared database, whose slides are deleted on creation."""

    deployment: Deployment
    assay: str

    def __post_init__(self):
        with begin_transaction() as db:
            for table in ("slides", "other_files", "manifest_rows", "case_signatures"):
                execute_sql(db, f"DELETE FROM {table}")
        self.configure_assay("")

    def configure_assay(self, toml, extends="sp142-breast"):
        self.deployment.write_assay(self.assay, f'extends = "{extends}"\n{toml}')

    def get_path(self, name):
        path = self.deployment.directory / self.assay / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_scan(self, name, density):
        write_svs(
            self.get_path(f"{name}.svs"), render_densities(density), 1.0, scanner=f"SS{next(_serial_numbers)}"
        )

    def submit_slide(self, name, strength=None, mpp=None):
        if strength is not None:
            self.write_scan(name, create_stained_section(strength))
        path = self.get_path(name if "." in name else f"{name}.svs")
        slide_id = register_slide_file(path, self.assay, mpp)
        score_queued_slides(slide_id)
        with begin_transaction() as db:
            return list_file_statuses(db, [str(path)])[0]

    def import_manifest(self, *rows, name="manifest.csv", columns="file,batch,control"):
        with self.get_path(name).open("w", newline="") as file:
            csv.writer(file).writerows(row.split(",") for row in (columns, *rows))
        imported = import_manifest(self.get_path(name))
        score_queued_slides()
        return imported

    def get_slide_id(self, name):
        return self.deployment.query_rows(
            f"SELECT slide_id FROM slide_status JOIN pdl1_data.slides USING (slide_id) "
            f"WHERE slides.path = '{self.get_path(name)}.svs' ORDER BY registered_at DESC"
        )[0]["slide_id"]

    def accept_baseline(self, *names, **options):
        strength, _ = record_baseline([self.get_slide_id(name) for name in names], ANA, **options)
        score_queued_slides()
        return strength

    def get_released_controls(self):
        """Return the `control` column of `current_scores` by slide name."""
        rows = self.deployment.query_rows(
            f"SELECT slide, control FROM current_scores WHERE assay = '{self.assay}'"
        )
        return {row["slide"]: row["control"] for row in rows}

    def get_status_text(self, slide):
        (row,) = self.deployment.query_rows(
            f"SELECT * FROM slide_status WHERE assay = '{self.assay}' AND '{slide}' IN (slide, slide_id)"
        )
        return f"{row['status']}: {row['reason']}"
