"""Read pathologists' scores from a wide sheet (a column per reader) or a long one (a row per score)."""

import re
from collections.abc import Iterator
from pathlib import Path

from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.domain.labels import CONSENSUS, Label, LabelSheet, SheetOptions, normalize_reader_name
from pdl1_assets.formats import headings
from pdl1_assets.formats.label_codes import parse_label_cell, validate_label_codes
from pdl1_assets.formats.label_layout import (
    Layout,
    find_layout,
    is_comment_heading,
    is_consensus_heading,
    is_ignored,
)
from pdl1_assets.formats.measures import (
    find_clones,
    find_heading_conflict,
    find_measures,
    has_score_word,
    is_generic_heading,
)
from pdl1_assets.formats.sheet import CellErrors, Row, clean_text, is_footer
from pdl1_assets.formats.spreadsheet import read_sheets
from pdl1_assets.formats.written_score import NotAScoreError

_ROUND = re.compile(r"(?:round|r)?\s*([1-9][0-9]{0,2})(?:[.,]0+)?")
_READER_NOUN = re.compile(rf"\b(?:{'|'.join(headings.READER_NOUNS)}|dr|prof|expert|resident|trainee)\b")


def read_label_sheet(path: Path, assay: Assay, options: SheetOptions) -> LabelSheet:
    """Read all labels, or raise an InputError that lists every invalid cell."""
    layout = _choose_layout(path, assay, options)
    _validate_options(path, layout, assay, options)
    _check_score_columns(path, layout, options)
    rows = [row for row in layout.rows if not is_footer(row[layout.slide_column])]
    cell_errors = CellErrors(path.name)
    cell_errors.check_row_lengths(layout.sheet, layout.header)
    _check_reader_headings(layout, cell_errors)
    _check_one_assay(layout, rows, cell_errors)
    _check_row_measures(layout, rows, assay, options, cell_errors)

    labels: dict[tuple[str, str, int], Label] = {}
    for row, column, reader, round_ in _iterate_score_cells(layout, rows, options, cell_errors):
        try:
            score = parse_label_cell(row[column], layout.get_full_heading(column), assay, options)
        except NotAScoreError as error:
            cell_errors.add(row, column, str(error))
            continue
        label = Label(
            row[layout.slide_column], reader, round_, row[column], score, row.format_address(column)
        )
        previous = labels.setdefault(label.key, label)
        if not previous.raw_text:
            labels[label.key] = label
        elif label.raw_text and label.slide and label.score != previous.score:
            cell_errors.add(row, column, f"contradicts {previous.cell}: same slide, reader and round")
    cell_errors.raise_if_any()

    if not any(label.raw_text for label in labels.values()):
        raise InputError(f"{path.name} has no scores below its headings.")
    score_headings = [layout.get_full_heading(column) for column in layout.score_columns]
    validate_label_codes(path.name, list(labels.values()), score_headings, assay, options)
    return LabelSheet(list(labels.values()), _describe_layout(layout))


def _choose_layout(path: Path, assay: Assay, options: SheetOptions) -> Layout:
    sheets = read_sheets(path)
    if options.sheet is not None:
        names = ", ".join(repr(sheet.name) for sheet in sheets if sheet.name) or "none"
        sheets = [sheet for sheet in sheets if (sheet.name or "").casefold() == options.sheet.casefold()]
        if not sheets:
            raise UsageError(f"{path.name} has no sheet {options.sheet!r}. Its sheets: {names}.")
    layouts = [layout for sheet in sheets if (layout := find_layout(sheet, assay, options.ignored_columns))]
    with_scores = [layout for layout in layouts if layout.has_scores]
    if len(with_scores) > 1:
        names = ", ".join(repr(layout.sheet.name) for layout in with_scores)
        raise UsageError(f"{path.name} has scores on several sheets ({names}). Choose one with --sheet.")
    if not layouts:
        raise InputError(
            f"{path.name} has no header row that names its slides. Head the columns `slide` and then each "
            "reader's name, or `slide`, `reader` and `score`."
        )
    return (with_scores or [layout for layout in layouts if layout.conflicts] or layouts)[0]


def _validate_options(path: Path, layout: Layout, assay: Assay, options: SheetOptions) -> None:
    if not layout.score_columns:
        raise InputError(
            " ".join(
                [
                    f"{path.name} has no column of scores for the assay {assay.name}.",
                    *_describe_unread_columns(layout),
                ]
            )
        )
    if options.reader is not None and not clean_text(options.reader):
        raise UsageError("--reader needs a name.")
    if layout.reader_column is not None and options.reader is not None:
        raise UsageError(f"{path.name} names its readers itself. Leave out --reader.")


def _check_score_columns(path: Path, layout: Layout, options: SheetOptions) -> None:
    """Several score columns are valid only as one column per reader, all of one measure and assay."""
    if len(layout.consensus_columns) > 1:
        raise UsageError(
            f"{path.name} has several consensus columns: "
            f"{layout.header.describe_columns(layout.consensus_columns)}. "
            "Name all but one with --ignore-column."
        )
    columns = layout.reader_score_columns
    titles = [layout.header[column] for column in columns if layout.header[column]]
    is_wide = layout.reader_column is None and options.reader is None
    reader_noun_count = sum(bool(_READER_NOUN.search(headings.normalize_words(title))) for title in titles)
    clones = {clone for c in layout.score_columns for clone in find_clones(layout.get_full_heading(c))}
    are_readers = (
        is_wide
        and not any(map(is_generic_heading, titles))
        and len(set(map(has_score_word, titles))) <= 1
        and not 1 < reader_noun_count < len(titles)
        and len(clones) <= 1
    )
    if len(columns) > 1 and not are_readers:
        raise UsageError(
            f"{path.name} has several columns that may hold the score: "
            f"{layout.header.describe_columns(columns)}. Delete those that do not, or name them "
            "with --ignore-column." + (" If each is a reader, head them alike, by name." if is_wide else "")
        )
    if is_wide and layout.conflicts and any(map(is_generic_heading, titles)):
        raise UsageError(
            f"{path.name} has a column per measure, and names no reader. To import "
            f"{layout.header.describe_columns(columns)}, add a `reader` column or --reader NAME."
        )


def _check_reader_headings(layout: Layout, cell_errors: CellErrors) -> None:
    first_column_by_reader: dict[str, int] = {}
    for column in layout.score_columns:
        first = first_column_by_reader.setdefault(normalize_reader_name(layout.header[column]), column)
        cell_errors.check_name(layout.header, column)
        if not layout.header[column]:
            cell_errors.add(layout.header, column, "is empty, but the column below it holds scores; head it")
        elif first != column:
            cell_errors.add(
                layout.header, column, f"repeats the reader in {layout.header.format_address(first)}"
            )


def _check_one_assay(layout: Layout, rows: list[Row], cell_errors: CellErrors) -> None:
    column = headings.find_column(layout.header, headings.ASSAY)
    assays = [row for row in rows if row[column]]
    for row in assays:
        if column is not None and row[column].casefold() != assays[0][column].casefold():
            cell_errors.add(row, column, f"is another assay than in row {assays[0].number}; split the sheet")


def _check_row_measures(
    layout: Layout, rows: list[Row], assay: Assay, options: SheetOptions, cell_errors: CellErrors
) -> None:
    """A long sheet may name each row's measure or assay in a column of its own."""
    measure_keys = set(map(headings.normalize_heading, headings.MEASURE))
    for column in layout.unread_columns:
        heading = layout.header[column]
        if is_comment_heading(heading) or is_ignored(layout.header, column, options.ignored_columns):
            continue
        texts = {row[column] for row in rows} - {""}
        if headings.normalize_heading(heading) in measure_keys or all(
            find_measures(text) or find_clones(text) for text in texts
        ):
            conflicts = {text: find_heading_conflict(text, assay) for text in texts}
            for row in rows:
                if conflict := conflicts.get(row[column]):
                    cell_errors.add(
                        row, column, f"{conflict}; import only the rows of the assay {assay.name}"
                    )


def _iterate_score_cells(
    layout: Layout, rows: list[Row], options: SheetOptions, cell_errors: CellErrors
) -> Iterator[tuple[Row, int, str, int]]:
    """Yield (row, column, reader, round) for each score cell."""
    option_reader = clean_text(options.reader or "")
    for row in rows:
        is_filled = any(row[column] for column in layout.score_columns)
        if is_filled:
            for column, noun in ((layout.slide_column, "slide"), (layout.reader_column, "reader")):
                cell_errors.check_name(row, column)
                if column is not None and not row[column]:
                    cell_errors.add(row, column, f"is empty, so the row's scores have no {noun}")
        round_ = _read_round(row, layout.round_column if is_filled else None, options.round, cell_errors)
        for column in layout.score_columns:
            sheet_reader = (
                layout.header[column] if layout.reader_column is None else row[layout.reader_column]
            )
            reader = option_reader or sheet_reader
            is_consensus = column in layout.consensus_columns or is_consensus_heading(reader)
            yield row, column, CONSENSUS if is_consensus else reader, round_


def _read_round(row: Row, column: int | None, option_round: int | None, cell_errors: CellErrors) -> int:
    if column is None or (option_round and not row[column]):
        return option_round or 1
    match = _ROUND.fullmatch(row[column].casefold())
    if match is None:
        cell_errors.add(row, column, "is no round; write 1, 2, 3 and so on")
        return 0
    if option_round and int(match[1]) != option_round:
        cell_errors.add(row, column, f"contradicts --round {option_round}")
    return int(match[1])


def _describe_unread_columns(layout: Layout) -> list[str]:
    if not layout.unread_columns:
        return []
    describe_columns = layout.header.describe_columns
    return [
        f"Columns not read as scores: {describe_columns(layout.unread_columns)}.",
        *(
            f"Column {describe_columns([column])} {conflict}."
            for column, conflict in layout.conflicts.items()
        ),
    ]


def _describe_layout(layout: Layout) -> list[str]:
    sheet = f"Sheet {layout.sheet.name!r}: headings" if layout.sheet.name else "Headings"
    slides = layout.header.describe_columns([layout.slide_column])
    notes = [f"{sheet} in row {layout.header.number}, slides in column {slides}."]
    if layout.consensus_columns:
        consensus = layout.header.describe_columns(layout.consensus_columns)
        notes.append(f"Column {consensus} is the consensus: the reference, which does not count as a reader.")
    notes += _describe_unread_columns(layout)
    if summaries := [
        f"{row.number} ({row[layout.slide_column]})"
        for row in layout.rows
        if is_footer(row[layout.slide_column])
    ]:
        notes.append(f"Rows not read as slides: {', '.join(summaries)}.")
    return notes
