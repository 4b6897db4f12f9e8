"""Run the product through its CLI or, for speed, in the test process."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import pytest

from pdl1_assets.cli.main import main
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import list_file_statuses
from pdl1_assets.db.user_queries import run_read_only
from pdl1_assets.demo.synthetic_slides import generate_breast_slide, generate_lymphoma_slide
from pdl1_assets.slides.writing import write_svs

PDL1 = Path(sys.executable).with_name("pdl1")


@cache
def get_breast_slide(ic, seed=0, side_um=768):
    return generate_breast_slide(ic, seed, side_um=side_um)


@cache
def get_lymphoma_slide(tps, seed=0, mpp=0.5):
    return generate_lymphoma_slide(tps, seed, mpp=mpp)


class _InProcessPool(ThreadPoolExecutor):
    def __init__(self, slides):
        super().__init__(1)

    def score(self, slide_id, on_progress):
        from pdl1_assets.orchestration.runs import run_job

        return self.submit(run_job, "score_slide", slide_id)


def use_in_process_pool():
    """Execute Dagster runs in this process, which avoids each worker's import time."""
    return patch("pdl1_assets.services.scoring.runs.open_pool", _InProcessPool)


class Deployment:
    def __init__(self, directory):
        self.directory = directory
        self.home = directory / "home"

    def write_scan(self, name, painted):
        """Write the synthetic slide `painted` as an SVS file, and return its path."""
        path = self.directory / "scans" / f"{name}.svs"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_svs(path, painted.rgb, painted.mpp)
        return path

    def write_assay(self, name, text):
        (self.home / "assays").mkdir(parents=True, exist_ok=True)
        (self.home / "assays" / f"{name}.toml").write_text(text)

    def run_cli(self, *arguments):
        with (
            patch.object(sys, "argv", ["pdl1", *map(str, arguments)]),
            chdir(self.directory),
            use_in_process_pool(),
            redirect_stdout(StringIO()) as output,
            redirect_stderr(StringIO()) as errors,
            pytest.raises(SystemExit) as exit_info,
        ):
            main()
        return subprocess.CompletedProcess(
            arguments, exit_info.value.code, output.getvalue(), errors.getvalue()
        )

    def run_cli_subprocess(self, *arguments):
        return subprocess.run(
            [PDL1, *map(str, arguments)], capture_output=True, text=True, cwd=self.directory
        )

    def score_slide(self, path, assay="sp142-breast", mpp=None):
        """Register `path`, score it in an in-process Dagster run, and return its status."""
        from pdl1_assets.orchestration.runs import run_job
        from pdl1_assets.services.scoring.registration import escape_path, register_slide_file

        if slide_id := register_slide_file(path, assay, mpp):
            run_job("score_slide", slide_id)
        with begin_transaction() as db:
            return list_file_statuses(db, [escape_path(path)])[0]

    def query_rows(self, query):
        table = run_read_only(query)
        return [dict(zip(table.columns, row, strict=True)) for row in table.rows]
