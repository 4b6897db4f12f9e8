"""Read a few small regions of a level, to infer properties that the file's metadata omits."""

from collections.abc import Sequence

import cv2
import numpy as np

from pdl1_assets.slides.image import Level, select_level

GRID_SIDES = (3, 11)
SAMPLE_SIDE = 64
PROBE_SIDE = 256
PROBE_COUNT = 6
GRID_STRIDE = 37
MIN_RELATIVE_TEXTURE = 0.06
MIN_CORRELATION = 0.7
MAX_COLOR_DIFFERENCE = 10

Region = tuple[int, int, int, int]


def sample_pixels(level: Level) -> np.ndarray:
    """Return (n, channels) samples from a grid of regions, which is denser if the first found only black."""
    for grid_side in GRID_SIDES:
        blocks = [level.read_checked(*region) for region in _list_grid_regions(level, grid_side, SAMPLE_SIDE)]
        pixels = np.concatenate([block.reshape(block.shape[0] * block.shape[1], -1) for block in blocks])
        if (pixels[:, :3] >= 8).any():
            break
    return pixels


def is_same_image(pyramid: Sequence[Level], other: Level) -> bool:
    """Whether `other`, at its `downsample`, shows what `pyramid` shows."""
    reference = select_level(pyramid, other.downsample)
    side = max(16, min(PROBE_SIDE, int(2048 * reference.downsample / other.downsample)))
    pairs = []
    for region in _find_textured_regions(other, side):
        blocks = _read_gray(other, region), _read_gray(reference, _map_region(region, other, reference))
        small = [cv2.resize(block, (16, 16), interpolation=cv2.INTER_AREA) for block in blocks]
        pairs.append([(block - block.mean()).ravel() for block in small])
    first, second = np.concatenate(pairs, axis=1)
    return bool(first @ second >= MIN_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second) > 0)


def has_same_colors(finer: Level, reduced: Level) -> bool:
    """Whether two 8-bit RGB levels agree in the mean colour of most of a few scanned regions."""
    differences = []
    for region in _list_grid_regions(reduced, GRID_SIDES[0], SAMPLE_SIDE):
        expected = finer.read_checked(*_map_region(region, reduced, finer)).mean(axis=(0, 1))
        if expected.any():
            differences.append(np.abs(reduced.read_checked(*region).mean(axis=(0, 1)) - expected).max())
    return not differences or bool(np.median(differences) <= MAX_COLOR_DIFFERENCE)


def measure_sharpness(planes: Sequence[Sequence[Level]]) -> list[float]:
    """Return the variance of the Laplacian in the same regions of tissue, for each focal plane's pyramid."""
    coarsest, base = planes[len(planes) // 2][-1], planes[0][0]
    side = max(16, round(PROBE_SIDE / coarsest.downsample))
    regions = [_map_region(region, coarsest, base) for region in _find_textured_regions(coarsest, side)]

    def measure_level(level: Level) -> float:
        # The blur keeps sensor noise from counting as detail.
        blurred = (cv2.GaussianBlur(_read_gray(level, region), (0, 0), 1) for region in regions)
        return sum(float(cv2.Laplacian(block, cv2.CV_32F).var()) for block in blurred)

    return [measure_level(plane[0]) for plane in planes]


def _map_region(region: Region, source: Level, target: Level) -> Region:
    top, left, height, width = (round(value * source.downsample / target.downsample) for value in region)
    top, left = min(top, target.height - 1), min(left, target.width - 1)
    return top, left, min(height, target.height - top), min(width, target.width - left)


def _find_textured_regions(level: Level, side: int) -> list[Region]:
    """Return the PROBE_COUNT regions with the most texture, of those that were read until enough had some."""
    regions, textures = _list_grid_regions(level, GRID_SIDES[-1], side), {}
    # A stride that shares no factor with the grid spreads the first regions over the level.
    for index in range(len(regions)):
        region = regions[index * GRID_STRIDE % len(regions)]
        textures[region] = _measure_texture(_read_gray(level, region))
        if sum(texture >= MIN_RELATIVE_TEXTURE for texture in textures.values()) == PROBE_COUNT:
            break
    return sorted(textures, key=lambda region: -textures[region])[:PROBE_COUNT]


def _measure_texture(gray: np.ndarray) -> float:
    """Return the coefficient of variation. The edge of an unscanned area does not count as texture."""
    scanned = gray[gray > 0]
    return float(scanned.std() / scanned.mean()) if scanned.size else 0.0


def _list_grid_regions(level: Level, grid_side: int, side: int) -> list[Region]:
    height, width = min(side, level.height), min(side, level.width)

    def list_starts(extent: int, size: int) -> list[int]:
        count = min(grid_side, extent // size)
        return [int((index + 0.5) * extent / count - size / 2) for index in range(count)]

    tops, lefts = list_starts(level.height, height), list_starts(level.width, width)
    return [(top, left, height, width) for top in tops for left in lefts]


def _read_gray(level: Level, region: Region) -> np.ndarray:
    return np.asarray(np.atleast_3d(level.read_checked(*region))[..., :3].mean(axis=2), np.float32)
