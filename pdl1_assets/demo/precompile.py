"""Fill numba's cache at install, by scoring two small synthetic slides in a temporary data directory."""

import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from pdl1_assets.db.connection import stop_embedded_server
from pdl1_assets.demo.synthetic_slides import generate_breast_slide, generate_lymphoma_slide
from pdl1_assets.orchestration.runs import run_job
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets.slides.writing import write_svs

SLIDE_GENERATORS = {"sp142-breast": generate_breast_slide, "22c3-dlbcl": generate_lymphoma_slide}


def compile_kernels(directory: Path) -> None:
    for assay, generate_slide in SLIDE_GENERATORS.items():
        slide = generate_slide(10, 0, side_um=512)
        write_svs(path := directory / f"{assay}.svs", slide.rgb, slide.mpp)
        run_job("score_slide", register_slide_file(path, assay))


if __name__ == "__main__":
    with TemporaryDirectory() as directory, chdir(directory):
        # The user's settings may name a database or a cluster, which this must not touch.
        for name in [name for name in os.environ if name.upper().startswith("PDL1_")]:
            del os.environ[name]
        os.environ["PDL1_HOME"] = f"{directory}/home"
        try:
            compile_kernels(Path(directory))
        finally:
            stop_embedded_server()
