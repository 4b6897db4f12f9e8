"""Images at 1 um a pixel for the tissue tests: simple synthetic sections, and the reference fields."""

import csv

import cv2
import numpy as np
from PIL import Image

from pdl1_assets.domain.tissue import SlidePixels

GLASS = (240.0, 240.0, 240.0)
HAEMATOXYLIN = np.array([0.650, 0.704, 0.286])
DAB = np.array([0.269, 0.568, 0.778])
EOSIN = np.array([0.072, 0.990, 0.105])


def render_densities(density, glass=GLASS):
    """Return the RGB values for the optical densities `density` on the background colour `glass`."""
    return (np.array(glass) * 10.0 ** -np.asarray(density)).round().clip(0, 255).astype(np.uint8)


def create_section(shape, window=np.s_[:, :], depth=0.4, stroma=0.05 * HAEMATOXYLIN):
    """Return the optical densities of nuclei in stroma inside `window`, and zero outside it."""
    centres = np.random.default_rng(0).random(shape) < 0.005
    nuclei = cv2.dilate(centres.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    density = np.zeros((*shape, 3))
    density[window] = (depth * nuclei[..., None] * HAEMATOXYLIN + stroma)[window]
    return density


def resize_by_factor(rgb, factor):
    size = [max(round(side * factor), 1) for side in rgb.shape[1::-1]]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR)


def create_slide_pixels(rgb):
    return SlidePixels(rgb, resize_by_factor(rgb, 1 / 4))


def read_field(path, mpp):
    return resize_by_factor(np.array(Image.open(path).convert("RGB")), mpp)


def read_sp142_fields(reference_data):
    """Yield each field's name, pixels, scan pixel size, and whether its reference IC is at least 1%."""
    directory = reference_data / "sp142-fields"
    for row in csv.DictReader((directory / "scores.csv").read_text().splitlines()):
        mpp = float(row["mpp"])
        yield row["image"], read_field(directory / row["image"], mpp), mpp, row["ic"] not in ("0", "<1")
