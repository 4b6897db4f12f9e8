"""Detect manifest errors that would separate a slide from its control or case, or misclassify a control."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import PureWindowsPath

from pdl1_assets.domain.manifest import ManifestRow
from pdl1_assets.domain.names import fold_name
from pdl1_assets.formats.headings import normalize_heading, normalize_words
from pdl1_assets.formats.measures import has_score_word
from pdl1_assets.formats.sheet import CellErrors, Row, Sheet
from pdl1_assets.formats.written_score import is_score

NON_CONTROL_VALUES = {"no", "n", "false", "0", "none", "patient", "sample", "test", "case"}

# The patterns match the output of `normalize_words`. Terms without \b also match in compound words.
_CONTROL_TERM = re.compile(
    r"(?:(?<!case )control(?:s|es?|l[oi]|o)?|c(?:n?trl|ntl)s?|kontrol+(?:en?|[aiy]|er)?|temoins?|testigos?)\b"
    r"|\b(?:ctl|ktr|kontroll\w+|isotype?|(?:pos|neg) ?(?:ctr|con|cont|ko)|(?:neg|negative) reagent)\b"
    r"|контрол|对照|對照|対照|质控|コントロール|대조"
)
_CONTROL_MATERIAL = re.compile(
    r"\b(?:tonsil\w*|amygdale|amigdala|pla[cz]enta|cell ?lines?|zell+inie|qc|eqa|pc|nc|nrc|ntc|igg"
    r"|reference|referenz|standard|calibrator|blank)\b|扁桃|胎盘"
)
_CONTROL_HEADING_HINT = re.compile(r"\b(?:qc|pos(?:itive)? neg(?:ative)?|polarity|reference)\b")
_BATCH_TERM = re.compile(
    r"batch|\b(?:stain(?:ing)?|ihc)?runs?(?:id|no|nr)?\b|(?<!dis)charge\b|(?<!ver)lauf\b|\b(?:lauf|chargen)n"
    r"|\b(?:tanda|corrida|corsa|seduta|korning|partia)\b|партия|批次|批号|バッチ|배치"
)
_BATCH_HEADING_HINT = re.compile(
    r"\b(?:lot|lote|lotto|serie|series|rack|tray|load|cycle|session|(?:auto)?stainer|worklist|stained)\b"
    r"|(?=.*(?:stain|ihc|farbe|farbung|colora|tincion|kleur))(?=.*(?:date|datum|day|tag|fecha|data|group))"
)
_BATCH_VALUE = re.compile(r"\b(?:batch|run|charge|lauf|lot|lote) (?:no |nr |id |[a-z] )?\d")
_POLARITY = re.compile(r"(?:(?:weak|strong|low|high) )?(?:pos|neg)(?:[ai]ti(?:e?f|v[aeo]?))?")
_PLACEHOLDER = re.compile(r"\W*|unknown|tbd|tba|pending|missing|ditto|idem|same|(?:same )?as above")
_COMMENT_PREFIX = re.compile(r"(?:note|comment)s?\b")
_FIELDS_WITHOUT_CONTROL_TERMS = (
    *("assay", "site", "batch", "control_role", "control_tissue", "replaces"),
    *("scanner", "stainer", "antibody_lot"),
)


@dataclass(frozen=True)
class ManifestTable:
    sheet: Sheet
    header: Row
    columns: dict[str, int]
    """The column index of each field of `ManifestRow` that the sheet has."""
    entries: list[tuple[Row, ManifestRow]]
    ignored_columns: list[int]


def check_batches_and_controls(table: ManifestTable, cell_errors: CellErrors) -> None:
    _check_ignored_headings(table, cell_errors)
    _check_batch_cells(table, cell_errors)
    _check_undeclared_controls(table, cell_errors)
    if "batch" not in table.columns:
        _check_batch_values_elsewhere(table, cell_errors)
    if "control_role" not in table.columns:
        _check_polarity_values(table, cell_errors)


def check_accessions(table: ManifestTable, cell_errors: CellErrors) -> None:
    """A case that lacks one of its slides would still get a result."""
    if (column := table.columns.get("accession")) is None:
        return
    case_patients = {fold_name(entry.patient) for _, entry in table.entries if entry.accession}
    for row, entry in list_rows_without_case(table):
        if entry.block and fold_name(entry.patient) in {"", *case_patients}:
            problem = "names no case for its block; write the accession, or `none` if the slide has none"
            cell_errors.add(row, column, problem)
    first_entries: dict[tuple[str, ...], ManifestRow] = {}
    for row, entry in table.entries:
        if not (accession := fold_name(entry.accession)) or entry.control_role:
            continue
        first = first_entries.setdefault(tuple(re.findall(r"[^\W\d_]+|\d+", accession)), entry)
        if _PLACEHOLDER.fullmatch(accession):
            cell_errors.add(row, column, "is no accession; write it in full, or `none` if the slide has none")
        elif fold_name(first.accession) != accession:
            cell_errors.add(row, column, f"is nearly the accession {first.accession!r}; write both alike")


def list_rows_without_case(table: ManifestTable) -> list[tuple[Row, ManifestRow]]:
    """Return the patients' rows with no accession and no `none`, if another row has an accession."""
    if not any(entry.accession for _, entry in table.entries):
        return []
    return [
        (row, entry)
        for row, entry in table.entries
        if not (entry.accession or entry.control_role or entry.replaces)
        and row[table.columns["accession"]].casefold() != "none"
    ]


def mentions_batch_or_control(text: str) -> bool:
    words = normalize_words(text)
    return bool(_CONTROL_TERM.search(words) or _BATCH_TERM.search(words))


def mentions_batch_identifier(text: str) -> bool:
    return bool(_BATCH_VALUE.search(normalize_words(text)))


def _check_ignored_headings(table: ManifestTable, cell_errors: CellErrors) -> None:
    header = table.header
    for column in table.ignored_columns:
        words = normalize_words(header[column])
        if _COMMENT_PREFIX.match(words) or not any(row[column] for row, _ in table.entries):
            continue
        for field, heading, term, hint in (
            ("control_role", "control", _CONTROL_TERM, _CONTROL_HEADING_HINT),
            ("batch", "batch", _BATCH_TERM, _BATCH_HEADING_HINT),
        ):
            used_column = table.columns.get(field)
            if used_column is not None:
                is_candidate = bool(term.search(words)) and any(
                    row[column] != row[used_column] for row, _ in table.entries
                )
                problem = (
                    f"may be the {heading} column, as may {header.format_address(used_column)}; keep one"
                )
            else:
                is_candidate = bool(term.search(words) or hint.search(words))
                problem = f"may be the {heading} column; if so, head it `{heading}`"
                if not is_candidate and get_close_matches(
                    normalize_heading(header[column]), [heading], 1, 0.8
                ):
                    cell_errors.add(
                        header, column, f"is nearly the heading {heading!r}; correct or rename it"
                    )
            if is_candidate:
                cell_errors.add(
                    header, column, f"{problem}. To ignore a column, start its heading with `note`"
                )
                break


def _check_batch_cells(table: ManifestTable, cell_errors: CellErrors) -> None:
    column = table.columns.get("batch")
    # A rescan inherits the batch of the scan that it replaces.
    entries = [(row, entry) for row, entry in table.entries if entry.batch or not entry.replaces]
    if column is None:
        if any(not entry.control_role for _, entry in entries):
            for row in (row for row, entry in entries if entry.control_role):
                problem = "is a control of no batch; add a `batch` column that links it to its slides"
                cell_errors.add(row, table.columns["control_role"], problem)
        return
    is_required = any(entry.batch or entry.control_role for _, entry in entries)
    spellings: dict[str, str] = {}
    for row, entry in entries:
        batch = fold_name(entry.batch)
        if not _PLACEHOLDER.fullmatch(batch):
            key = re.sub(r"\s|(?<=\D)[_.-]|[_.-](?=\D)|(?<!\d)0+(?=\d)", "", batch)
            if fold_name(other := spellings.setdefault(key, row[column])) != batch:
                cell_errors.add(row, column, f"is nearly the batch {other!r}; write both alike")
        elif is_required and row[column].casefold() != "none":
            problem = (
                "names no batch, so no control applies; write the batch, or `none` if the slide has none"
            )
            cell_errors.add(row, column, problem)


def _check_undeclared_controls(table: ManifestTable, cell_errors: CellErrors) -> None:
    columns = table.columns
    searched = [column for field, column in columns.items() if field not in _FIELDS_WITHOUT_CONTROL_TERMS]
    if not columns.keys() & {"batch", "control_role", "patient"}:
        # Such a manifest may correct one field of a control that an earlier manifest has declared.
        searched = [column for column in searched if column not in (columns["file"], columns.get("name"))]
    for row, entry in table.entries:
        role_text = row[columns.get("control_role")].casefold()
        if entry.control_role or role_text in NON_CONTROL_VALUES or (entry.replaces and not entry.batch):
            continue
        # A patient's specimen can be a tonsil too.
        has_patient = entry.patient and not _CONTROL_MATERIAL.search(normalize_words(entry.patient))
        for column in (*searched, *table.ignored_columns):
            words = (
                _get_file_words(row[column]) if column == columns["file"] else normalize_words(row[column])
            )
            if _CONTROL_TERM.search(words) or (not has_patient and _CONTROL_MATERIAL.search(words)):
                _report_possible_control(row, column, cell_errors)
                break


def _get_file_words(file: str) -> str:
    """Return the words of the file name, and of each directory whose whole name is a control term."""
    *directories, name = [normalize_words(part) for part in PureWindowsPath(file).parts] or [""]
    return " ".join([*filter(_CONTROL_TERM.fullmatch, directories), name])


def _check_polarity_values(table: ManifestTable, cell_errors: CellErrors) -> None:
    """`positive` on only some rows may mark controls. A column of results has a result on every row."""
    known = [table.columns[field] for field in ("specimen_type", "patient") if field in table.columns]
    for column in (*known, *table.ignored_columns):
        heading = table.header[column]
        if has_score_word(heading):
            continue
        if column in known or not all(is_score(row[column]) for row, _ in table.entries):
            for row, _ in table.entries:
                if row[column] == "+" or _POLARITY.fullmatch(normalize_words(row[column])):
                    _report_possible_control(row, column, cell_errors)


def _report_possible_control(row: Row, column: int, cell_errors: CellErrors) -> None:
    problem = "may mean a control; in a `control` column write positive or negative, or `no` for a patient"
    cell_errors.add(row, column, problem)


def _check_batch_values_elsewhere(table: ManifestTable, cell_errors: CellErrors) -> None:
    problem = "may name a batch; add a `batch` column, with `none` for a slide that has no batch"
    for column in table.ignored_columns:
        if _COMMENT_PREFIX.match(normalize_words(table.header[column])):
            continue
        if row := next((row for row, _ in table.entries if mentions_batch_identifier(row[column])), None):
            cell_errors.add(row, column, problem)
    for row in table.sheet.get_rows_above(table.header):
        if _BATCH_TERM.search(normalize_words(" ".join(row.cells))):
            cell_errors.add(row, row.filled_columns[0], problem)
