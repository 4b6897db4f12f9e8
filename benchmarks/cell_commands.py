"""The cell review through the commands and through the viewer's services, on a field and on a whole slide."""

import statistics
import timeit
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.harness import Measurement, print_measurements, time_pdl1, use_temporary_home
from benchmarks.timing_slides import prepare_timing_slide
from pdl1_assets import api
from pdl1_assets.db.slides import resolve_slide_id
from pdl1_assets.demo.synthetic_slides import generate_carcinoma_slide
from pdl1_assets.domain.decisions import Author
from pdl1_assets.services.cells import edits, review
from pdl1_assets.slides.writing import write_svs

AUTHOR = Author("Timing", "Timing")


def main() -> None:
    with use_temporary_home() as directory:
        painted = generate_carcinoma_slide(30, seed=700)
        write_svs(field := directory / "field.svs", painted.rgb, painted.mpp)
        scans = (field, prepare_timing_slide(directory))
        time_pdl1("score", *scans, "--assay", "22c3-lung")
        print_measurements([row for scan in scans for row in time_review(scan.stem, directory / "cells.csv")])


def time_review(slide: str, path: Path) -> list[Measurement]:
    cells, slide_id = api.cells(slide).set_index("cell_id"), resolve_slide_id(slide)
    size = f"{len(cells):,} cells"
    path.unlink(missing_ok=True)
    draw = time_pdl1("cells", "sample", slide, "--to", path)
    sample = cells.cell_class[pd.read_csv(path).cell_id]
    sample.to_csv(path)
    imported = time_pdl1("cells", "import", slide, path, "--by", AUTHOR.person)

    rescore = partial(edits.rescore_reviewed_slide, slide_id)
    rescore()
    answer_seconds = [
        timeit.timeit(partial(edits.record_answer, slide_id, cell_id, cell_class, None, AUTHOR), number=1)
        for cell_id, cell_class in sample.items()
    ]
    rescore_seconds = timeit.timeit(rescore, number=1)
    teach = partial(review.teach_cells, slide_id, cells.index[:20].tolist(), "tumor", AUTHOR)
    teach_seconds = timeit.timeit(teach, number=1) + timeit.timeit(rescore, number=1)

    cells.cell_class.to_csv(path)
    census = time_pdl1("cells", "import", slide, path, "--by", AUTHOR.person)
    return [
        Measurement(f"`pdl1 cells sample`, {size}", draw.seconds, "s"),
        Measurement(f"`pdl1 cells import` of 60 answers, {size}", imported.seconds, "s"),
        Measurement(f"`pdl1 cells import` of all {size}", census.seconds, "s"),
        Measurement(
            f"Storing one answer, {size}", 1000 * statistics.median(answer_seconds), "ms", at_most=100
        ),
        Measurement(f"The new score after answers, {size}", rescore_seconds, "s", at_most=3),
        Measurement(f"The new score after teaching, {size}", teach_seconds, "s", at_most=3),
    ]
