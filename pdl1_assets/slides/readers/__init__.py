"""One module for each family of slide formats. To add a format, write a `SlideReader` and list it here."""

from pathlib import Path

from pdl1_assets.slides.readers.base import SlideReader, read_header
from pdl1_assets.slides.readers.czi import CziReader
from pdl1_assets.slides.readers.dicom import DicomReader
from pdl1_assets.slides.readers.indexed import HamamatsuReader, MiraxReader
from pdl1_assets.slides.readers.ome_zarr import OmeZarrReader
from pdl1_assets.slides.readers.openslide_formats import OpenSlideReader
from pdl1_assets.slides.readers.raster import RasterReader
from pdl1_assets.slides.readers.tiff import TiffReader
from pdl1_assets.slides.readers.unsupported import UnsupportedReader
from pdl1_assets.slides.readers.ventana import VentanaReader
from pdl1_assets.slides.readers.vsi import VsiReader

# The first match wins: DICOM, VSI and BIF files are TIFF files too, and an MRXS file is a JPEG.
READERS: tuple[SlideReader, ...] = (
    OmeZarrReader(),
    DicomReader(),
    MiraxReader(),
    HamamatsuReader(),
    CziReader(),
    VsiReader(),
    RasterReader(),
    VentanaReader(),
    OpenSlideReader(),
    TiffReader(),
    UnsupportedReader(),
)


def detect_reader(path: Path) -> SlideReader:
    header = read_header(path)
    return next(reader for reader in READERS if reader.detect(path, header))
