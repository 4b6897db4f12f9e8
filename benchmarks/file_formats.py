"""One synthetic piece of tissue at 40x, saved in several ways, through both routes in a warm process."""

import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from benchmarks.harness import Measurement, print_measurements, use_temporary_home
from pdl1_assets.demo.synthetic_slides import generate_lymphoma_slide
from pdl1_assets.orchestration.runs import run_job
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets.slides.writing import write_svs

MPP = 0.25
APERIO = {"tile": (256, 256), "description": f"Aperio Image Library\n|MPP = {MPP}", "metadata": None}
OME = {"ome": True, "metadata": {"PhysicalSizeX": MPP, "PhysicalSizeY": MPP}}


def write_all_formats(directory: Path, rgb: np.ndarray) -> dict[str, Path]:
    directory.mkdir()
    paths = {
        "JPEG tiles, pyramid": directory / "pyramid.svs",
        "JPEG tiles, no pyramid": directory / "flat.svs",
        "JPEG 2000 tiles, no pyramid": directory / "j2k.svs",
        "OME-TIFF, zlib strips": directory / "strips.ome.tif",
        "JPEG field": directory / "field.jpg",
    }
    pyramid, flat, jpeg_2000, strips, field = paths.values()
    write_svs(pyramid, rgb, MPP)
    tifffile.imwrite(flat, rgb, compression="jpeg", **APERIO)
    tifffile.imwrite(jpeg_2000, rgb, compression="aperio_jp2000_rgb", compressionargs={"level": 38}, **APERIO)
    tifffile.imwrite(strips, rgb, compression="zlib", compressionargs={"level": 1}, **OME)
    Image.fromarray(rgb).save(field, quality=90)
    return paths


def time_slide_scoring(path: Path, assay: str) -> float:
    start = time.perf_counter()
    run_job("score_slide", register_slide_file(path, assay, MPP))
    return time.perf_counter() - start


def main() -> None:
    measurements = []
    with use_temporary_home() as directory:
        for seed, (route, assay) in enumerate((("Breast", "sp142-breast"), ("Cell", "22c3-dlbcl"))):
            rgb = generate_lymphoma_slide(30, seed=500 + seed, mpp=MPP).rgb
            write_svs(directory / f"{route}-warm-up.svs", rgb, MPP, quality=70)
            time_slide_scoring(directory / f"{route}-warm-up.svs", assay)
            large = np.tile(rgb, (2, 2, 1))
            for name, path in write_all_formats(directory / route, large).items():
                measurements.append(
                    Measurement(f"{route} route: {name}", time_slide_scoring(path, assay), "s")
                )
    print(f"{(len(large) * MPP / 1000) ** 2:.1f} mm2 of scan, on one thread.\n")
    print_measurements(measurements)
