"""Classify every image in a file, and arrange its scenes as the pieces of one slide image."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.slides import get_resampled_shape
from pdl1_assets.slides.errors import UnidentifiedImageError
from pdl1_assets.slides.image import Level, ResampledLevel, SlideImage, select_level
from pdl1_assets.slides.probing import is_same_image, measure_sharpness
from pdl1_assets.slides.samples import (
    ORIENTATIONS,
    convert_level_to_rgb,
    correct_ycbcr,
    infer_bit_depth,
    verify_reduced_levels,
)

ASSOCIATED_KINDS = "label|macro|overview|thumbnail|preview|probability"
# At the end of the name only: Bio-Formats puts the file's name, which may be anything, at the start.
ASSOCIATED_NAME = re.compile(
    rf"(?:^|[^a-z]|slide)(?:{ASSOCIATED_KINDS})(?:[ _]?image)?[ _#\d]*$", re.IGNORECASE
)
SCENE_MPP_TOLERANCE = 0.1
MIN_OVERVIEW_MPP = 2.5
MAX_THUMBNAIL_SIDE = 320
MAX_LABEL_SIDE = 4096
SCENE_GAP_UM = 1000
MAX_ROW_UM = 40_000
MOSAIC_DOWNSAMPLES = [2**power for power in range(9)]


@dataclass(frozen=True)
class StoredImage:
    """One image as a file stores it. Its levels return raw samples, in RGB order."""

    planes: Sequence[Sequence[Level]]
    """A pyramid for each focal plane."""
    mpp: tuple[float, float] | None
    name: str = ""
    is_16_bit: bool = False
    stated_bits: int | None = None
    may_be_ycbcr: bool = False
    icc_profile: bytes | None = None
    tile_side: int | None = None
    is_reduced: bool = False
    """The file declares it to be a reduced copy of another image."""
    may_be_focal_plane: bool = False
    """The file has no way to say whether it is a scene, or another focal plane of an image of its size."""
    may_be_unnamed_label: bool = False
    """Its writer leaves labels and macro images without a name, but gives every scene a pixel size."""
    format_error: InputError | None = None
    """Why its pixels are unusable, which matters only if it is a scene."""
    orientation: int | None = None
    """The EXIF orientation that `planes` apply."""

    @property
    def base(self) -> Level:
        return self.planes[0][0]

    @property
    def area(self) -> int:
        return self.base.height * self.base.width


def assemble_slide_image(
    vendor: str, images: Sequence[StoredImage], scanner: str | None = None
) -> SlideImage:
    scenes = _find_scenes(images)
    pyramids = [_select_focal_plane(scene) for scene in scenes]
    coarsest_16_bit = [levels[-1] for scene, levels in zip(scenes, pyramids, strict=True) if scene.is_16_bit]
    bit_depth = infer_bit_depth(coarsest_16_bit, scenes[0].stated_bits) if coarsest_16_bit else 8
    for index, scene in enumerate(scenes):
        converted = [convert_level_to_rgb(level, bit_depth) for level in pyramids[index]]
        corrected = [correct_ycbcr(level) for level in converted] if scene.may_be_ycbcr else converted
        pyramids[index] = verify_reduced_levels(corrected)
    profiles = {scene.icc_profile for scene in scenes if scene.icc_profile}
    if len(profiles) > 1:
        raise InputError(
            "The scenes of this file have different ICC profiles. Export each as a file of its own."
        )
    mpps = [scene.mpp[0] for scene in scenes if scene.mpp]
    levels = _arrange_scenes(pyramids, mpps) if len(scenes) > 1 else pyramids[0]
    return SlideImage(
        vendor,
        levels,
        scenes[0].mpp,
        scanner,
        icc_profile=next(iter(profiles), None),
        scene_count=len(scenes),
        orientation=next((int(s.orientation or 1) for s in scenes if s.orientation in ORIENTATIONS), 1),
    )


def _find_scenes(images: Sequence[StoredImage]) -> list[StoredImage]:
    """Return the scenes in the file's order, each with the levels and focal planes that were stored apart."""
    candidates = [(i, image) for i, image in enumerate(images) if not ASSOCIATED_NAME.search(image.name)]
    if len(images) == 1:
        candidates = [(0, images[0])]
    if not candidates:
        raise InputError("The file holds only labels and overviews. Submit the file that holds the scan.")
    finest_mpp = min((image.mpp[0] for _, image in candidates if image.mpp), default=math.inf)
    largest_area = max(image.area for _, image in candidates)
    scenes: dict[int, StoredImage] = {}
    for index, image in sorted(candidates, key=lambda pair: -pair[1].area):
        if image.mpp and image.mpp[0] > max(MIN_OVERVIEW_MPP, 2 * finest_mpp) and not image.is_reduced:
            continue
        # Of several scenes that it fits, a reduced image belongs to the last one before it.
        for key in sorted(scenes, key=lambda key: (key > index, abs(index - key))):
            if merged := _merge_image(scenes[key], image, is_only_scene=len(scenes) == 1):
                scenes[key] = merged
                break
        else:
            if not scenes or _is_scene(image, next(iter(scenes.values())), largest_area):
                if image.format_error:
                    raise image.format_error
                scenes[index] = image
    return [scenes[index] for index in sorted(scenes)]


def _merge_image(scene: StoredImage, image: StoredImage, is_only_scene: bool) -> StoredImage | None:
    """Return `scene` with `image` as a further focal plane or level, or None if it is neither."""
    downsample = _infer_downsample(scene.base, image.base, image.tile_side)
    if downsample is None or image.format_error:
        return None
    if downsample == 1:
        is_plane = image.may_be_focal_plane and is_same_image(scene.planes[0], image.base)
        return replace(scene, planes=[*scene.planes, *image.planes]) if is_plane else None
    level = crop_level_padding(scene.base, image.base, downsample)
    if not ((image.is_reduced and is_only_scene) or is_same_image(scene.planes[0], level)):
        return None
    # A thumbnail, which is in strips, may be processed differently from the scan.
    if image.tile_side is None or image.is_16_bit != scene.is_16_bit or len(image.planes) > 1:
        return scene
    # A file repeats each level once for each focal plane, in the order of the planes.
    planes = [list(plane) for plane in scene.planes]
    for plane in planes:
        if plane[-1].downsample < downsample:
            plane.append(level)
            break
    return replace(scene, planes=planes)


def _is_scene(image: StoredImage, first_scene: StoredImage, largest_area: int) -> bool:
    """True for a further scene, and False for an unnamed label or thumbnail. Anything else is refused."""
    if image.is_reduced:
        return False
    has_other_layout = first_scene.tile_side is not None and image.tile_side is None
    size = f"{image.base.width} x {image.base.height} px"
    if image.mpp and first_scene.mpp:
        is_same_scale = math.isclose(image.mpp[0], first_scene.mpp[0], rel_tol=SCENE_MPP_TOLERANCE)
        if is_same_scale and not has_other_layout:
            return True
        raise UnidentifiedImageError(
            f"it has {size} at {image.mpp[0]:.3g} um, beside a scan at {first_scene.mpp[0]:.3g} um"
        )
    max_side = MAX_LABEL_SIDE if image.may_be_unnamed_label and first_scene.mpp else MAX_THUMBNAIL_SIDE
    is_small = max(image.base.height, image.base.width) <= max_side and image.area * 8 < largest_area
    if not image.mpp and image.area < largest_area and (has_other_layout or is_small):
        return False
    raise UnidentifiedImageError(f"it has {size}, and the file does not state the pixel size of every image")


def build_pyramid(base: Level, reduced: Sequence[Level], tile_side: int | None) -> list[Level]:
    """Return `base` and the `reduced` levels with their downsamples, without any whose size does not fit."""
    downsamples = [_infer_downsample(base, level, tile_side) for level in reduced]
    pairs = zip(reduced, downsamples, strict=True)
    return [base, *(crop_level_padding(base, level, downsample) for level, downsample in pairs if downsample)]


def _infer_downsample(base: Level, reduced: Level, tile_side: int | None) -> float | None:
    """Return the factor, if any, that gives the size of `reduced`, rounded or padded to whole tiles."""
    sides = ((base.height, reduced.height), (base.width, reduced.width))
    if all(full == small for full, small in sides):
        return 1
    factors = [1 << power for power in range(1, 12)]
    for factor in factors:
        if all(abs(full / factor - small) <= 1 for full, small in sides):
            return factor
    if tile_side and all(small % tile_side == 0 for _, small in sides):
        for factor in factors:
            if all(-tile_side / factor < small - full / factor < tile_side for full, small in sides):
                return factor
    ratio = max(base.height, base.width) / max(reduced.height, reduced.width)
    return ratio if ratio > 1.2 and all(abs(full / ratio - small) <= 2 for full, small in sides) else None


def crop_level_padding(base: Level, level: Level, downsample: float) -> Level:
    """Return `level` with exactly the extent of `base`, unless the two differ only by rounding."""
    height, width, _ = get_resampled_shape(base.height, base.width, downsample)
    if abs(height - level.height) <= 2 and abs(width - level.width) <= 2:
        return replace(level, downsample=downsample)
    return Level(height, width, downsample, partial(_read_padded, level))


def _read_padded(level: Level, top: int, left: int, height: int, width: int) -> np.ndarray:
    y, x = min(top, level.height - 1), min(left, level.width - 1)
    pixels = np.atleast_3d(level.read(y, x, min(height, level.height - y), min(width, level.width - x)))
    return np.pad(pixels, ((0, height - pixels.shape[0]), (0, width - pixels.shape[1]), (0, 0)), "edge")


def _select_focal_plane(scene: StoredImage) -> Sequence[Level]:
    if len(scene.planes) == 1:
        return scene.planes[0]
    sharpness = measure_sharpness(scene.planes)
    sharpest = scene.planes[int(np.argmax(sharpness))]
    # ImageJ calls any stack of images a Z stack. A plane that is far out of focus cannot be compared.
    for plane, value in zip(scene.planes, sharpness, strict=True):
        if plane is not sharpest and value > max(sharpness) / 20 and not is_same_image(sharpest, plane[-1]):
            raise UnidentifiedImageError("the planes of its Z stack show different tissue")
    # Separate pages do not say which plane their reduced levels belong to, unless every plane has them.
    return sharpest if len({len(plane) for plane in scene.planes}) == 1 else sharpest[:1]


def _arrange_scenes(pyramids: Sequence[Sequence[Level]], mpps: Sequence[float]) -> list[Level]:
    """Place the scenes in rows at the first one's pixel size, with unscanned gaps between them."""
    gap = round(SCENE_GAP_UM / mpps[0])
    boxes, top, left, bottom, right = [], 0, 0, 0, 0
    for levels, mpp in zip(pyramids, mpps, strict=True):
        height, width, _ = get_resampled_shape(levels[0].height, levels[0].width, mpps[0] / mpp)
        if left and (left + width) * mpps[0] > MAX_ROW_UM:
            top, left = bottom + gap, 0
        boxes.append((top, left, height, width))
        bottom, right = max(bottom, top + height), max(right, left + width)
        left += width + gap
    mosaic = []
    for downsample in MOSAIC_DOWNSAMPLES:
        placed = [
            (
                round(y / downsample),
                round(x / downsample),
                ResampledLevel(
                    select_level(levels, downsample), get_resampled_shape(height, width, downsample)
                ),
            )
            for levels, (y, x, height, width) in zip(pyramids, boxes, strict=True)
        ]
        height, width, _ = get_resampled_shape(bottom, right, downsample)
        mosaic.append(Level(height, width, downsample, partial(_read_mosaic, placed)))
    return mosaic


def _read_mosaic(
    placed: Sequence[tuple[int, int, ResampledLevel]], top: int, left: int, height: int, width: int
) -> RgbArray:
    rgb = np.zeros((height, width, 3), np.uint8)
    for y, x, scene in placed:
        y0, y1 = max(top, y), min(top + height, y + scene.shape[0])
        x0, x1 = max(left, x), min(left + width, x + scene.shape[1])
        if y0 < y1 and x0 < x1:
            rgb[y0 - top : y1 - top, x0 - left : x1 - left] = scene.read(y0 - y, x0 - x, y1 - y0, x1 - x0)
    return rgb
