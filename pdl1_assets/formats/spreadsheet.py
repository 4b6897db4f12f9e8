"""Read a spreadsheet, detecting its format from the content instead of the suffix."""

from pathlib import Path

from pdl1_assets.domain.errors import InputError
from pdl1_assets.formats.delimited import read_delimited
from pdl1_assets.formats.sheet import Sheet

MAX_FILE_BYTES = 20_000_000
_ZIP_SIGNATURE = b"PK\x03\x04"
_OLD_OFFICE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def read_sheets(path: Path) -> list[Sheet]:
    """Return the visible, non-empty sheets."""
    try:
        sheets = [sheet for sheet in _parse_sheets(_read_bytes(path)) if sheet.rows]
    except InputError as error:
        raise InputError(f"{path.name} cannot be read: {error}") from error
    if not sheets:
        raise InputError(f"{path.name} is empty.")
    return sheets


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{error.strerror}.") from error
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"it is larger than {MAX_FILE_BYTES // 10**6} MB. Split it into several files.")
    return content


def _parse_sheets(content: bytes) -> list[Sheet]:
    if content.startswith(_OLD_OFFICE_SIGNATURE):
        raise InputError("it is an .xls workbook, or has a password. Save it as .xlsx or .csv, without one.")
    if content.startswith(_ZIP_SIGNATURE):
        from pdl1_assets.formats.workbook import read_workbook

        return read_workbook(content)
    return [read_delimited(content)]
