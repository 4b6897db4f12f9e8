"""Resolve a slide's pixel size, and validate it against the assay's limits."""

import math

from pdl1_assets.domain.assay import ScanConfig
from pdl1_assets.domain.errors import ErrorCode, InputError
from pdl1_assets.domain.slides import Slide, SlideMetadata
from pdl1_assets.slides.image import SlideImage

MIN_MPP = 0.05
MAX_SIDE_MM = 100
MPP_REMEDY = "Give the micrometres per pixel with --mpp, or in the manifest's mpp column."


def describe_slide_image(image: SlideImage, slide: Slide, config: ScanConfig) -> SlideMetadata:
    base = image.levels[0]
    mpp = slide.manifest_mpp or _get_stated_mpp(image) or slide.fallback_mpp
    if mpp is None:
        raise InputError(f"The file states no pixel size. {MPP_REMEDY}", ErrorCode.PIXEL_SIZE)
    if mpp > config.max_mpp:
        raise InputError(
            f"The scan is too coarse: {mpp:.3g} um a pixel, "
            f"and this assay needs {config.max_mpp:g} or finer. "
            "Submit the full-resolution scan.",
            ErrorCode.PIXEL_SIZE,
        )
    side_mm = max(base.height, base.width) * mpp / 1000
    if mpp < MIN_MPP or side_mm > MAX_SIDE_MM:
        raise InputError(
            f"The pixel size of {mpp:.3g} um, which makes the scan {side_mm:.3g} mm long, cannot be right "
            f"(limits: {MIN_MPP} um, {MAX_SIDE_MM} mm). Give the right one in the manifest's mpp column.",
            ErrorCode.PIXEL_SIZE,
        )
    return SlideMetadata(
        base.width,
        base.height,
        mpp,
        image.vendor,
        image.scanner_name,
        bool(image.icc_profile),
        image.scene_count,
        image.orientation,
    )


def _get_stated_mpp(image: SlideImage) -> float | None:
    if image.stated_mpp is None:
        return None
    x, y = image.stated_mpp
    if not (x > 0 and y > 0):
        return None
    if not math.isclose(x, y, rel_tol=0.02):
        raise InputError(
            f"The pixels are not square ({x:.3g} x {y:.3g} um). Export it with square pixels.",
            ErrorCode.PIXEL_SIZE,
        )
    return (x + y) / 2
