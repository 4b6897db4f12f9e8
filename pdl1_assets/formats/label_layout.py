"""Infer a label sheet's layout: its header, and which columns hold slides, readers and scores."""

import re
from dataclasses import dataclass
from functools import lru_cache

from pdl1_assets.domain.assay import Assay
from pdl1_assets.formats import headings
from pdl1_assets.formats.headings import find_column, normalize_heading, normalize_words
from pdl1_assets.formats.measures import (
    find_heading_conflict,
    find_title_conflict,
    has_score_word,
    is_generic_heading,
)
from pdl1_assets.formats.sheet import Row, Sheet, format_column_letters
from pdl1_assets.formats.written_score import is_free_text, is_score

_SLIDE_HEADINGS = (*headings.SLIDE, *headings.IMAGE, *headings.FILE, *headings.CASE)
_OTHER_HEADINGS = {
    normalize_heading(heading)
    for heading in (
        *(*_SLIDE_HEADINGS, *headings.PATIENT, *headings.MEASURE, *headings.SITE, *headings.COHORT),
        *(*headings.SPECIMEN_TYPE, *headings.BATCH, *headings.CONTROL_ROLE, *headings.MPP, *headings.ROUND),
        *("no", "nr", "number", "index", "row", "age", "sex", "gender", "year", "grade", "stage", "block"),
        *("sd", "minimum", "maximum", "range", "total", "sum", "count", "n", "min", "max"),
        *(*headings.CONTROL_LOT, *headings.CONTROL_TISSUE, *headings.REPLACES),
    )
}
_NON_READER_HEADING = re.compile(
    r"\b(comments?|notes?|remarks?|date|time|timestamp|diagnosis|kommentar|bemerkung(?:en)?|datum|commentaires?"
    r"|mean|median|average|avg|stdev|std|difference|majority|algorithm"
    r"|mittelwert|moyenne|promedio|qu ?path|halo|predicted|prediction|automated)\b"
)
_CONSENSUS_WORD = re.compile(
    r"\b(?:consensus|konsens(?:us)?|consenso|adjudicated|ground truth|gold standard)\b"
)
_CONSENSUS_QUALIFIER = re.compile(
    r"\b(?:final|reference|read|reading|panel|expert|pathologists?|readers?|s)\b"
)
_MIN_TEXT_COLUMN_CELLS = 3


@dataclass(frozen=True)
class Layout:
    """Long if it has a reader column. Otherwise wide, with each score column headed by its reader."""

    sheet: Sheet
    header: Row
    slide_column: int
    reader_column: int | None
    round_column: int | None
    reader_score_columns: list[int]
    consensus_columns: list[int]
    unread_columns: list[int]
    conflicts: dict[int, str]
    """For each column of another measure, assay or quantity: the text that identifies it, and as what."""
    group_headings: dict[int, str]
    """The heading above each column's own, in a header of two rows."""

    @property
    def rows(self) -> list[Row]:
        return self.sheet.get_rows_below(self.header)

    @property
    def score_columns(self) -> list[int]:
        return [*self.reader_score_columns, *self.consensus_columns]

    @property
    def has_scores(self) -> bool:
        return any(is_score(row[column]) for row in self.rows for column in self.score_columns)

    def get_full_heading(self, column: int) -> str:
        return f"{self.group_headings.get(column, '')} {self.header[column]}".strip()


def find_layout(sheet: Sheet, assay: Assay, ignored_columns: tuple[str, ...]) -> Layout | None:
    header = _find_header(sheet)
    if header is None:
        return None
    rows = sheet.get_rows_below(header)
    filled = sorted({column for row in [header, *rows] for column in row.filled_columns})
    cells = {column: [row[column] for row in rows if row[column]] for column in filled}
    columns = [column for column in filled if not is_ignored(header, column, ignored_columns)]
    retained_header = Row(
        header.number, [text if column in columns else "" for column, text in enumerate(header.cells)]
    )
    if not columns:
        return None

    slide = find_column(retained_header, _SLIDE_HEADINGS)
    if slide is None:
        slide = next((c for c in columns if _is_name_column(header[c], cells[c], len(rows))), columns[0])
        if header[slide] and all(map(is_score, cells[slide])):
            return None
    reader = find_column(retained_header, headings.READER)
    if reader == slide:
        return None
    scores = [
        c
        for c in columns
        if c not in (slide, reader) and _is_score_column_candidate(header[c], cells[c], c < slide)
    ]
    consensus = [c for c in scores if is_consensus_heading(header[c]) and any(map(is_score, cells[c]))]
    scores = [c for c in scores if not is_consensus_heading(header[c])]
    if reader is not None and not scores and any(map(is_score, cells[reader])):
        scores = [reader]
        reader = None
    if reader is not None:
        scores = [c for c in scores if has_score_word(header[c]) or any(map(is_score, cells[c]))] or scores
    group_headings = _find_group_headings(sheet, header, slide, filled)
    conflicts = _find_conflicts(sheet, header, group_headings, [*scores, *consensus], assay)
    scores, consensus = ([c for c in candidates if c not in conflicts] for candidates in (scores, consensus))
    round_ = find_column(retained_header, headings.ROUND)
    unread = [column for column in filled if column not in (slide, reader, round_, *scores, *consensus)]
    return Layout(sheet, header, slide, reader, round_, scores, consensus, unread, conflicts, group_headings)


def _find_group_headings(sheet: Sheet, header: Row, slide_column: int, columns: list[int]) -> dict[int, str]:
    """A group heading extends to the right up to the next one, whether or not its cells are merged."""
    groups: dict[int, str] = {}
    for row in sheet.get_rows_above(header):
        # Text above the slide column is a title, or a key with its value, unless it is that column's heading.
        if row[slide_column] and not _has_slide_heading(row) and len(row.filled_columns) <= 2:
            continue
        text = ""
        for column in columns:
            text = "" if column == slide_column else row[column] or text
            groups[column] = f"{groups.get(column, '')} {text}".strip()
    return groups


def _find_conflicts(
    sheet: Sheet, header: Row, group_headings: dict[int, str], columns: list[int], assay: Assay
) -> dict[int, str]:
    title = " ".join(
        [sheet.name or "", *(text for row in sheet.get_rows_above(header) for text in row.cells)]
    )
    title_conflict = find_title_conflict(title, assay)
    conflicts = {}
    for column in columns:
        group = group_headings.get(column, "")
        if conflict := find_heading_conflict(header[column], assay):
            conflicts[column] = conflict
        elif conflict := find_heading_conflict(group, assay):
            conflicts[column] = f"is under {group!r}, which {conflict}"
        # A heading that names this assay's measure is more specific than the title.
        elif title_conflict and find_title_conflict(f"{title} {header[column]}", assay):
            conflicts[column] = f"is on a sheet whose name or title {title_conflict}"
    return conflicts


def is_ignored(header: Row, column: int, ignored_columns: tuple[str, ...]) -> bool:
    """`ignored_columns` holds headings and column letters."""
    ignored_headings = {name.casefold() for name in ignored_columns}
    return header[column].casefold() in ignored_headings or format_column_letters(column) in ignored_columns


def is_comment_heading(heading: str) -> bool:
    words = normalize_words(heading)
    is_about_consensus = _CONSENSUS_WORD.search(words) and not is_consensus_heading(heading)
    return bool(_NON_READER_HEADING.search(words) or is_about_consensus)


@lru_cache(maxsize=4096)
def is_consensus_heading(heading: str) -> bool:
    """True for `Consensus` and `Consensus TPS (%)`, but not for `Consensus date` or `Before consensus`."""
    remainder, match_count = _CONSENSUS_WORD.subn("", normalize_words(heading))
    remainder = _CONSENSUS_QUALIFIER.sub("", remainder).strip()
    return match_count > 0 and (not remainder or is_generic_heading(remainder))


def _find_header(sheet: Sheet) -> Row | None:
    """Return the header candidate with the most cells, since title and metadata rows have fewer."""

    def rank_header(row: Row) -> tuple[bool, int, bool, bool]:
        # `Name` may also start a line of details above the table.
        has_slide_heading = (
            find_column(row, [heading for heading in _SLIDE_HEADINGS if heading != "name"]) is not None
        )
        return has_slide_heading, sum(map(bool, row.cells[1:])), _has_slide_heading(row), not row[0]

    return max(filter(_is_header_candidate, sheet.header_candidates), key=rank_header, default=None)


def _is_header_candidate(row: Row) -> bool:
    texts = [text for text in row.cells if text]
    has_reader_numbers = texts == [str(number) for number in range(1, len(texts) + 1)] and not row[0]
    has_text = not any(map(is_score, texts)) and any(is_free_text(text) for text in row.cells[1:] if text)
    return has_text or has_reader_numbers or (_has_slide_heading(row) and len(texts) > 1)


def _has_slide_heading(row: Row) -> bool:
    return find_column(row, _SLIDE_HEADINGS) is not None


def _is_name_column(heading: str, cells: list[str], row_count: int) -> bool:
    is_comment = is_comment_heading(heading) or is_consensus_heading(heading)
    return not is_comment and len(set(cells)) == row_count and not any(map(is_score, cells))


def _is_score_column_candidate(heading: str, cells: list[str], before_slides: bool) -> bool:
    if not heading or heading == "#":
        is_row_index = (
            before_slides and all(text.isdigit() for text in cells) and len(set(cells)) == len(cells)
        )
        return not is_row_index and not all(map(is_free_text, cells))
    if normalize_heading(heading) in _OTHER_HEADINGS or is_comment_heading(heading):
        return False
    is_text = len(cells) >= _MIN_TEXT_COLUMN_CELLS and all(map(is_free_text, cells))
    return not is_text or has_score_word(heading)
