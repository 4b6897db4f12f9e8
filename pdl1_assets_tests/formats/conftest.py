import openpyxl
import pytest


@pytest.fixture
def write_csv(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "sheet.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.fixture
def write_xlsx(tmp_path):
    """Each keyword is a sheet. A cell is a value, or a (value, number format) pair."""

    def write(merge=None, **sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row_number, row in enumerate(rows, 1):
                for column_number, cell in enumerate(row, 1):
                    value, number_format = cell if isinstance(cell, tuple) else (cell, None)
                    written = sheet.cell(row_number, column_number, value)
                    if number_format:
                        written.number_format = number_format
            if merge:
                sheet.merge_cells(merge)
        path = tmp_path / "sheet.xlsx"
        workbook.save(path)
        return path

    return write
