"""Write an image in Aperio's SVS format."""

from pathlib import Path

import cv2
import tifffile

from pdl1_assets.domain.arrays import RgbArray


def write_svs(path: Path, rgb: RgbArray, mpp: float, quality: int = 90, scanner: str | None = None) -> None:
    """Write an Aperio-style pyramid of JPEG tiles, at 1x and 4x."""
    height, width = rgb.shape[:2]
    quarter = cv2.resize(rgb, (width // 4, height // 4), interpolation=cv2.INTER_AREA)
    description = f"Aperio Image Library\n{width}x{height} JPEG/RGB Q={quality}|MPP = {mpp}"
    with tifffile.TiffWriter(path) as tiff:
        for level in (rgb, quarter):
            tiff.write(
                level,
                tile=(256, 256),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": quality},
                description=f"{description}|ScanScope ID = {scanner}" if scanner else description,
                metadata=None,
            )
