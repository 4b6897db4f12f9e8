"""Read a manifest: one row per slide. Headings may be synonyms, in any order and letter case."""

import re
from pathlib import Path

from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.manifest import ControlRole, Manifest, ManifestRow, Presence
from pdl1_assets.formats import headings
from pdl1_assets.formats.headings import find_column
from pdl1_assets.formats.manifest_checks import (
    NON_CONTROL_VALUES,
    ManifestTable,
    check_accessions,
    check_batches_and_controls,
    list_rows_without_case,
    mentions_batch_identifier,
    mentions_batch_or_control,
)
from pdl1_assets.formats.sheet import (
    NUMBER,
    CellErrors,
    Row,
    Sheet,
    describe_non_value,
    is_footer,
    normalize_symbols,
)
from pdl1_assets.formats.spreadsheet import read_sheets

_HEADINGS = {
    "file": (*headings.FILE, *headings.IMAGE, *headings.SLIDE, *headings.CASE),
    "name": headings.SLIDE,
    "patient": headings.PATIENT,
    "assay": headings.ASSAY,
    "site": headings.SITE,
    "cohort": headings.COHORT,
    "specimen_type": headings.SPECIMEN_TYPE,
    "batch": headings.BATCH,
    "control_role": headings.CONTROL_ROLE,
    "mpp": headings.MPP,
    "control_lot": headings.CONTROL_LOT,
    "control_tissue": headings.CONTROL_TISSUE,
    "replaces": headings.REPLACES,
    "accession": headings.ACCESSION,
    "block": headings.BLOCK,
    "scanner": headings.SCANNER,
    "stainer": headings.STAINER,
    "antibody_lot": headings.ANTIBODY_LOT,
}
_MISSING_VALUES = {"", "na", "n/a", "nan", "null", "none", "-", "\N{EN DASH}"}
_CONTROL = re.compile(r"(?:control|ctrl)?[\W_]*(?:(pos(?:itive)?)|neg(?:ative)?)[\W_]*(?:control|ctrl)?")
_PIXEL_SIZE = re.compile(rf"({NUMBER})\s*(?:[uμ]m|microns?|mpp)?(?:\s*/\s*(?:px|pixel))?")
_MIN_MPP, _MAX_MPP = 0.05, 50


def read_manifest(path: Path) -> list[ManifestRow]:
    return parse_manifest(path).rows


def parse_manifest(path: Path) -> Manifest:
    """Parse `path`, or raise an InputError that lists every invalid or ambiguous cell."""
    sheets = read_sheets(path)
    sheet, header = _find_table(path, sheets)
    cell_errors = CellErrors(path.name)
    cell_errors.check_row_lengths(sheet, header)
    for column in header.filled_columns:
        cell_errors.check_name(header, column)
    columns = _find_columns(header, cell_errors)
    rows = sheet.get_rows_below(header)
    entries = [
        (row, _read_row(row, columns, cell_errors))
        for row in rows
        if not is_footer(row[columns["file"]]) and any(row[column] for column in columns.values())
    ]
    first_entry_by_file: dict[str, tuple[Row, ManifestRow]] = {}
    for row, entry in entries:
        earlier_row, earlier_entry = first_entry_by_file.setdefault(entry.file, (row, entry))
        if not entry.file:
            cell_errors.add(row, columns["file"], "is empty, so the row names no slide")
        elif entry != earlier_entry:
            cell_errors.add(row, columns["file"], f"is also in row {earlier_row.number}, with other details")
    filled_columns = {column for row in (header, *rows) for column in row.filled_columns}
    table = ManifestTable(sheet, header, columns, entries, sorted(filled_columns - set(columns.values())))
    check_batches_and_controls(table, cell_errors)
    check_accessions(table, cell_errors)
    cell_errors.raise_if_any()
    if not first_entry_by_file:
        raise InputError(f"{path.name} has no slides below its headings.")
    ignored_sheets = [other for other in sheets if other is not sheet]
    _check_sheets(path, table, ignored_sheets)
    notes = _describe_ignored(table, ignored_sheets)
    if without_case := list_rows_without_case(table):
        notes.append(
            f"Rows without an accession, whose slides count in no case: {len(without_case):,}. "
            f"The first is row {without_case[0][0].number}."
        )
    return Manifest([entry for _, entry in first_entry_by_file.values()], notes)


def may_declare_batches(path: Path) -> bool:
    """Whether a sheet that could not be imported may assign batches or controls to slides."""
    try:
        sheets = read_sheets(path)
    except InputError:
        return False
    try:
        return bool(read_manifest(path)[0].columns & {"batch", "control_role"})
    except InputError:
        texts = (text for sheet in sheets for row in sheet.header_candidates for text in row.cells)
        return any(map(_find_header, sheets)) or any(map(mentions_batch_or_control, texts))


def _check_sheets(path: Path, table: ManifestTable, ignored_sheets: list[Sheet]) -> None:
    if "batch" not in table.columns and mentions_batch_identifier(table.sheet.name or ""):
        raise InputError(
            f"{path.name} was not imported: the sheet name {table.sheet.name!r} may name a batch. "
            "Add a `batch` column, or rename the sheet."
        )
    for sheet in ignored_sheets:
        cells = [text for row in sheet.rows for text in row.cells] if _find_header(sheet) else []
        if any(map(mentions_batch_or_control, [sheet.name or "", *cells])):
            raise InputError(
                f"{path.name} was not imported: only the sheet {table.sheet.name!r} would be read, but "
                f"{sheet.name!r} may list batches or controls. Merge the two, or hide the second."
            )


def _describe_ignored(table: ManifestTable, ignored_sheets: list[Sheet]) -> list[str]:
    ignored = {
        "columns": table.header.describe_columns(table.ignored_columns),
        "sheets": ", ".join(repr(sheet.name) for sheet in ignored_sheets),
    }
    return [f"Ignored manifest {kind}: {names}." for kind, names in ignored.items() if names]


def _find_table(path: Path, sheets: list[Sheet]) -> tuple[Sheet, Row]:
    tables = [(sheet, header) for sheet in sheets if (header := _find_header(sheet))]
    if not tables:
        raise InputError(
            f"{path.name} has no column that names the slides. Head it `file` or `slide`; the others may be "
            "name, patient, accession, block, assay, site, cohort, specimen type, batch, control and mpp."
        )
    with_details = [(sheet, header) for sheet, header in tables if len(_find_columns(header)) > 1]
    if len(with_details) > 1:
        names = ", ".join(repr(sheet.name) for sheet, _ in with_details)
        raise InputError(
            f"{path.name} has a manifest on several sheets ({names}). Save each as its own file."
        )
    return (with_details or tables)[0]


def _find_header(sheet: Sheet) -> Row | None:
    candidates = [row for row in sheet.header_candidates if "file" in _find_columns(row)]
    return max(candidates, key=lambda row: len(_find_columns(row)), default=None)


def _find_columns(header: Row, cell_errors: CellErrors | None = None) -> dict[str, int]:
    matches = {field: find_column(header, names, cell_errors) for field, names in _HEADINGS.items()}
    columns = {field: column for field, column in matches.items() if column is not None}
    for field in ("name", "accession"):
        if field in columns and columns[field] == columns["file"]:
            del columns[field]
    if columns and "file" not in columns and not header[0]:
        columns["file"] = 0
    return columns


def _read_row(row: Row, columns: dict[str, int], cell_errors: CellErrors) -> ManifestRow:
    def get_optional_text(field: str) -> str | None:
        text = row[columns.get(field)]
        return None if text.casefold() in _MISSING_VALUES else text

    for field, column in columns.items():
        if field == "file":
            if problem := describe_non_value(row[column]):
                cell_errors.add(row, column, problem)
        elif field != "mpp":
            cell_errors.check_name(row, column)
    assay = get_optional_text("assay")
    return ManifestRow(
        file=row[columns["file"]],
        name=row[columns.get("name")] or None,
        patient=get_optional_text("patient"),
        assay=assay and assay.lower(),
        site=get_optional_text("site"),
        cohort=get_optional_text("cohort"),
        specimen_type=get_optional_text("specimen_type"),
        batch=get_optional_text("batch"),
        control_role=_read_role(row, columns["control_role"], cell_errors)
        if get_optional_text("control_role")
        else None,
        mpp=_read_pixel_size(row, columns["mpp"], cell_errors) if get_optional_text("mpp") else None,
        control_lot=get_optional_text("control_lot"),
        control_tissue=_read_presence(row, columns.get("control_tissue"), cell_errors),
        replaces=get_optional_text("replaces"),
        accession=get_optional_text("accession"),
        block=get_optional_text("block"),
        scanner=get_optional_text("scanner"),
        stainer=get_optional_text("stainer"),
        antibody_lot=get_optional_text("antibody_lot"),
        columns=frozenset(columns) - {"file"},
    )


def _read_role(row: Row, column: int, cell_errors: CellErrors) -> ControlRole | None:
    text = row[column].casefold()
    if match := _CONTROL.fullmatch(text):
        return "positive" if match[1] else "negative"
    if text not in NON_CONTROL_VALUES:
        cell_errors.add(row, column, "is no control role; write positive or negative, or leave it empty")
    return None


def _read_presence(row: Row, column: int | None, cell_errors: CellErrors) -> Presence | None:
    text = row[column].casefold()
    if text in ("present", "yes", "y", "true", "1"):
        return "present"
    if text in ("absent", "no", "n", "false", "0", "none"):
        return "absent"
    if column is not None and text not in _MISSING_VALUES:
        cell_errors.add(row, column, "must be present or absent, or left empty")
    return None


def _read_pixel_size(row: Row, column: int, cell_errors: CellErrors) -> float | None:
    match = _PIXEL_SIZE.fullmatch(normalize_symbols(row[column]))
    if match and _MIN_MPP <= (mpp := float(match[1])) <= _MAX_MPP:
        return mpp
    cell_errors.add(row, column, f"is no pixel size; give micrometres, from {_MIN_MPP} to {_MAX_MPP}")
    return None
