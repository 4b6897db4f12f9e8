"""The OpenSlide formats whose files are listed in an INI index: MIRAX, and Hamamatsu VMS and VMU."""

import configparser
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from pdl1_assets.slides.errors import DamagedFileError
from pdl1_assets.slides.readers.base import SlideFiles, find_name, require_file
from pdl1_assets.slides.readers.openslide_formats import OpenSlideReader

MIRAX_PART = re.compile(r"slidedat\.ini|data\d+\.dat", re.IGNORECASE)
HAMAMATSU_PART = re.compile(r"(.+?)(?:\([-\d, ]+\)|_(?:map|macro|z).*)?\.(?:jpg|ngr|opt)", re.IGNORECASE)


class MiraxReader(OpenSlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        # The file itself is only a JPEG preview, so `header` does not identify the format.
        return path.suffix.lower() == ".mrxs"

    def list_files(self, path: Path) -> SlideFiles:
        index = path.with_suffix("") / "Slidedat.ini"
        return SlideFiles(path, (path, index, *_list_indexed_files(index)))

    def get_directory_owner(self, directory: str, sibling_names: Collection[str]) -> str | None:
        owner = find_name(f"{Path(directory).name}.mrxs", sibling_names)
        if owner in sibling_names or any(map(MIRAX_PART.fullmatch, os.listdir(directory))):  # noqa: PTH208
            return owner
        return None


class HamamatsuReader(OpenSlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        return b"Virtual Microscope Specimen]" in header

    def list_files(self, path: Path) -> SlideFiles:
        return SlideFiles(path, (path, *_list_indexed_files(path)))

    def get_file_owners(self, names: Collection[str]) -> Mapping[str, str]:
        indexes = {name[:-4]: name for name in names if name.lower().endswith((".vms", ".vmu"))}
        matches = map(HAMAMATSU_PART.fullmatch, names) if indexes else ()
        return {match[0]: indexes[match[1]] for match in matches if match and match[1] in indexes}


def _list_indexed_files(index: Path) -> list[Path]:
    sections = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        sections.read_string(require_file(index).read_text(encoding="utf-8-sig", errors="replace"))
    except configparser.Error:
        raise DamagedFileError(f"its index {index} is not an INI file") from None
    return [
        require_file(index.parent / name)
        for section in sections.values()
        for key, name in section.items()
        if key.startswith(("imagefile", "mapfile", "indexfile"))
        or (section.name == "DATAFILE" and key != "file_count")
    ]
