"""Turn labelled images into labelled detections, with DAB painted independently of the class."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from pdl1_assets.analysis.cell_classes.training.labels import NON_TUMOR_LABEL, TUMOR_LABEL, get_nucleus_labels
from pdl1_assets.analysis.cells.outlines import Nuclei, draw_labels
from pdl1_assets.analysis.cells.training.restaining import generate_perinuclear_dab
from pdl1_assets.analysis.cells.training.scanning import render_scan
from pdl1_assets.analysis.cells.training.specimens import DAB as DAB_CHANNEL
from pdl1_assets.analysis.cells.training.specimens import separate_h_and_e, vary_counterstain
from pdl1_assets.analysis.cells.training.textures import blur_image, sample_log_uniform
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray, RgbArray
from pdl1_assets.domain.cells import CELL_MPP
from pdl1_assets.domain.tissue import DAB

DetectNuclei = Callable[[RgbArray], Nuclei]
_MAX_CYTOPLASM_UM = 7
_PEAK_OD_RANGE = (0.3, 1.6)


@dataclass(frozen=True)
class LabelledImage:
    """A (y, x, 3) image at CELL_MPP with its label map."""

    source: str
    rgb: RgbArray
    label_map: IntArray
    is_h_and_e: bool


@dataclass(frozen=True)
class LabelledNuclei:
    """The detections in one rendering of a LabelledImage, with (n,) labels."""

    source: str
    nuclei: Nuclei
    labels: IntArray
    size_um: tuple[float, float]
    """The image's width and height."""


def generate_class_dab(
    rng: Generator, nuclei: Nuclei, is_stained: BoolArray, shape: tuple[int, ...], peak_od: float
) -> FloatArray:
    """Return a (y, x) DAB density around the nuclei of `is_stained`, whose 98th centile is `peak_od`."""
    dab_od = generate_perinuclear_dab(rng, draw_labels(nuclei, shape, CELL_MPP), min_stained_fraction=1)
    territory = np.append(False, is_stained)[draw_labels(nuclei, shape, CELL_MPP, _MAX_CYTOPLASM_UM)]
    if not territory.any():
        return np.zeros_like(dab_od)
    gain = peak_od / max(float(np.percentile(dab_od[territory], 98)), 0.01)
    return gain * dab_od * blur_image(territory.astype(np.float32), 1)


def paint_dab(rgb: RgbArray, dab_od: FloatArray) -> RgbArray:
    transmittance = cv2.exp(dab_od[..., None].astype(np.float32) * np.float32(-np.log(10) * np.array(DAB)))
    return np.asarray(np.rint(rgb * transmittance).clip(0, 255), np.uint8)


def restain_as_ihc(rng: Generator, rgb: RgbArray, nuclei: Nuclei, dab_od: FloatArray | float = 0) -> RgbArray:
    """Render an H&E image at CELL_MPP with a random counterstain and scanner, and with `dab_od`."""
    specimen = vary_counterstain(
        rng, separate_h_and_e(rgb, draw_labels(nuclei, rgb.shape, CELL_MPP), CELL_MPP)
    )
    specimen.stains[..., DAB_CHANNEL] = dab_od
    return render_scan(rng, specimen.stains)[0]


def detect_renderings(rng: Generator, image: LabelledImage, detect: DetectNuclei) -> Iterator[LabelledNuclei]:
    """Yield the detections in `image` as it is, and in renderings with DAB on either class."""
    height, width = image.label_map.shape

    def label_nuclei(nuclei: Nuclei) -> LabelledNuclei:
        labels = get_nucleus_labels(image.label_map, nuclei)
        return LabelledNuclei(image.source, nuclei, labels, (width * CELL_MPP, height * CELL_MPP))

    yield (original := label_nuclei(detect(image.rgb)))
    # The real IHC has DAB on its tumour cells already.
    for label in (TUMOR_LABEL, NON_TUMOR_LABEL) if image.is_h_and_e else (NON_TUMOR_LABEL,):
        is_stained = (original.labels & label) > 0
        peak_od = sample_log_uniform(rng, *_PEAK_OD_RANGE)
        dab_od = generate_class_dab(rng, original.nuclei, is_stained, (height, width), peak_od)
        if image.is_h_and_e:
            yield label_nuclei(detect(restain_as_ihc(rng, image.rgb, original.nuclei, dab_od)))
        else:
            yield label_nuclei(detect(paint_dab(image.rgb, dab_od)))
