"""Convert colours to sRGB, with the embedded ICC profile or the lab's profile for the scanner."""

import io
import re
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ImageCms

from pdl1_assets.domain.errors import InputError
from pdl1_assets.settings import get_settings
from pdl1_assets.slides.image import ColorTransform, SlideImage

PROFILE_SUFFIXES = (".icc", ".icm")
# Profiles that describe sRGB differ from each other by rounding.
MAX_SRGB_DIFFERENCE = 2


def apply_color_profile(image: SlideImage) -> SlideImage:
    if image.icc_profile:
        profile, source = image.icc_profile, "The embedded ICC profile"
        remedy = "Export the slide again, in sRGB or with a valid profile."
    elif paths := list_scanner_profiles(image.scanner_name):
        path, *others = paths
        if others:
            raise InputError(f"{path} and {others[0]} are profiles for the same scanner. Remove one.")
        profile, source, remedy = path.read_bytes(), f"The ICC profile {path}", "Replace or remove that file."
    else:
        return image
    try:
        return image.with_color_transform(_create_transform(profile))
    except (OSError, ValueError, ImageCms.PyCMSError) as error:
        raise InputError(f"{source} is not a usable RGB profile ({error}). {remedy}") from error


def list_scanner_profiles(scanner: str) -> list[Path]:
    """Return the files in PDL1_HOME/profiles named after `scanner`, ignoring case and punctuation."""
    return [
        path
        for path in sorted((get_settings().home / "profiles").glob("*"))
        if path.suffix.lower() in PROFILE_SUFFIXES and _normalize_name(path.stem) == _normalize_name(scanner)
    ]


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


@lru_cache(maxsize=4)
def _create_transform(profile_bytes: bytes) -> ColorTransform | None:
    """Return None for a profile that changes no colour: sRGB itself, or that of a greyscale image."""
    from pdl1_assets.slides.color_table import TabulatedTransform, transform_colors

    profile = ImageCms.ImageCmsProfile(io.BytesIO(profile_bytes))
    if profile.profile.xcolor_space.strip() == "GRAY":
        return None
    transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), "RGB", "RGB")
    grid = np.stack(np.meshgrid(*[np.arange(30, 256, 15, dtype=np.uint8)] * 3), axis=-1).reshape(-1, 3)
    if np.abs(transform_colors(transform, grid).astype(int) - grid).max() <= MAX_SRGB_DIFFERENCE:
        return None
    return TabulatedTransform(transform)
