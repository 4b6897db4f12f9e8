"""Column heading synonyms, each tuple in order of precedence."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from pdl1_assets.formats.sheet import CellErrors, Row


def _add_identifier_suffixes(*nouns: str) -> tuple[str, ...]:
    suffixes = ("", " name", " id", " no", " nr", " number", " code", " label")
    return tuple(noun + suffix for noun in nouns for suffix in suffixes)


FILE = (
    *("file", "file name", "file path", "path", "slide file", "slide file name", "slide path"),
    *("image file", "image path", "scan file", "wsi file", "wsi path"),
)
IMAGE = _add_identifier_suffixes("image", "scan", "wsi")
SLIDE = (*_add_identifier_suffixes("slide"), "name")
CASE = (*_add_identifier_suffixes("case", "sample", "accession"), "specimen id", "barcode", "id")

PATIENT = (*_add_identifier_suffixes("patient", "subject", "participant"), "pid", "mrn")
ASSAY = (*_add_identifier_suffixes("assay"), "pdl1 assay")
MEASURE = (
    *ASSAY,
    *("antibody", "clone", "marker", "stain", "measure", "metric", "parameter", "variable", "score type"),
)
SITE = _add_identifier_suffixes(
    "site", "centre", "center", "hospital", "institution", "lab", "laboratory", "study site"
)
COHORT = _add_identifier_suffixes("cohort", "study", "trial", "dataset")
SPECIMEN_TYPE = ("specimen type", "sample type", "type of specimen", "specimen", "tissue type", "procedure")
BATCH = _add_identifier_suffixes(
    "stain batch", "staining batch", "ihc batch", "batch", "stain run", "staining run", "ihc run", "run"
)
CONTROL_ROLE = (
    *("control role", "control", "controls", "control type", "control slide", "is control"),
    *("pos/neg control", "positive/negative control", "ctrl", "role"),
)
CONTROL_LOT = _add_identifier_suffixes("control lot", "control block")
CONTROL_TISSUE = ("control tissue", "on slide control", "control on slide")
REPLACES = ("replaces", "supersedes", "rescan of")
# A column headed only `case` may distinguish cases from controls.
ACCESSION = (*_add_identifier_suffixes("accession"), "case id", "case no", "case nr", "case number")
BLOCK = _add_identifier_suffixes("block", "tissue block")
SCANNER = _add_identifier_suffixes("scanner")
STAINER = _add_identifier_suffixes("stainer", "autostainer")
ANTIBODY_LOT = _add_identifier_suffixes("antibody lot", "ab lot")
MPP = (
    *("mpp", "pixel size", "pixel size um", "pixel size µm", "mpp um", "microns per pixel"),
    *("um per pixel", "µm per pixel", "um/px", "µm/px", "um/pixel", "µm/pixel", "pixel spacing"),
)

READER_NOUNS = (
    *("reader", "pathologist", "rater", "observer", "scorer", "reviewer", "annotator"),
    *("pathologe", "befunder", "pathologiste", "lecteur", "patólogo", "patologo", "patholoog"),
)
READER = (*_add_identifier_suffixes(*READER_NOUNS), "read by", "scored by")
ROUND = (*_add_identifier_suffixes("round"), "reading round", "read round")


def normalize_heading(text: str) -> str:
    """Return a comparison key, equal for `Pixel size (µm)`, `PIXEL_SIZE` and `PixelSize`."""
    return re.sub(r"\(.*?\)|\[.*?]|[\W_]", "", text.casefold())


@lru_cache(maxsize=4096)
def normalize_words(text: str) -> str:
    """Return lower-case words without accents: `Réader1_PosCtrl` becomes `reader 1 pos ctrl`."""
    decomposed = unicodedata.normalize("NFKD", text)
    unaccented = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed))
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)", " ", unaccented)
    return re.sub(r"[\W_]+", " ", separated.casefold()).strip()


def find_column(header: Row, headings: Sequence[str], cell_errors: CellErrors | None = None) -> int | None:
    keys = [normalize_heading(text) for text in header.cells]
    for heading in map(normalize_heading, headings):
        if heading in keys:
            first, *repeats = (column for column, key in enumerate(keys) if key == heading)
            for column in repeats:
                if cell_errors is not None:
                    cell_errors.add(header, column, f"repeats the heading in {header.format_address(first)}")
            return first
    return None
