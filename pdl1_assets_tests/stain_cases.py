"""Reference images at 1 um a pixel, and alterations of their stain, for the stain tests and benchmark."""

import csv

import cv2
import numpy as np

from pdl1_assets.analysis.tissue.ic_interval import compute_ic_interval
from pdl1_assets.analysis.tissue.ic_score import compute_ic_score
from pdl1_assets.analysis.tissue.immune_cells import estimate_ic
from pdl1_assets.analysis.tissue.mask import find_tissue
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.analysis.tissue.stain_model import estimate_stain_model
from pdl1_assets.analysis.tissue.staining import measure_staining
from pdl1_assets.analysis.tissue.stains import separate_stains
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.tissue import DabConfig, IcConfig, StainingLimits, StainModel, TissueConfig
from pdl1_assets_tests.sections import DAB, create_slide_pixels, read_field, read_sp142_fields

FAST_RED = np.array([0.214, 0.851, 0.478])
AEC = np.array([0.274, 0.680, 0.680])
PURPLE = np.array([0.5, 0.8, 0.33])
SCALE = Scale(cutoffs=(1,), categories=("negative", "positive"))


def fit_slide(rgb):
    tissue = find_tissue(create_slide_pixels(rgb), TissueConfig())
    return tissue, estimate_stain_model(rgb, tissue)


def measure_image(rgb, scan_mpp=0.5):
    return measure_staining(create_slide_pixels(rgb), *fit_slide(rgb), DabConfig(), scan_mpp)


def find_failed_measures(staining):
    failed = set()
    for key, limit in StainingLimits():
        bound, measure = key.split("_", 1)
        value = getattr(staining, measure)
        if not (value <= limit if bound == "max" else value >= limit):
            failed.add(measure)
    return failed


def score_image(rgb):
    tissue, model = fit_slide(rgb)
    geometry = RoiGeometry(tissue.mask)
    estimate = estimate_ic(rgb, geometry, model, DabConfig(), IcConfig())
    interval = compute_ic_interval(rgb, geometry, estimate, model, DabConfig(), IcConfig())
    roi = Roi(tissue.mask, tissue.mask, 1, "drawn_tumor", np.zeros(tissue.mask.shape, int))
    return compute_ic_score(estimate, roi, SCALE, interval)


def read_fields(directory, mpp, pattern="*g"):
    """Yield the name, the pixels and the scan's pixel size of each image."""
    for path in sorted(directory.glob(pattern)):
        if ".labels" not in path.name:
            yield path.name, read_field(path, mpp), mpp


def read_atlas_fields(reference_data, *, nuclear):
    directory = reference_data / "atlas-markers"
    for row in csv.DictReader((directory / "images.csv").read_text().splitlines()):
        if ("p63" in row["image"]) == nuclear:
            yield from read_fields(directory, float(row["mpp"]), row["image"])


def read_non_nuclear_fields(reference_data):
    yield from (field[:3] for field in read_sp142_fields(reference_data))
    for name, mpp in [("membrane-her2", 0.25), ("ihc-fields", 0.25), ("pdl1-fields", 0.5)]:
        yield from read_fields(reference_data / name, mpp)
    yield from read_atlas_fields(reference_data, nuclear=False)


def add_density(rgb, density):
    return (rgb * 10 ** -np.float32(density)).round().clip(0, 255).astype(np.uint8)


def apply_gamma(rgb, gamma):
    return cv2.LUT(rgb, np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8))


def multiply_counterstain(rgb, factor):
    """Scale haematoxylin by `factor`. Uses the reference stain vectors, not the estimates under test."""
    model = StainModel(fit_slide(rgb)[0].glass)
    haematoxylin = separate_stains(rgb, model)[0].clip(0)[..., None]
    return add_density(rgb, (factor - 1) * haematoxylin * np.float32(model.haematoxylin))


def replace_chromogen(rgb, vector):
    model = fit_slide(rgb)[1]
    return add_density(
        rgb, separate_stains(rgb, model)[1].clip(0)[..., None] * np.float32(vector - model.dab)
    )


def add_background(rgb, density=0.1):
    """Add DAB to all tissue tiles, and pad the image with glass, since a field may have none."""
    tissue, _ = fit_slide(rgb)
    in_tissue = tissue.mask.repeat(64, axis=0).repeat(64, axis=1)[: rgb.shape[0], : rgb.shape[1], None]
    stained = add_density(rgb, in_tissue * np.float32(density * DAB))
    return cv2.copyMakeBorder(stained, *[128] * 4, cv2.BORDER_CONSTANT, value=tissue.glass)


def swap_red_and_blue(rgb):
    return np.ascontiguousarray(rgb[..., ::-1])


def convert_to_ycbcr(rgb):
    return np.ascontiguousarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]])
