"""Large scans for timing. They have no true score."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

from pdl1_assets.demo.synthetic_slides import generate_lymphoma_slide

TILE, SIDE, MPP, GLASS = 256, 40_960, 0.25, 238
TEXTURE = 4096
TISSUE_RADIUS = 0.357
GLASS_NOISE_SD, GLASS_NOISE_TILE_COUNT = 1.6, 61


def prepare_timing_slide(directory: Path) -> Path:
    """Return the tiled JPEG scan at PDL1_BENCH_SLIDE, or else write a synthetic 42 mm2 disc at 40x."""
    if configured_path := os.environ.get("PDL1_BENCH_SLIDE"):
        return Path(configured_path).resolve()
    painted = generate_lymphoma_slide(30, seed=77, mpp=MPP).rgb
    quarter = len(painted) // 4
    middle = painted[quarter:-quarter, quarter:-quarter]
    margin = TEXTURE - len(middle)
    texture = np.pad(middle, ((0, margin), (0, margin), (0, 0)), "symmetric")
    with tifffile.TiffWriter(directory / "timing.svs", bigtiff=True) as tiff:
        for factor in (1, 4, 16):
            reduced = cv2.resize(texture, (TEXTURE // factor,) * 2, interpolation=cv2.INTER_AREA)
            tiles = _iter_disc_tiles(reduced, SIDE // factor)
            _write_level(tiff, tiles, (SIDE // factor,) * 2, TILE, f"Aperio Image Library\n|MPP = {MPP}")
    return directory / "timing.svs"


def write_mosaic(
    slide: Path, path: Path, column_repeats: int = 1, row_repeats: int = 1, icc_profile: bytes | None = None
) -> Path:
    """Write a grid of copies of `slide`. The description includes `path.name`, so the hash is unique."""
    with tifffile.TiffFile(slide) as source, tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for page in source.pages:
            rows, columns = page.chunked[:2]
            tiles = (
                _read_encoded_tile(source, page, row % rows * columns + column % columns)
                for row, column in np.ndindex(rows * row_repeats, columns * column_repeats)
            )
            shape = (page.imagelength * row_repeats, page.imagewidth * column_repeats)
            description = f"{page.description}|Copy = {path.name}"
            _write_level(tiff, tiles, shape, page.tilewidth, description, icc_profile)
    return path


def write_with_noisy_glass(slide: Path, path: Path) -> Path:
    """Write `slide` with noise in its tiles of flat glass, which unlike real glass compress to nothing."""
    rng = np.random.default_rng(0)
    with tifffile.TiffFile(slide) as source, tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for page in source.pages:
            tiles = [_read_encoded_tile(source, page, index) for index in range(len(page.dataoffsets))]
            (flat_tile, _), *_ = Counter(tiles).most_common(1)
            glass = imagecodecs.jpeg8_decode(flat_tile)
            if np.ptp(glass) == 0:
                noise = rng.normal(0, GLASS_NOISE_SD, (GLASS_NOISE_TILE_COUNT, *glass.shape[:2], 1))
                noisy = [
                    imagecodecs.jpeg8_encode(np.uint8(np.rint(glass + each).clip(0, 255)), level=80)
                    for each in noise
                ]
                tiles = [
                    noisy[index % len(noisy)] if tile == flat_tile else tile
                    for index, tile in enumerate(tiles)
                ]
            _write_level(tiff, iter(tiles), page.shape[:2], page.tilewidth, page.description)
    return path


def _read_encoded_tile(source: tifffile.TiffFile, page: tifffile.TiffPage, index: int) -> bytes:
    return os.pread(source.filehandle.fileno(), page.databytecounts[index], page.dataoffsets[index])


def _iter_disc_tiles(texture: np.ndarray, side: int) -> Iterator[bytes]:
    for top, left in np.ndindex(side // TILE, side // TILE):
        y, x = (np.arange(TILE) + TILE * index - side / 2 for index in (top, left))
        is_tissue = np.hypot(y[:, None], x) < TISSUE_RADIUS * side
        tissue = texture[top * TILE % len(texture) :, left * TILE % len(texture) :][:TILE, :TILE]
        yield imagecodecs.jpeg8_encode(np.where(is_tissue[..., None], tissue, np.uint8(GLASS)), level=80)


def _write_level(
    tiff: tifffile.TiffWriter,
    tiles: Iterator[bytes],
    shape: tuple[int, int],
    tile: int,
    description: str,
    icc_profile: bytes | None = None,
) -> None:
    tiff.write(
        tiles,
        shape=(*shape, 3),
        dtype=np.uint8,
        tile=(tile, tile),
        photometric="rgb",
        compression="jpeg",
        description=description,
        iccprofile=icc_profile,
        metadata=None,
    )
