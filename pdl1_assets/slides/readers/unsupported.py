"""Identify an unsupported format, and raise an error with conversion instructions."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pdl1_assets.domain.errors import InputError
from pdl1_assets.slides.errors import CONVERT_WITH_BIO_FORMATS, DamagedFileError, UnsupportedFormatError
from pdl1_assets.slides.image import SlideImage
from pdl1_assets.slides.readers.base import SlideReader, read_header

SUPPORTED_SUFFIXES = {
    *(".svs", ".ndpi", ".scn", ".bif", ".czi", ".vsi", ".vms", ".vmu", ".dcm"),
    *(".tif", ".tiff", ".btf", ".png", ".jpg", ".jpeg"),
}
EXPORT_FROM_VIEWER = "Export it as SVS or pyramidal TIFF with the maker's viewer or converter."
SAVE_AS_PNG = "Save it as PNG or TIFF, for example with `vips copy FILE field.png`."


@dataclass(frozen=True)
class _Format:
    name: str
    suffixes: tuple[str, ...]
    signature: tuple[int, bytes] | None
    """An offset, and the bytes there."""
    conversion: str = CONVERT_WITH_BIO_FORMATS


ISYNTAX = _Format(
    "Philips iSyntax",
    (".isyntax", ".i2syntax"),
    None,
    "Export it as TIFF or DICOM from Philips' Image Management System, or convert it with "
    "`isyntax2raw write_tiles FILE slide.zarr` and `raw2ometiff slide.zarr slide.ome.tif --rgb`.",
)
FORMATS = (
    ISYNTAX,
    _Format("KFBIO KFB", (".kfb",), (4, b"KFB"), "Convert it to SVS with KFBIO's slide converter."),
    _Format("Sqray SDPC", (".sdpc",), (0, b"SQ1."), EXPORT_FROM_VIEWER),
    _Format("Motic MDS", (".mds", ".mdsx"), None, EXPORT_FROM_VIEWER),
    _Format("UNIC TMAP", (".tmap",), (0, b"TMAP"), EXPORT_FROM_VIEWER),
    _Format("PreciPoint VMIC", (".vmic",), None, EXPORT_FROM_VIEWER),
    _Format("Olympus ETS", (".ets",), (0, b"SIS\0"), "It is one part of a VSI slide: submit the .vsi file."),
    _Format("Olympus OIR", (".oir",), (0, b"OLYMPUSRAWFORMAT")),
    _Format("Nikon ND2", (".nd2",), (0, b"\xda\xce\xbe\x0a")),
    _Format("Leica LIF", (".lif",), None),
    _Format("Zeiss ZVI", (".zvi",), None),
    _Format("HDF5", (".ims", ".h5"), (0, b"\x89HDF")),
    _Format("JPEG 2000", (".jp2", ".j2k", ".jpx"), (4, b"jP  ")),
    _Format("BMP", (".bmp",), None, SAVE_AS_PNG),
    _Format("GIF", (".gif",), (0, b"GIF8"), SAVE_AS_PNG),
    _Format("WebP", (".webp",), (8, b"WEBP"), SAVE_AS_PNG),
    _Format("HEIF", (".heic", ".heif", ".avif"), (4, b"ftyphei"), SAVE_AS_PNG),
    _Format("a ZIP archive", (".zip",), (0, b"PK\3\4"), "Extract it, and submit the slides that it holds."),
    _Format("a gzip archive", (".gz",), (0, b"\x1f\x8b"), "Extract it, and submit the slides that it holds."),
)


class UnsupportedReader(SlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        return True

    def open(self, path: Path, resources: ExitStack) -> SlideImage:
        header, suffix = read_header(path), path.suffix.lower()
        if not header:
            raise DamagedFileError("it is empty")
        matches = [ISYNTAX] if b"DPUfsImport" in header else []
        matches += [f for f in FORMATS if f.signature and header.startswith(f.signature[1], f.signature[0])]
        # The suffix has precedence, since a vendor format may be an archive internally.
        matches = [f for f in FORMATS if suffix in f.suffixes] + matches
        if matches:
            raise UnsupportedFormatError(matches[0].name, matches[0].conversion)
        if suffix in SUPPORTED_SUFFIXES or not any(header):
            raise DamagedFileError("it does not start as a slide file does")
        raise InputError(
            "This is not a slide in a known format. Submit a scanner's file (such as SVS, NDPI, BIF, CZI or "
            f"DICOM), an OME-TIFF, a PNG or a JPEG. If it is a slide: {CONVERT_WITH_BIO_FORMATS}"
        )
