"""Read the tile stores that releases before 0.3.0 wrote, which hold the whole scan in zarr."""

from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import cast

import zarr

from pdl1_assets.domain.arrays import LazyImage, RgbArray
from pdl1_assets.domain.tissue import SlidePixels

# zarr's default reader runs on one Python thread, which would serialize all reads.
_COMPILED_READER = {"codec_pipeline.path": "zarrs.ZarrsCodecPipeline", "threading.max_workers": 1}
_CONFIG_LOCK = Lock()


@dataclass(frozen=True, eq=False)
class _ZarrImage:
    store_path: Path
    array: LazyImage
    fallback: LazyImage

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __getitem__(self, window: tuple[slice, slice], /) -> RgbArray:
        # zarr reads a deleted chunk as black, so the store must still exist after the read.
        try:
            rgb = self.array[window]
        except (OSError, RuntimeError):
            if self.store_path.exists():
                raise
        else:
            if self.store_path.exists():
                return rgb
        return self.fallback[window]


def open_zarr_pixels(path: Path, fallback: SlidePixels) -> SlidePixels:
    """`fallback` is read once the store has been pruned."""
    try:
        with _CONFIG_LOCK, zarr.config.set(_COMPILED_READER):
            group = zarr.open_group(path, mode="r")
            tiles, overview = cast(LazyImage, group["tiles"]), cast(LazyImage, group["overview"])
    except (FileNotFoundError, KeyError):
        return fallback
    return SlidePixels(_ZarrImage(path, tiles, fallback.tiles), _ZarrImage(path, overview, fallback.overview))
