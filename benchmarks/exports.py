"""Time the AnnData and OME-Zarr exports, and the Python API's masks, on a small and a large slide."""

import shutil
import sys
from pathlib import Path

from benchmarks.harness import Measurement, print_measurements, time_command, time_pdl1, use_temporary_home
from benchmarks.timing_slides import prepare_timing_slide
from pdl1_assets.demo.synthetic_slides import generate_lymphoma_slide
from pdl1_assets.slides.writing import write_svs

PEAK_TARGET_GIB = 1


def main() -> None:
    with use_temporary_home() as directory:
        small = generate_lymphoma_slide(30, seed=0)
        write_svs(directory / "small.svs", small.rgb, small.mpp)
        measurements = time_exports(directory / "small.svs", "small slide", directory)
        measurements += time_exports(prepare_timing_slide(directory), "timing slide", directory)
    print_measurements(measurements)


def time_exports(scan: Path, label: str, directory: Path) -> list[Measurement]:
    time_pdl1("score", scan, "--assay", "22c3-dlbcl")
    image_path = directory / "image.ome.zarr"
    cells = time_pdl1("export", "cells", scan.stem, "--to", directory / "cells.h5ad")
    masks = time_command(
        sys.executable, "-c", "import sys, pdl1_assets as p; p.masks(sys.argv[1])", scan.stem
    )
    coarse = time_pdl1("export", "image", scan.stem, "--to", image_path, "--mpp", 1)
    shutil.rmtree(image_path)
    image = time_pdl1("export", "image", scan.stem, "--to", image_path)
    size_bytes = sum(file.stat().st_size for file in image_path.rglob("*"))
    shutil.rmtree(image_path)
    return [
        Measurement(f"{label}: cells as AnnData", cells.seconds, "s"),
        Measurement(f"{label}: `masks` in a new Python process", masks.seconds, "s"),
        Measurement(f"{label}: OME-Zarr at 1 um", coarse.seconds, "s"),
        Measurement(f"{label}: OME-Zarr at full resolution", image.seconds, "s"),
        Measurement("... peak memory", image.peak_gib, "GiB", at_most=PEAK_TARGET_GIB),
        Measurement("... size over the scan's", size_bytes / scan.stat().st_size, "times"),
    ]
